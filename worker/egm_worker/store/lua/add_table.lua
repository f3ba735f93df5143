local id, format, info, digest, bytes = unpack(ARGV)
local key = PREFIX .. 'table:' .. id
if redis.call('EXISTS', key) == 0 then
  hold(digest, bytes)
  redis.call('HSET', key, 'format', format, 'info', info, 'data', digest)
  enlist(TABLES, id)
end
