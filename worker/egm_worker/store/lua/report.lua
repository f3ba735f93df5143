local SHORT = 3000
local id, owner, progress = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
local tenant, batch, machine, lane, claimed, on_reserve = get('job', id, 'tenant', 'batch', 'machine', 'lane',
  'claimed_at', 'on_reserve')
if now - claimed > SHORT then -- The estimate at submission is only rough.
  if OUTLASTED[lane] then
    charge(id)
    call('HSET', key('job', id), 'lane', OUTLASTED[lane])
    if batch then
      call('HSET', key('batch', batch), 'lane', OUTLASTED[lane])
    end
    join(tenant, OUTLASTED[lane])
    note_running(id)
    leave_if_idle(tenant, lane)
  end
  if on_reserve == '1' and next_turn(reserves_lanes(), true) then
    hand_back(id)
    return nil
  end
end
if progress ~= '' then
  call('HSET', key('job', id), 'progress', progress)
  announce(batch or id, 'changed')
end
return call('SCARD', key('busy', machine))
