-- A name from a backup. Gives 1 if the store lacked it and has its fit.
local tenant, name, fit, history, named_at, place, version = unpack(ARGV)
if not get('name', tenant .. ':' .. name, 'fit') and has_succeeded(tenant, fit) then
  note_place(place)
  write_name(tenant, name, fit, history, 'named_at', named_at, 'order', place, 'version', version)
  return 1
end
