local id, retry = unpack(ARGV)
if tonumber(retry) > 0 then
  call('ZADD', DELIVERIES, 'XX', now + retry, id)
else
  call('ZREM', DELIVERIES, id)
  call('DEL', key('delivery', id))
end
