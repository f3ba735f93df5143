"""`egm serve`: a private Redis, a worker and the API on one machine, under one supervisor."""

import tempfile

REFUSED_TO_START = 78  # A part's exit status when a setting cannot work, as in sysexits.h.

# macOS allows 104 bytes for a socket's path.
_LONGEST_SOCKET_FOLDER = 60


class StartError(Exception):
    """The service cannot start, for a reason that the user can put right."""


def folder_for_sockets() -> str:
    usual = tempfile.gettempdir()
    return usual if len(usual.encode()) < _LONGEST_SOCKET_FOLDER else "/tmp"
