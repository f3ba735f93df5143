"""The log-multiplicative layer effect model (UNIDIFF), and constant association."""

from dataclasses import replace
from typing import Literal

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, listed, ratio, sums
from egm_core.data import Table
from egm_core.families import _layers
from egm_core.families.base import Family
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.layers import Layering
from egm_core.model.terms import pattern
from egm_core.schema import limits
from egm_core.schema.base import Note, absent_from_older
from egm_core.schema.errors import InvalidModelError, TableTooLargeError, quoted
from egm_core.schema.specification import Diagonal, Distribution, Specification

_WEAK = 0.1  # Of the strongest layer's strength.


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


class _View(_layers.Pooled):
    def __init__(self, layering: Layering, empty: Mask) -> None:
        self.layering, self._empty = layering, empty

    def shown(self, estimates: Estimates) -> Estimates:
        """The pattern is in the details."""
        reports = {name: own for name, own in estimates.reports.items() if name != pattern.NAME}
        return super().shown(estimates)._replace(reports=reports, association=None)

    def unshown(self, estimates: Estimates) -> Estimates:
        details = estimates.reports.get("details")
        own = {pattern.NAME: details} if isinstance(details, UnidiffDetails) else {}
        return super().unshown(estimates)._replace(reports={**estimates.reports, **own})

    def predicted(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        values, (n, m) = super().predicted(fit, i, j), self._empty.shape
        return np.where(self._empty[i % n, j % m], 0.0, values)


class Unidiff(Distribution, Family):
    """Layers with one free pattern of association, and each its own strength of it."""

    takes_layers = takes_cell_covariates = True
    title = "UNIDIFF"
    in_name = ("family", "layer_association")

    family: Literal["unidiff"] = "unidiff"
    layer_association: Literal["shared", "scaled"] = "scaled"
    """With 'shared', every strength is 1: constant association."""
    diagonal: Diagonal = "include"
    """Cells whose row and column share a label: fitted, missing, or one parameter each."""

    @property
    def name(self) -> str:
        return "UNIDIFF" if self.layer_association == "scaled" else "Constant association"

    def _translate(self, table: Table) -> Translation:
        if not table.layers:
            raise InvalidModelError(
                "The unidiff family compares layers, and this table has none. Give the table as "
                "layers, or name the file's column of layers in the option layer.",
                ("table",),
            )
        model = Specification(dimensions=0, **self.model_dump(exclude=set(self.in_name)))
        task = _layers.task_for(table, model, self.layer_association)
        assert task.layering
        layering = task.layering._replace(pattern=True)
        _check_size(len(layering.names), *map(len, layering.labels))
        if self.layer_association == "shared":
            _check_covariates(task.table, layering)
        kept, empty = _without_empty_cells(task.table, layering, self.diagonal)

        def interpret(fit: Fit) -> Interpretation:
            estimated = dict(fit.estimates.reports[pattern.NAME])
            sizes = np.abs(np.array(estimated["strengths"], dtype=float))
            relative = listed(ratio(sizes, np.full(len(sizes), sizes.mean()), np.nan))
            details = UnidiffDetails(
                layers=list(layering.names), relative_strengths=relative, **estimated
            )
            return details, _notes(layering, empty, fit) + _weak_first(details)

        task = replace(task, table=kept, layering=layering)
        return Translation(self, task, interpret, view=_View(layering, empty))


def _check_size(count: int, n: int, m: int) -> None:
    if count * n * m * m > limits.MAX_PATTERN_ENTRIES:
        raise TableTooLargeError(
            f"{count:,} layers of {n:,} by {m:,} are too large for a free pattern: layers x rows x "
            f"columns^2 may not pass {limits.MAX_PATTERN_ENTRIES:,}. Fit a map, or merge columns.",
            ("table", "layers"),
        )


def _check_covariates(stacked: Table, layering: Layering) -> None:
    if not (data := stacked.cell_covariates):
        return
    n, m = map(len, layering.labels)
    cells = data.row_index % n * m + data.column_index % m
    _, first, which = np.unique(cells, return_index=True, return_inverse=True)
    if (same := (data.values == data.values[first[which]]).all(axis=0)).any():
        raise InvalidModelError(
            "The pattern accounts for a covariate that is the same in every layer. Leave "
            f"{quoted([data.names[k] for k in np.flatnonzero(same)])} out.",
            ("table", "cell_covariates"),
        )


def _without_empty_cells(stacked: Table, layering: Layering, diagonal: str) -> tuple[Table, Mask]:
    """Where every layer has a zero, the pattern is minus infinity and the fit is exact."""
    n, m = map(len, layering.labels)
    cells = stacked.row_index % n * m + stacked.column_index % m
    empty = (sums(cells, stacked.values, n * m) == 0) & (sums(cells, None, n * m) > 0)
    if diagonal != "include":
        empty[:: m + 1] = False
    return stacked.only(~empty[cells]), empty.reshape(n, m)


def _weak_first(details: UnidiffDetails) -> list[Note]:
    sizes = np.abs(np.array(details.strengths, dtype=float))
    if not sizes[0] < _WEAK * sizes.max():
        return []
    first, strongest = details.layers[0], details.layers[sizes.argmax()]
    cause = (
        "little association, so the strengths, as multiples of it, are unsure in size and sign"
        if sizes[0] == 1
        else f"no association, so the strengths are multiples of that of {strongest!r}"
    )
    message = (
        f"The first layer, {first!r}, has {cause}. The summary and the picture compare the layers "
        "by their relative strengths, whose intervals do not depend on the first."
    )
    return [Note(code="weak_first_layer", message=message)]


def _notes(layering: Layering, empty: Mask, fit: Fit) -> list[Note]:
    rows, columns = layering.labels
    placed = [~np.isnan(side.effects).all(axis=1) for side in fit.shown.sides]
    names = [
        f"{rows[i]}, {columns[j]}" for i, j in np.argwhere(empty & np.outer(placed[0], placed[1]))
    ]
    message = (
        "A cell that is zero in every layer is fitted exactly, and counts in neither the pattern "
        f"nor the df: {quoted(names)}."
    )
    return [Note(code="empty_cells", message=message)] * bool(names)
