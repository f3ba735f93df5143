for _, name in ipairs(ARGV) do
  if call('PTTL', name) >= 0 then
    call('UNLINK', name)
  end
end
