-- Put the sums in place of the accounts. The second argument is 1 if nothing has been mended so far.
local function settle(name, field, sum)
  local stated = call('HGET', name, field) or '0'
  if stated ~= string.format('%d', sum) then
    call('HSET', name, field, sum)
    found('account', string.format('%s %s was %s, and is %d', name, field, stated, sum))
  end
end

return step(function()
  local reserved = 0
  for _, tenant in ipairs(call('SMEMBERS', TENANTS)) do
    for _, field in ipairs(ACCOUNTS) do
      local sum = tonumber(call('HGET', CHECK, 'sum ' .. field .. ' ' .. tenant) or 0)
      settle(key('usage', tenant), field, sum)
      reserved = reserved + (field == 'reserved' and sum or 0)
    end
  end
  settle(STORE, 'reserved', reserved)
  if ARGV[2] == '1' and #findings == 0 then
    call('HSET', STORE, 'checked', table.concat(call('HMGET', CHECK, 'server', 'doubts'), ' '))
  end
  call('UNLINK', CHECK)
end)
