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

Arrows = tuple[Indices, Indices]  # The nodes at their tails, and at their heads.
Numbers = tuple[Indices, Indices]  # One for each group of the rows, and of the columns.

_MOST_PAIRS = 20_000_000  # Of merged nodes; more would take gigabytes to list.
_ZEROS_FOR_A_LINE = 12  # Enough that nearly all the nodes of a binary table merge.


def parts(cells: Cells, tied: bool) -> tuple[Indices, Indices]:
    """A number for each row and column, shared by those that observed cells or ties link."""
    n_rows, n_columns = cells.shape
    if cells.complete or _counts_link_all(cells):
        return np.zeros(n_rows, dtype=int), np.zeros(n_columns, dtype=int)
    stored = [cells.counted] if cells.full else [cells.counted, cells.listed]
    arrows = [(i, n_rows + j) for i, j in stored]
    if tied:
        arrows.append((np.arange(n_rows), n_rows + np.arange(n_rows)))
    numbers = _components(n_rows + n_columns, arrows, "weak")
    if cells.full and numbers.any():
        by_group = (
            np.broadcast_to(numbers[:n_rows, None], cells.rows.live.shape).ravel(),
            np.broadcast_to(numbers[n_rows:, None], cells.columns.live.shape).ravel(),
        )
        zeros = _zeros_between(cells, by_group)
        numbers = (
            _components(n_rows + n_columns, [zeros], "weak")[numbers] if zeros else 0 * numbers
        )
    return numbers[:n_rows], numbers[n_rows:]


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
    if not capped and _counts_link_all(cells):
        return None
    n_row_groups = cells.rows.live.size
    n_nodes = cells.rows.live.size + cells.columns.live.size

    def nodes(places: Places) -> Arrows:
        return cells.groups(places), n_row_groups + cells.transposed.groups(Places(*places[::-1]))

    counted = nodes(cells.counted)
    below = cells.counts < ceiling if capped else slice(None)
    arrows = [(counted[0][below], counted[1][below]), counted[::-1]]
    if not cells.full or capped:
        arrows.append(nodes(_some_zeros(cells) if cells.full else cells.listed))
    if tied:
        arrows += [
            ((head + n_row_groups) % n_nodes, (tail + n_row_groups) % n_nodes)
            for tail, head in arrows
        ]
    arrows += _anchors(fixed, main, n_row_groups)
    numbers = _components(n_nodes, arrows, "strong")
    arrows = [(numbers[tail], numbers[head]) for tail, head in arrows]
    if cells.full:
        for view in (cells, cells.transposed) if tied else (cells,):
            if (
                zeros := _zeros_between(view, (numbers[:n_row_groups], numbers[n_row_groups:]))
            ) is None:
                return None
            arrows.append(zeros)
    merged = _components(n_nodes, arrows, "strong")
    strict = np.zeros(n_nodes, dtype=bool)
    for tail, head in arrows:
        crossing = merged[tail] != merged[head]
        strict[merged[tail[crossing]]] = True
        strict[merged[head[crossing]]] = True
    if not strict.any():
        return None
    # The largest tier is the body of the table, and it is the others that run off.
    tiers = merged[numbers]
    leaving = strict[tiers] & (tiers != np.bincount(tiers[strict[tiers]]).argmax())
    return (
        leaving[:n_row_groups].reshape(cells.rows.live.shape).sum(axis=1) > 0,
        leaving[n_row_groups:].reshape(cells.columns.live.shape).sum(axis=1) > 0,
    )


def _anchors(fixed: list[Indices | None], main: bool, n_row_groups: int) -> list[Arrows]:
    """Fixed effects cannot move apart, and without a main effect they cannot move at all."""
    firsts = 0, n_row_groups
    nodes = [first + lines for first, lines in zip(firsts, fixed, strict=True) if lines is not None]
    rings = nodes if main or not nodes else [np.concatenate(nodes)]
    return [(ring, np.roll(ring, 1)) for ring in rings]


