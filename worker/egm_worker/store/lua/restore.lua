-- A record from a backup. What had not ended is queued, and `pending` has a batch's ranges.
local asked = cjson.decode(ARGV[1])
local kind, id = asked.kind, asked.id
drop_unfinished(kind, id)
local limit, used = store_state()
if call('EXISTS', key(kind, id)) == 1 then
  return nil
elseif limit > 0 and used > limit then
  return refused('store_full', asked.bytes, limit)
end
local refusal = create(asked, asked.created_at)
if refusal then
  return refusal
end
call('SADD', TENANTS, asked.tenant)
local status, finished, place, size = get(kind, id, 'status', 'finished_at', 'order', 'size')
if place then
  note_place(place + (size or 0))
end
if not is_open(status) then
  -- One with a named fit must outlast retention until its name is restored.
  call('ZADD', ENDED, asked.named and now or finished or asked.created_at, kind .. ':' .. id)
elseif kind == 'job' then
  enqueue(id)
else
  call('SADD', OPEN_BATCHES, id)
  for k = #asked.pending, 1, -1 do
    give_back(id, unpack(asked.pending[k]))
  end
  carry_on(id)
end
call('HDEL', key(kind, id), 'unfinished')
return id
