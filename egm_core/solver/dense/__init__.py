"""Tables small enough for the exact Hessian."""
