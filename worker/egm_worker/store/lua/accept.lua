local asked, staged = cjson.decode(ARGV[1]), staged_bytes()
local kind, id = asked.kind, asked.id
local other = turned_away(asked, (staged or 0) + asked.staged)
if other then
  return other
elseif not (staged and create(asked, now)) then
  return refused('gone')
elseif kind == 'job' then
  enqueue(id)
elseif kind == 'batch' then
  open_batch(id, asked.members)
else
  call('ZADD', ENDED, now, 'table:' .. id)
end
if asked.wanted_for > 0 then
  call('ZADD', EXPIRING, now + asked.wanted_for, id)
end
return id
