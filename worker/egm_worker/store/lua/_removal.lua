local function remove_batch(batch)
  close_batch(batch)
  call('UNLINK', key('batch', batch), part(batch, 'requests'), part(batch, 'outcomes'))
end

local function close_job(id)
  unschedule(id)
  local child = get('job', id, 'child')
  if child then
    remove_batch(child)
  end
  call('HDEL', key('job', id), 'child', 'interim')
  call('UNLINK', key('journal', id))
end

local function conclude(id, status, seconds)
  close_job(id)
  count(status, seconds)
  mark_ended('job', id, status)
end

-- A job has lost its process or its worker. With a `failure`, that has happened too often.
local function lose(id, failure)
  local batch, first, last, started, attempts = get('job', id, 'batch', 'first', 'last', 'started_at', 'attempts')
  if batch and first ~= last then
    -- Whichever member was the cause must fail alone.
    drop_chunk(id)
    for index = last, first, -1 do
      give_back(batch, index, index)
    end
    carry_on(batch)
  elseif not failure then
    requeue(id)
  elseif batch then
    record(batch, first, 'failed', failure, nil, started, attempts)
    drop_chunk(id)
    carry_on(batch)
  else
    call('HSET', key('job', id), 'failure', failure)
    conclude(id, 'failed')
  end
end

local function remove(kind, id)
  -- First, because a full Redis lets a script write on only if it began with a removal.
  call('ZREM', ENDED, kind .. ':' .. id)
  local tenant, holds, idempotency = get(kind, id, 'tenant', 'holds', 'idempotency')
  if not tenant then
    return
  elseif kind == 'job' then
    close_job(id)
  elseif kind == 'batch' then
    remove_batch(id)
  end
  call('UNLINK', key(kind, id), key('idempotency', idempotency))
  call('ZREM', key('index', kind .. ':' .. tenant), id)
  for digest in string.gmatch(holds, '%S+') do
    if call('HINCRBY', key('data', digest), 'holders', -1) <= 0 then
      call('UNLINK', key('data', digest))
    end
  end
  announce(id, 'ended')
end

