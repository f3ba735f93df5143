local id, owner, most, failure = unpack(ARGV)
if not owns(id, owner) then
  return 0
end
if redis.call('HINCRBY', job(id), 'crashes', 1) >= tonumber(most) then
  conclude(id, 'failed', 'failure', failure)
  return 0
end
requeue(id)
return 1
