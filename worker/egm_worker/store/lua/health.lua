-- It began with a removal, so it also fails if Redis takes no writes.
return { call('ZRANGEBYSCORE', WORKERS, now, '+inf'), store_state() }
