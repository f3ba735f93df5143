"""The log-multiplicative layer effect model (UNIDIFF), and constant association."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, listed, ratio, sums
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.shared import layers
from egm_core.families.shared.layers import Layering
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.scorer import MapScorer, Scorer
from egm_core.fitted.translation import Details, ExactCells, Interpretation, Translation
from egm_core.model.terms import pattern
from egm_core.schema import limits
from egm_core.schema.base import Note, absent_from_older
from egm_core.schema.errors import InvalidModelError, TableTooLargeError, quoted
from egm_core.schema.specification import Diagonal, Distribution, Offsets, Specification

# Below this share of the strongest layer's strength, the first is a poor unit for the others.
_WEAK_SHARE = 0.1


class UnidiffDetails(Details):
    """A layer's association is its strength times the pattern."""

    model_config = absent_from_older("relative_strengths")
    estimates = ("strengths", "relative_strengths", "pattern")
    listings = {"layers": ("strengths", "relative_strengths"), "rows": ("pattern",)}
    multiplies = {"strengths": "pattern", "relative_strengths": "pattern"}
    by_column = ("pattern",)
    one_scale = False

    family: Literal["unidiff"] = "unidiff"
    layers: list[str]
    strengths: list[float | None]
    """The first is 1. If that layer has no association, the strongest is."""
    relative_strengths: list[float | None] | None = None
    """Each one's size over the layers' mean size. They do not depend on which layer is first."""
    pattern: list[list[float | None]]
    """By row and column, with weighted mean 0 in each. Null where no layer has a count to fit."""

    def strengths_of_layers(self, *, relative: bool) -> str:
        return "relative_strengths" if relative and self.relative_strengths else "strengths"


class _PatternView(layers.PooledView):
    """The result has the pattern in its details, and no map."""

    def __init__(self, layering: Layering, empty: Mask) -> None:
        """`empty`, (n_rows, n_columns), marks the cells that are zero in every layer."""
        super().__init__(layering)
        self._empty = empty

    def shown(self, estimates: Estimates) -> Estimates:
        reports = dict(estimates.reports)
        reports.pop(pattern.NAME, None)
        return super().shown(estimates)._replace(reports=reports, association=None)

    def unshown(self, estimates: Estimates) -> Estimates:
        reports = dict(estimates.reports)
        if isinstance(reports.get("details"), UnidiffDetails):
            reports[pattern.NAME] = reports["details"]
        return super().unshown(estimates)._replace(reports=reports)

    def exact_cells(self, fit: Fit) -> ExactCells:
        """With the empty cells, in each layer."""
        diagonal = super().exact_cells(fit)
        i, j = np.nonzero(self._empty)
        n_rows, n_columns = self._empty.shape
        each_layer = np.arange(len(self.layering.names))[:, None]
        return ExactCells(
            np.append(diagonal.i, each_layer * n_rows + i),
            np.append(diagonal.j, each_layer * n_columns + j),
            np.append(diagonal.values, np.zeros(each_layer.size * len(i))),
        )


class _PatternTerm(NamedTuple):
    """The pattern's share of a predicted cell's log rate."""

    strengths: Floats  # (layers,)
    values: Floats  # (rows, columns)
    name: str = pattern.NAME

    def at(self, i: Indices, j: Indices) -> Floats:
        layer, i = np.divmod(i, len(self.values))
        return np.asarray(self.strengths[layer] * self.values[i, j % self.values.shape[1]])


class Unidiff(Distribution, Family):
    """Layers with one free pattern of association, and each its own strength of it."""

    takes_layers = True
    takes_cell_covariates = True
    title = "UNIDIFF"
    reports_a_matrix = True
    in_name = ("family", "layer_association")
    hints = Hints(expected="counts", may_have_layers=True)

    family: Literal["unidiff"] = "unidiff"
    layer_association: Literal["shared", "scaled"] = "scaled"
    """With 'shared', every strength is 1: constant association."""
    diagonal: Diagonal = "include"
    """Cells whose row and column share a label: fitted, missing, or one parameter each."""
    offsets: Offsets | None = None
    """Known log exposures."""

    @property
    def name(self) -> str:
        return "UNIDIFF" if self.layer_association == "scaled" else "Constant association"

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        values = np.nan_to_num(np.array(result.details.pattern, dtype=float))
        term = _PatternTerm(np.array(result.details.strengths, dtype=float), values)
        return MapScorer(FittedMap(result, estimates, [term]))

    def _translate(self, table: Table) -> Translation:
        if not table.layers:
            raise InvalidModelError(
                "UNIDIFF compares layers, and this table has none. Give the table as layers, or "
                "give the file's column of layers the role `layer`.",
                ("table",),
            )
        model = Specification(dimensions=0, **self.model_dump(exclude=set(self.in_name)))
        task = layers.task_for(table, model, self.layer_association)
        layering = Layering.of(task)
        _check_size(layering)
        if self.layer_association == "shared":
            _check_covariates(task.table, layering)
        stacked, empty = _without_empty_cells(task.table, layering, self.diagonal)
        build = partial(pattern.Pattern.build, scaled=self.layer_association == "scaled")
        return Translation(
            self,
            replace(task, table=stacked, terms=(build,)),
            partial(_interpret, layering, empty),
            view=_PatternView(layering, empty),
        )


