"""Many tiny symmetric matrices at once, one for each point."""

from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats


def block_diagonal(blocks: Floats) -> Any:
    """Sparse, over a side's flattened (slots, lines), from each line's (slots, slots, lines)."""
    width, _, n_lines = blocks.shape
    size = width * n_lines
    columns = np.tile(np.arange(size).reshape(width, n_lines).T.ravel(), width)
    starts = np.arange(size + 1) * width
    return sparse.csr_array((blocks.transpose(0, 2, 1).ravel(), columns, starts), (size, size))


def inverse_roots(blocks: Floats, diagonal: Floats) -> Floats:
    """R with R' R = (block + diagonal)^-1 for every point: (q, q, starts, n).

    Elimination across all points at once is several times faster than LAPACK on each tiny block.
    A negative pivot is reflected, which keeps the step downhill.
    """
    starts, q, _, n = blocks.shape
    work = np.zeros((q, 2 * q, starts, n))
    work[:, :q] = blocks.transpose(1, 2, 0, 3)
    for k in range(q):
        work[k, q + k] = 1
        live = slice(k + 1, q + k + 1)  # What lies before is done with, and what lies after is 0.
        work[k, live] /= np.sqrt(np.abs(work[k, k]) + diagonal[:, k])
        if k + 1 < q:
            work[k + 1 :, live] -= work[k, k + 1 : q, None] * work[k, live]
    return work[:, q:]
