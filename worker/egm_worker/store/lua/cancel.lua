cancel(unpack(ARGV))
