"""Tables too large for a dense array. Each evaluation is a sweep over cache-sized pieces."""
