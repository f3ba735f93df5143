"""From a result back to parameters: to use the fit, or to start another from it."""

from functools import cached_property
from typing import Any

import numpy as np

from egm_core.analysis.result import Result
from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.fitted.fit import Solution
from egm_core.fitted.normalisation import normalise, points_from
from egm_core.kernels.choice import method_for
from egm_core.model import connectivity
from egm_core.model.design import Axis, Design, prepare
from egm_core.model.parameters import Parameters, Placement, Side
from egm_core.runtime.monitor import Budget, Host
from egm_core.schema.errors import InvalidModelError
from egm_core.solver.estimate import layout_for
from egm_core.solver.method import Method


class Restored:
    """A result together with the table that it was fitted to."""

    def __init__(self, table: Table, result: Result, host: Host | None = None) -> None:
        self.result = result
        self.translation = result.model.translate(table)
        self.design = prepare(self.translation.task, result.options)
        self.budget = Budget(
            result.options.model_copy(update={"time_limit": None}),
            (host or Host())._replace(save=None, saved=()),
        )
        # Progress goes on from where the fit ended.
        starts, seconds = result.convergence.starts, result.convergence.seconds
        self.budget.starts_done = self.budget.starts_planned = len(starts)
        self.budget.restore(
            [0, sum(start.iterations for start in starts), result.deviance, seconds]
        )

    @cached_property
    def parameters(self) -> Parameters:
        if self.design.task.internal_rows:  # The result leaves out the pairs' effects.
            return normalise(self.design, self.method.problem, self.theta).parameters
        return parameters_from(self.result, self.design)

    @cached_property
    def solution(self) -> Solution:
        structure, cells = self.design.structure, self.design.cells
        parts, runaway = (
            connectivity.parts(structure, cells),
            connectivity.runaway(structure, cells),
        )
        return Solution(self.design, self.parameters, self.result.penalty, parts, runaway)

    @cached_property
    def method(self) -> Method[Any]:
        structure, cells = self.design.structure, self.design.cells
        escape = bool(connectivity.runaway(structure, cells))
        layout = layout_for(structure.simplest(), self.result.options, effects_escape=escape)
        return method_for(layout, cells, self.budget)

    @cached_property
    def theta(self) -> Floats:
        points = points_from(self.design, parameters_from(self.result, self.design))
        theta: Floats = self.method.problem.layout.pack(points)[0]
        return theta


def parameters_from(result: Result, design: Design) -> Parameters:
    """NaN marks a label, a block or an axis that the earlier fit did not have."""
    rows, columns, p = design.rows, design.columns, design.structure.dimensions
    if design.task.internal_rows:
        size = len(rows.labels)
        first = Placement(
            rows.labels, np.zeros((size, 0)), np.zeros((size, 1)), np.zeros(size, dtype=int), None
        )
        second = _placement(result.rows, columns, rows, p)
    else:
        first, second = (
            _placement(result.rows, rows, columns, p),
            _placement(result.columns, columns, rows, p),
        )
    return Parameters(design.structure.geometry, result.main_effect, first, second)


def check_overlap(result: Result, design: Design) -> None:
    earlier = {*result.rows.labels, *result.columns.labels}
    if all(earlier.isdisjoint(axis.labels) for axis in design.axes):
        raise InvalidModelError(
            "The fit to start from has no label in common with this table.", ("start_from",)
        )


def _placement(side: Side, axis: Axis, other: Axis, dimensions: int) -> Placement:
    position = {label: k for k, label in enumerate(side.labels)}
    where = [position.get(label, -1) for label in axis.labels]

    def carried(values: list[float | None] | None) -> Floats:
        return np.array([*(values or [None] * len(position)), None], dtype=float)[where]

    known = [
        [*(point or ()), *[None] * dimensions][:dimensions] for point in (*side.coordinates, None)
    ]
    coordinates = np.array(known, dtype=float).reshape(len(known), dimensions)[where]
    by_block = side.block_effects or {}
    sets = (
        [by_block.get(name) for name in other.partition.names]
        if other.partition
        else [side.effects]
    )
    names, blocks = axis.partition or (None, np.zeros(len(where), dtype=np.int32))
    effects = np.column_stack([carried(values) for values in sets])
    return Placement(axis.labels, coordinates, effects, blocks, names, side.weights)
