local asked = cjson.decode(ARGV[1])
local kind, id = asked.kind, asked.id
drop_unfinished(kind, id)
local staged = staged_bytes()
local other = turned_away(asked, (staged or 0) + asked.staged) or create(asked, now)
if other then
  return other
end
if get(kind, id, 'name') or asked.parts.names then
  call('HSET', key(kind, id), 'order', take_places(kind == 'batch' and asked.parts.requests or 1))
end
if kind == 'job' then
  enqueue(id)
elseif kind == 'batch' then
  open_batch(id, asked.parts.requests)
else
  call('ZADD', ENDED, now, 'table:' .. id)
end
if asked.wanted_for > 0 then
  call('ZADD', EXPIRING, now + asked.wanted_for, id)
end
call('HDEL', key(kind, id), 'unfinished')
return id
