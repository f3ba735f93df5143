"""Which lines of a matrix of numbers summarise others. It knows nothing of frames or names."""
