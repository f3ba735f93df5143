"""Check a task, set aside what has no estimate, and make a problem of the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row, sums
from egm_core.data import Covariates
from egm_core.data.checks import Labels, check_grid
from egm_core.model import restrictions
from egm_core.model.cells import Cells
from egm_core.model.gathering import Partition, gather
from egm_core.model.layers import Strata
from egm_core.model.likelihoods import Likelihood
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.restrictions import Fixed
from egm_core.model.task import Task
from egm_core.model.terms import (
    GEOMETRIES,
    CellTerm,
    Effects,
    LineOffsets,
    Map,
    Margin,
    Restriction,
    Term,
)
from egm_core.model.terms.across import across
from egm_core.model.terms.by_cell import Orientation
from egm_core.model.terms.pattern import Pattern
from egm_core.model.terms.skew import Skew
from egm_core.model.terms.strengths import Strengths
from egm_core.runtime.threads import ALONE, Crew
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, InvalidTableError, TableTooLargeError
from egm_core.schema.options import Options

DEFAULT_DIMENSIONS = 2


@dataclass(frozen=True)
class Axis:
    """The rows or the columns: all that are reported, and those that are fitted."""

    noun: str | None  # None if the family made these lines up.
    labels: Labels
    partition: Partition | None
    covariates: Covariates | None
    independent: Mask | None  # The covariates that add to those before them.
    # Positions in `labels` of the fitted ones. They are sorted by block and label, so that the
    # order of the table has no influence on the starts, the rounding or the signs.
    kept: Indices
    # Over `kept`. A tie keeps a label for its other side's sake, with half of it undetermined.
    has_point: Mask
    has_effect: Mask  # (kept, the other side's blocks)

    def names(self, chosen: Mask | Indices) -> list[str]:
        """The labels of some of the kept."""
        return [self.labels[k] for k in np.sort(self.kept[chosen])]

    @cached_property
    def kept_labels(self) -> list[str]:
        return [self.labels[k] for k in self.kept.tolist()]

    @cached_property
    def positions(self) -> Indices:
        """Each label's among the kept, or -1."""
        positions = np.full(len(self.labels), -1)
        positions[self.kept] = np.arange(len(self.kept))
        return positions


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
        return self.axes[self.transposed]

    @property
    def columns(self) -> Axis:
        return self.axes[not self.transposed]

    @cached_property
    def categories(self) -> list[Indices]:
        """A number for each kept line, shared by those that are one label in several layers."""
        own = self.task.layering
        return [
            axis.kept % len(own.labels[k] if own else axis.labels)
            for k, axis in enumerate(self.axes)
        ]

    def under(self, likelihood: Likelihood) -> "Design":
        if likelihood is self.problem.likelihood:
            return self
        task, problem = (
            replace(self.task, likelihood=likelihood),
            replace(self.problem, likelihood=likelihood),
        )
        return replace(self, task=task, problem=problem)

    def of_rows(self, rows: Indices) -> "Design":
        """On some of the problem's rows, which nothing may hold together."""
        own, problem = self.axes[ROWS], self.problem.of_rows(rows)
        assert problem
        parts = {name: getattr(own, name)[rows] for name in ("kept", "has_point", "has_effect")}
        return replace(self, problem=problem, axes=(replace(own, **parts), self.axes[COLUMNS]))

    @cached_property
    def exact(self) -> Floats:
        """The counts that are fitted exactly, outside the cells."""
        return np.append(self.task.exact, np.fmax(self.free_diagonal, 0))


