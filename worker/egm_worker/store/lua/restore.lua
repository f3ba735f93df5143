-- A record from a backup. What had not ended is queued, and `pending` has a batch's ranges.
local asked = cjson.decode(ARGV[1])
local kind, id = asked.kind, asked.id
local limit, used = store_state()
if call('EXISTS', key(kind, id)) == 1 then
  return nil
elseif limit > 0 and used > limit then
  return refused('store_full', asked.bytes, limit)
elseif not (staged_bytes() and create(asked, asked.created_at)) then
  return refused('gone')
end
call('SADD', TENANTS, asked.tenant)
local status, finished = get(kind, id, 'status', 'finished_at')
if not is_open(status) then
  call('ZADD', ENDED, finished or asked.created_at, kind .. ':' .. id)
elseif kind == 'job' then
  enqueue(id)
else
  call('SADD', OPEN_BATCHES, id)
  for k = #asked.pending, 1, -1 do
    give_back(id, unpack(asked.pending[k]))
  end
  carry_on(id)
end
return id
