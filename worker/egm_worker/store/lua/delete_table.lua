local id = ARGV[1]
local key = PREFIX .. 'table:' .. id
if redis.call('EXISTS', key) == 1 then
  remove(key, TABLES, id)
end
