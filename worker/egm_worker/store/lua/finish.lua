local id, owner, status, payload, seconds = unpack(ARGV)
if not owns(id, owner) then
  return nil
end
local refusal = not staged_bytes() and refused('no_staging')
  or status == 'succeeded' and reserve('job', id, size_of(payload))
if refusal then
  return refusal
end
conclude(select(2, payer(id)), status, payload, seconds) -- A chunk of replicates fails its fit.
return 1
