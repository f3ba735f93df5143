return redis.call('ZCOUNT', WORKERS, now, '+inf')
