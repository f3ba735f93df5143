-- Cancel or delete. Gives how many, and the position to go on from.
local action, index, tenant, before, filter = unpack(ARGV)
local found, following = matching(index, tenant, before, 0, cjson.decode(filter))
local act, done = action == 'cancel' and cancel or remove, 0
for _, entry in ipairs(found) do
  done = done + (act(index == 'prediction' and 'job' or index, entry[1]) and 1 or 0)
end
return { done, following }
