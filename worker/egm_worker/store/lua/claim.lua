local id, owner, lease, machine = unpack(ARGV)
local format, lane, batch, interim = get('job', id, 'format', 'lane', 'batch', 'interim')
local sent = format and call('ZSCORE', key('queued', lane), id)
if sent and tonumber(format) <= FORMAT then
  -- Coming back for the replicates' summary is not another attempt.
  local resumed = interim and get('job', id, 'status') == 'running'
  call('HSET', key('job', id), 'status', 'running', 'owner', owner, 'machine', machine)
  if not resumed then
    call('HSET', key('job', id), 'started_at', now)
    call('HINCRBY', key('job', id), 'attempts', 1)
  end
  if tonumber(sent) > tonumber(call('GET', key('claimed_through', lane)) or 0) then
    call('SET', key('claimed_through', lane), sent)
  end
  call('ZREM', key('queued', lane), id)
  call('ZADD', LEASES, now + lease, id)
  call('SADD', key('busy', machine), id)
  if batch then
    call('HSET', key('batch', batch), 'status', 'running')
  end
  announce(batch or id, 'changed')
elseif not owns(id, owner) then
  return nil
end
local shared = {}
if batch then
  local parent, references = get('batch', batch, 'parent', 'references')
  shared = { 'parent', parent or '', 'references', references or '' }
end
local journal = call('LRANGE', key('journal', id), 0, -1)
return { call('SCARD', key('busy', machine)), journal, shared, call('HGETALL', key('job', id)) }