def prepare(task: Task, options: Options, crew: Crew = ALONE) -> Design:
    """Raise an EgmError for whatever can be known to be wrong without fitting."""
    model = restrictions.with_ties_applied(task.model)
    table, cells, partitions, offsets, free_diagonal = gather(task)
    covariates = restrictions.covariates_for(table, model)
    fixed = [
        restrictions.fixed_values(model, table, side, partitions[1 - k] is not None)
        for k, side in enumerate(restrictions.SIDES)
    ]
    given = cells.sizes > 0, cells.transposed.sizes > 0
    cells = _set_aside(task, cells, fixed)
    seen = cells.sizes > 0, cells.transposed.sizes > 0
    present = [any_in_row(groups) for groups in seen]
    tied = model.tied_coordinates or model.tied_effects
    either = [present[0] | present[1]] * 2 if tied else present
    if table.form != "records":  # There an empty group is only an unanswered variable.
        empty = sum(int((given[k] & ~seen[k])[present[k]].sum()) for k in SIDES)
        cells = replace(cells, empty_groups=empty) if empty else cells

    first, second = (
        np.array(sorted(np.flatnonzero(own).tolist(), key=labels.__getitem__))
        for own, labels in zip(either, (table.rows, table.columns), strict=True)
    )
    strata = None
    if task.layering:
        totals = cells.totals.sum(axis=1) + np.nan_to_num(free_diagonal)
        strata = Strata.of(task.layering, (first, second), totals)

    axes, margins, restricted, keys = [], [], [], []
    for k, (labels, kept) in enumerate(((table.rows, first), (table.columns, second))):
        keys.append(np.arange(len(kept)) * (1 if k else len(table.columns)))
        # Tied sides must agree in their order, and a kernel needs it only for its rows.
        if ordering := partitions[0 if model.tied_coordinates else k]:
            by_block = np.argsort(ordering.numbers[kept], kind="stable")
            kept, keys[k] = kept[by_block], keys[k][by_block]
        own, partition, known = covariates[k], partitions[k], fixed[k].only(kept)
        basis = independent = None
        if own:
            basis, independent = restrictions.basis_for(own.values[kept], task.keeps(own.names))
        has_point = (either if model.tied_coordinates else present)[k][kept]
        if strata and strata.layering.association != "separate":
            has_point = sums(strata.owners[k], has_point, strata.shape[k])[strata.owners[k]] > 0
        has_effect = (either[k][:, None] if model.tied_effects else seen[k])[kept]
        axes.append(
            Axis(task.nouns[k], labels, partition, own, independent, kept, has_point, has_effect)
        )
        blocks, n_blocks = (
            (partition.numbers[kept], len(partition.names)) if partition else (None, 1)
        )
        on = (model.row_effects, model.column_effects)[k]
        margins.append(Margin(len(kept), on, blocks, n_blocks, known.effects))
        if k == COLUMNS and task.scores is not None and blocks is not None:
            basis = (blocks[:, None] == np.unique(blocks)) * task.scores[kept, None]
            basis = basis / np.linalg.norm(basis, axis=0)
        restricted.append(
            Restriction(basis, known.points, k == COLUMNS and task.scores is not None)
        )

    def map_over(first: int, second: int, dimensions: int) -> Map:
        # The rows' effects are minimised out when they outnumber the rows' other parameters.
        crowded = margins[second].blocks is not None or restricted[first].basis is not None
        profiled = margins[first].free and crowded and not model.tied_effects
        sides = margins[first], margins[second]
        effects = Effects(sides, model.main_effect, model.tied_effects, profiled)
        held = restricted[first], restricted[second]
        own = GEOMETRIES[model.geometry](effects, dimensions, held, model.tied_coordinates)
        return across(own, strata) if strata else own

    dimensions = _dimensions(
        map_over(*SIDES, 0), restrictions.fixed_dimensions(model), axes, strata
    )
    points = map_over(*SIDES, dimensions)
    options = _checked_options(task, options, points, axes)

    more_columns = axes[ROWS].has_effect.size < axes[COLUMNS].has_effect.size
    answers = more_columns and margins[COLUMNS].blocks is not None and cells.totals.max() <= 1
    transposed = more_columns and not (tied or answers or strata) and axes[ROWS].noun is not None
    offsets = Points(*(own[axis.kept] for own, axis in zip(offsets, axes, strict=True)))
    if transposed:
        points, cells = map_over(COLUMNS, ROWS, dimensions), cells.transposed
        axes, keys, offsets = axes[::-1], keys[::-1], Points(*offsets[::-1])
    cells = cells.take(axes[0].kept, axes[1].kept, crew)
    cells.rows.keys[:], cells.columns.keys[:] = keys
    if cells.full:
        check_grid(*cells.shape)
    lines = Orientation((axes[0].labels, axes[0].kept), (axes[1].labels, axes[1].kept), transposed)
    further: list[Term | None] = [
        kind.build(task, lines, cells, points.effects) for kind in CellTerm.__subclasses__()
    ]
    further.append(task.pairings and Strengths(task.pairings.on(axes[0].kept, axes[1].kept)))
    further.append(Pattern.of(strata, cells) if strata and strata.layering.pattern else None)
    further.append(_skew(task, options, cells, points.effects, axes))
    predictor = Predictor(points.effects, points, LineOffsets(offsets), *filter(None, further))
    _check_size(predictor, axes)
    problem = Problem(cells, predictor, task.likelihood)
    return Design(task, options, problem, (axes[0], axes[1]), transposed, free_diagonal)


def _skew(
    task: Task, options: Options, cells: Cells, effects: Effects, axes: list[Axis]
) -> Skew | None:
    own = Skew(effects, axes[COLUMNS].labels, axes[COLUMNS].kept)
    if task.skew != "pairs":
        return own if task.skew else None
    pairs = task.table.column_index.reshape(-1, 2)[axes[ROWS].kept]
    uniform = options.weighting == "uniform"
    return Skew.of_pairs(own, pairs, cells.totals[:, 0], task.exact, uniform=uniform)


