-- The files that begin with _ are put before the scripts, and this one alone before those that begin
-- with read_. Times are milliseconds on Redis's clock, the only one that counts.
--
-- A script may stop after any of its writes: by an error, or in a log that a power cut has torn. So
-- the writes are in such an order that nothing accepted is lost, and a check can do the rest.

-- Some servers would write 900000000 as 9e+8, and then refuse it as no integer.
local function call(...)
  local words = { ... }
  for k = 3, #words do
    if type(words[k]) == 'number' and words[k] % 1 == 0 then
      words[k] = string.format('%d', words[k])
    end
  end
  return redis.call(unpack(words))
end

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local ENDED = PREFIX .. 'ended' -- "kind:id", scored by when, for retention.
local EXPIRING = PREFIX .. 'expiring' -- Predictions, scored by when they are removed.
local STORE = PREFIX .. 'store'
local COUNTERS = PREFIX .. 'counters'
local DELIVERIES = PREFIX .. 'deliveries' -- Scored by when each is next due.

local function key(kind, id)
  return PREFIX .. kind .. ':' .. id
end

local function part(batch, name)
  return key('batch', batch) .. ':' .. name
end

local function get(kind, id, ...)
  return unpack(redis.call('HMGET', key(kind, id), ...))
end

-- The name and the size of a value that is kept in pieces, if this stands for one.
local function long_value(value)
  if string.sub(value, 1, #LONG) == LONG then
    return string.match(value, '(%x+):(%d+)', #LONG + 1)
  end
end

local function size_of(value)
  return tonumber(select(2, long_value(value)) or #value)
end

local function has_blob(digest)
  return call('HEXISTS', key('data', digest), 'bytes') == 1
end

local function blob_bytes(digest)
  local length = call('HSTRLEN', key('data', digest), 'bytes')
  return length < 100 and size_of(get('data', digest, 'bytes') or '') or length
end

local function is_open(status)
  return status == 'queued' or status == 'running'
end

local function announce(id, how)
  call('PUBLISH', CHANGES, id .. ' ' .. how)
end

local function count(tenant, status, times)
  call('HINCRBY', COUNTERS, status, times)
  call('HINCRBY', key('usage', tenant), status, times)
end

local function count_seconds(fits)
  local buckets, total = {}, 0
  for _, seconds in ipairs(fits) do
    local bound = '+Inf'
    for k = #FIT_SECONDS, 1, -1 do
      bound = seconds <= FIT_SECONDS[k] and FIT_SECONDS[k] or bound
    end
    buckets[bound], total = (buckets[bound] or 0) + 1, total + seconds
  end
  for bound, times in pairs(buckets) do
    call('HINCRBY', COUNTERS, 'seconds ' .. bound, times)
  end
  call('HINCRBYFLOAT', COUNTERS, 'seconds', string.format('%.6f', total))
end

-- The record that an idempotency key has made, if that is whole, and its request's fingerprint.
local function made_with(idempotency)
  local id, fingerprint = get('idempotency', idempotency, 'id', 'fingerprint')
  for _, kind in ipairs(id and { 'job', 'batch', 'table' } or {}) do
    local format, unfinished = get(kind, id, 'format', 'unfinished')
    if format and not unfinished then
      return id, fingerprint
    end
  end
  return nil
end

-- It changes with each restart and each failover.
local function server_identity()
  local run = string.match(call('INFO', 'server'), 'run_id:(%x+)')
  local history = string.match(call('INFO', 'replication'), 'master_replid:(%x+)')
  return (run or '') .. '-' .. (history or '')
end

-- Of some of a tenant's records, newest first: those that pass the filter, with their positions,
-- and the position to go on from.
local function matching(index, tenant, before, most, filter)
  local AT_A_TIME = 250
  local kind, found = index == 'prediction' and 'job' or index, {}
  local listed = call('ZREVRANGEBYSCORE', key('index', index .. ':' .. tenant), before, '-inf',
    'WITHSCORES', 'LIMIT', 0, AT_A_TIME)
  for k = 1, #listed, 2 do
    local status, created, tags = get(kind, listed[k], 'status', 'created_at', 'tags')
    local passes = created and (not filter.statuses or filter.statuses[status]) and (not filter.ids or filter.ids[listed[k]])
      and tonumber(created) > (filter.after or -1) and tonumber(created) < (filter.before or math.huge)
    for _, tag in ipairs(filter.tags) do
      passes = passes and tags and string.find(tags, tag, 1, true)
    end
    if passes then
      table.insert(found, { listed[k], listed[k + 1] })
      if #found == tonumber(most) then
        return found, listed[k + 1]
      end
    end
  end
  return found, #listed == 2 * AT_A_TIME and listed[#listed]
end

