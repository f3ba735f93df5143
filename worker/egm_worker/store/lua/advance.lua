local SLOW_SECONDS = 1
local id, owner, following, going_on = unpack(ARGV, 1, 4)
if not owns(id, owner) then
  return nil
end
local outcomes, bytes = {}, 0
for k = 5, #ARGV, 4 do
  table.insert(outcomes, { unpack(ARGV, k, k + 3) })
  bytes = bytes + (ARGV[k + 1] == 'succeeded' and size_of(ARGV[k + 2]) or 0)
end
local kind, paying, kept_back = payer(id)
local refusal = not staged_bytes() and refused('no_staging') or bytes > 0 and reserve(kind, paying, bytes + kept_back)
if refusal then
  return refusal
end
local batch, last, started, attempts = get('job', id, 'batch', 'last', 'started_at', 'attempts')
local seconds = record(batch, outcomes, started, attempts)
give_back(batch, following + going_on, last)
if going_on == '1' then
  call('HSET', key('job', id), 'first', following, 'last', following)
else
  call('HSET', key('batch', batch), 'lane', seconds > SLOW_SECONDS * #outcomes and 'slow' or 'batch')
  drop_chunk(id)
end
carry_on(batch)
return 1
