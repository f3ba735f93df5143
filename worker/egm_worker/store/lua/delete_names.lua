-- Gives how many there were.
local tenant, match = ARGV[1], cjson.decode(ARGV[2])
local deleted = 0
for k = 3, #ARGV do
  local is_there = get('name', tenant .. ':' .. ARGV[k], 'fit')
  if is_there and match ~= cjson.null and not name_matches(tenant, ARGV[k], match) then
    return refused('name_moved')
  end
  deleted = deleted + (remove_name(tenant, ARGV[k]) and 1 or 0)
end
return deleted
