local id, milliseconds = unpack(ARGV)
call('ZADD', EXPIRING, 'XX', now + milliseconds, id)
