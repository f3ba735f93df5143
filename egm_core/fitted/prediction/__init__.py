"""New rows and columns in a fit's map, and the value of any cell."""
