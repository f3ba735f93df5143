"""The groups of a matrix of cells: each row's cells in each block of columns."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from egm_core.arrays import Floats, Indices, members_of
from egm_core.model.likelihoods import Groups

_MOST_DENSE_BLOCKS = 64  # A sparse product costs about as much as a dense one of this width.


def groups_of(counts: Floats, blocks: Indices, n_blocks: int) -> Groups:
    """For arrays (..., rows, columns). Arrays by group are (..., rows, blocks).

    The counts may be those of several tables, one for each start.
    """
    m = counts.shape[-1]
    add_up = adding_up(blocks, n_blocks)

    @cache
    def anchors() -> Indices:
        """The place of a counted cell in each group."""
        places = np.flatnonzero(counts > 0)
        lines, columns = np.divmod(places, m)
        found = np.zeros((*counts.shape[:-1], n_blocks), dtype=np.intp)
        found.reshape(-1)[lines * n_blocks + blocks[columns]] = places
        return found

    return Groups(
        add_up(counts),
        add_up,
        lambda by_group: by_group.take(blocks, axis=-1),
        lambda values: values.reshape(*values.shape[: -counts.ndim], -1).take(anchors(), axis=-1),
    )


def all_on_offer(blocks: Indices, n_blocks: int) -> Groups:
    """With a count of 1 in every cell, for arrays (rows, columns) of any number of rows.

    Each group is anchored at its highest rate, so that none overflows however steep the map is.
    """
    widths = np.bincount(blocks, minlength=n_blocks)
    members = members_of(blocks)
    by_width = []
    for width in np.unique(widths[widths > 0]):
        alike = np.flatnonzero(widths == width)
        by_width.append((alike, members[alike, :width].T))

    def peaks(logs: Floats) -> Floats:
        """Blocks of one width go together, since `reduceat` is slow on short runs."""
        found = np.zeros((len(logs), n_blocks))
        for alike, columns in by_width:
            found[:, alike] = logs.T[columns].max(axis=0).T
        return found

    add_up = adding_up(blocks, n_blocks)
    return Groups(widths * 1.0, add_up, lambda by_group: by_group.take(blocks, axis=-1), peaks)


def adding_up(blocks: Indices, n_blocks: int) -> Callable[[Floats], Floats]:
    """From (..., columns) to the sums in each block, (..., blocks), in the same precision."""
    m = len(blocks)
    indicators = (
        (blocks[:, None] == np.arange(n_blocks)).astype(np.float32)
        if n_blocks <= _MOST_DENSE_BLOCKS
        else csr_array((np.ones(m, np.float32), (np.arange(m), blocks)), (m, n_blocks))
    )

    def add_up(values: Floats) -> Floats:
        flat: Floats = values.reshape(-1, m) @ indicators
        return flat.reshape(*values.shape[:-1], n_blocks)

    return add_up
