-- A batch has one chunk in line, and cuts the next when that one is taken. So batches take turns,
-- and a chunk's size can follow how long the members have been taking.
local OPEN_BATCHES = PREFIX .. 'open_batches'
local CHUNK_SECONDS, MOST_IN_A_CHUNK = 0.3, 200
local FAILURE_BYTES = 500 -- Kept back for each member, so that its failure can always be stored.
local MEMBER_BYTES = 100 -- What Redis spends on an outcome beside its payload.

-- By the outcomes themselves, which a script that stopped halfway cannot have miscounted.
local function members_left(batch)
  local size, succeeded, failed = get('batch', batch, 'size', 'succeeded', 'failed')
  return size - call('HLEN', part(batch, 'outcomes')), succeeded + failed
end

-- Members that resample count as their replicates, which `load` spreads evenly over them all.
local function load_left(batch)
  local size, load = get('batch', batch, 'size', 'load')
  return math.ceil(members_left(batch) * (load or size) / size)
end

local function give_back(batch, first, last)
  if tonumber(first) <= tonumber(last) then
    call('LPUSH', part(batch, 'pending'), first .. ' ' .. last)
  end
end

local function feed(batch)
  local format, tenant, lane, seconds, cut = get('batch', batch, 'format', 'tenant', 'lane', 'seconds', 'cut')
  local range = get('job', batch .. '.' .. (cut or 0), 'status') ~= 'queued' and call('LPOP', part(batch, 'pending'))
  if not range then
    return
  end
  local left, done = members_left(batch)
  local even = left / (2 * math.max(1, tonumber(call('GET', CAPACITY) or 1)))
  local size = math.max(1, math.floor(math.min(CHUNK_SECONDS * done / (seconds + 1e-3), even, MOST_IN_A_CHUNK)))
  local first, last = string.match(range, '(%d+) (%d+)')
  give_back(batch, first + size, last)
  local id = batch .. '.' .. call('HINCRBY', key('batch', batch), 'cut', 1)
  call('HSET', key('job', id), 'format', format, 'tenant', tenant, 'status', 'queued', 'lane', lane or 'batch',
    'attempts', 0, 'batch', batch, 'first', first, 'last', math.min(last, first + size - 1))
  call('SADD', part(batch, 'chunks'), id)
  enqueue(id)
end

local function drop_journal(id)
  account('job', id, 'scratch', 0)
  discard(key('journal', id))
end

local function drop_chunk(id)
  local batch = get('job', id, 'batch')
  if batch then
    unschedule(id)
    drop_journal(id)
    call('UNLINK', key('job', id))
    call('SREM', part(batch, 'chunks'), id)
  end
end

local function close_batch(batch)
  call('SREM', OPEN_BATCHES, batch)
  account('batch', batch, 'members', 0)
  account('batch', batch, 'reserved', 0)
  call('DEL', part(batch, 'pending'))
  for _, id in ipairs(call('SMEMBERS', part(batch, 'chunks'))) do
    drop_chunk(id)
  end
end

-- The record that pays for a job's outcomes, and the bytes that it has to keep back.
local function payer(id)
  local batch = get('job', id, 'batch')
  local parent = batch and get('batch', batch, 'parent')
  if batch and not parent then
    return 'batch', batch, FAILURE_BYTES * members_left(batch)
  end
  return 'job', parent or id, 0
end

-- Each outcome is an index, a status, a payload and perhaps seconds. A member's first is its only one.
local function record(batch, outcomes, started, attempts)
  local middle = string.format(' %s %d %d ', started or '', now, attempts or 0)
  local counts, fits, total, bytes = {}, {}, 0, 0
  local asks_for_names = call('EXISTS', part(batch, 'names')) == 1
  for _, outcome in ipairs(outcomes) do
    local index, status, payload, seconds = unpack(outcome)
    if call('HEXISTS', part(batch, 'outcomes'), index) == 0 then
      call('HSET', part(batch, 'outcomes'), index, status .. middle .. keep(key('batch', batch), payload))
      recount_outcome(batch, index, status)
      counts[status] = (counts[status] or 0) + 1
      bytes = bytes + MEMBER_BYTES + size_of(payload)
      fits[#fits + 1], total = tonumber(seconds), total + (seconds or 0)
    end
    if asks_for_names then
      name_member(batch, index)
    end
  end
  local tenant, parent = get('batch', batch, 'tenant', 'parent')
  for status, times in pairs(counts) do
    call('HINCRBY', key('batch', batch), status, times)
    if not parent then
      count(tenant, status, times)
    end
  end
  call('HINCRBYFLOAT', key('batch', batch), 'seconds', string.format('%.6f', total))
  if parent then
    spend('job', parent, 'scratch', bytes)
  else
    count_seconds(fits)
    spend('batch', batch, 'bytes', bytes)
  end
  return total
end

local function carry_on(batch)
  local parent, left, done = get('batch', batch, 'parent'), members_left(batch)
  if parent then
    call('HSET', key('job', parent), 'replicates_done', done)
  end
  announce(parent or batch, 'changed')
  if left > 0 then
    account('batch', batch, 'members', load_left(batch))
    return feed(batch)
  end
  close_batch(batch)
  if parent then
    enqueue(parent)
  else
    mark_ended('batch', batch, 'succeeded')
  end
end

local function open_batch(batch, size)
  call('HSET', key('batch', batch), 'status', 'queued', 'size', size,
    'succeeded', 0, 'failed', 0, 'canceled', 0, 'seconds', 0)
  call('SADD', OPEN_BATCHES, batch)
  give_back(batch, 0, size - 1)
  carry_on(batch)
end

