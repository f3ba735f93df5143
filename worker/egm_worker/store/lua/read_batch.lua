-- The members asked for come in order, until they pass MOST_BYTES. `kept` cuts each outcome short.
local MOST_BYTES = 1000000
local id, kept = unpack(ARGV, 1, 2)
local batch = { get('batch', id, 'status', 'created_at', 'finished_at', 'size', 'succeeded', 'failed', 'canceled') }
if not batch[1] then
  return nil
end
local running = {}
for _, chunk in ipairs(call('SMEMBERS', part(id, 'chunks'))) do
  if get('job', chunk, 'status') == 'running' then
    table.insert(running, { get('job', chunk, 'first', 'last', 'started_at', 'attempts', 'progress') })
  end
end
local outcomes, metadata, bytes = {}, {}, 0
local described = call('EXISTS', part(id, 'metadata')) == 1
for k = 3, #ARGV do
  local outcome = call('HGET', part(id, 'outcomes'), ARGV[k]) or ''
  local description = described and call('HGET', part(id, 'metadata'), ARGV[k]) or ''
  table.insert(outcomes, kept == '0' and outcome or string.sub(outcome, 1, kept))
  if described then
    table.insert(metadata, description)
  end
  bytes = bytes + #outcome + #description
  if bytes > MOST_BYTES then
    break
  end
end
return { batch, running, outcomes, metadata }
