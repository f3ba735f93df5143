"""Spare a fit's working copies the cost of fresh pages from the system."""

from functools import cache

import numpy as np

_LARGEST_KEPT = 16_000_000  # Bytes. At most twice as many then lie idle.


@cache
def keep_freed_pages() -> None:
    """glibc gives back a freed block unless it has once freed a larger one: see mallopt(3).

    This one is never written to, so it costs nothing. Other allocators take no notice.
    """
    np.empty(_LARGEST_KEPT, np.uint8)
