local id, owner, lease, readable = unpack(ARGV)
local status, format, spec, digest =
  unpack(redis.call('HMGET', job(id), 'status', 'format', 'spec', 'data'))
if status == 'queued' and tonumber(format) <= tonumber(readable) then
  redis.call('HSET', job(id), 'status', 'running', 'owner', owner, 'started_at', now)
  redis.call('HINCRBY', job(id), 'attempts', 1)
  local sent = redis.call('ZSCORE', QUEUED, id)
  if tonumber(sent) > tonumber(redis.call('GET', CLAIMED_THROUGH) or 0) then
    redis.call('SET', CLAIMED_THROUGH, sent)
  end
  redis.call('ZREM', QUEUED, id)
  redis.call('ZADD', LEASES, now + lease, id)
  redis.call('PUBLISH', CHANGES, id)
elseif not owns(id, owner) then
  return nil
end
return { spec, redis.call('HGET', PREFIX .. 'data:' .. digest, 'bytes') }
