local owner, lease, machine, worker, on_reserve = unpack(ARGV)
local lanes = on_reserve == '1' and reserves_lanes() or { quick = true, long = true, batch = true, slow = true }

local function next_job()
  local tenant, lane = next_turn(lanes, on_reserve == '1')
  if not tenant then
    return nil
  end
  local id = call('ZPOPMIN', line(tenant, lane))[1]
  local format, status = get('job', id, 'format', 'status')
  if is_open(status) and tonumber(format) <= FORMAT then
    return id
  elseif is_open(status) then
    call('ZADD', key('queued', lane), now, id) -- For the sweep of a release that can read it.
  end
  leave_if_idle(tenant, lane)
  return next_job()
end

local function start(id)
  local batch, interim, status = get('job', id, 'batch', 'interim', 'status')
  call('HSET', key('job', id), 'status', 'running', 'owner', owner, 'machine', machine, 'worker', worker,
    'on_reserve', on_reserve, 'claimed_at', now, 'charged_at', now)
  -- Coming back for the replicates' summary is not another attempt.
  if not (interim and status == 'running') then
    call('HSET', key('job', id), 'started_at', now)
    call('HINCRBY', key('job', id), 'attempts', 1)
  end
  call('HSET', OWNERS, owner, id)
  call('ZADD', LEASES, now + lease, id)
  call('SADD', key('busy', machine), id)
  note_running(id)
  if batch then
    call('HSET', key('batch', batch), 'status', 'running')
    feed(batch)
  end
  announce(batch or id, 'changed')
end

stirred = true
local id = call('HGET', OWNERS, owner) -- The answer to this very claim may have been lost.
if not id then
  id = next_job()
  if not id then
    return nil
  end
  start(id)
end
local tenant, batch = get('job', id, 'tenant', 'batch')
local shared = { 'fit_seconds', get('usage', tenant, 'fit_seconds') or '0' }
if batch then
  local parent, references = get('batch', batch, 'parent', 'references')
  shared = { 'parent', parent or '', 'references', references or '', unpack(shared) }
end
local journal = call('LRANGE', key('journal', id), 0, -1)
return { id, call('SCARD', key('busy', machine)), journal, shared, call('HGETALL', key('job', id)) }
