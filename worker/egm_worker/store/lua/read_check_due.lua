-- The server's identity, and whether no check has ended that began on it since the latest doubt.
local checked, doubts = unpack(call('HMGET', STORE, 'checked', 'doubts'))
local server = server_identity()
return { server, checked ~= server .. ' ' .. (doubts or 0) }
