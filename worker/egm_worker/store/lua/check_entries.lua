-- Some entries of one set, list of records or table of owners. Those that the records do not bear
-- out are removed. The arguments are its role, its key, whose it is, and the entries.
local role, name, whose = unpack(ARGV, 2, 4)

local function is_running(id)
  local status, owner = get('job', id, 'status', 'owner')
  return status == 'running' and owner
end

local function has_work(tenant, lane)
  local held = tally(tenant)
  return call('EXISTS', line(tenant, lane)) == 1 or held[lane] or held['+' .. lane]
end

-- A record from a later release is not for this one to judge.
local function is_newer(id)
  return tonumber(get('job', id, 'format') or 0) > FORMAT
end

-- By role: the command that removes an entry, and whether one belongs.
local RULES = {
  leases = { 'ZREM', is_running },
  lasting = { 'SREM', is_running },
  busy = { 'SREM', is_running },
  running = { 'HDEL', is_running },
  owners = { 'HDEL', function(owner)
    return owns(call('HGET', OWNERS, owner), owner)
  end },
  line = { 'ZREM', function(id)
    local tenant, lane, status, owner = get('job', id, 'tenant', 'lane', 'status', 'owner')
    return is_newer(id) or is_open(status) and not owner and line(tenant, lane) == name and not waits_for_replicates(id)
  end },
  queued = { 'ZREM', function(id)
    return is_newer(id) or is_open(get('job', id, 'status'))
  end },
  turns = { 'ZREM', function(entry)
    if whose == '' then
      return call('EXISTS', key('turns', entry)) == 1
    end
    return has_work(whose, entry)
  end },
  open_batches = { 'SREM', takes_members },
  chunks = { 'SREM', function(id)
    return get('job', id, 'batch')
  end },
  ended = { 'ZREM', function(entry)
    return call('EXISTS', PREFIX .. entry) == 1 and not is_open(call('HGET', PREFIX .. entry, 'status'))
  end },
  expiring = { 'ZREM', function(id)
    return call('EXISTS', key('job', id)) == 1
  end },
  deliveries = { 'ZREM', function(id)
    return get('delivery', id, 'event')
  end },
  index = { 'ZREM', function(id)
    local index = string.match(whose, '^%a+')
    return call('EXISTS', key(index == 'prediction' and 'job' or index, id)) == 1
  end },
  names = { 'ZREM', function(entry)
    return get('name', whose .. ':' .. entry, 'fit')
  end },
  named = { 'SREM', function(entry)
    local tenant = call('HGET', PREFIX .. whose, 'tenant')
    local fit = tenant and get('name', tenant .. ':' .. entry, 'fit')
    return fit and names_on(holder_of(fit)) == name
  end },
}
local IS_IN = { ZREM = 'ZSCORE', SREM = 'SISMEMBER', HDEL = 'HEXISTS' }

local function check_entry(entry)
  local removal, belongs = unpack(RULES[role])
  local is_in = call(IS_IN[removal], name, entry)
  if is_in and is_in ~= 0 and not belongs(entry) then
    call(removal, name, entry)
    stirred = true
    found('stale', name)
  end
end

-- A member that has ended has had its name moved.
local function check_asked_name(index)
  local batch = string.match(whose, '%x+$')
  if call('HEXISTS', name, index) == 1 and call('HEXISTS', part(batch, 'outcomes'), index) == 1 then
    name_member(batch, index)
    found('name', key('batch', batch))
  end
end

-- A journal and replicates can be computed again.
local function note_lost_value()
  local kind, id = string.match(whose, '^(%a+):(.*)$')
  if kind == 'journal' then
    drop_journal(id)
  elseif kind == 'batch' and get(kind, id, 'parent') then
    remove_batch(id)
  else
    return found('damaged', PREFIX .. whose)
  end
  found('orphan', PREFIX .. whose)
end

local function check_long_value(long)
  if call('SISMEMBER', name, long) == 0 or call('EXISTS', PREFIX .. whose) == 0 then
    return
  elseif call('PERSIST', key('long', long)) == 1 then
    found('unclosed', PREFIX .. whose)
  elseif call('EXISTS', key('long', long)) == 0 then
    note_lost_value()
  end
  call('HSET', CHECK, 'kept ' .. long, 1)
end

return step(function()
  local check = role == 'long' and check_long_value or role == 'asked_names' and check_asked_name or check_entry
  for k = 5, #ARGV do
    check(ARGV[k])
  end
end)
