-- For the scripts that begin with check_. Each is a short step, and gives what it has found.
local CHECK_KEPT = 10000 -- After its latest step, so that a check whose process died holds up no other.
local ACCOUNTS = { 'bytes', 'scratch', 'reserved', 'members' }
local findings = {}

local function found(what, where)
  table.insert(findings, { what, where })
end

-- The first argument is the check's token. `work` may give a value to go with the findings.
local function step(work)
  local token, server = unpack(call('HMGET', CHECK, 'token', 'server'))
  if token ~= ARGV[1] or server ~= server_identity() then -- A cursor means nothing to another server.
    return refused('check_interrupted')
  elseif call('HEXISTS', STORE, 'share') == 1 then
    call('UNLINK', CHECK)
    return refused('earlier_release')
  end
  call('PEXPIRE', CHECK, CHECK_KEPT)
  return { findings, work() or false }
end

local function waits_for_replicates(id)
  local child = get('job', id, 'child')
  return child and get('batch', child, 'size') and members_left(child) > 0
end

local function takes_members(batch)
  local status, size = get('batch', batch, 'status', 'size')
  return is_open(status) and size and members_left(batch) > 0
end

