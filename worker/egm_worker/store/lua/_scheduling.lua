-- Jobs wait in a line for each tenant and lane. A Celery message only wakes a free process, which
-- then takes the job whose turn it is.
local LEASES, WORKERS = PREFIX .. 'leases', PREFIX .. 'workers' -- Scored by expiry.
local OWNERS = PREFIX .. 'owners' -- The job that each message has claimed.
local CAPACITY = PREFIX .. 'capacity' -- The live workers' processes, without the reserves.
local LASTING = PREFIX .. 'lasting' -- The jobs that hold such a process for long.
-- The tenants that have work, scored by the workers' time that they have had. Each has such a set
-- of its lanes.
local TURNS = PREFIX .. 'turns'
local LONGEST_LEAD = 30000 -- One that has had more time waits for no more than this of the others'.
local LANES = { 'quick', 'batch', 'long', 'slow' }
local OUTLASTED = { quick = 'long', batch = 'slow' } -- Where work goes that has proved not to be short.
local stirred = false -- Whether a job may now be waiting for a message.

local function line(tenant, lane)
  return key('line', tenant .. ':' .. lane)
end

local function owns(id, owner)
  return get('job', id, 'owner') == owner
end

-- A tenant's running jobs: by lane and in all, without those on a reserve, and then with them.
local function tally(tenant)
  local running, held = call('HVALS', key('running', tenant)), { all = 0 }
  for _, lane in ipairs(running) do
    held[lane] = (held[lane] or 0) + 1
    held.all = held.all + (string.sub(lane, 1, 1) == '+' and 0 or 1)
  end
  return held, #running
end

local function join(tenant, lane)
  for set, member in pairs({ [TURNS] = tenant, [key('turns', tenant)] = lane }) do
    -- Just behind the least served, so that coming and going earns nothing.
    call('ZADD', set, 'NX', (call('ZRANGE', set, 0, 0, 'WITHSCORES')[2] or 0) + 1, member)
  end
end

local function leave_if_idle(tenant, lane)
  if call('EXISTS', line(tenant, lane)) == 0 then
    local held = tally(tenant)
    if not (held[lane] or held['+' .. lane]) then
      call('ZREM', key('turns', tenant), lane)
      if call('EXISTS', key('turns', tenant)) == 0 then
        call('ZREM', TURNS, tenant)
      end
    end
  end
end

-- For the time that a job has run since it was last charged.
local function charge(id)
  local tenant, lane, since = get('job', id, 'tenant', 'lane', 'charged_at')
  if since then
    local time = math.max(1, now - since)
    call('HSET', key('job', id), 'charged_at', now)
    call('HINCRBY', key('usage', tenant), 'milliseconds', time)
    for set, member in pairs({ [TURNS] = tenant, [key('turns', tenant)] = lane }) do
      local least = call('ZINCRBY', set, time, member) - LONGEST_LEAD
      for _, behind in ipairs(call('ZRANGEBYSCORE', set, '-inf', least)) do
        call('ZADD', set, least, behind)
      end
    end
  end
end

local function note_running(id)
  local tenant, lane, on_reserve = get('job', id, 'tenant', 'lane', 'on_reserve')
  call('HSET', key('running', tenant), id, (on_reserve == '1' and '+' or '') .. lane)
  if on_reserve ~= '1' and not OUTLASTED[lane] then
    call('SADD', LASTING, id)
  end
  stirred = true
end

local function unschedule(id)
  local tenant, lane, machine, owner = get('job', id, 'tenant', 'lane', 'machine', 'owner')
  call('ZREM', key('queued', lane or ''), id)
  if owner then
    charge(id)
    call('ZREM', LEASES, id)
    call('HDEL', OWNERS, owner)
    call('SREM', LASTING, id)
    call('SREM', key('busy', machine), id)
    call('HDEL', key('job', id), 'owner', 'machine', 'worker', 'on_reserve', 'claimed_at', 'charged_at', 'renewed_at')
  end
  if tenant then
    call('ZREM', line(tenant, lane), id)
    call('HDEL', key('running', tenant), id)
    leave_if_idle(tenant, lane)
  end
  stirred = true
end

-- A job that comes back keeps its place. A chunk has none, so that batches take turns.
local function enqueue(id)
  local tenant, lane, created = get('job', id, 'tenant', 'lane', 'created_at')
  call('HSET', key('job', id), 'queued_at', now)
  call('ZADD', line(tenant, lane), created or now, id)
  join(tenant, lane)
  stirred = true
end

local function requeue(id)
  unschedule(id)
  call('HSET', key('job', id), 'status', 'queued')
  call('HDEL', key('job', id), 'progress')
  enqueue(id)
  announce(get('job', id, 'batch') or id, 'changed')
end

-- The job did nothing wrong, so this costs it no attempt.
local function hand_back(id)
  call('HINCRBY', key('job', id), 'attempts', -1)
  requeue(id)
end

-- A reserve takes quick fits. It also takes short chunks while long work holds all the others.
local function reserves_lanes()
  return { quick = true, batch = call('SCARD', LASTING) >= tonumber(call('GET', CAPACITY) or 1) }
end

-- Whose turn it is, and in which of these lanes. It goes to whoever holds the fewest processes,
-- and among equals to the least served. A reserve goes by time alone.
local function next_turn(lanes, on_reserve)
  local chosen, chosen_lane, fewest = nil, nil, math.huge
  for _, tenant in ipairs(call('ZRANGE', TURNS, 0, -1)) do
    local held, running = tally(tenant)
    local quota = tonumber(get('usage', tenant, 'running_fits') or 0)
    held = on_reserve and { all = 0 } or held
    if held.all < fewest and (quota == 0 or running < quota) then
      local best
      for _, lane in ipairs(call('ZRANGE', key('turns', tenant), 0, -1)) do
        local better = not best or (held[lane] or 0) < (held[best] or 0)
        if lanes[lane] and better and call('EXISTS', line(tenant, lane)) == 1 then
          best = lane
        end
      end
      if best then
        chosen, chosen_lane, fewest = tenant, best, held.all
      end
    end
    if fewest == 0 then
      break
    end
  end
  return chosen, chosen_lane
end

-- The queues that need a message. One is enough, since whoever takes it sends the next.
local function to_wake()
  local queues = {}
  if stirred then
    local short = reserves_lanes()
    for queue, lanes in pairs({ quick = short, long = { long = true, slow = true, batch = not short.batch } }) do
      if call('LLEN', QUEUES[queue]) == 0 and next_turn(lanes, true) then
        table.insert(queues, queue)
      end
    end
  end
  return queues
end

