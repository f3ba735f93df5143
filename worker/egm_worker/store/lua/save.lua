local id, owner, page = unpack(ARGV)
local tenant, first, last, scratch = get('job', id, 'tenant', 'first', 'last', 'scratch')
local staged = staged_bytes()
-- A journal belongs to one fit, so a chunk of several has none.
if owns(id, owner) and first == last and staged then
  local refusal = no_room(tenant, size_of(page), staged)
  if refusal then
    return refusal
  end
  call('RPUSH', key('journal', id), keep(key('journal', id), page))
  account('job', id, 'scratch', (scratch or 0) + size_of(page))
end
