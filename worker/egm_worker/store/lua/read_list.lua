local index, tenant, before, most, filter = unpack(ARGV)
return { matching(index, tenant, before, most, cjson.decode(filter)) }
