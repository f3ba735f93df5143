"""`align`: the map of all the parts together, which each part's map is turned towards.

The turn is a step of the fit's normalisation. So a family's details, a law and the standard errors
are all in the turned axes, and the parameters still reproduce the deviance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from egm_core.analysis.fitting import fit_in_stages, fit_model
from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.data.reading.lines.parts import Parts
from egm_core.data.reading.lines.pooling import pooled
from egm_core.families import Family
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.normalisation import Towards
from egm_core.model.design import Design
from egm_core.runtime.monitor import Host, Stages
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError
from egm_core.schema.options import Options

# The options that bear on where the points lie. The others only add to a report.
_OF_THE_MAP = {
    *("seed", "starts", "estimator", "penalty", "max_iterations", "time_limit", "threads"),
    *("weighting", "sampling", "positive_labels"),
}
_METHOD = (
    "The map was turned towards that of all the parts together, so its axes are not the principal "
    "ones whose strengths are reported."
)


class _Side(NamedTuple):
    places: dict[str, int]  # By the label of the task's table.
    coordinates: Floats  # (labels, dimensions)

    def placement(self, labels: Labels, dimensions: int) -> Placement:
        """NaN for a label or an axis that it lacks."""
        found = np.array([self.places.get(label, -1) for label in labels])
        axes = self.coordinates[found[found >= 0], :dimensions]
        points = np.full((len(labels), dimensions), np.nan)
        points[found >= 0, : axes.shape[1]] = axes
        return Placement(labels, points, np.zeros((len(labels), 1)), np.zeros(len(labels), int))


class Guide(NamedTuple):
    sides: tuple[_Side, ...] = ()  # The rows and the columns.
    obstacle: str = ""  # Why it has none.


def guide_of(
    parts: Parts,
    model: Family,
    options: Options,
    host: Host | None = None,
    completed: Callable[[Table], Table] | None = None,
) -> Guide:
    """It costs one fit of the whole. `completed` adds to its table what the parts' tables get."""
    try:
        table, reading, _ = pooled(parts)
        table = completed(table) if completed else table
        plain = Options(**options.model_dump(include=_OF_THE_MAP))
        whole = Restored.unchecked(table, fit_model(table, model, plain, host)).estimates
    except EgmError as error:
        return Guide(obstacle=f"all the parts together cannot be fitted. {error}")
    rows, columns = (
        _Side({label: k for k, label in enumerate(side.labels)}, side.coordinates)
        for side in whole.sides
    )
    if not reading.row_labels:  # Each part numbers its own rows from 1.
        rows = _Side({}, rows.coordinates[:0])
    return Guide((rows, columns))


def fit_guided_in_stages(
    table: Table,
    model: Family,
    options: Options,
    guide: Guide | None,
    host: Host | None = None,
    start_from: Result | None = None,
) -> Stages[Result]:
    """A part's fit, turned towards the guide if there is one and the model has a map."""
    if not guide:
        return (yield from fit_in_stages(table, model, options, host, start_from))
    obstacle = guide.obstacle
    is_rotated = False

    def towards(design: Design) -> Towards | None:
        nonlocal obstacle, is_rotated
        space = design.problem.predictor.map
        if obstacle or not space.present:
            return None
        rows, columns = (
            side.placement(axis.labels, space.dimensions)
            for side, axis in zip(guide.sides, (design.rows, design.columns), strict=True)
        )
        is_rotated = space.rotates and space.dimensions > 1 and not space.fixes_points
        if np.isnan(rows.coordinates).all() and np.isnan(columns.coordinates).all():
            obstacle = "it shares no point with the map of all the parts."
        goal = Estimates(rows, columns, 0, None, {}, is_turned=True)
        return None if obstacle else Towards(goal, rotate=True)

    result = yield from fit_in_stages(table, model, options, host, start_from, towards)
    if result.dimensions and obstacle:
        message = f"The map was not turned, because {obstacle}"
        result.notes.append(Note(code="not_aligned", message=message))
    elif is_rotated:
        result.methods = f"{result.methods} {_METHOD}"
    return result
