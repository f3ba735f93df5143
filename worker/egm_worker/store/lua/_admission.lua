-- The workers read an API's limits from here.
local function set_limits(tenant, limits)
  call('SADD', TENANTS, tenant)
  call('HSET', STORE, 'cap', limits.cap, 'share', limits.share)
  call('HSET', key('usage', tenant), 'stored_bytes', limits.stored_bytes,
    'running_fits', limits.running_fits, 'fit_seconds', limits.fit_seconds)
end

-- The id that this request already has, or a refusal, or nothing if it may go ahead.
local function turned_away(asked, staged)
  local tenant, limits = asked.tenant, asked.limits
  local earlier, fingerprint = get('idempotency', asked.idempotency, 'id', 'fingerprint')
  if earlier then
    return fingerprint == asked.fingerprint and earlier or refused('idempotency_conflict')
  elseif call('EXISTS', key(asked.kind, asked.id)) == 1 then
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

-- After the first, the arguments are the record's fields and values, and then digests and bytes.
-- Each blob is stored once, for as long as some record holds it. Gives nothing if something that
-- should be there already is gone.
local function create(asked, created)
  local kind, id, tenant, blobs, digests = asked.kind, asked.id, asked.tenant, 2 + 2 * asked.fields, {}
  for k = blobs, #ARGV, 2 do
    if ARGV[k + 1] == '' and call('EXISTS', key('data', ARGV[k])) == 0 then
      return nil
    end
  end
  for name, size in pairs(asked.parts) do
    if call('HLEN', asked.staging .. name) ~= size then
      return nil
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
    if call('HINCRBY', key('data', ARGV[k]), 'holders', 1) == 1 then
      call('HSET', key('data', ARGV[k]), 'bytes', keep(key('data', ARGV[k]), ARGV[k + 1]))
    end
    account_blob(tenant, ARGV[k], 1)
    table.insert(digests, ARGV[k])
  end
  for k = 2, blobs - 1, 2 do
    keep(key(kind, id), ARGV[k + 1])
  end
  call('HSET', key(kind, id), 'format', FORMAT, 'tenant', tenant, 'created_at', created, 'index', asked.index,
    'holds', table.concat(digests, ' '), 'idempotency', asked.idempotency, unpack(ARGV, 2, blobs - 1))
  if asked.idempotency ~= '' and call('EXISTS', key('idempotency', asked.idempotency)) == 0 then
    call('HSET', key('idempotency', asked.idempotency), 'id', id, 'fingerprint', asked.fingerprint)
  end
  for _, field in ipairs({ 'bytes', 'reserved', 'members' }) do
    account(kind, id, field, asked[field])
  end
  -- By time, so that restored records fall into place, and never twice the same, for the cursor.
  local index, position = key('index', asked.index .. ':' .. tenant), 100 * created
  while call('ZCOUNT', index, position, position) > 0 do
    position = position + 1
  end
  call('ZADD', index, position, id)
  return id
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

