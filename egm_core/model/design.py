"""From a task to a problem: check it, set aside what has no estimate, orient, and build."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data.checks import check_grid
from egm_core.model.axis import Axis
from egm_core.model.cells import Cells
from egm_core.model.checks import check_size, checked_dimensions, checked_options
from egm_core.model.gathering import gather
from egm_core.model.likelihoods import Likelihood
from egm_core.model.plan import plan_for
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.setting_aside import set_aside
from egm_core.model.task import Task
from egm_core.model.terms import LineOffsets
from egm_core.model.terms.building import build_further_terms, build_map
from egm_core.model.walk import Walk
from egm_core.runtime.threads import ALONE, Crew
from egm_core.schema.options import Options

__all__ = ["Axis", "Design", "prepare"]


@dataclass(frozen=True)
class Design:
    """A problem, and the labels of its lines. `axes` are in the problem's order."""

    task: Task
    options: Options  # With `sampling` filled in.
    problem: Problem
    axes: tuple[Axis, Axis]
    # A kernel minimises out the rows' effects, so its rows are the side that has more of them.
    transposed: bool
    free_diagonal: Floats  # By row label: the count that is fitted exactly, else NaN.

    @property
    def cells(self) -> Cells:
        return self.problem.cells

    @property
    def order(self) -> tuple[int, int]:
        """The problem's sides that are the table's rows and its columns, and the reverse."""
        return (COLUMNS, ROWS) if self.transposed else SIDES

    @property
    def rows(self) -> Axis:
        """The table's rows, whichever side of the problem they are."""
        return self.axes[self.transposed]

    @property
    def columns(self) -> Axis:
        """The table's columns, whichever side of the problem they are."""
        return self.axes[not self.transposed]

    def under(self, likelihood: Likelihood) -> "Design":
        """The same lines and terms, with another likelihood."""
        if likelihood is self.problem.likelihood:
            return self
        task = replace(self.task, likelihood=likelihood)
        problem = replace(self.problem, likelihood=likelihood)
        return replace(self, task=task, problem=problem)

    def of_rows(self, rows: Indices) -> "Design":
        """On some of the problem's rows, which nothing may hold together."""
        problem = self.problem.of_rows(rows)
        assert problem
        return replace(self, problem=problem, axes=(self.axes[ROWS].only(rows), self.axes[COLUMNS]))

    @cached_property
    def exact(self) -> Floats:
        """The counts that are fitted exactly, outside the cells."""
        return np.append(self.task.exact, np.fmax(self.free_diagonal, 0))


def prepare(task: Task, options: Options, crew: Crew = ALONE) -> Design:
    """Raise an EgmError for whatever can be known to be wrong without fitting."""
    gathered = gather(task)

    # Set lines aside, and check the model against those that are left.
    cells = set_aside(task, gathered.cells, gathered.fixed)
    plan = plan_for(task, options, gathered, cells)
    free_diagonal = gathered.free_diagonal
    del gathered  # Its cells may be a large copy.
    dimensions = checked_dimensions(plan)
    options = checked_options(plan, dimensions)

    # Orient.
    plan = plan.oriented(cells)
    cells = plan.arranged(cells, crew)
    if cells.full:
        check_grid(*cells.shape)

    # Build.
    map_term = build_map(plan, dimensions)
    further = build_further_terms(plan, cells, map_term.effects)
    predictor = Predictor(map_term.effects, map_term, LineOffsets.build(plan), *further)
    check_size(plan, predictor)
    background = task.background and task.background.of_rows(plan.kept[ROWS])
    walk = Walk.of(task.timeline, plan.kept) if task.timeline else None
    problem = Problem(cells, predictor, task.likelihood, background, walk)
    return Design(task, options, problem, plan.axes, plan.transposed, free_diagonal)
