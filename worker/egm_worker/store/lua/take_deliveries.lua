local most, hidden = unpack(ARGV)
local taken = {}
for _, id in ipairs(call('ZRANGEBYSCORE', DELIVERIES, '-inf', now, 'LIMIT', 0, most)) do
  call('ZADD', DELIVERIES, now + hidden, id)
  table.insert(taken, { get('delivery', id, 'event'), call('HINCRBY', key('delivery', id), 'attempts', 1) })
end
return taken
