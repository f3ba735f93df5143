local id, format, spec, digest, bytes, key, fingerprint = unpack(ARGV, 1, 7)
local once = PREFIX .. 'idempotency:' .. key
local earlier = redis.call('HMGET', once, 'job', 'fingerprint')
if earlier[1] then
  if earlier[2] ~= fingerprint then
    return nil
  end
  id = earlier[1]
elseif redis.call('EXISTS', job(id)) == 0 then
  hold(digest, bytes)
  redis.call('HSET', job(id), 'format', format, 'status', 'queued', 'created_at', now,
    'attempts', 0, 'spec', spec, 'data', digest)
  if key ~= '' then
    redis.call('HSET', once, 'job', id, 'fingerprint', fingerprint)
    redis.call('HSET', job(id), 'idempotency', key)
  end
  enlist(JOBS, id)
  redis.call('ZADD', QUEUED, now, id)
end
return { id, redis.call('HMGET', job(id), unpack(ARGV, 8)) }
