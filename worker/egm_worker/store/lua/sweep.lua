local worker, lease, retention, most_attempts, failure = unpack(ARGV)
local AT_A_TIME = 200
local grace = math.floor(lease / 4)
local lost = {}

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
call('SET', CAPACITY, capacity)

-- Jobs in another format wait here, for a release that can read them.
for _, lane in ipairs(LANES) do
  for _, id in due(key('queued', lane), '+inf') do
    if adopt('job', id) and tonumber(get('job', id, 'format')) <= FORMAT then
      unschedule(id)
      enqueue(id)
    end
  end
end

for _, id in due(LEASES, now) do
  if adopt('job', id) then -- Gone, if an earlier loss ended its batch.
    lose(id, tonumber(get('job', id, 'attempts')) >= tonumber(most_attempts) and failure)
    table.insert(lost, id)
  end
end

for _, id in due(EXPIRING, now) do
  remove('job', id)
end
if tonumber(retention) > 0 then
  for _, entry in due(ENDED, now - retention) do
    remove(string.match(entry, '(%a+):(.+)'))
  end
end
stirred = true -- A message may have been lost.
return lost