def _layer_shape(layering: Layering) -> tuple[int, int]:
    rows, columns = layering.labels
    return len(rows), len(columns)


def _pattern_cells(i: Indices, j: Indices, layering: Layering) -> Indices:
    """For cells of the stacked table, their positions in the flattened pattern."""
    n_rows, n_columns = _layer_shape(layering)
    return i % n_rows * n_columns + j % n_columns


def _check_size(layering: Layering) -> None:
    n_layers = len(layering.names)
    n_rows, n_columns = _layer_shape(layering)
    if n_layers * n_rows * n_columns**2 > limits.MAX_PATTERN_ENTRIES:
        raise TableTooLargeError(
            f"{n_layers:,} layers of {n_rows:,} by {n_columns:,} are too large for a free pattern: "
            f"layers x rows x columns^2 may not pass {limits.MAX_PATTERN_ENTRIES:,}. Fit a map, or "
            "merge columns.",
            ("table", "layers"),
        )


def _check_covariates(stacked: Table, layering: Layering) -> None:
    """Refuse a cell covariate that a pattern shared by all layers would absorb."""
    covariates = stacked.cell_covariates
    if not covariates:
        return
    cells = _pattern_cells(covariates.row_index, covariates.column_index, layering)
    _, first_entries, cell_of_entry = np.unique(cells, return_index=True, return_inverse=True)
    is_constant = (covariates.values == covariates.values[first_entries[cell_of_entry]]).all(axis=0)
    if is_constant.any():
        raise InvalidModelError(
            "The pattern accounts for a covariate that is the same in every layer. Leave "
            f"{quoted([covariates.names[k] for k in np.flatnonzero(is_constant)])} out.",
            ("table", "cell_covariates"),
        )


def _without_empty_cells(
    stacked: Table, layering: Layering, diagonal: Diagonal
) -> tuple[Table, Mask]:
    """The table less the cells that are zero in every layer, and those as (n_rows, n_columns).

    There the pattern is minus infinity and the fit is exact.
    """
    n_rows, n_columns = _layer_shape(layering)
    cells = _pattern_cells(stacked.row_index, stacked.column_index, layering)
    totals = sums(cells, stacked.values, n_rows * n_columns)
    observed = sums(cells, None, n_rows * n_columns) > 0
    empty = observed & (totals == 0)
    if diagonal != "include":  # Then the pattern does not fit the diagonal anyway.
        empty[:: n_columns + 1] = False
    return stacked.only(~empty[cells]), empty.reshape(n_rows, n_columns)


def _interpret(layering: Layering, empty: Mask, fit: Fit) -> Interpretation:
    estimated = dict(fit.estimates.reports[pattern.NAME])
    sizes = np.abs(np.array(estimated["strengths"], dtype=float))
    relative = ratio(sizes, np.full(len(sizes), sizes.mean()), np.nan)
    details = UnidiffDetails(
        layers=list(layering.names), relative_strengths=listed(relative), **estimated
    )
    notes = _empty_cell_notes(layering, empty, fit) + _weak_first_layer_notes(layering, sizes)
    return details, notes


def _empty_cell_notes(layering: Layering, empty: Mask, fit: Fit) -> list[Note]:
    """Name the empty cells, but for those of a row or a column that was set aside whole."""
    rows, columns = layering.labels
    kept_rows, kept_columns = (~np.isnan(side.effects).all(axis=1) for side in fit.shown.sides)
    cells = np.argwhere(empty & np.outer(kept_rows, kept_columns))
    names = [f"{rows[i]}, {columns[j]}" for i, j in cells]
    if not names:
        return []
    message = (
        "A cell that is zero in every layer is fitted exactly, and counts in neither the pattern "
        f"nor the df: {quoted(names)}."
    )
    return [Note(code="empty_cells", message=message)]


def _weak_first_layer_notes(layering: Layering, sizes: Floats) -> list[Note]:
    """`sizes` are the strengths' absolute values, (n_layers,)."""
    first_is_weak = sizes[0] < _WEAK_SHARE * sizes.max()
    if not first_is_weak:
        return []
    if sizes[0] == 1:
        cause = (
            "little association, so the strengths, as multiples of it, are unsure in size and sign"
        )
    else:
        strongest = layering.names[sizes.argmax()]
        cause = f"no association, so the strengths are multiples of that of {strongest!r}"
    message = (
        f"The first layer, {layering.names[0]!r}, has {cause}. The summary and the picture compare "
        "the layers by their relative strengths, whose intervals do not depend on the first."
    )
    return [Note(code="weak_first_layer", message=message)]
