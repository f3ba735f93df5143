local kind, id, tenant = unpack(ARGV)
if get(kind, id, 'tenant') == tenant then
  remove(kind, id)
end
