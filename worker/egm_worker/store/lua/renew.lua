-- Gives the owners that still have their jobs.
local lease, overran = unpack(ARGV, 1, 2)
local kept = {}
for k = 3, #ARGV do
  local id = call('HGET', OWNERS, ARGV[k])
  if id and owns(id, ARGV[k]) then
    local tenant, claimed = get('job', id, 'tenant', 'claimed_at')
    local cap = tonumber(get('usage', tenant, 'fit_seconds') or 0)
    -- The search stops itself at the cap. This is for the work that has no point to stop at.
    if cap > 0 and now - claimed > 1000 * (2 * cap + 5) then
      lose(id, overran)
    else
      charge(id)
      call('ZADD', LEASES, now + lease, id)
      table.insert(kept, ARGV[k])
    end
  end
end
return kept
