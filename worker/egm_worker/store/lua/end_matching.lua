-- Cancel or delete. Gives how many, how many a name has kept, and the position to go on from.
local action, index, tenant, before, filter = unpack(ARGV)
local found, following = matching(index, tenant, before, 0, cjson.decode(filter))
local kind = index == 'prediction' and 'job' or index
local act, done, named = action == 'cancel' and cancel or remove, 0, 0
for _, entry in ipairs(found) do
  if act(kind, entry[1]) then
    done = done + 1
  elseif action == 'delete' and is_named(kind, entry[1]) then
    named = named + 1
  end
end
return { done, named, following }
