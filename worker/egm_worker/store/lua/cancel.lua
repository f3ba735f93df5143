local kind, id = unpack(ARGV)
if not is_open(get(kind, id, 'status')) then
  return nil
elseif kind == 'job' then
  conclude(id, 'canceled')
else
  close_batch(id)
  count('canceled', nil, (members_left(id)))
  mark_ended('batch', id, 'canceled')
end
