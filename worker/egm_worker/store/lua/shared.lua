-- Put before every script. Times are milliseconds on Redis's clock, the only one that counts.
local JOBS, TABLES = PREFIX .. 'jobs', PREFIX .. 'tables' -- Scored by order of creation.
local QUEUED = PREFIX .. 'queued' -- Scored by when the message was last sent.
local LEASES, WORKERS = PREFIX .. 'leases', PREFIX .. 'workers' -- Scored by expiry.
local CLAIMED_THROUGH = PREFIX .. 'claimed_through' -- The latest sending time to be claimed.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function job(id)
  return PREFIX .. 'job:' .. id
end

local function owns(id, owner)
  return redis.call('HGET', job(id), 'owner') == owner
end

local function unschedule(id)
  redis.call('ZREM', QUEUED, id)
  redis.call('ZREM', LEASES, id)
  redis.call('HDEL', job(id), 'owner')
  redis.call('PUBLISH', CHANGES, id)
end

local function conclude(id, status, ...)
  redis.call('HSET', job(id), 'status', status, 'finished_at', now, ...)
  unschedule(id)
end

local function requeue(id)
  redis.call('HSET', job(id), 'status', 'queued')
  redis.call('HDEL', job(id), 'progress')
  unschedule(id)
  redis.call('ZADD', QUEUED, now, id)
end

local function enlist(index, id)
  redis.call('ZADD', index, redis.call('INCR', PREFIX .. 'sequence'), id)
end

-- Counts are stored once under their digest, for as long as a job or an upload holds them.
local function hold(digest, bytes)
  local key = PREFIX .. 'data:' .. digest
  redis.call('HSETNX', key, 'bytes', bytes)
  redis.call('HINCRBY', key, 'holders', 1)
end

local function remove(key, index, id)
  local data = PREFIX .. 'data:' .. redis.call('HGET', key, 'data')
  redis.call('DEL', key)
  redis.call('ZREM', index, id)
  if redis.call('HINCRBY', data, 'holders', -1) <= 0 then
    redis.call('DEL', data)
  end
end

