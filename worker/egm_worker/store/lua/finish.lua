local id, owner, status, field, outcome = unpack(ARGV)
if not owns(id, owner) then
  return 0
end
conclude(id, status, field, outcome)
return 1
