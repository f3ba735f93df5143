"""`egm serve`: a private Redis, a worker and the API on one machine, under one supervisor."""


class StartError(Exception):
    """The service cannot start, for a reason that the user can put right."""
