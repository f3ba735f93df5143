local name, entry = unpack(ARGV)
local handed = {}
call('ZREM', WORKERS, entry)
for _, id in ipairs(call('ZRANGE', LEASES, 0, -1)) do
  if get('job', id, 'worker') == name then
    hand_back(id)
    table.insert(handed, id)
  end
end
return handed
