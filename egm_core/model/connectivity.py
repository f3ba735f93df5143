"""What the pattern of observed and of positive cells says, before anything is fitted.

Both questions are about a graph with an arrow for every observed cell. The zeros among those
are too many to list, so nodes are first merged along the cells that are stored, and the zeros
are then only counted between the merged nodes.
"""

from typing import Literal

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Indices, Mask
from egm_core.model.cells import Cells, Places

Arrows = tuple[Indices, Indices]
Numbers = tuple[Indices, Indices]  # One for each group of the rows, and of the columns.

_MOST_PAIRS = 20_000_000  # Of merged nodes; more would take gigabytes to list.
_ZEROS_FOR_A_LINE = 12  # Enough that nearly all the nodes of a binary table merge.


def parts(cells: Cells, tied: bool) -> tuple[Indices, Indices]:
    """A number for each row and column, shared by those that observed cells or ties link."""
    n, m = cells.shape
    if cells.complete:
        return np.zeros(n, dtype=int), np.zeros(m, dtype=int)
    stored = [cells.counted] if cells.full else [cells.counted, cells.listed]
    arrows = [(i, n + j) for i, j in stored]
    if tied:
        arrows.append((np.arange(n), n + np.arange(n)))
    numbers = _components(n + m, arrows, "weak")
    if cells.full and numbers.any():
        by_group = (
            np.broadcast_to(numbers[:n, None], cells.rows.live.shape).ravel(),
            np.broadcast_to(numbers[n:, None], cells.columns.live.shape).ravel(),
        )
        zeros = _zeros_between(cells, by_group)
        numbers = _components(n + m, [zeros], "weak")[numbers] if zeros else 0 * numbers
    return numbers[:n], numbers[n:]


def runaway(
    cells: Cells, ceiling: float, fixed: list[Indices | None], main: bool, tied: bool
) -> tuple[Mask, Mask] | None:
    """The rows and the columns whose effects can run off, if each side has effects.

    Let a_i and -b_j move. A zero's rate may not grow (a_i <= b_j), that of a count at its ceiling
    may not shrink (a_i >= b_j), and any other count's may do neither. Each inequality is an arrow,
    and one can be strict only if it joins two strongly connected components.
    """
    capped = ceiling < np.inf
    if not (len(cells.listed.rows) or capped or (tied and cells.full)):
        return None
    n = cells.rows.live.size
    size = cells.rows.live.size + cells.columns.live.size

    def nodes(places: Places) -> Arrows:
        return cells.groups(places), n + cells.transposed.groups(Places(*places[::-1]))

    counted = nodes(cells.counted)
    below = cells.counts < ceiling if capped else slice(None)
    arrows = [(counted[0][below], counted[1][below]), counted[::-1]]
    if not cells.full or capped:
        arrows.append(nodes(_some_zeros(cells) if cells.full else cells.listed))
    if tied:
        arrows += [((head + n) % size, (tail + n) % size) for tail, head in arrows]
    arrows += _anchors(fixed, main, n)
    numbers = _components(size, arrows, "strong")
    arrows = [(numbers[tail], numbers[head]) for tail, head in arrows]
    if cells.full:
        for view in (cells, cells.transposed) if tied else (cells,):
            if (zeros := _zeros_between(view, (numbers[:n], numbers[n:]))) is None:
                return None
            arrows.append(zeros)
    merged = _components(size, arrows, "strong")
    strict = np.zeros(size, dtype=bool)
    for tail, head in arrows:
        crossing = merged[tail] != merged[head]
        strict[merged[tail[crossing]]] = strict[merged[head[crossing]]] = True
    if not strict.any():
        return None
    # The largest tier is the body of the table, and it is the others that run off.
    tiers = merged[numbers]
    leaving = strict[tiers] & (tiers != np.bincount(tiers[strict[tiers]]).argmax())
    return (
        leaving[:n].reshape(cells.rows.live.shape).sum(axis=1) > 0,
        leaving[n:].reshape(cells.columns.live.shape).sum(axis=1) > 0,
    )


def _anchors(fixed: list[Indices | None], main: bool, n: int) -> list[Arrows]:
    """Fixed effects cannot move apart, and without a main effect they cannot move at all."""
    nodes = [first + own for first, own in zip((0, n), fixed, strict=True) if own is not None]
    rings = nodes if main or not nodes else [np.concatenate(nodes)]
    return [(ring, np.roll(ring, 1)) for ring in rings]


def _some_zeros(cells: Cells) -> Places:
    n, m = cells.shape
    keys = np.random.default_rng(0).integers(n * m, size=_ZEROS_FOR_A_LINE * (n + m))
    stored = np.concatenate([i * np.int64(m) + j for i, j in (cells.counted, cells.listed)])
    i, j = np.divmod(np.setdiff1d(keys, stored), m)
    return Places(i, j).only(cells.alive(Places(i, j)))


def _zeros_between(cells: Cells, numbers: Numbers) -> Arrows | None:
    """The pairs of numbers that share an observed zero. None if there are too many to try."""
    size = max(numbers[0].max(), numbers[1].max()) + 1
    width = cells.rows.live.shape[1]
    height = cells.columns.live.shape[1]
    i, k = np.nonzero(cells.rows.live)
    j, r = np.nonzero(cells.columns.live)

    def counts(tails: Indices, heads: Indices, columns: int) -> coo_array:
        return coo_array((np.ones(len(tails)), (tails, heads)), shape=(size, columns))

    # A panel is one block of rows by one block of columns.
    rows = counts(numbers[0][i * width + k], cells.rows.blocks[i] * width + k, width * height)
    columns = counts(
        numbers[1][j * height + r], r * width + cells.columns.blocks[j], width * height
    )
    left = rows.tocsc()
    right = columns.tocsc()
    if np.diff(left.indptr).astype(float) @ np.diff(right.indptr) > _MOST_PAIRS:
        return None
    zeros = left @ right.T
    for places in (cells.counted, cells.listed):
        flipped = cells.transposed.groups(Places(*places[::-1]))
        zeros = zeros - counts(numbers[0][cells.groups(places)], numbers[1][flipped], size)
    tails, heads = zeros.nonzero()
    return tails, heads


def _components(size: int, arrows: list[Arrows], connection: Literal["weak", "strong"]) -> Indices:
    tails, heads = (np.concatenate(ends) for ends in zip(*arrows, strict=True))
    graph = coo_array((np.ones(len(tails), dtype=np.float32), (tails, heads)), shape=(size, size))
    numbers: Indices = connected_components(graph.tocsr(), connection=connection)[1]
    return numbers


def has_a_hub(cells: Cells) -> bool:
    """A quick proof that the counts are one part: each row shares a column with the fullest."""
    i, j = cells.counted
    hub = np.zeros(cells.shape[1], dtype=bool)
    sizes = np.bincount(i)
    hub[j[i == sizes.argmax()]] = True
    return bool(np.count_nonzero(np.bincount(i[hub[j]])) == np.count_nonzero(sizes))


def counted_parts(cells: Cells, tied: bool) -> tuple[Indices, Indices]:
    """As `parts`, of the lines that positive counts link."""
    n, m = cells.shape
    own = cells.sparse(cells.counted, cells.counts)
    if tied:
        numbers = connected_components(own, directed=False)[1]
        return numbers, numbers
    starts = np.append(own.indptr, np.full(m, own.indptr[-1]))
    graph = csr_array((own.data, own.indices + n, starts), (n + m, n + m))
    numbers = connected_components(graph, connection="weak")[1]
    return numbers[:n], numbers[n:]
