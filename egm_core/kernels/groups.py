"""The groups of a matrix of cells: each row's cells in each block of columns."""

import numpy as np
from scipy.sparse import csr_array

from egm_core.arrays import Floats, Indices
from egm_core.model.likelihoods import Groups

_MOST_DENSE_BLOCKS = 64  # A sparse product costs about as much as a dense one of this width.


def groups_of(counts: Floats, blocks: Indices, n_blocks: int) -> Groups:
    """For arrays (..., rows, columns). Arrays by group are (..., rows, blocks).

    The counts may be those of several tables, one for each start.
    """
    m = counts.shape[-1]
    indicators = (
        (blocks[:, None] == np.arange(n_blocks)) * 1.0
        if n_blocks <= _MOST_DENSE_BLOCKS
        else csr_array((np.ones(m), (np.arange(m), blocks)), (m, n_blocks))
    )
    *tables, i, j = np.nonzero(counts)
    anchors = np.zeros((*counts.shape[:-1], n_blocks), dtype=np.intp)
    anchors[(*tables, i, blocks[j])] = np.flatnonzero(counts)

    def add_up(values: Floats) -> Floats:
        flat: Floats = values.reshape(-1, m) @ indicators
        return flat.reshape(*values.shape[:-1], n_blocks)

    return Groups(
        add_up(counts),
        add_up,
        lambda by_group: by_group.take(blocks, axis=-1),
        lambda values: values.reshape(*values.shape[: -counts.ndim], -1).take(anchors, axis=-1),
    )
