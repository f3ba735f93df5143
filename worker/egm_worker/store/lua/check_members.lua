-- Some of a batch's members, from an index on. Each must have ended or be on its way, and the
-- batch's counts must be those of their outcomes. Gives the index to go on from.
local AT_A_TIME, MOST_BYTES = 1000, 4000000
local STATUSES = { 'succeeded', 'failed', 'canceled' }
local batch, first = ARGV[2], tonumber(ARGV[3])

local function counts_are_wrong()
  local size, succeeded, failed, canceled = get('batch', batch, 'size', 'succeeded', 'failed', 'canceled')
  return size - succeeded - failed - canceled ~= members_left(batch)
end

-- Gives the last index that it had room to read.
local function recount_outcomes(last)
  local counts, bytes = {}, 0
  for index = first, last do
    local outcome = call('HGET', part(batch, 'outcomes'), index)
    if outcome then
      local status = string.match(outcome, '^%a+')
      counts[status], bytes = (counts[status] or 0) + 1, bytes + #outcome
    end
    if bytes > MOST_BYTES then
      last = index
      break
    end
  end
  for status, times in pairs(counts) do
    call('HINCRBY', CHECK, status .. ' ' .. batch, times)
  end
  call('HSET', CHECK, 'recounted ' .. batch, last + 1)
  return last
end

local function on_their_way(last)
  local covered = {}
  local function cover(from, to)
    for index = math.max(from, first), math.min(to, last) do
      covered[index] = true
    end
  end
  for _, range in ipairs(call('LRANGE', part(batch, 'pending'), 0, -1)) do
    cover(string.match(range, '(%d+) (%d+)'))
  end
  for _, chunk in ipairs(call('SMEMBERS', part(batch, 'chunks'))) do
    local from, to = get('job', chunk, 'first', 'last')
    cover(from or 0, to or -1)
  end
  return covered
end

local function take_up_dropped(last)
  local covered, parent, cut = on_their_way(last), get('batch', batch, 'parent', 'cut')
  local dropped, run_end = false, nil
  for index = last, first - 1, -1 do
    local is_left = index >= first and call('HEXISTS', part(batch, 'outcomes'), index) == 0
    if is_left and not parent and call('HEXISTS', part(batch, 'requests'), index) == 0 then
      record(batch, { { index, 'canceled', '' } }) -- Only a cancel removes a request.
      dropped, is_left = true, false
    end
    local is_dropped = is_left and not covered[index]
    dropped = dropped or is_dropped
    if is_dropped then
      run_end = run_end or index
    elseif run_end then
      give_back(batch, index + 1, run_end)
      run_end = nil
    end
  end
  local is_fed = call('EXISTS', part(batch, 'pending')) == 0 or get('job', batch .. '.' .. (cut or 0), 'status') == 'queued'
  if dropped or not is_fed then
    carry_on(batch)
    found('stalled', key('batch', batch))
  end
end

return step(function()
  local size = tonumber(get('batch', batch, 'size') or 0)
  if size == 0 then
    return nil -- It has been deleted.
  end
  local last = math.min(first + AT_A_TIME, size) - 1
  local recounted = tonumber(call('HGET', CHECK, 'recounted ' .. batch) or -1)
  local recounting = recounted >= first or (recounted < 0 and first == 0 and counts_are_wrong())
  if recounted > first then
    last = recounted - 1 -- The answer to this very step was lost.
  elseif recounting then
    last = recount_outcomes(last)
  end
  if takes_members(batch) then
    take_up_dropped(last)
  end
  if last + 1 < size then
    return last + 1
  elseif recounting then
    for _, status in ipairs(STATUSES) do
      call('HSET', key('batch', batch), status, call('HGET', CHECK, status .. ' ' .. batch) or 0)
    end
    found('count', key('batch', batch))
  end
end)
