-- A check adds up the accounts afresh, over many scripts, in one hash. Whatever changes an account
-- in the meantime enters the new amount there too, so the sums are exact when the check ends.
local CHECK = PREFIX .. 'check'
local checking = call('EXISTS', CHECK) == 1

-- What one item, a record or a blob, adds to a tenant's account. Repeating this is harmless.
local function recount(tenant, field, item, amount)
  local entry = field .. ' ' .. item
  local change = checking and amount - (call('HGET', CHECK, entry) or 0) or 0
  if change ~= 0 then
    call('HSET', CHECK, entry, amount)
    call('HINCRBY', CHECK, 'sum ' .. field .. ' ' .. tenant, change)
  end
end

-- How many of each tenant's records have been found to hold a blob.
local function recounted_holders(digest)
  return cjson.decode(call('HGET', CHECK, 'holders ' .. digest) or '{}')
end

-- A record holds its blobs (1), or has let them go (-1). Repeating this is harmless.
local function recount_holds(kind, id, tenant, holds, change)
  if not checking then
    return
  end
  local entry = 'holds ' .. kind .. ':' .. id
  if (change > 0 and call('HSETNX', CHECK, entry, 1) or call('HDEL', CHECK, entry)) == 1 then
    for digest in string.gmatch(holds, '%S+') do
      local holders = recounted_holders(digest)
      holders[tenant] = (holders[tenant] or 0) + change
      call('HSET', CHECK, 'holders ' .. digest, cjson.encode(holders))
    end
  end
end

-- A member has ended. If its batch's recount has passed it by, it is added now.
local function recount_outcome(batch, index, status)
  if checking and tonumber(index) < tonumber(call('HGET', CHECK, 'recounted ' .. batch) or 0) then
    call('HINCRBY', CHECK, status .. ' ' .. batch, 1)
  end
end

