-- A name's own hash is the truth. The job or the batch that has its fit keeps a set of such names.
local NAME_BYTES = 500 -- What Redis spends on a name beside its history.

-- The record that has a fit's result, and the fit's index if that is a batch.
local function holder_of(fit)
  local batch, index = string.match(fit, '^(%x+)%-(%d+)$')
  return batch and 'batch' or 'job', batch or fit, index
end

local function names_on(kind, id)
  return key(kind, id) .. ':named'
end

local function is_named(kind, id)
  return call('EXISTS', names_on(kind, id)) == 1
end

local function has_succeeded(tenant, fit)
  local kind, id, index = holder_of(fit)
  local owner, status = get(kind, id, 'tenant', 'status')
  if index then
    status = string.match(call('HGET', part(id, 'outcomes'), index) or '', '^%a+')
  end
  return owner == tenant and status == 'succeeded'
end

-- Retention counts from now, or never for a named fit. `only` is ZADD's NX or XX.
local function retain(kind, id, only)
  call('ZADD', ENDED, only, is_named(kind, id) and '+inf' or now, kind .. ':' .. id)
end

-- The first of so many places in the order of requests. They follow the clock, in microseconds, so
-- that those in a backup are earlier than those of the store that it is restored to.
local function take_places(places)
  local first = math.max(1000 * now, (call('HGET', STORE, 'order') or 0) + 1)
  call('HSET', STORE, 'order', first + places - 1)
  return first
end

local function note_place(place)
  call('HSET', STORE, 'order', math.max(place, call('HGET', STORE, 'order') or 0))
end

local function release(name, fit)
  local kind, id = holder_of(fit)
  call('SREM', names_on(kind, id), name)
  retain(kind, id, 'XX')
end

-- Write a name's fields, which point it at a fit.
local function write_name(tenant, name, fit, history, ...)
  local name_id = tenant .. ':' .. name
  local earlier = get('name', name_id, 'fit')
  local kind, id = holder_of(fit)
  call('SADD', names_on(kind, id), name)
  call('HSET', key('name', name_id), 'format', FORMAT, 'tenant', tenant, 'fit', fit, 'history', history, ...)
  call('ZADD', key('names', tenant), 0, name)
  account('name', name_id, 'bytes', NAME_BYTES + #history)
  retain(kind, id, 'XX')
  if earlier and select(2, holder_of(earlier)) ~= id then
    release(name, earlier)
  end
end

-- A history has a line for each earlier fit, newest first: its id, and when it was named.
local function newest_lines(history)
  local stop = 0
  for _ = 1, MOST_HISTORY do
    stop = string.find(history, '\n', stop + 1, true) or stop
  end
  return string.sub(history, 1, stop)
end

-- Point a name at a fit, unless a request with a later place has done so. Repeating this is harmless.
local function move_name(tenant, name, fit, place)
  local name_id = tenant .. ':' .. name
  local earlier, named_at, history, latest = get('name', name_id, 'fit', 'named_at', 'history', 'order')
  if earlier and tonumber(latest) >= tonumber(place) then
    return
  elseif earlier == fit then
    call('HSET', key('name', name_id), 'order', place)
  else
    history = earlier and newest_lines(earlier .. ' ' .. named_at .. '\n' .. history) or ''
    write_name(tenant, name, fit, history, 'named_at', now, 'order', place, 'version', place)
  end
end

-- A member that asked for a name has ended.
local function name_member(batch, index)
  local name = call('HGET', part(batch, 'names'), index)
  if name then
    local tenant, first = get('batch', batch, 'tenant', 'order')
    if has_succeeded(tenant, batch .. '-' .. index) then
      move_name(tenant, name, batch .. '-' .. index, first + index)
    end
    call('HDEL', part(batch, 'names'), index)
  end
end

-- Whether there was such a name.
local function remove_name(tenant, name)
  local name_id = tenant .. ':' .. name
  local fit = get('name', name_id, 'fit')
  account('name', name_id, 'bytes', 0)
  call('UNLINK', key('name', name_id))
  call('ZREM', key('names', tenant), name)
  if fit then
    release(name, fit)
  end
  return fit and true
end

-- Whether a name is as a request expects it. `tags` may have *, entity tags and fits' ids.
local function name_matches(tenant, name, tags)
  local fit, version = get('name', tenant .. ':' .. name, 'fit', 'version')
  return fit and (tags['*'] or tags[fit] or tags[fit .. '.' .. version]) or false
end

