local worker, lease, most_attempts, failure = unpack(ARGV)
local AT_A_TIME = 200
local grace = math.floor(lease / 4)
local to_send = {}

redis.call('ZREMRANGEBYSCORE', WORKERS, '-inf', now)
local after_outage = redis.call('ZCARD', WORKERS) == 0
redis.call('ZADD', WORKERS, now + grace * 2, worker)

if after_outage then
  -- Nobody could renew while Redis was away, so owners get time to come back.
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', LEASES, '-inf', now + grace)) do
    redis.call('ZADD', LEASES, now + grace, id)
  end
end

-- A message is gone if the queue is empty, or if one sent after it has already been claimed.
local gone_before = now - grace
if redis.call('LLEN', QUEUE) > 0 then
  gone_before = math.min(gone_before, tonumber(redis.call('GET', CLAIMED_THROUGH) or 0) - 1)
end
for _, id in ipairs(redis.call('ZRANGEBYSCORE', QUEUED, '-inf', gone_before, 'LIMIT', 0, AT_A_TIME)) do
  redis.call('ZADD', QUEUED, now, id)
  table.insert(to_send, id)
end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', LEASES, '-inf', now, 'LIMIT', 0, AT_A_TIME)) do
  if tonumber(redis.call('HGET', job(id), 'attempts')) >= tonumber(most_attempts) then
    conclude(id, 'failed', 'failure', failure)
  else
    requeue(id)
    table.insert(to_send, id)
  end
end
return to_send
