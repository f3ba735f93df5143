local id = ARGV[1]
if redis.call('EXISTS', job(id)) == 1 then
  unschedule(id)
  local key = redis.call('HGET', job(id), 'idempotency')
  if key then
    redis.call('DEL', PREFIX .. 'idempotency:' .. key)
  end
  remove(job(id), JOBS, id)
end
