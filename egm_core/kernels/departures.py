"""The counts less what their totals lead one to expect, as an operator that is never formed."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from egm_core.arrays import Floats, pieces, ratio
from egm_core.model.cells import Cells, Places
from egm_core.runtime.threads import ALONE, Crew

_PIECE_COUNTS = 300_000
_POWER_STEPS = 8


def departures(cells: Cells, crew: Crew = ALONE) -> Any:
    """Expected: the row's total in the block, times the column's, over the two blocks' total."""
    rows = cells.rows
    columns = cells.columns
    row_totals = cells.totals
    column_totals = cells.transposed.totals
    panels = np.zeros((column_totals.shape[1], row_totals.shape[1]))
    np.add.at(panels, rows.blocks, row_totals)
    shares = ratio(column_totals, panels.T[columns.blocks])

    def expected(places: Places) -> Floats:
        i, j = places
        return row_totals[i, columns.blocks[j]] * shares[j, rows.blocks[i]]

    unseen = cells.sparse(cells.listed, expected(cells.listed))
    if not cells.full:
        counts = cells.sparse(cells.counted, cells.counts)
        seen = unseen + cells.sparse(cells.counted, expected(cells.counted))
        return aslinearoperator(counts - seen * (counts.sum() / seen.sum()))
    i, k = np.nonzero(row_totals)
    j, r = np.nonzero(shares)
    width = panels.shape[1]
    left = csr_array(
        (row_totals[i, k], (i, rows.blocks[i] * width + k)), (cells.shape[0], panels.size)
    )
    right = csr_array(
        (shares[j, r], (r * width + columns.blocks[j], j)), (panels.size, cells.shape[1])
    )
    return (
        _counts(cells, crew)
        + aslinearoperator(unseen)
        - aslinearoperator(left) @ aslinearoperator(right)
    )


def largest_departure(cells: Cells, *, as_correlation: bool = False) -> float:
    """Its largest singular value, roughly. As a correlation, it is correspondence analysis's."""
    operator = departures(cells)
    rows: Floats = np.ones(1)
    columns = rows
    if as_correlation:
        totals = (view.totals.sum(axis=1) for view in (cells, cells.transposed))
        rows, columns = (ratio(np.ones(1), side_totals) for side_totals in totals)
    vector = np.random.default_rng(0).normal(size=operator.shape[1])
    for _ in range(_POWER_STEPS):
        vector *= np.sqrt(columns) / (np.linalg.norm(vector) or 1)
        vector = np.sqrt(columns) * (operator.T @ (rows * (operator @ vector)))
    return float(np.linalg.norm(vector) ** 0.5)


def _counts(cells: Cells, crew: Crew) -> Any:
    """Multiplied a share of the rows at a time. The shares depend on the table alone."""
    n, m = cells.shape
    count = -(-len(cells.counts) // max(_PIECE_COUNTS, 20 * m))
    shares = [
        (rows, cells.sparse(cells.counted, cells.counts, rows))
        for rows in pieces(0, n, -(-n // count))
    ]

    def forward(vectors: Floats) -> Floats:
        return np.concatenate(list(crew.in_order(lambda share: share[1] @ vectors, shares)))

    def backward(vectors: Floats) -> Any:
        return sum(crew.in_order(lambda share: share[1].T @ vectors[share[0]], shares))

    return LinearOperator((n, m), forward, backward, forward, float, backward)
