"""Which column of each block the fit finds most probable, for each row."""

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.fitted.fit import Fit
from egm_core.kernels.observed import joined

_TIE = 1e-9  # Log rates that differ by less are equal but for rounding.


def most_probable(fit: Fit) -> tuple[Indices, Indices, Floats]:
    """For each counted cell: its column, its block's most probable one, and its count.

    Where two tie for the highest rate, the counted one wins.
    """
    rows, blocks = fit.rows, fit.columns.blocks
    width = rows.effects.shape[1]
    highest, best = np.full(rows.effects.size, -np.inf), np.zeros(rows.effects.size, dtype=int)
    parts = []
    for part in fit.observed():
        groups = part.i * width + blocks[part.j]
        np.maximum.at(highest, groups, part.logs)
        leading = part.logs == highest[groups]
        best[groups[leading]] = part.j[leading]
        parts.append(part.only(part.counts > 0))
    counted = joined(parts)
    groups = counted.i * width + blocks[counted.j]
    return (
        counted.j,
        np.where(counted.logs >= highest[groups] - _TIE, counted.j, best[groups]),
        counted.counts,
    )


def shares_correct(fit: Fit) -> tuple[float, dict[str, float | None]]:
    """The share of the first paper's inequalities that hold: overall, and in each block."""
    given, predicted, counts = most_probable(fit)
    columns, right = fit.columns, counts * (given == predicted)
    names = columns.block_names or ()
    above, below = (sums(columns.blocks[given], values, len(names)) for values in (right, counts))
    in_order = dict.fromkeys(columns.blocks.tolist()) if names else {}
    by_block = {names[k]: float(above[k] / below[k]) if below[k] else None for k in in_order}
    return float(right.sum() / counts.sum()), by_block
