local id, size, plan, references = ARGV[1], unpack(ARGV, ADMITTED, ADMITTED + 2)
local other = turned_away('batch', (call('GET', BACKLOG) or 0) + size, 0)
if not other then
  local staged = call('HLEN', part(id, 'requests')) == tonumber(size)
  if staged and create('batch', ADMITTED + 3, 'plan', plan, 'references', references) then
    call('PERSIST', part(id, 'requests'))
    open_batch(id, size)
    return id
  end
end
if other ~= id then
  call('UNLINK', part(id, 'requests'))
end
return other or 'refused:gone'
