-- Mend each record and count it. The arguments are kinds and ids. Gives the batches whose members
-- have to be gone through.
local to_go_through = {}

local function has(set, member)
  return call('ZSCORE', set, member) ~= false
end

local function any_of(kind, id, ...)
  for _, value in ipairs({ get(kind, id, ...) }) do
    if value and value ~= '0' then
      return true
    end
  end
  return false
end

-- Its request was never answered, or it was being deleted. Before format 3 nothing marked that.
local function is_unfinished(kind, id)
  local marked, tenant, index, status, lane, attempts = get(kind, id, 'unfinished', 'tenant', 'index', 'status',
    'lane', 'attempts')
  if marked or (kind ~= 'table' and not status) then
    return true
  elseif has(key('index', index .. ':' .. tenant), id) then
    return false
  elseif kind == 'table' then
    return not has(ENDED, 'table:' .. id)
  end
  return kind == 'job' and status == 'queued' and attempts == '0' and not has(line(tenant, lane), id)
end

-- A log can bring back a write that was never answered, after its client has sent it again.
local function is_double(kind, id)
  local idempotency, fingerprint = get(kind, id, 'idempotency', 'fingerprint')
  return fingerprint and idempotency ~= '' and (made_with(idempotency) or id) ~= id
end

local function mend_listing(kind, id)
  local tenant, index, created, idempotency, fingerprint = get(kind, id, 'tenant', 'index', 'created_at',
    'idempotency', 'fingerprint')
  if not has(key('index', index .. ':' .. tenant), id) then
    enter_in_index(index, tenant, id, created)
    found('unlisted', key(kind, id))
  end
  if fingerprint and idempotency ~= '' and not made_with(idempotency) then
    call('HSET', key('idempotency', idempotency), 'id', id, 'fingerprint', fingerprint)
    found('unlisted', key(kind, id))
  end
end

local function mend_end(kind, id)
  local retained_from = call('ZSCORE', ENDED, kind .. ':' .. id)
  if not retained_from then
    follow_end(kind, id)
    found('unclosed', key(kind, id))
  elseif (tonumber(retained_from) == math.huge) ~= is_named(kind, id) then
    retain(kind, id, 'XX')
    found('name', key(kind, id))
  end
  if get(kind, id, 'index') == 'prediction' and call('ZADD', EXPIRING, 'NX', now + PREDICTION_KEPT, id) == 1 then
    found('unclosed', key(kind, id))
  end
end

local function is_leased(id)
  local tenant, status, owner = get('job', id, 'tenant', 'status', 'owner')
  return status == 'running' and call('HGET', OWNERS, owner) == id and has(LEASES, id)
    and call('HEXISTS', key('running', tenant), id) == 1
end

local function is_in_line(id)
  local tenant, lane, status, child = get('job', id, 'tenant', 'lane', 'status', 'child')
  return (status == 'queued' or child) and has(line(tenant, lane), id) and has(TURNS, tenant)
    and has(key('turns', tenant), lane)
end

-- A job that has not ended is leased, or waits for its replicates, or is in line.
local function mend_schedule(id)
  local lane, owner, child, interim = get('job', id, 'lane', 'owner', 'child', 'interim')
  if has(key('queued', lane), id) then
    return -- The next sweep puts it in line.
  elseif (child or interim) and not (child and interim and get('batch', child, 'size')) then
    close_job(id)
    call('HDEL', key('job', id), 'replicates', 'replicates_done')
    requeue(id)
  elseif owner and not is_leased(id) then
    hand_back(id)
  elseif not (owner or waits_for_replicates(id) or is_in_line(id)) then
    requeue(id)
  else
    return
  end
  found('stalled', key('job', id))
end

local function mend_chunk(id, batch)
  if not takes_members(batch) then
    drop_chunk(id)
    return found('orphan', key('job', id))
  elseif call('SADD', part(batch, 'chunks'), id) == 1 then
    found('stalled', key('job', id))
  end
  mend_schedule(id)
end

local function mend_job(id)
  if is_open(get('job', id, 'status')) then
    return mend_schedule(id)
  elseif any_of('job', id, 'owner', 'child', 'interim', 'scratch', 'reserved', 'members') then
    close_job(id)
    found('unclosed', key('job', id))
  end
  mend_end('job', id)
end

