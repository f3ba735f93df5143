local PREDICTION_KEPT = 86400000

local function remove_batch(batch)
  close_batch(batch)
  discard(key('batch', batch))
  call('UNLINK', part(batch, 'requests'), part(batch, 'metadata'), part(batch, 'names'), part(batch, 'outcomes'))
end

local function close_job(id)
  unschedule(id)
  local child = get('job', id, 'child')
  if child then
    remove_batch(child)
  end
  call('HDEL', key('job', id), 'child', 'interim')
  drop_journal(id)
  account('job', id, 'reserved', 0)
  account('job', id, 'members', 0)
end

local function conclude(id, status, payload, seconds)
  local tenant, index = get('job', id, 'tenant', 'index')
  close_job(id)
  if payload then
    mark_ended('job', id, status, status == 'succeeded' and 'result' or 'failure', keep(key('job', id), payload))
    spend('job', id, 'bytes', size_of(payload))
  else
    mark_ended('job', id, status)
  end
  if index == 'prediction' then
    call('ZADD', EXPIRING, 'NX', now + PREDICTION_KEPT, id)
  else
    count(tenant, status, 1)
    count_seconds({ tonumber(seconds) })
  end
end

-- A job has lost its process or its worker. With a `failure`, it is not to be tried again.
local function lose(id, failure)
  local batch, first, last, started, attempts = get('job', id, 'batch', 'first', 'last', 'started_at', 'attempts')
  if not is_open(get('job', id, 'status')) then
    unschedule(id)
  elseif batch and first ~= last then
    -- Whichever member was the cause must fail alone.
    drop_chunk(id)
    for index = last, first, -1 do
      give_back(batch, index, index)
    end
    carry_on(batch)
  elseif not failure then
    requeue(id)
  elseif batch then
    record(batch, { { first, 'failed', failure } }, started, attempts)
    drop_chunk(id)
    carry_on(batch)
  else
    conclude(id, 'failed', failure)
  end
end

-- Whether it had not ended yet.
local function cancel(kind, id)
  local status, tenant = get(kind, id, 'status', 'tenant')
  if not is_open(status) then
    return false
  elseif kind == 'job' then
    conclude(id, 'canceled')
  else
    close_batch(id)
    mark_ended('batch', id, 'canceled')
    count(tenant, 'canceled', (members_left(id)))
  end
  return true
end

-- Whether it was there to be removed. One that has a named fit stays.
local function remove(kind, id)
  local tenant, holds, idempotency, index = get(kind, id, 'tenant', 'holds', 'idempotency', 'index')
  if holds and is_named(kind, id) then
    retain(kind, id, 'XX')
    return false
  elseif holds then
    call('HSET', key(kind, id), 'unfinished', 1)
  end
  call('ZREM', ENDED, kind .. ':' .. id)
  call('ZREM', EXPIRING, id)
  if not holds then
    return false
  end
  call('ZREM', key('index', (index or kind) .. ':' .. tenant), id)
  if get('idempotency', idempotency, 'id') == id then
    call('UNLINK', key('idempotency', idempotency))
  end
  account(kind, id, 'bytes', 0)
  if kind == 'job' then
    close_job(id)
  elseif kind == 'batch' then
    remove_batch(id)
  end
  discard(key(kind, id))
  recount_holds(kind, id, tenant, holds, -1)
  for digest in string.gmatch(holds, '%S+') do
    if index then -- Format 1 has none, and its blobs are not yet accounted for.
      account_blob(tenant, digest, -1)
    end
    if call('HINCRBY', key('data', digest), 'holders', -1) <= 0 then
      discard(key('data', digest))
    end
  end
  announce(id, 'ended')
  return true
end

