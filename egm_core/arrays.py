"""Array types, and the few operations on them that NumPy lacks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_LONGEST_INDEX = 200_000  # bincount widens its index, and a copy this long stays in the cache.
_FACTORS = 8  # So many numbers of single precision's range have a finite product in double.
_FEWEST_TO_TALLY = 500  # Finding the repeats among fewer counts takes longer than it saves.
_WIDEST_RANGE = 4  # Of keys that are looked up, as a multiple of their number.


def sums(index: Indices, values: Floats | Mask | None, size: int) -> Floats:
    """The sum of the values at each index; without values, how often each index occurs."""
    if len(index) <= (longest := max(_LONGEST_INDEX, 8 * size)):
        return np.bincount(index, values, size).astype(float, copy=False)
    parts = pieces(0, len(index), longest)
    shares = (sums(index[part], None if values is None else values[part], size) for part in parts)
    return sum(shares, np.zeros(size))


def grouped(keys: NDArray[Any]) -> tuple[Indices, Indices]:
    """Where each distinct key first occurs, from the least key up, and which of them each key is.

    Whole numbers in a narrow range are looked up, which is ten times quicker than sorting them.
    """
    if keys.dtype.kind in "iu" and len(keys):
        least = int(keys.min())
        most = int(keys.max())
        if most - least < _WIDEST_RANGE * len(keys):
            places = np.subtract(keys, keys.min(), dtype=np.intp, casting="unsafe")
            firsts = np.full(most - least + 1, len(keys))
            for part in pieces(0, len(keys), max(_LONGEST_INDEX, len(firsts))):
                np.minimum.at(firsts, places[part], np.arange(part.start, part.stop))
                if firsts.max() < len(keys):  # The range has no gaps.
                    return firsts, places
            found = firsts < len(keys)
            return firsts[found], (np.cumsum(found) - 1).take(places)
        if least >= 0 and most < 2 ** (63 - len(keys).bit_length()):
            return _grouped_by_sorting(keys)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def stable_order(keys: Indices, size: int) -> Indices:
    """The stable `argsort` of 64-bit keys from 0 up to `size`.

    NumPy sorts 16-bit digits by counting, which takes as long in any order and on any CPU.
    """
    digits = keys.astype("<i8", copy=False).view("<u2").reshape(-1, 4).T
    return np.lexsort(digits[: 1 + size.bit_length() // 16])


def _grouped_by_sorting(keys: Indices) -> tuple[Indices, Indices]:
    """Sorting is far quicker than `argsort`, so each key carries its position in its last bits."""
    bits = len(keys).bit_length()
    in_order = keys.astype(np.int64)
    in_order <<= bits
    in_order |= np.arange(len(keys))
    in_order.sort()
    order = in_order & ((1 << bits) - 1)
    in_order >>= bits
    is_new = np.append(True, in_order[1:] != in_order[:-1])
    which = np.empty(len(keys), dtype=np.intp)
    which[order] = np.cumsum(is_new) - 1
    return order[is_new], which


def tallied(counts: Floats) -> tuple[Floats, Indices]:
    """The positive counts, and how often each occurs. Small whole ones need no sort."""
    counts = counts.ravel()
    if len(counts) < _FEWEST_TO_TALLY:
        positive = counts[counts > 0]
        return positive, np.ones(len(positive), np.intp)
    if counts.max() < len(counts):
        whole = counts.astype(np.intp)
        if (whole == counts).all():
            times = np.bincount(whole)[1:]
            return np.flatnonzero(times) + 1.0, times[times > 0]
    return np.unique(counts[counts > 0], return_counts=True)


def or_zero(values: Floats) -> Floats:
    """With 0 for NaN. On a short array it takes a fifth of the time of `nan_to_num`."""
    return np.where(np.isnan(values), 0, values)


def ratio(above: Floats, below: Floats, otherwise: float = 0.0) -> Floats:
    out = np.empty(np.broadcast(above, below).shape)
    out.fill(otherwise)
    np.divide(above, below, out=out, where=below > 0)
    return out


def log1p(values: Floats) -> Floats:
    """As NumPy's, which most processors run one number at a time. This mends log's rounding."""
    rounded = 1 + values
    excess = rounded - 1
    excess -= values
    excess /= rounded
    return np.subtract(np.log(rounded, out=rounded), excess, out=excess)


def sum_of_log1p(values: Floats) -> float:
    """Of values from 0 to 1e38, with fewer logarithms: (1 + a)(1 + b) is 1 + (a + b + ab)."""
    flat = values.reshape(-1)
    whole = len(flat) - len(flat) % _FACTORS
    factors = flat[:whole].reshape(_FACTORS, -1).astype(float, copy=False)
    while half := len(factors) // 2:
        joined = factors[:half] + 1
        joined *= factors[half:]
        joined += factors[:half]
        factors = joined
    return float(log1p(factors).sum() + np.log1p(flat[whole:], dtype=float).sum())


def pieces(first: int, end: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, end)) for start in range(first, end, size)]


def places_in(mask: Mask) -> tuple[Indices, Indices]:
    """As `nonzero` of a matrix, in 32 bits and several times as fast."""
    rows, columns = (np.arange(size, dtype=np.int32) for size in mask.shape)
    return rows.repeat(mask.sum(axis=1)), np.broadcast_to(columns, mask.shape)[mask]


def any_in_row(mask: Mask) -> Mask:
    return np.asarray(mask.any(axis=1))


def listed(values: Floats) -> Any:
    """Nested lists for a report, with None for what is not finite. Adding 0 turns -0.0 into 0.0."""
    finite = np.isfinite(values)
    if finite.all():
        return (values + 0.0).tolist()
    if values.ndim == 1 and finite.mean() > 1 / 2:
        numbers = (values + 0.0).tolist()
        for gap in np.flatnonzero(~finite).tolist():
            numbers[gap] = None
        return numbers
    entries = np.full(values.shape, None)
    entries[finite] = (values[finite] + 0.0).tolist()
    return entries.tolist()


def listed_or_none(points: Floats) -> list[Any]:
    """An entry for each, which is None unless all its numbers are finite. It may be a matrix."""
    entries: list[Any] = (points + 0.0).tolist()
    for gap in np.flatnonzero(~np.isfinite(points).all(axis=tuple(range(1, points.ndim)))).tolist():
        entries[gap] = None
    return entries


def dense_if_at_most(n_entries: int, matrix: Any) -> Any:
    """A sparse matrix, or if it is so small a dense one, whose products are quicker."""
    return matrix.toarray() if math.prod(matrix.shape) <= n_entries else matrix


def dense_rows(matrix: Any, rows: slice | Indices) -> Floats:
    """Of a dense or a sparse matrix."""
    some = matrix[rows]
    return some if isinstance(some, np.ndarray) else np.asarray(some.toarray())


def members_of(owners: Indices) -> Indices:
    """(owners, any): the places that each one owns, padded with -1. An owner of -1 is none."""
    own = np.flatnonzero(owners >= 0)
    own = own[np.argsort(owners[own], kind="stable")]
    in_order = owners[own]
    places = np.arange(len(own)) - in_order.searchsorted(in_order)
    members = np.full((in_order.max(initial=0) + 1, places.max(initial=0) + 1), -1)
    members[in_order, places] = own
    return members
