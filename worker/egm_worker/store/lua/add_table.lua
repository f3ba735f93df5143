local other = turned_away('table', 0, #ARGV[ADMITTED + 2])
if other then
  return other
end
local id = create('table', ADMITTED + 1, 'info', ARGV[ADMITTED])
call('ZADD', ENDED, now, 'table:' .. id)
return id
