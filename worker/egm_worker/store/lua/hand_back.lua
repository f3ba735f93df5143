local name, entry = unpack(ARGV)
local handed = {}
call('ZREM', WORKERS, entry)
for _, id in ipairs(call('ZRANGE', LEASES, 0, -1)) do
  local worker, status = get('job', id, 'worker', 'status')
  if worker == name and is_open(status) then
    hand_back(id)
    table.insert(handed, id)
  end
end
return handed
