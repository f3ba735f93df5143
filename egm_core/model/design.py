"""Check a task, set aside what has no estimate, and put the rest in the solver's order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row
from egm_core.data import Covariates
from egm_core.data.checks import Labels, check_grid
from egm_core.model import restrictions
from egm_core.model.cells import Cells
from egm_core.model.gathering import Partition, gather
from egm_core.model.structure import Margin, Structure
from egm_core.model.task import Task
from egm_core.runtime.threads import ALONE, Crew
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, InvalidTableError, TableTooLargeError
from egm_core.schema.options import Options

DEFAULT_DIMENSIONS = 2


@dataclass(frozen=True)
class Axis:
    """The rows or the columns: all that are reported, and those that are fitted."""

    noun: str
    labels: Labels
    partition: Partition | None
    covariates: Covariates | None
    # Positions in `labels` of the fitted ones. They are sorted by block and label, so that the
    # order of the table has no influence on the starts, the rounding or the signs.
    kept: Indices
    # Over `kept`. A tie keeps a label for its other side's sake, with half of it undetermined.
    has_point: Mask
    has_effect: Mask  # (kept, the other side's blocks)

    def names(self, chosen: Mask | Indices) -> list[str]:
        """The labels of some of the kept."""
        return [self.labels[k] for k in np.sort(self.kept[chosen])]


@dataclass(frozen=True)
class Design:
    """A checked request. `structure`, `cells` and `axes` are as the solver sees them."""

    task: Task
    options: Options  # With `sampling` filled in.
    structure: Structure
    cells: Cells
    axes: tuple[Axis, Axis]
    # The solver minimises out the rows' effects, so its rows are the side that has more of them.
    transposed: bool
    free_diagonal: Floats  # By row label: the count that is fitted exactly, else NaN.

    @property
    def rows(self) -> Axis:
        return self.axes[self.transposed]

    @property
    def columns(self) -> Axis:
        return self.axes[not self.transposed]

    @cached_property
    def exact(self) -> Floats:
        """The counts that are fitted exactly, outside the cells."""
        return np.append(self.task.exact, np.fmax(self.free_diagonal, 0))


def prepare(task: Task, options: Options, crew: Crew = ALONE) -> Design:
    """Raise an EgmError for whatever can be known to be wrong without fitting."""
    model = restrictions.with_ties_applied(task.model)
    table, cells, partitions, free_diagonal = gather(task)
    covariates = restrictions.covariates_for(table, model)
    fixed = [
        restrictions.fixed_values(model, table, side, partitions[1 - k] is not None)
        for k, side in enumerate(restrictions.SIDES)
    ]
    cells = _set_aside(task, cells, fixed)
    seen = cells.sizes > 0, cells.transposed.sizes > 0
    present = [any_in_row(groups) for groups in seen]
    either = (
        [present[0] | present[1]] * 2 if model.tied_coordinates or model.tied_effects else present
    )

    axes, margins = [], []
    for k, labels in enumerate((table.rows, table.columns)):
        kept = np.array(sorted(np.flatnonzero(either[k]).tolist(), key=labels.__getitem__))
        # Tied sides must agree in their order, and the solver needs it only for its rows.
        if ordering := partitions[0 if model.tied_coordinates else k]:
            kept = kept[np.argsort(ordering.numbers[kept], kind="stable")]
        has_point = (either if model.tied_coordinates else present)[k][kept]
        has_effect = (either[k][:, None] if model.tied_effects else seen[k])[kept]
        axis = Axis(
            task.nouns[k], labels, partitions[k], covariates[k], kept, has_point, has_effect
        )
        axes.append(axis)
        margins.append(_margin(axis, (model.row_effects, model.column_effects)[k], fixed[k]))
    structure = Structure(
        model.geometry,
        0,
        model.main_effect,
        margins[0],
        margins[1],
        model.tied_coordinates,
        model.tied_effects,
    )
    structure = _with_dimensions(structure, restrictions.fixed_dimensions(model), axes)
    options = _checked_options(task, options, structure, axes)

    effects = [axis.has_effect.size for axis in axes]
    transposed = not (structure.tied or task.internal_rows) and effects[0] < effects[1]
    if transposed:
        structure, cells, axes = structure.transposed(), cells.transposed, axes[::-1]
    cells = _with_known_offsets(cells.take(axes[0].kept, axes[1].kept, crew), axes, transposed)
    if cells.full:
        check_grid(*cells.shape)
    return Design(task, options, structure, cells, (axes[0], axes[1]), transposed, free_diagonal)


def _set_aside(task: Task, cells: Cells, fixed: list[Floats | None]) -> Cells:
    """Drop the groups whose effect would be infinite: all zeros, or all ones if they are binary."""
    model = task.model
    free = model.row_effects, model.column_effects and not task.keeps_empty_columns
    while len(cells.counts):
        views, live = (cells, cells.transposed), []
        totals, sizes = [view.totals for view in views], [view.sizes for view in views]
        if model.tied_effects:
            totals, sizes = [totals[0] + totals[1]] * 2, [sizes[0] + sizes[1]] * 2
        for k, known in enumerate(fixed):
            finite = (totals[k] > 0) & ((totals[k] < sizes[k]) | (not cells.binary))
            if known is not None:
                finite |= ~np.isnan(known[0])[:, None]
            live.append(views[k].rows.live & (finite | (not free[k])))
        if all((now == view.rows.live).all() for now, view in zip(live, views, strict=True)):
            return cells
        cells = cells.with_live(live[0], live[1])
    where = "" if model.diagonal == "include" else " off the diagonal"
    cause = f"Every count{where} is zero or missing"
    if cells.binary and not cells.rows.live.all():
        cause = f"In turn, each {task.nouns[0]} is tied to all the others or to none"
    raise InvalidTableError(f"{cause}, so there is nothing to fit.", ("table",))


def _margin(axis: Axis, effects: bool, fixed: Floats | None) -> Margin:
    kept, basis, independent = axis.kept, None, None
    if axis.covariates:
        basis, independent = restrictions.basis_for(axis.covariates.values[kept])
    blocks, n_blocks = None, 1
    if axis.partition:
        blocks, n_blocks = axis.partition.numbers[kept], len(axis.partition.names)
    fixed = None if fixed is None else fixed[:, kept]
    return Margin(len(kept), effects, blocks, n_blocks, basis, independent, fixed)


def _with_dimensions(structure: Structure, wanted: int | None, axes: list[Axis]) -> Structure:
    n_rows, n_columns = (int(axis.has_point.sum()) for axis in axes)
    most = max(structure.most_dimensions(n_rows, n_columns), 0)
    dimensions = min(DEFAULT_DIMENSIONS, most) if wanted is None else wanted
    if dimensions > most and not structure.fixes_points:
        whole = [n_rows, n_columns] == [len(axis.labels) for axis in axes]
        asides = ["without its empty rows and columns"] * (not whole)
        asides += ["with these blocks"] * any(axis.partition for axis in axes)
        asides += ["with these covariates"] * any(axis.covariates for axis in axes)
        aside = f" ({', '.join(asides)})" if asides else ""
        raise InvalidModelError(
            f"{dimensions} dimensions are too many: on a {n_rows} by {n_columns} table{aside} "
            f"this model can use at most {most}. Set dimensions to {most} or fewer.",
            ("model", "dimensions"),
        )
    points = min(axis.has_effect.size for axis in axes) + max(n_rows, n_columns)
    if points * (dimensions + 1) ** 2 > limits.MAX_CURVATURE_ENTRIES:
        raise TableTooLargeError(
            f"A {n_rows:,} by {n_columns:,} table is too large for {dimensions} dimensions: points "
            f"x (dimensions + 1)^2 may not pass {limits.MAX_CURVATURE_ENTRIES:,}. Use fewer.",
            ("model", "dimensions"),
        )
    rows, columns = (
        margin
        if margin.fixed is None
        else replace(margin, fixed=restrictions.widened(margin.fixed, dimensions))
        for margin in (structure.rows, structure.columns)
    )
    return replace(structure, dimensions=dimensions, rows=rows, columns=columns)


def _with_known_offsets(cells: Cells, axes: list[Axis], transposed: bool) -> Cells:
    if cells.cell_offsets is None:
        return cells
    unknown = np.argwhere(np.isnan(cells.cell_offsets) & cells.observed(slice(0, cells.shape[0])))
    if len(unknown):
        labels = [axis.labels[axis.kept[k]] for axis, k in zip(axes, unknown[0], strict=True)]
        raise InvalidModelError(
            f"Row {labels[transposed]!r}, column {labels[not transposed]!r} is observed, but its "
            "offset is null. Give it one, or mark the cell as missing.",
            ("model", "offsets", "cells"),
        )
    return replace(cells, cell_offsets=np.nan_to_num(cells.cell_offsets))


def _checked_options(
    task: Task, options: Options, structure: Structure, axes: list[Axis]
) -> Options:
    untied = not structure.tied_effects
    reproduced = {
        "poisson": True,
        "multinomial": structure.has_level,
        "rows": structure.rows.free_effects and untied,
        "columns": structure.columns.free_effects and untied,
    }
    allowed = [name for name in task.samplings if reproduced[name]]
    if options.sampling is None:
        options = options.model_copy(update={"sampling": allowed[0]})
    elif options.sampling not in allowed:
        raise InvalidModelError(
            f"Sampling {options.sampling!r} fixes totals that this model does not reproduce. "
            f"Use {' or '.join(map(repr, allowed))}, or change the model.",
            ("options", "sampling"),
        )
    if options.positive_labels and structure.fixes_points:
        raise InvalidModelError(
            "The fixed coordinates already set each axis's direction. Leave positive_labels out.",
            ("options", "positive_labels"),
        )
    if len(options.positive_labels) > structure.dimensions:
        raise InvalidModelError(
            f"positive_labels has {len(options.positive_labels)} entries, but the map has "
            f"{structure.dimensions} axes. Give at most one for each.",
            ("options", "positive_labels"),
        )
    for k, label in enumerate(options.positive_labels):
        if label is not None and all(label not in axis.names(axis.has_point) for axis in axes):
            raise InvalidModelError(
                f"{label!r} is not a row or column with a place in the map. Name one that is.",
                ("options", "positive_labels", k),
            )
    return options
