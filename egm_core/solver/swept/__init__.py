"""Tables too large for a dense array. Each step is one sweep over cache-sized pieces."""
