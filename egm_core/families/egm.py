"""The model itself."""

from typing import Literal

from egm_core.data import Table
from egm_core.families._answers import shares_correct
from egm_core.families.base import Details, Family, Interpretation, Translation
from egm_core.fitted.fit import Solution
from egm_core.model.task import Task
from egm_core.schema.specification import Specification


class IndicatorDetails(Details):
    """For a binary table that has a single 1 in each row of each block. Other tables have none."""

    family: Literal["egm"] = "egm"
    share_correct: float
    """The share of the 1s that have the highest rate in their row and block."""
    share_correct_by_block: dict[str, float | None]


class Model(Specification, Family):
    """log rate = offset + main effect + row effect + column effect + interaction."""

    family: Literal["egm"] = "egm"

    def translate(self, table: Table) -> Translation:
        return Translation(self, Task(table, self), _interpret)


def _interpret(solution: Solution) -> Interpretation:
    design = solution.design
    view = design.cells.transposed if design.transposed else design.cells
    if view.totals.max() != 1 or view.counts.min() != 1:
        return None, []
    overall, by_block = shares_correct(solution)
    return IndicatorDetails(share_correct=overall, share_correct_by_block=by_block), []
