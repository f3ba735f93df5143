"""The counts less what their totals lead one to expect, as an operator that is never formed."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import aslinearoperator

from egm_core.arrays import Floats, ratio
from egm_core.cells import Cells, Places


def departures(cells: Cells) -> Any:
    """Expected: the row's total in the block, times the column's, over the two blocks' total."""
    rows, columns = cells.rows, cells.columns
    row_totals, column_totals = cells.totals, cells.transposed.totals
    panels = np.zeros((column_totals.shape[1], row_totals.shape[1]))
    np.add.at(panels, rows.blocks, row_totals)
    shares = ratio(column_totals, panels.T[columns.blocks])

    def expected(places: Places) -> Floats:
        i, j = places
        return row_totals[i, columns.blocks[j]] * shares[j, rows.blocks[i]]

    counts, unseen = (
        cells.sparse(cells.counted, cells.counts),
        cells.sparse(cells.listed, expected(cells.listed)),
    )
    if not cells.full:
        seen = unseen + cells.sparse(cells.counted, expected(cells.counted))
        return aslinearoperator(counts - seen * (counts.sum() / seen.sum()))
    (i, k), (j, r), width = np.nonzero(row_totals), np.nonzero(shares), panels.shape[1]
    left = csr_array(
        (row_totals[i, k], (i, rows.blocks[i] * width + k)), (cells.shape[0], panels.size)
    )
    right = csr_array(
        (shares[j, r], (r * width + columns.blocks[j], j)), (panels.size, cells.shape[1])
    )
    return (
        aslinearoperator(counts)
        + aslinearoperator(unseen)
        - aslinearoperator(left) @ aslinearoperator(right)
    )
