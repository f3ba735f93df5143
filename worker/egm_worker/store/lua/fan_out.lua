local id, owner, interim, replicates, child = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
call('HSET', key('job', id), 'interim', interim, 'child', child, 'replicates', replicates, 'replicates_done', 0)
unschedule(id)
call('UNLINK', key('journal', id))
call('HSET', key('batch', child), 'format', FORMAT, 'parent', id)
open_batch(child, replicates)
announce(id, 'changed')
return 1
