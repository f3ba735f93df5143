local lane, spec = unpack(ARGV, ADMITTED, ADMITTED + 1)
local waiting = call('ZCARD', key('queued', 'quick')) + call('ZCARD', key('queued', 'long'))
local other = turned_away('job', waiting + 1, #ARGV[ADMITTED + 3])
if other then
  return other
end
if not create('job', ADMITTED + 2, 'status', 'queued', 'attempts', 0, 'lane', lane, 'spec', spec) then
  return 'refused:gone'
end
enqueue(ARGV[1])
return ARGV[1]
