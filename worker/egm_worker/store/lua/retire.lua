redis.call('ZREM', WORKERS, ARGV[1])
