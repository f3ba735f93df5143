local LEASES, WORKERS = PREFIX .. 'leases', PREFIX .. 'workers' -- Scored by expiry.
local outbox = {} -- The jobs to send a message for, once the script has ended.

local function owns(id, owner)
  return get('job', id, 'owner') == owner
end

local function unschedule(id)
  local lane, machine = get('job', id, 'lane', 'machine')
  call('ZREM', key('queued', lane), id) -- Scored by when its message was last sent.
  call('ZREM', LEASES, id)
  call('SREM', key('busy', machine or ''), id)
  call('HDEL', key('job', id), 'owner', 'machine')
end

local function enqueue(id)
  unschedule(id)
  local lane = get('job', id, 'lane')
  call('HSET', key('job', id), 'queued_at', now)
  call('ZADD', key('queued', lane), now, id)
  table.insert(outbox, { id, lane })
end

local function requeue(id)
  call('HSET', key('job', id), 'status', 'queued')
  call('HDEL', key('job', id), 'progress')
  enqueue(id)
  announce(get('job', id, 'batch') or id, 'changed')
end