def _set_aside(task: Task, cells: Cells, fixed: list[Fixed]) -> Cells:
    """Drop the groups whose effect would be infinite: all zeros, or all at the counts' ceiling."""
    model, ceiling = task.model, task.likelihood.ceiling
    free = model.row_effects, model.column_effects and not task.keeps_empty_columns
    filled = False
    while len(cells.counts):
        views, live = (cells, cells.transposed), []
        totals, sizes = [view.totals for view in views], [view.sizes for view in views]
        if model.tied_effects:
            totals, sizes = [totals[0] + totals[1]] * 2, [sizes[0] + sizes[1]] * 2
        for k, (known, _) in enumerate(fixed):
            finite = (totals[k] > 0) & (totals[k] / ceiling < sizes[k])
            if known is not None:
                finite |= ~np.isnan(known)[:, None]
            live.append(views[k].rows.live & (finite | (not free[k])))
        if all((now == view.rows.live).all() for now, view in zip(live, views, strict=True)):
            return cells
        cells, filled = cells.with_live(live[0], live[1]), ceiling < np.inf
    where = "" if model.diagonal == "include" else " off the diagonal"
    cause = f"Every count{where} is zero or missing"
    if filled:
        cause = f"In turn, each {task.nouns[0]} is tied to all the others or to none"
    raise InvalidTableError(f"{cause}, so there is nothing to fit.", ("table",))


def _dimensions(own: Map, wanted: int | None, axes: list[Axis], strata: Strata | None) -> int:
    n_rows, n_columns = (int(axis.has_point.sum()) for axis in axes)
    sizes = [len(axis.labels) for axis in axes]
    if strata:
        (n_rows, n_columns), sizes = strata.shape, [len(own) for own in strata.layering.labels]
    most = max(own.most_dimensions(n_rows, n_columns), 0)
    if wanted is None:
        return min(DEFAULT_DIMENSIONS, most)
    if wanted > most and not own.fixes_points:
        whole = [n_rows, n_columns] == sizes
        asides = ["without its empty rows and columns"] * (not whole)
        asides += ["with these blocks"] * any(axis.partition for axis in axes)
        asides += ["with these covariates"] * any(axis.covariates for axis in axes)
        aside = f" ({', '.join(asides)})" if asides else ""
        raise InvalidModelError(
            f"{wanted} dimensions are too many: on a {n_rows} by {n_columns} table{aside} "
            f"this model can use at most {most}. Set dimensions to {most} or fewer.",
            ("model", "dimensions"),
        )
    return wanted


def _check_size(predictor: Predictor, axes: list[Axis]) -> None:
    n_rows, n_columns = (int(axis.has_point.sum()) for axis in axes)
    lines, widths = (n_rows, n_columns * predictor.effects.copies), predictor.widths
    if lines[0] * widths[0] ** 2 + lines[1] * widths[1] ** 2 > limits.MAX_CURVATURE_ENTRIES:
        raise TableTooLargeError(
            f"A table of {n_rows:,} by {n_columns:,} is too large for {predictor.map.dimensions} "
            "dimensions: points x (dimensions + 1)^2, with each further parameter of a point as a "
            f"dimension, may not pass {limits.MAX_CURVATURE_ENTRIES:,}. Use fewer.",
            ("model", "dimensions"),
        )


def _checked_options(task: Task, options: Options, own: Map, axes: list[Axis]) -> Options:
    effects = own.effects
    reproduced = {
        "poisson": True,
        "multinomial": effects.scales,
        "rows": effects.margins[ROWS].free and not effects.tied,
        "columns": effects.margins[COLUMNS].free and not effects.tied,
    }
    allowed = [name for name in task.samplings if reproduced[name]]
    if not task.likelihood.loglinear:  # Then no effect reproduces a total.
        allowed = ["poisson"]
    if options.sampling is None:
        options = options.model_copy(update={"sampling": allowed[0]})
    elif options.sampling not in allowed:
        raise InvalidModelError(
            f"Sampling {options.sampling!r} fixes totals that this model does not reproduce. "
            f"Use {' or '.join(map(repr, allowed))}, or change the model.",
            ("options", "sampling"),
        )
    if options.positive_labels and own.fixes_points:
        raise InvalidModelError(
            "The fixed coordinates already set each axis's direction. Leave positive_labels out.",
            ("options", "positive_labels"),
        )
    if len(options.positive_labels) > own.dimensions:
        raise InvalidModelError(
            f"positive_labels has {len(options.positive_labels)} entries, but the map has "
            f"{own.dimensions} axes. Give at most one for each.",
            ("options", "positive_labels"),
        )
    for k, label in enumerate(options.positive_labels):
        placed = (name for axis in axes for name in axis.names(axis.has_point))
        if label is not None and set(task.lines_called(label)).isdisjoint(placed):
            raise InvalidModelError(
                f"{label!r} is not a row or column with a place in the map. Name one that is.",
                ("options", "positive_labels", k),
            )
    return options
