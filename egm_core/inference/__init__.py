"""How sure a fit is, and which model to prefer."""
