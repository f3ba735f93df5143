"""Labels for things that a file gives both an id and a name."""

from collections import Counter
from collections.abc import Sequence


def told_apart(names: Sequence[str], ids: Sequence[str]) -> list[str]:
    """The names, with the id after one that several share, and in place of one that is empty."""
    plain = [name or own for name, own in zip(names, ids, strict=True)]
    times = Counter(plain)
    pairs = zip(plain, ids, strict=True)
    return [name if times[name] == 1 else f"{name} ({own})" for name, own in pairs]
