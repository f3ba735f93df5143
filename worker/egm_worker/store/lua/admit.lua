-- Asked before anything is staged, so that a refusal is quick.
return turned_away(cjson.decode(ARGV[1]), 0)
