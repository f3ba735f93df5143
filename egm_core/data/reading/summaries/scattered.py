"""Sums of lines that do not stand together, as the euro area's is among countries by name."""

from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.data.reading.summaries.lines import Lines
from egm_core.data.reading.summaries.matching import Summary, judged

_MOST_LINES = 100
_LARGEST = 3  # Lines that are tried. Once a sum is left out, the next largest has its turn.
_MOST_COMBINED = 28  # Parts of which every subset is tried: 2 ** 14 in each half.


def scattered_sums(lines: Lines) -> Iterator[Summary]:
    """The largest lines, where they are exactly the sum of some that lie below them everywhere."""
    if not 4 <= len(lines) <= _MOST_LINES or lines.places_are_cases:
        return
    values = lines.trial.values if lines.is_dense else lines.trial.values.toarray()
    if (np.rint(values) != values).any():  # Shares of a few cases often add up by chance.
        return
    for line in np.argsort(-lines.totals)[:_LARGEST].tolist():
        is_stated = values[line] > 0  # A gap is 0, and the parts may have values there.
        own = values[line, is_stated]
        parts = values[:, is_stated]
        below = np.flatnonzero((parts <= own).all(axis=1) & (parts < own).any(axis=1))
        below = below[parts[below].any(axis=1)]
        if len(below) < 2 or (parts[below].sum(axis=0) < own).any():
            continue
        if (is_part := _adding_up_to(own, parts[below])) is None:
            continue
        together = lines.only(np.append(below[is_part], line))
        last = len(together) - 1
        match = judged(together, last, range(last), False, 2 ** len(below))
        if match and match.is_doubted:
            yield match._replace(line=line, parts=range(line, line + 1))


def _adding_up_to(target: Floats, parts: Floats) -> Mask | None:
    """Some of the parts whose sum it is, if they can be found."""
    if len(parts) <= len(target):
        is_part = np.linalg.lstsq(parts.T, target)[0] > 0.5
    elif len(parts) <= _MOST_COMBINED:
        is_part = _met_in_the_middle(target, parts)
    else:
        return None
    return is_part if (is_part @ parts == target).all() else None


def _met_in_the_middle(target: Floats, parts: Floats) -> Mask:
    """Each line becomes one whole number that keeps sums. Marks no part if none add up."""
    multipliers = np.random.default_rng(0).integers(2**62, size=len(target))
    keys = np.vstack([parts, target]).clip(-(2**53), 2**53).astype(np.int64) @ multipliers
    half = len(parts) // 2
    firsts = _subset_sums(keys[:half])
    seconds = keys[-1] - _subset_sums(keys[half:-1])  # What each leaves for the first half.
    ordered = np.sort(firsts)
    wanted = np.sort(seconds)
    shared = wanted[ordered.take(ordered.searchsorted(wanted), mode="clip") == wanted]
    if not len(shared):
        return np.zeros(len(parts), dtype=bool)
    subset = (firsts == shared[0]).argmax() + ((seconds == shared[0]).argmax() << half)
    return np.array(subset >> np.arange(len(parts)) & 1, dtype=bool)


def _subset_sums(keys: np.ndarray) -> np.ndarray:
    """The bits of a sum's position say which keys are in it."""
    sums = np.zeros(1, np.int64)
    for key in keys:
        sums = np.concatenate([sums, sums + key])
    return sums
