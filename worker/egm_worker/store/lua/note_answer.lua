local MOST_ANSWERS, KEPT = 100, 86400000
local name, answer = unpack(ARGV)
call('LPUSH', name, answer)
call('LTRIM', name, 0, MOST_ANSWERS - 1)
call('PEXPIRE', name, KEPT)
