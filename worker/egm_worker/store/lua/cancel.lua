local id = ARGV[1]
local status = redis.call('HGET', job(id), 'status')
if status == 'queued' or status == 'running' then
  conclude(id, 'canceled')
end
