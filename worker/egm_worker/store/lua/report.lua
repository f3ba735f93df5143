local id, owner, progress = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
local batch, machine = get('job', id, 'batch', 'machine')
call('HSET', key('job', id), 'progress', progress)
announce(batch or id, 'changed')
return call('SCARD', key('busy', machine))
