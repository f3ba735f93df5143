-- What each tenant holds in the store, and whether it may have more. A record counts its `bytes`,
-- the `scratch` of work under way, the bytes `reserved` for its results, and its waiting `members`.
local TENANTS = PREFIX .. 'tenants'
local OF_MAXMEMORY = 0.8 -- The rest is for Redis's buffers, and for Celery's messages.

-- A full Redis lets a script write on only if it began with a removal. The scripts keep below
-- that point themselves, and have to end accepted work beyond it.
call('ZREM', ENDED, '')

-- The bytes that were staged for this script, or nothing if some have expired.
local function staged_bytes(values)
  local total = 0
  for _, value in ipairs(values or ARGV) do
    local name, size = long_value(value)
    if name and call('HLEN', key('long', name)) ~= math.ceil(size / PIECE_BYTES) then
      return nil
    end
    total = total + (size or 0)
  end
  return total
end

-- Staged pieces expire, unless some key takes them.
local function keep(holder, value)
  local name = long_value(value)
  if name then
    call('SADD', holder .. ':long', name)
    call('PERSIST', key('long', name))
    if checking then
      call('HSET', CHECK, 'kept ' .. name, 1)
    end
    if redis.pcall('HGET', holder, 'format') == '1' then -- A reader of that format must refuse it now.
      call('HSET', holder, 'format', FORMAT)
    end
  end
  return value
end

local function discard(holder)
  call('UNLINK', holder)
  for _, name in ipairs(call('SMEMBERS', holder .. ':long')) do
    call('UNLINK', key('long', name))
  end
  call('UNLINK', holder .. ':long')
end

local function account(kind, id, field, amount)
  local tenant, before = get(kind, id, 'tenant', field)
  local change = amount - (before or 0)
  if tenant and change ~= 0 then
    call('HSET', key(kind, id), field, amount)
    call('HINCRBY', key('usage', tenant), field, change)
    if field == 'reserved' then
      call('HINCRBY', STORE, field, change)
    end
    recount(tenant, field, kind .. ':' .. id, amount)
  end
end

-- A tenant pays once for a blob, however many of its records hold it.
local function account_blob(tenant, digest, change)
  local holders = call('HINCRBY', key('data', digest), 'of ' .. tenant, change)
  if holders == math.max(change, 0) and blob_bytes(digest) > 0 then
    call('HINCRBY', key('usage', tenant), 'bytes', change * blob_bytes(digest))
    recount(tenant, 'bytes', digest .. ' ' .. tenant, holders * blob_bytes(digest))
  end
end

-- The store's limit, or 0; the bytes in use; and those that are promised to results.
local function store_state()
  local memory = call('INFO', 'memory')
  local cap, reserved = unpack(call('HMGET', STORE, 'cap', 'reserved'))
  local limit = math.ceil(OF_MAXMEMORY * string.match(memory, 'maxmemory:(%d+)'))
  if tonumber(cap or 0) > 0 and (limit == 0 or tonumber(cap) < limit) then
    limit = tonumber(cap)
  end
  return limit, tonumber(string.match(memory, 'used_memory:(%d+)')), tonumber(reserved or 0)
end

local function refused(why, wanted, limit)
  return string.format('refused:%s %d %d', why, wanted or 0, limit or 0)
end

-- Why a tenant may not have these bytes, if it may not. `staged` of them are in Redis already.
local function no_room(tenant, bytes, staged)
  local stored, scratch, promised, quota = get('usage', tenant, 'bytes', 'scratch', 'reserved', 'stored_bytes')
  local of_tenant = (stored or 0) + (scratch or 0) + (promised or 0)
  quota = tonumber(quota or 0)
  if quota > 0 and of_tenant + bytes > quota then
    return refused(bytes > quota and 'past_quota' or 'quota_used', bytes, quota)
  end
  local limit, used, reserved = store_state()
  local taken, share = used + reserved - staged, tonumber(call('HGET', STORE, 'key_share') or 1)
  if limit == 0 then
    return nil
  elseif taken < limit and bytes > share * limit then
    return refused('past_store', bytes, share * limit)
  elseif taken + bytes > limit then
    return refused('store_full', bytes, limit)
  elseif of_tenant + bytes > share * (limit - taken + of_tenant) then
    return refused('share_used', bytes, share * (limit - taken + of_tenant))
  end
end

-- Make a record's reservation hold a payload of this size, or say why it cannot be.
local function reserve(kind, id, payload)
  local bytes = math.ceil(ALLOCATED * payload)
  local tenant, reserved = get(kind, id, 'tenant', 'reserved')
  local short = bytes - (reserved or 0)
  if short > 0 then
    return no_room(tenant, short, 0) or account(kind, id, 'reserved', bytes)
  end
end

local function spend(kind, id, field, bytes)
  local before, reserved = get(kind, id, field, 'reserved')
  account(kind, id, field, (before or 0) + bytes)
  account(kind, id, 'reserved', math.max(0, (reserved or 0) - math.ceil(ALLOCATED * bytes)))
end

