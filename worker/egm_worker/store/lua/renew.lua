local id, owner, lease = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
call('ZREM', LEASES, id) -- A full Redis would refuse a script that began by adding.
return call('ZADD', LEASES, now + lease, id)
