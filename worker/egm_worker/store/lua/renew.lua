local id, owner, lease = unpack(ARGV)
if not owns(id, owner) then
  return 0
end
redis.call('ZADD', LEASES, now + lease, id)
return 1
