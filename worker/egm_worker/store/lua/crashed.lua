local owner, most, failure = unpack(ARGV)
local id = call('HGET', OWNERS, owner)
if id and owns(id, owner) then
  lose(id, call('HINCRBY', key('job', id), 'crashes', 1) >= tonumber(most) and failure)
  return id
end
