-- Keys that exist for the sake of a record. The arguments are each one's role, name and owner.
-- Every record has been counted by now.
local function drop(name)
  discard(name)
  found('orphan', name)
end

local function check_blob(name, digest)
  local holders, total, is_wrong = recounted_holders(digest), 0, false
  for _, field in ipairs(call('HKEYS', name)) do
    local tenant = string.match(field, '^of (.*)')
    if tenant then
      holders[tenant] = holders[tenant] or 0
    end
  end
  for tenant, times in pairs(holders) do
    if tonumber(call('HGET', name, 'of ' .. tenant) or 0) ~= times then
      call('HSET', name, 'of ' .. tenant, times)
      is_wrong = true
    end
    recount(tenant, 'bytes', digest .. ' ' .. tenant, times > 0 and blob_bytes(digest) or 0)
    total = total + times
  end
  if total == 0 then
    drop(name)
  elseif is_wrong or tonumber(call('HGET', name, 'holders') or 0) ~= total then
    call('HSET', name, 'holders', total)
    found('count', name)
  end
end

local function drop_unless(is_wanted, name)
  if not is_wanted then
    drop(name)
  end
end

local CHECKS = {
  data = check_blob,
  part = function(name, holder)
    drop_unless(call('EXISTS', PREFIX .. holder) == 1, name)
  end,
  pieces_held = function(name, holder)
    if call('EXISTS', PREFIX .. holder) == 0 then
      discard(PREFIX .. holder)
      found('orphan', name)
    end
  end,
  journal = function(name, id)
    drop_unless(is_open(get('job', id, 'status')), name)
  end,
  idempotency = function(name, digest)
    drop_unless(made_with(digest), name)
  end,
  staged = function(name)
    drop_unless(call('PTTL', name) >= 0, name)
  end,
  long = function(name, long)
    drop_unless(call('PTTL', name) >= 0 or call('HEXISTS', CHECK, 'kept ' .. long) == 1, name)
  end,
  delivery = function(name, id)
    if not get('delivery', id, 'event') then
      drop(name)
    elseif call('ZADD', DELIVERIES, 'NX', now, id) == 1 then
      found('stalled', name)
    end
  end,
  usage = function(_, tenant)
    call('SADD', TENANTS, tenant)
  end,
}

return step(function()
  for k = 2, #ARGV, 3 do
    if call('EXISTS', ARGV[k + 1]) == 1 then
      CHECKS[ARGV[k]](ARGV[k + 1], ARGV[k + 2])
    end
  end
end)
