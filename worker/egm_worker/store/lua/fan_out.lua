local id, owner, interim, replicates, child = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
local refusal = not staged_bytes() and refused('no_staging') or reserve('job', id, size_of(interim))
if refusal then
  return refusal
end
unschedule(id)
drop_journal(id)
spend('job', id, 'scratch', size_of(interim))
account('job', id, 'members', 0) -- They were counted at admission, and now the child counts them.
call('HSET', key('job', id), 'interim', keep(key('batch', child), interim), 'child', child,
  'replicates', replicates, 'replicates_done', 0)
call('HSET', key('batch', child), 'format', FORMAT, 'tenant', (get('job', id, 'tenant')), 'parent', id)
open_batch(child, replicates)
return 1
