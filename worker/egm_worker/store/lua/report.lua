local id, owner, progress = unpack(ARGV)
if not owns(id, owner) then
  return 0
end
redis.call('HSET', job(id), 'progress', progress)
redis.call('PUBLISH', CHANGES, id)
return 1
