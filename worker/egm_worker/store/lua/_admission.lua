-- The workers read an API's limits from here.
local function set_limits(tenant, limits)
  call('SADD', TENANTS, tenant)
  call('HSET', STORE, 'cap', limits.cap, 'key_share', limits.share)
  call('HSET', key('usage', tenant), 'stored_bytes', limits.stored_bytes,
    'running_fits', limits.running_fits, 'fit_seconds', limits.fit_seconds)
end

-- The id that this request already has, or a refusal, or nothing if it may go ahead.
local function turned_away(asked, staged)
  local tenant, limits = asked.tenant, asked.limits
  local earlier, fingerprint = made_with(asked.idempotency)
  if earlier then
    return fingerprint == asked.fingerprint and earlier or refused('idempotency_conflict')
  elseif call('EXISTS', key(asked.kind, asked.id)) == 1 and not get(asked.kind, asked.id, 'unfinished') then
    return asked.id
  end
  set_limits(tenant, limits)
  local jobs = call('ZCARD', line(tenant, 'quick')) + call('ZCARD', line(tenant, 'long'))
  if asked.members > limits.queued_members then
    return refused('past_members', asked.members, limits.queued_members)
  elseif asked.kind == 'job' and jobs >= limits.queued_jobs then
    return refused('jobs_waiting', 1, limits.queued_jobs)
  elseif asked.members > 0 and (get('usage', tenant, 'members') or 0) + asked.members > limits.queued_members then
    return refused('members_waiting', asked.members, limits.queued_members)
  end
  return no_room(tenant, asked.bytes + asked.blob_bytes + asked.reserved, staged)
end

-- What an earlier try of the same request has left, if it stopped halfway.
local function drop_unfinished(kind, id)
  if get(kind, id, 'unfinished') then
    remove(kind, id)
  end
end

-- By time, so that restored records fall into place, and never twice the same, for the cursor.
local function enter_in_index(index, tenant, id, created)
  local listed, position = key('index', index .. ':' .. tenant), 100 * created
  while call('ZCOUNT', listed, position, position) > 0 do
    position = position + 1
  end
  call('ZADD', listed, position, id)
end

-- After the first, the arguments are the record's fields and values, and then digests and bytes.
-- Each blob is stored once, for as long as some record holds it. Gives a refusal if something that
-- should be there already is gone. The record is `unfinished` until its script's last write.
local function create(asked, created)
  local kind, id, tenant, blobs, digests = asked.kind, asked.id, asked.tenant, 2 + 2 * asked.fields, {}
  for k = blobs, #ARGV, 2 do
    if ARGV[k + 1] == '' and not has_blob(ARGV[k]) then
      return refused('gone')
    end
  end
  if not (staged_bytes() and staged_bytes(asked.long_values)) then
    return refused('staging_lost')
  end
  for name, size in pairs(asked.parts) do
    if call('HLEN', asked.staging .. name) ~= size then
      return refused('staging_lost')
    end
  end
  for name in pairs(asked.parts) do
    call('RENAME', asked.staging .. name, part(id, name))
    call('PERSIST', part(id, name))
  end
  for _, value in ipairs(asked.long_values) do
    keep(key(kind, id), value)
  end
  for k = blobs, #ARGV, 2 do
    call('HINCRBY', key('data', ARGV[k]), 'holders', 1)
    if not has_blob(ARGV[k]) then
      call('HSET', key('data', ARGV[k]), 'bytes', keep(key('data', ARGV[k]), ARGV[k + 1]))
    end
    account_blob(tenant, ARGV[k], 1)
    table.insert(digests, ARGV[k])
  end
  for k = 2, blobs - 1, 2 do
    keep(key(kind, id), ARGV[k + 1])
  end
  local holds, idempotency = table.concat(digests, ' '), made_with(asked.idempotency) and '' or asked.idempotency
  call('HSET', key(kind, id), 'unfinished', 1, 'format', FORMAT, 'tenant', tenant, 'created_at', created,
    'index', asked.index, 'holds', holds, 'idempotency', idempotency, unpack(ARGV, 2, blobs - 1))
  recount_holds(kind, id, tenant, holds, 1)
  if idempotency ~= '' then
    call('HSET', key(kind, id), 'fingerprint', asked.fingerprint)
    call('HSET', key('idempotency', idempotency), 'id', id, 'fingerprint', asked.fingerprint)
  end
  for _, field in ipairs({ 'bytes', 'reserved', 'members' }) do
    account(kind, id, field, asked[field])
  end
  enter_in_index(asked.index, tenant, id, created)
end

-- Bring a record of format 1 into its tenant's accounts. Repeating this is harmless. Gives whether
-- the record is still there.
local function adopt(kind, id)
  local format, tenant, index, holds, status, child, above = get(kind, id, 'format', 'tenant', 'index', 'holds',
    'status', 'child', kind == 'job' and 'batch' or 'parent')
  if not format or tonumber(format) > 1 then
    return format
  elseif above then -- A chunk, or a fit's replicates.
    local above_kind = kind == 'job' and 'batch' or 'job'
    adopt(above_kind, above)
    if call('EXISTS', key(kind, id)) == 0 then
      return false
    end
    call('HSET', key(kind, id), 'tenant', (get(above_kind, above, 'tenant')))
  elseif not index then
    call('SADD', TENANTS, tenant)
    call('HSET', key(kind, id), 'index', kind)
    local bytes = 0
    for _, name in ipairs({ key(kind, id), part(id, 'requests'), part(id, 'outcomes') }) do
      bytes = bytes + (call('MEMORY', 'USAGE', name, 'SAMPLES', 30) or 0)
    end
    account(kind, id, 'bytes', bytes)
    for digest in string.gmatch(holds, '%S+') do
      account_blob(tenant, digest, 1)
    end
  end
  if child and get('batch', child, 'format') == '1' then
    -- Its replicates have other estimates than today's, so it begins again.
    close_job(id)
    call('HDEL', key(kind, id), 'replicates', 'replicates_done')
    hand_back(id)
  elseif kind == 'batch' and is_open(status) then
    account(kind, id, 'members', (members_left(id)))
  end
  return true
end

