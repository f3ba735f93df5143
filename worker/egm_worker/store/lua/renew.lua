-- Gives the owners that still have their jobs.
local lease, overran = unpack(ARGV, 1, 2)
local LATEST_RENEWAL = lease / 8 -- They come every tenth of a lease.
local kept = {}

-- The time for which Redis was away is not the job's.
local function forgive_outage(id)
  local claimed, renewed = get('job', id, 'claimed_at', 'renewed_at')
  local outage = math.floor(now - math.max(claimed, renewed or 0) - LATEST_RENEWAL)
  call('HSET', key('job', id), 'renewed_at', now, 'claimed_at', claimed + math.max(0, outage))
end

for k = 3, #ARGV do
  local id = call('HGET', OWNERS, ARGV[k])
  if id and owns(id, ARGV[k]) then
    forgive_outage(id)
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
