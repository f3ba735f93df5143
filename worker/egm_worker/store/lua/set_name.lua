-- Gives the name as it then stands. `token` tells a repeat of this request from another.
local asked = cjson.decode(ARGV[1])
local tenant, name = asked.tenant, asked.name
local name_id = tenant .. ':' .. name
local earlier, token, latest = get('name', name_id, 'fit', 'token', 'order')
if token ~= asked.token then
  if not has_succeeded(tenant, asked.fit) then
    return refused('gone')
  elseif asked.match and not name_matches(tenant, name, asked.match) then
    return refused('name_moved')
  elseif asked.none_match and name_matches(tenant, name, asked.none_match) then
    return refused('name_taken')
  end
  set_limits(tenant, asked.limits)
  local refusal = not earlier and no_room(tenant, NAME_BYTES, 0)
  if refusal then
    return refusal
  end
  note_place(latest or 0)
  move_name(tenant, name, asked.fit, take_places(1))
  call('HSET', key('name', name_id), 'token', asked.token)
end
return call('HGETALL', key('name', name_id))
