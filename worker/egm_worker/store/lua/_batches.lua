-- A batch keeps only a few chunks in the queue, and cuts the next when one ends. So batches take
-- turns, and a chunk's size can follow how long the members have been taking.
local OPEN_BATCHES, BACKLOG = PREFIX .. 'open_batches', PREFIX .. 'backlog'
local CAPACITY = PREFIX .. 'capacity' -- The live workers' processes.
local CHUNK_SECONDS, MOST_IN_A_CHUNK = 0.3, 200

local function part(batch, name)
  return key('batch', batch) .. ':' .. name
end

local function members_left(batch)
  local size, succeeded, failed, canceled = get('batch', batch, 'size', 'succeeded', 'failed', 'canceled')
  return size - succeeded - failed - canceled, succeeded + failed
end

local function give_back(batch, first, last)
  if tonumber(first) <= tonumber(last) then
    call('LPUSH', part(batch, 'pending'), first .. ' ' .. last)
  end
end

local function feed(batch)
  local window = 2 * math.max(1, tonumber(call('GET', CAPACITY) or 1))
  local left, done = members_left(batch)
  local affordable = CHUNK_SECONDS * done / (get('batch', batch, 'seconds') + 1e-3)
  local size = math.max(1, math.floor(math.min(affordable, left / window, MOST_IN_A_CHUNK)))
  for _ = call('SCARD', part(batch, 'chunks')) + 1, window do
    local range = call('LPOP', part(batch, 'pending'))
    if not range then
      return
    end
    local first, last = string.match(range, '(%d+) (%d+)')
    give_back(batch, first + size, last)
    local id = batch .. '.' .. call('HINCRBY', key('batch', batch), 'cut', 1)
    call('HSET', key('job', id), 'format', get('batch', batch, 'format'), 'status', 'queued', 'lane', 'batch',
      'attempts', 0, 'batch', batch, 'first', first, 'last', math.min(last, first + size - 1))
    call('SADD', part(batch, 'chunks'), id)
    enqueue(id)
  end
end

local function open_batch(batch, size)
  call('HSET', key('batch', batch), 'status', 'queued', 'size', size,
    'succeeded', 0, 'failed', 0, 'canceled', 0, 'seconds', 0)
  call('SADD', OPEN_BATCHES, batch)
  call('INCRBY', BACKLOG, size)
  give_back(batch, 0, size - 1)
  feed(batch)
end

local function drop_chunk(id)
  unschedule(id)
  call('SREM', part(get('job', id, 'batch'), 'chunks'), id)
  call('UNLINK', key('job', id), key('journal', id))
end

local function close_batch(batch)
  if call('SREM', OPEN_BATCHES, batch) == 1 then
    call('DECRBY', BACKLOG, (members_left(batch)))
    call('DEL', part(batch, 'pending'))
    for _, id in ipairs(call('SMEMBERS', part(batch, 'chunks'))) do
      drop_chunk(id)
    end
  end
end

-- A member's first outcome is its only one.
local function record(batch, index, status, payload, seconds, started, attempts)
  local outcome = table.concat({ status, started or '', string.format('%d', now), attempts or 0, payload }, ' ')
  if call('HSETNX', part(batch, 'outcomes'), index, outcome) == 1 then
    call('HINCRBY', key('batch', batch), status, 1)
    call('HINCRBYFLOAT', key('batch', batch), 'seconds', string.format('%.6f', seconds or 0))
    call('DECR', BACKLOG)
    if not get('batch', batch, 'parent') then
      count(status, seconds)
    end
  end
end

local function carry_on(batch)
  local parent, left, done = get('batch', batch, 'parent'), members_left(batch)
  if parent then
    call('HSET', key('job', parent), 'replicates_done', done)
  end
  announce(parent or batch, 'changed')
  if left > 0 then
    return feed(batch)
  end
  close_batch(batch)
  if parent then
    enqueue(parent)
  else
    mark_ended('batch', batch, 'succeeded')
  end
end

