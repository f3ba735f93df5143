local worker, lease, retention, most_attempts, failure = unpack(ARGV)
local AT_A_TIME = 200
local grace = math.floor(lease / 4)
local swept = {}

local function due(set, before)
  return ipairs(call('ZRANGEBYSCORE', set, '-inf', before, 'LIMIT', 0, AT_A_TIME))
end

call('ZREMRANGEBYSCORE', WORKERS, '-inf', now)
if call('ZCARD', WORKERS) == 0 then
  -- Nobody could renew while Redis was away, so owners get time to come back.
  for _, id in ipairs(call('ZRANGEBYSCORE', LEASES, '-inf', now + grace)) do
    call('ZADD', LEASES, now + grace, id)
  end
end
call('ZADD', WORKERS, now + grace * 2, worker)

local capacity = 0
for _, entry in ipairs(call('ZRANGE', WORKERS, 0, -1)) do
  capacity = capacity + string.match(entry, '%d+$')
end
if capacity > tonumber(call('GETSET', CAPACITY, capacity) or 0) then
  for _, batch in ipairs(call('SMEMBERS', OPEN_BATCHES)) do
    feed(batch)
  end
end

-- A message is gone if its queue is empty, or if one sent after it has already been claimed.
for lane, queue in pairs(QUEUES) do
  local gone_before = now - grace
  if call('LLEN', queue) > 0 then
    gone_before = math.min(gone_before, tonumber(call('GET', key('claimed_through', lane)) or 0) - 1)
  end
  for _, id in due(key('queued', lane), gone_before) do
    call('ZADD', key('queued', lane), now, id)
    table.insert(outbox, { id, lane })
    table.insert(swept, id)
  end
end

for _, id in due(LEASES, now) do
  local attempts = get('job', id, 'attempts') -- Gone, if an earlier loss ended its batch.
  if attempts then
    lose(id, tonumber(attempts) >= tonumber(most_attempts) and failure)
    table.insert(swept, id)
  end
end

if tonumber(retention) > 0 then
  for _, entry in due(ENDED, now - retention) do
    remove(string.match(entry, '(%a+):(.+)'))
  end
end
return swept
