local id = ARGV[1]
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
return { batch, running, #ARGV > 1 and call('HMGET', part(id, 'outcomes'), unpack(ARGV, 2)) or {} }
