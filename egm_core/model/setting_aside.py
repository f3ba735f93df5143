"""Which cells and lines have no finite estimate, and so are left out of the fit.

A group is one line's cells in one block of the other side. They share an effect.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from egm_core.arrays import Mask, any_in_row
from egm_core.model.cells import Cells
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.restrictions import Fixed
from egm_core.model.task import Task
from egm_core.schema.errors import InvalidTableError


def observed_groups(cells: Cells) -> tuple[Mask, Mask]:
    """For each side, the groups that have an observed cell: (lines, the other side's blocks)."""
    return cells.sizes > 0, cells.transposed.sizes > 0


def set_aside(task: Task, cells: Cells, fixed: Sequence[Fixed]) -> Cells:
    """Drop the groups whose effect would be infinite: all zeros, or all at the counts' ceiling."""
    remaining = _without_extreme_groups(task, cells, fixed)
    # Among records, an empty group is only an unanswered variable.
    if remaining is cells or task.table.form == "records":
        return remaining
    n_empty = sum(
        int((before & ~after)[any_in_row(after)].sum())
        for before, after in zip(observed_groups(cells), observed_groups(remaining), strict=True)
    )
    return replace(remaining, empty_groups=n_empty) if n_empty else remaining


def _without_extreme_groups(task: Task, cells: Cells, fixed: Sequence[Fixed]) -> Cells:
    """Dropping one group can make another extreme, so it goes on until nothing changes."""
    had_counts = len(cells.counts) > 0
    while len(cells.counts):
        rows, columns = (_live_groups(task, cells, side, fixed[side]) for side in SIDES)
        if (rows == cells.rows.live).all() and (columns == cells.columns.live).all():
            return cells
        cells = cells.with_live(rows, columns)
    where = "" if task.model.diagonal == "include" else " off the diagonal"
    cause = f"Every count{where} is zero or missing"
    if had_counts and task.likelihood.ceiling < np.inf:
        cause = f"In turn, each {task.nouns[ROWS]} is tied to all the others or to none"
    raise InvalidTableError(f"{cause}, so there is nothing to fit.", ("table",))


def _live_groups(task: Task, cells: Cells, side: int, fixed: Fixed) -> Mask:
    """A side's groups that are still live and whose effect is finite, fixed or absent."""
    model = task.model
    views = cells, cells.transposed
    live = views[side].rows.live
    has_effects = (model.row_effects, model.column_effects)[side]
    if not has_effects or (side == COLUMNS and task.keeps_empty_columns):
        return live
    totals = views[side].totals
    sizes = views[side].sizes
    if model.tied_effects:
        totals = totals + views[1 - side].totals
        sizes = sizes + views[1 - side].sizes
    finite = totals > 0
    if task.likelihood.ceiling < np.inf:
        finite &= totals / task.likelihood.ceiling < sizes
    if fixed.effects is not None:
        finite |= ~np.isnan(fixed.effects)[:, None]
    return live & finite
