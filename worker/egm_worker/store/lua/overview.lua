local lanes = {}
for lane in pairs(QUEUES) do
  local first = call('ZRANGE', key('queued', lane), 0, 0)[1]
  local age = first and now - get('job', first, 'queued_at') or 0
  table.insert(lanes, { lane, call('ZCARD', key('queued', lane)), age })
end
return {
  call('ZRANGEBYSCORE', WORKERS, now, '+inf'), lanes, call('GET', BACKLOG) or 0,
  call('ZCARD', LEASES), call('ZCARD', DELIVERIES), call('HGETALL', COUNTERS),
}
