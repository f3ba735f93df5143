-- Asked before a long outcome is staged.
local id, owner, bytes = unpack(ARGV)
if owns(id, owner) then
  local kind, paying, kept_back = payer(id)
  return reserve(kind, paying, bytes + kept_back) or 1
end
