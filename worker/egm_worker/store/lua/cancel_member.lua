local batch, index = unpack(ARGV)
if not is_open(get('batch', batch, 'status')) or call('HEXISTS', part(batch, 'outcomes'), index) == 1 then
  return nil
end
record(batch, { { index, 'canceled', '' } })
call('HDEL', part(batch, 'requests'), index)
for _, id in ipairs(call('SMEMBERS', part(batch, 'chunks'))) do
  local first, last = get('job', id, 'first', 'last')
  if first and tonumber(first) <= tonumber(index) and tonumber(index) <= tonumber(last) then
    drop_chunk(id)
    give_back(batch, index + 1, last)
    give_back(batch, first, index - 1)
  end
end
carry_on(batch)
