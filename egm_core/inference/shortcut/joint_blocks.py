"""The owners of a joint fit's estimates, where its columns have blocks, as roll calls do.

A block is centred by its columns' totals, and those move with every row's point. So each move is
lengthened by what it does to them, and a block then counts its totals among its own parameters.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from egm_core.arrays import Floats, members_of, ratio
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import weighed_totals
from egm_core.inference.quantities import Quantities
from egm_core.inference.shortcut.passing import LongerMoves, Ownership
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import Directions
from egm_core.model.points import COLUMNS


def ownership(quantities: Quantities, variation: JointVariation) -> Ownership:
    """The owners are the blocks, and after those the rows."""
    layout = variation.fit.kernel.layout
    of_columns = variation.fit.design.cells.columns.blocks
    of_rows = of_columns.max() + 1 + np.arange(layout.rows.shape[1])
    of_entries = np.append(np.zeros(layout.size, dtype=int), of_columns)
    of_entries[layout.columns.own_parameters] = of_columns
    of_entries[layout.rows.own_parameters] = of_rows
    rows, columns = quantities.owners()
    return Ownership(
        members_of(of_entries),
        np.hstack(variation.seen_by_block),
        free=np.append(layout.stiffness == 0, np.ones(len(of_columns), dtype=bool)),
        owners=np.select([rows >= 0, columns >= 0], [of_rows[rows], of_columns[columns]], -1),
        longer=LongerMoves(partial(_with_totals, variation), partial(_at, variation)),
    )


def _at(variation: JointVariation, lengthened: Floats) -> Iterator[Fit]:
    moves, shares = np.hsplit(lengthened, [len(variation.origin)])
    return variation.at_each(moves, shares * weighed_totals(variation.fit.design, COLUMNS))


def _with_totals(variation: JointVariation, found: Directions) -> Floats:
    """Each move with the relative changes in the columns' totals at its end."""
    moves = reaching = found.sampled
    if found.is_by_line:  # What the rows do to the totals is all in the whole directions.
        reaching = moves.copy()
        reaching[found.whole :, variation.fit.kernel.layout.shared :] = 0
    totals = weighed_totals(variation.fit.design, COLUMNS)
    changes: Floats = np.zeros((len(moves), len(totals)))
    if variation.total_slopes:
        changes = ratio((variation.total_slopes[COLUMNS] @ reaching.T).T, totals)
    return np.hstack([moves, changes])
