"""A file's lines, kept as they came so that they can be split into parts or added to."""
