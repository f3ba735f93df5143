local id, owner, following, going_on = unpack(ARGV, 1, 4)
if not owns(id, owner) then
  return nil
end
local batch, last, started, attempts = get('job', id, 'batch', 'last', 'started_at', 'attempts')
for k = 5, #ARGV, 4 do
  record(batch, ARGV[k], ARGV[k + 1], ARGV[k + 2], ARGV[k + 3], started, attempts)
end
give_back(batch, following + going_on, last)
if going_on == '1' then
  call('HSET', key('job', id), 'first', following, 'last', following)
else
  drop_chunk(id)
end
carry_on(batch)
return 1
