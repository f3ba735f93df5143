"""A map in which each block's columns lie on a line through the origin, at known scores."""

from dataclasses import replace

from egm_core.arrays import Floats
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS
from egm_core.model.terms.maps import Map


def along_scores(scores: Floats, plan: Plan, plain: Map) -> Map:
    """A column's point is its score times a slope that its block shares.

    `scores` has one for each column of the task's table.
    """
    side = plan.sides[COLUMNS]
    rows, columns = plain.restrictions
    scored = columns.with_scores(scores[side.axis.kept], side.blocks)
    return replace(plain, restrictions=(rows, scored))
