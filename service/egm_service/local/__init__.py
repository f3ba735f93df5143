"""`egm serve`: a private Redis, a worker and the API on one machine, under one supervisor."""

REFUSED_TO_START = 78  # A part's exit status when a setting cannot work, as in sysexits.h.


class StartError(Exception):
    """The service cannot start, for a reason that the user can put right."""
