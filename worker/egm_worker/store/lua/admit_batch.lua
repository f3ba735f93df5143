-- Asked before the members are staged, so that a refusal is quick.
local size, bytes = unpack(ARGV, ADMITTED)
return turned_away('batch', (call('GET', BACKLOG) or 0) + size, tonumber(bytes))
