local id, owner, most, failure = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
lose(id, call('HINCRBY', key('job', id), 'crashes', 1) >= tonumber(most) and failure)
return 1
