-- It began with a removal, so it also fails if Redis takes no writes. Only a real write shows that
-- Redis's disk has room, and one is made if the argument is 1.
local WRITE_EVERY = 200
if ARGV[1] == '1' and math.abs(now - (call('HGET', STORE, 'probed_at') or 0)) >= WRITE_EVERY then
  call('HSET', STORE, 'probed_at', now)
end
return { call('ZRANGEBYSCORE', WORKERS, now, '+inf'), store_state() }
