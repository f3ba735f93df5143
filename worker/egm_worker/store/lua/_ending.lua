-- What follows a record's end. Its place in ENDED comes last, and so shows that all was done.
local function follow_end(kind, id)
  local tenant, status, ended, url, plan, name, place = get(kind, id, 'tenant', 'status', 'finished_at', 'callback',
    'plan', 'name', 'order')
  if name and status == 'succeeded' then
    move_name(tenant, name, id, place)
  end
  if url and url ~= '' then
    local noun = kind == 'job' and 'fit' or plan ~= '' and 'comparison' or 'batch'
    local event = cjson.encode({ id = id, kind = noun, status = status, url = url, ended_at = tonumber(ended) })
    call('HSET', key('delivery', id), 'event', event)
    call('ZADD', DELIVERIES, now, id)
  end
  retain(kind, id, 'NX')
  announce(id, 'ended')
end

-- Any further arguments are fields, which the record gets together with its status or not at all.
local function mark_ended(kind, id, status, ...)
  call('HSET', key(kind, id), 'status', status, 'finished_at', now, ...)
  follow_end(kind, id)
end

