local id, owner, status, payload, seconds = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
call('HSET', key('job', id), status == 'succeeded' and 'result' or 'failure', payload)
conclude(id, status, seconds)
return 1
