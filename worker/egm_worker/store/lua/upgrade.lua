-- One step through the keys, until every record of format 1 is in the accounts. Gives 1 when done.
local format, cursor = unpack(call('HMGET', STORE, 'format', 'cursor'))
if tonumber(format or 1) >= FORMAT then
  return 1
end
local following, names = unpack(call('SCAN', cursor or 0, 'MATCH', PREFIX .. '*', 'COUNT', 300))
for _, name in ipairs(names) do
  local kind, id = string.match(name, '^' .. PREFIX .. '(%a+):([%x.]+)$')
  if kind == 'job' or kind == 'batch' or kind == 'table' then
    adopt(kind, id)
  end
end
call('HSET', STORE, 'cursor', following)
if following == '0' then
  call('HSET', STORE, 'format', FORMAT)
  call('UNLINK', PREFIX .. 'backlog', key('queue', '3-batch'),
    key('claimed_through', 'quick'), key('claimed_through', 'long'), key('claimed_through', 'batch'))
  return 1
end
