-- The files that begin with _ are put before every script. Times are milliseconds on Redis's
-- clock, the only one that counts.
local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local ENDED = PREFIX .. 'ended' -- "kind:id", scored by when, for retention.
local COUNTERS = PREFIX .. 'counters'
local DELIVERIES = PREFIX .. 'deliveries' -- Scored by when each is next due.

local function key(kind, id)
  return PREFIX .. kind .. ':' .. id
end

local function get(kind, id, ...)
  return unpack(call('HMGET', key(kind, id), ...))
end

local function is_open(status)
  return status == 'queued' or status == 'running'
end

local function announce(id, how)
  call('PUBLISH', CHANGES, id .. ' ' .. how)
end

local function count(status, seconds, times)
  call('HINCRBY', COUNTERS, status, times or 1)
  if seconds then
    local bound = '+Inf'
    for k = #FIT_SECONDS, 1, -1 do
      bound = tonumber(seconds) <= FIT_SECONDS[k] and FIT_SECONDS[k] or bound
    end
    call('HINCRBY', COUNTERS, 'seconds ' .. bound, 1)
    call('HINCRBYFLOAT', COUNTERS, 'seconds', string.format('%.6f', seconds))
  end
end

local function mark_ended(kind, id, status)
  call('HSET', key(kind, id), 'status', status, 'finished_at', now)
  call('ZADD', ENDED, now, kind .. ':' .. id)
  local url, plan = get(kind, id, 'callback', 'plan')
  if url and url ~= '' then
    local name = kind == 'job' and 'fit' or plan ~= '' and 'comparison' or 'batch'
    local event = cjson.encode({ id = id, kind = name, status = status, url = url, ended_at = now })
    call('HSET', key('delivery', id), 'event', event)
    call('ZADD', DELIVERIES, now, id)
  end
  announce(id, 'ended')
end

-- A script that admits work begins with these arguments. Its own come after them.
local ADMITTED = 8

local function has_room(bytes)
  local memory = call('INFO', 'memory')
  local used = tonumber(string.match(memory, 'used_memory:(%d+)'))
  -- The rest of maxmemory is for the results of the work that has been accepted.
  local limits = { tonumber(ARGV[4]), 0.8 * tonumber(string.match(memory, 'maxmemory:(%d+)')) }
  for _, limit in ipairs(limits) do
    if limit > 0 and used + bytes > limit then
      return false
    end
  end
  return true
end

-- The id that this request already has, or a refusal, or nothing if it may go ahead.
local function turned_away(kind, waiting, bytes)
  local earlier, fingerprint = get('idempotency', ARGV[5], 'id', 'fingerprint')
  if earlier then
    return fingerprint == ARGV[6] and earlier or 'refused:idempotency_conflict'
  elseif call('EXISTS', key(kind, ARGV[1])) == 1 then
    return ARGV[1]
  elseif waiting > tonumber(ARGV[3]) then
    return 'refused:queue_full'
  elseif not has_room(bytes) then
    return 'refused:store_full'
  end
end

-- The arguments from `blobs` on are digests and bytes in turn. Each blob is stored once, for as
-- long as some record holds it. Gives nothing if one that should be there already is gone.
local function create(kind, blobs, ...)
  local id, tenant, idempotency, digests = ARGV[1], ARGV[2], ARGV[5], {}
  for k = blobs, #ARGV, 2 do
    if ARGV[k + 1] == '' and call('EXISTS', key('data', ARGV[k])) == 0 then
      return nil
    end
  end
  for k = blobs, #ARGV, 2 do
    call('HSETNX', key('data', ARGV[k]), 'bytes', ARGV[k + 1])
    call('HINCRBY', key('data', ARGV[k]), 'holders', 1)
    table.insert(digests, ARGV[k])
  end
  call('HSET', key(kind, id), 'format', FORMAT, 'tenant', tenant, 'created_at', now,
    'holds', table.concat(digests, ' '), 'idempotency', idempotency, 'callback', ARGV[7], ...)
  if idempotency ~= '' then
    call('HSET', key('idempotency', idempotency), 'id', id, 'fingerprint', ARGV[6])
  end
  call('ZADD', key('index', kind .. ':' .. tenant), call('INCR', PREFIX .. 'sequence'), id)
  return id
end

