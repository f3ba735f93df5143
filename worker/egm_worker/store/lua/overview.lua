local tenants = {}
for _, tenant in ipairs(call('SMEMBERS', TENANTS)) do
  local lanes = {}
  for _, lane in ipairs(LANES) do
    local first = call('ZRANGE', line(tenant, lane), 0, 0)[1]
    local age = first and now - (get('job', first, 'queued_at') or now) or 0
    table.insert(lanes, { lane, call('ZCARD', line(tenant, lane)), age })
  end
  table.insert(tenants, { tenant, lanes, call('HLEN', key('running', tenant)), call('HGETALL', key('usage', tenant)) })
end
return { tenants, call('ZCARD', DELIVERIES), call('HGETALL', COUNTERS) }
