for tenant, limits in pairs(cjson.decode(ARGV[1])) do
  set_limits(tenant, limits)
end
stirred = true