local function mend_batch(id)
  local status, parent, members, size, succeeded, failed, canceled = get('batch', id, 'status', 'parent', 'members',
    'size', 'succeeded', 'failed', 'canceled')
  local left = members_left(id)
  if status == 'succeeded' and left > 0 then
    call('ZREM', ENDED, 'batch:' .. id)
    call('HSET', key('batch', id), 'status', 'running')
    call('HDEL', key('batch', id), 'finished_at')
  end
  if takes_members(id) or size - succeeded - failed - canceled ~= left then
    table.insert(to_go_through, id)
  end
  if takes_members(id) then
    if call('SADD', OPEN_BATCHES, id) == 1 or tonumber(members) ~= load_left(id) then
      carry_on(id)
      found('stalled', key('batch', id))
    end
    return
  elseif is_open(status) and not parent then
    carry_on(id)
    found('unclosed', key('batch', id))
  elseif any_of('batch', id, 'members', 'reserved') or call('EXISTS', part(id, 'pending')) == 1 then
    close_batch(id)
    found('unclosed', key('batch', id))
  end
  if not parent then
    mend_end('batch', id)
  end
end

local function mend_replicates(id, parent)
  local status, child = get('job', parent, 'status', 'child')
  if is_open(status) and child == id and get('batch', id, 'size') then
    return mend_batch(id)
  end
  remove_batch(id)
  found('orphan', key('batch', id))
end

-- One whose fit is gone goes back to the newest in its history that is there.
local function mend_name(name_id)
  local tenant, name = string.match(name_id, '^(.-):(.*)$')
  local fit, history, bytes = get('name', name_id, 'fit', 'history', 'bytes')
  if not (fit and has_succeeded(tenant, fit)) then
    found('name', key('name', name_id))
    for earlier in string.gmatch(history or '', '(%S+) %d+') do
      if has_succeeded(tenant, earlier) then
        return move_name(tenant, name, earlier, take_places(1))
      end
    end
    return remove_name(tenant, name)
  end
  local is_whole = has(key('names', tenant), name) and tonumber(bytes) == NAME_BYTES + #history
  if not (is_whole and call('SISMEMBER', names_on(holder_of(fit)), name) == 1) then
    write_name(tenant, name, fit, history)
    found('name', key('name', name_id))
  end
end

local function mend(kind, id)
  if kind == 'name' then
    return mend_name(id)
  end
  adopt(kind, id)
  local format, holds, batch, parent = get(kind, id, 'format', 'holds', 'batch', 'parent')
  if call('EXISTS', key(kind, id)) == 0 then
    return
  elseif format and batch then
    return mend_chunk(id, batch)
  elseif format and parent then
    return mend_replicates(id, parent)
  elseif not (format and holds) then -- Some fields were written after the record had gone.
    discard(key(kind, id))
    return found('orphan', key(kind, id))
  elseif is_unfinished(kind, id) or is_double(kind, id) then
    if remove(kind, id) then
      return found('unfinished', key(kind, id))
    end
    call('HDEL', key(kind, id), 'unfinished') -- It has been named since.
  end
  mend_listing(kind, id)
  if kind == 'job' then
    mend_job(id)
  elseif kind == 'batch' then
    mend_batch(id)
  else
    mend_end(kind, id)
  end
end

local function count_in(kind, id)
  local tenant, holds = get(kind, id, 'tenant', 'holds')
  if not tenant then
    return
  end
  call('SADD', TENANTS, tenant)
  for _, field in ipairs(ACCOUNTS) do
    recount(tenant, field, kind .. ':' .. id, tonumber(get(kind, id, field) or 0))
  end
  recount_holds(kind, id, tenant, holds or '', 1)
  for digest in string.gmatch(holds or '', '%S+') do
    if not has_blob(digest) then
      return found('damaged', key(kind, id))
    end
  end
end

return step(function()
  for k = 2, #ARGV, 2 do
    local kind, id = ARGV[k], ARGV[k + 1]
    local is_known = call('EXISTS', key(kind, id)) == 1 and (tonumber(get(kind, id, 'format') or 0) or 0) <= FORMAT
    -- One record that makes no sense must not keep the others from being mended.
    if is_known and not pcall(mend, kind, id) then
      found('damaged', key(kind, id))
    end
    count_in(kind, id)
  end
  return to_go_through
end)
