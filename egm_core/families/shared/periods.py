"""What the families share whose rows may move: the drift, and tables in periods."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from egm_core.arrays import Floats, Indices
from egm_core.data import Table
from egm_core.data.checks import Labels, numbered, positions
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Interpretation, Lines, Translation, View
from egm_core.model.design import Design
from egm_core.model.points import ROWS
from egm_core.model.task import Task
from egm_core.model.terms.maps import NAMES
from egm_core.model.timeline import Source, Timeline
from egm_core.schema import limits
from egm_core.schema.base import Strict, one_message
from egm_core.schema.errors import InvalidModelError, TableTooLargeError


class Drifting(Strict):
    """The option that a family has if it takes time."""

    drift: Annotated[
        Literal["auto"] | Annotated[float, Field(strict=True, ge=0, le=limits.MAX_DRIFT)],
        one_message(f"Give 'auto' or a number from 0 to {limits.MAX_DRIFT:g}"),
    ] = "auto"
    """With time: a step's standard deviation in one unit, or in a year. 0 holds points still."""

    @property
    def given_drift(self) -> float | None:
        return None if self.drift == "auto" else self.drift

    def check_has_time(self, table: Table) -> None:
        if self.drift != "auto" and not table.has_time:
            raise InvalidModelError(
                "`drift` needs time. Give the table `times` or `periods`, or a column the role "
                "`time`, or leave `drift` out.",
                ("model", "drift"),
            )


class InPeriods(Drifting):
    """For a family whose task has a row for each row of the table."""

    def over_time(self, table: Table, translation: Translation) -> Translation:
        self.check_has_time(table)
        if not table.has_time:
            return translation
        task = translation.task
        _check(table, task)
        assert table.times
        assert table.owners
        labels, owners = numbered(table.owners, ("table",))
        timeline = Timeline(
            labels, owners, table.times, Source(NAMES[ROWS], ROWS), self.given_drift
        )
        view = LastTimes(timeline, table.rows)

        def interpret(fit: Fit) -> Interpretation:
            details, notes = translation.interpret(fit)
            return details and details.of_rows(view.last_rows(fit.estimates.rows)), notes

        return translation._replace(
            task=replace(task, timeline=timeline), interpret=interpret, view=view, richer=None
        )


class LastTimes(View):
    """The task has a row for each of a label's times, and the result only that of its last."""

    def __init__(self, timeline: Timeline, rows: Labels) -> None:
        self._timeline = timeline
        self._rows = rows

    def last_rows(self, rows: Placement) -> Indices:
        """Each label's last that has a point, or else its very last."""
        placed = self._timeline.ends(~np.isnan(rows.coordinates[:, 0]))[1]
        return np.where(placed >= 0, placed, self._timeline.ends()[1])

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        kept = np.unique(self._timeline.owners[design.rows.kept])
        return Lines(design.rows.noun or "", self._timeline.labels, kept), Lines.of(design.columns)

    def shown(self, estimates: Estimates) -> Estimates:
        rows = estimates.rows
        lasts = self.last_rows(rows)
        return estimates._replace(
            rows=Placement(
                self._timeline.labels,
                rows.coordinates[lasts],
                rows.effects[lasts],
                rows.blocks[lasts],
            )
        )

    def unshown(self, estimates: Estimates) -> Estimates:
        """From a fit with a history, or from one in which each label has one point."""
        rows = estimates.rows
        found = positions(self._timeline.labels, rows.labels)[self._timeline.owners]
        points = _picked(rows.coordinates, found)
        effects = _picked(rows.effects, found)
        if history := estimates.reports.get("history"):
            nearest = self._timeline.nearest(history.labels, history.times)
            along_paths = _picked(np.array(history.coordinates), nearest)
            points = np.where(nearest[:, None] >= 0, along_paths, points)
            if history.effects:
                effects = _picked(np.array(history.effects, dtype=float)[:, None], nearest)
        stacked = Placement(self._rows, points, effects, np.zeros(len(points), dtype=int))
        return estimates._replace(rows=stacked)


def _picked(values: Floats, lines: Indices) -> Floats:
    """With NaN for line -1."""
    return np.where(lines[:, None] >= 0, values[lines], np.nan)


def _check(table: Table, task: Task) -> None:
    model = task.model
    fixed: Any = (model.fixed_coordinates, model.fixed_effects)
    if not table.owners:
        message = "This family takes time as `periods` of counts or answers, not of contests."
        raise InvalidModelError(f"{message} Set `family` to 'bradley_terry'.", ("model", "family"))
    refused = {
        model.needs_square or "": model.needs_square,
        "row_blocks": model.row_blocks,
        "offsets": model.offsets,
        "fixed_coordinates": any(given and given.rows for given in fixed),
        "groups": task.background,
        "cell_covariates": table.cell_covariates,
    }
    for name in (name for name, is_given in refused.items() if is_given):
        raise InvalidModelError(
            f"Rows that move take no ties, diagonal, blocks, offsets, fixed values, groups or "
            f"covariates. Leave `{name}` out.",
            ("model", name) if name in type(model).model_fields else ("table", name),
        )
    if model.dimensions == 0:
        message = "With no dimensions nothing can move. Give some, or leave the time out."
        raise InvalidModelError(message, ("model", "dimensions"))
    if len(table.rows) > limits.MAX_HISTORY:
        raise TableTooLargeError(
            f"The periods have {len(table.rows):,} rows in all, past the limit of "
            f"{limits.MAX_HISTORY:,}. Merge some periods.",
            ("table",),
        )
