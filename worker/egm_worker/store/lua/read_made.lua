return { made_with(ARGV[1]) }