def _some_zeros(cells: Cells) -> Places:
    """A sample of a full table's observed zeros, which is the same every time."""
    n_rows, n_columns = cells.shape
    keys = np.random.default_rng(0).integers(
        n_rows * n_columns, size=_ZEROS_FOR_A_LINE * (n_rows + n_columns)
    )
    keys = np.unique(keys)
    stored = np.concatenate([i * np.int64(n_columns) + j for i, j in (cells.counted, cells.listed)])
    # `setdiff1d` would sort all that is stored. Without the last key, no position is past the end.
    nearest = keys[:-1].searchsorted(stored)
    i, j = np.divmod(np.delete(keys, nearest[keys[nearest] == stored]), n_columns)
    return Places(i, j).only(cells.alive(Places(i, j)))


def _zeros_between(cells: Cells, numbers: Numbers) -> Arrows | None:
    """The pairs of numbers that share an observed zero. None if there are too many to try.

    It counts all the cells between each two numbers, and takes away those that are stored.
    """
    row_numbers, column_numbers = numbers
    n_numbers = max(row_numbers.max(), column_numbers.max()) + 1
    n_column_blocks = cells.rows.live.shape[1]
    n_row_blocks = cells.columns.live.shape[1]
    n_panels = n_row_blocks * n_column_blocks  # A panel is a block of rows by one of columns.

    def tally(tails: Indices, heads: Indices, n_heads: int) -> coo_array:
        return coo_array((np.ones(len(tails)), (tails, heads)), shape=(n_numbers, n_heads))

    i, column_block = np.nonzero(cells.rows.live)
    panels = cells.rows.blocks[i] * n_column_blocks + column_block
    rows = tally(row_numbers[i * n_column_blocks + column_block], panels, n_panels).tocsc()
    j, row_block = np.nonzero(cells.columns.live)
    panels = row_block * n_column_blocks + cells.columns.blocks[j]
    columns = tally(column_numbers[j * n_row_blocks + row_block], panels, n_panels).tocsc()
    if np.diff(rows.indptr).astype(float) @ np.diff(columns.indptr) > _MOST_PAIRS:
        return None
    zeros = rows @ columns.T
    for places in (cells.counted, cells.listed):
        row_groups = cells.groups(places)
        column_groups = cells.transposed.groups(Places(*places[::-1]))
        zeros = zeros - tally(row_numbers[row_groups], column_numbers[column_groups], n_numbers)
    tails, heads = zeros.nonzero()
    return tails, heads


def _components(size: int, arrows: list[Arrows], connection: Literal["weak", "strong"]) -> Indices:
    """A number for each of `size` nodes, shared by those of one connected component."""
    tails, heads = (np.concatenate(ends) for ends in zip(*arrows, strict=True))
    graph = coo_array((np.ones(len(tails), dtype=np.float32), (tails, heads)), shape=(size, size))
    numbers: Indices = connected_components(graph.tocsr(), connection=connection)[1]
    return numbers


def _counts_link_all(cells: Cells) -> bool:
    """Whether it is plain, without a search, that they link every effect. It may miss that."""
    views = cells, cells.transposed
    return (
        all(view.totals.shape[1] == 1 and view.totals.all() for view in views) and cells.has_a_hub
    )


def counted_parts(cells: Cells, tied: bool) -> tuple[Indices, Indices]:
    """As `parts`, of the lines that positive counts link."""
    n_rows, n_columns = cells.shape
    matrix = cells.sparse(cells.counted, cells.counts)
    if tied:
        numbers = connected_components(matrix, directed=False)[1]
        return numbers, numbers
    starts = np.append(matrix.indptr, np.full(n_columns, matrix.indptr[-1]))
    graph = csr_array(
        (matrix.data, matrix.indices + n_rows, starts), (n_rows + n_columns, n_rows + n_columns)
    )
    numbers = connected_components(graph, connection="weak")[1]
    return numbers[:n_rows], numbers[n_rows:]
