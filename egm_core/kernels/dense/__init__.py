"""Tables small enough for the exact Hessian, with many starts as one array."""
