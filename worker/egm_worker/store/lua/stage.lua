-- Fields of a hash that expires unless a record takes it.
local name, milliseconds = unpack(ARGV, 1, 2)
local limit, used = store_state()
if limit > 0 and used > limit then -- The arguments are in `used` already.
  return refused('no_staging', 0, limit)
end
call('HSET', name, unpack(ARGV, 3))
call('PEXPIRE', name, milliseconds)
