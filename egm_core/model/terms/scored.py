"""A map in which each block's columns lie on a line through the origin, at known scores."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS
from egm_core.model.terms.maps import Map


def along_scores(scores: Floats, plan: Plan, plain: Map, *, slopes: Floats | None = None) -> Map:
    """A column's point is its score times a slope that its block shares.

    `scores` has one for each column of the task's table. So has `slopes`, (dimensions, columns),
    if any are known. It is NaN where they are free.
    """
    side = plan.sides[COLUMNS]
    rows, columns = plain.restrictions
    kept = side.axis.kept
    assert side.blocks is not None
    known = None if slopes is None or np.isnan(slopes[:, kept]).all() else slopes[:, kept]
    scored = columns.with_scores(scores[kept], side.blocks, known)
    return replace(plain, restrictions=(rows, scored))
