local id, owner, page = unpack(ARGV)
local first, last = get('job', id, 'first', 'last')
-- A journal belongs to one fit, so a chunk of several has none.
if owns(id, owner) and first == last then
  call('RPUSH', key('journal', id), page)
end
