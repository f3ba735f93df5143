return redis.call('ZRANGEBYSCORE', WORKERS, now, '+inf')
