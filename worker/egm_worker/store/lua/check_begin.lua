-- Gives 1, unless another check is under way.
local server = server_identity()
local token, began_on = unpack(call('HMGET', CHECK, 'token', 'server'))
if tonumber(call('HGET', STORE, 'format') or 1) > FORMAT then
  return refused('newer_store')
elseif began_on == server and token ~= ARGV[1] and call('PTTL', CHECK) >= 0 then
  return nil
end
-- An API of format 2 tells a check nothing of the records that it makes, but sets this with each.
call('HDEL', STORE, 'share')
call('UNLINK', CHECK)
call('HSET', CHECK, 'token', ARGV[1], 'server', server, 'doubts', call('HGET', STORE, 'doubts') or 0)
call('PEXPIRE', CHECK, CHECK_KEPT)
return 1
