-- Gives some of the names that keep it from being deleted.
local NAMES_SHOWN = 5
local kind, id, tenant = unpack(ARGV)
if get(kind, id, 'tenant') == tenant and not remove(kind, id) then
  return call('SRANDMEMBER', names_on(kind, id), NAMES_SHOWN)
end
