"""Fitted values and residuals, and who accounts for the deviance and for each axis."""

from collections.abc import Iterator
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from egm_core.arrays import Floats, listed, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.fitted.paging import in_table_order
from egm_core.fitted.translation import View
from egm_core.kernels.observed import Observed
from egm_core.schema.base import Report

Order = Literal["table", "pearson", "deviance"]

# NumPy orders complex numbers by their real part first. Here that is minus the residual's size,
# and the imaginary part is the cell's place in the table.
_ENTRY = np.dtype([("rank", complex), ("count", float), ("log", float)])
_Entries = NDArray[np.void]
_AHEAD = 100  # Times as many cells as a page needs are ranked, for the pages that follow.
_MOST_REMEMBERED = 200_000  # They take 32 bytes each.
_LEADING: WeakKeyDictionary[Fit, dict[Order, tuple[_Entries, int]]] = WeakKeyDictionary()


class Cell(Report):
    row: str
    column: str
    layer: str | None = None
    observed: float
    fitted: float
    """The expected count, or the probability of a binary edge."""
    pearson: float
    deviance: float
    """The signed root of the cell's share of the deviance."""


class Shares(Report):
    """Each sums to 1 over the labels."""

    labels: list[str]
    deviance: list[float]
    axes: list[list[float | None]]
    """Of each axis's variance, with the weights that normalised the map."""


class Contributions(Report):
    rows: Shares
    columns: Shares


def cells_of(fit: Fit) -> Iterator[Observed]:
    """Each observation once, at its place in the user's own table."""
    for part in fit.observed():
        part = fit.translation.view.cells(fit.design, part)
        yield part.only(part.i < part.j) if fit.design.task.symmetric else part


def residuals(fit: Fit, part: Observed, kind: Order) -> Floats:
    likelihood = fit.design.problem.likelihood
    pearson = likelihood.pearson(part.logs, part.counts)
    if kind == "pearson":
        return pearson
    return np.sign(pearson) * np.sqrt(likelihood.deviances(part.logs, part.counts))


def _ranked(fit: Fit, order: Order, first: int, count: int) -> tuple[Observed, int]:
    """One pass over the cells. What it finds for an early page serves those that follow."""
    end = first + count
    known = _LEADING.setdefault(fit, {})
    if order in known and min(end, known[order][1]) <= len(known[order][0]):
        leading, total = known[order]
    else:
        leading, total = _leading(fit, order, max(end, min(_AHEAD * end, _MOST_REMEMBERED)))
        if len(leading) <= _MOST_REMEMBERED:
            known[order] = leading, total
    page = leading[:0]
    if first < (end := min(end, len(leading))):
        chosen = np.argpartition(leading["rank"], (first, end - 1))[first:end]
        page = leading[chosen[np.argsort(leading["rank"][chosen])]]
    i, j = np.divmod(page["rank"].imag.astype(np.int64), _width(fit))
    return Observed(i, j, page["count"], page["log"]), total


def _leading(fit: Fit, order: Order, wanted: int) -> tuple[_Entries, int]:
    """So many of the first cells, in no order, and how many cells there are."""
    parts = [np.empty(0, _ENTRY)]
    held = 0
    total = 0
    worst = np.inf
    for part in cells_of(fit):
        total += len(part.i)
        keys = np.zeros(len(part.i)) if order == "table" else -np.abs(residuals(fit, part, order))
        near = np.flatnonzero(keys <= worst)
        parts.append(entries := np.empty(len(near), _ENTRY))
        entries["rank"].real = keys[near]
        entries["rank"].imag = part.i[near] * np.int64(_width(fit)) + part.j[near]
        entries["count"] = part.counts[near]
        entries["log"] = part.logs[near]
        # Only when half as many again have gathered, so that the time stays linear.
        if (held := held + len(entries)) > 1.5 * wanted:
            parts = [_first(parts, wanted)]
            held = wanted
            worst = parts[0]["rank"].real.max(initial=-np.inf)
    return _first(parts, wanted), total


def _first(parts: list[_Entries], wanted: int) -> _Entries:
    entries = np.concatenate(parts)
    parts.clear()
    if len(entries) <= wanted:
        return entries
    return entries.compress(entries["rank"] < np.partition(entries["rank"], wanted)[wanted])


def _width(fit: Fit) -> int:
    return len(fit.translation.view.cell_labels(fit.design)[1])


def fitted_cells(
    fit: Fit, order: Order = "table", first: int = 0, count: int = 1_000
) -> tuple[list[Cell], int]:
    """Some cells, in the table's order or largest residual first, and how many there are."""
    if order == "table" and type(fit.translation.view).cells is View.cells:
        page, total = in_table_order(fit, first, count)
    else:
        page, total = _ranked(fit, order, first, count)
    fitted = fit.design.problem.likelihood.means(page.logs)
    figures = np.column_stack(
        [page.counts, fitted, residuals(fit, page, "pearson"), residuals(fit, page, "deviance")]
    )
    names = "observed", "fitted", "pearson", "deviance"
    where = fit.translation.view.cell_names(fit.design, page.i, page.j).items()
    return [
        Cell(
            **{name: labels[index[k]] for name, (labels, index) in where},
            **dict(zip(names, line, strict=True)),
        )
        for k, line in enumerate(figures.tolist())
    ], total


def contributions(fit: Fit) -> Contributions:
    design = fit.design
    labels = fit.translation.view.cell_labels(fit.design)
    deviances = [np.zeros(len(side)) for side in labels]
    for part in fit.observed():
        part = fit.translation.view.cells(design, part)
        by_cell = design.problem.likelihood.deviances(part.logs, part.counts)
        if design.cells.rows.weights is not None:
            by_cell *= fit.case_weights[part.i]
        for side, index in zip(deviances, part[:2], strict=True):
            side += sums(index, by_cell, len(side))

    def shares(k: int) -> Shares:
        axes = np.full((len(labels[k]), fit.dimensions), np.nan)
        side = design.order[k]
        if fit.dimensions:
            points = fit.parameters.coordinates[side].T
            weights = fit.weights[side][:, None] * ~np.isnan(points)
            gaps = points - ratio(np.nansum(weights * points, axis=0), weights.sum(axis=0))
            squares = weights * gaps**2
            axes[design.axes[side].kept] = ratio(squares, np.nansum(squares, axis=0), np.nan)
        line_shares = listed(ratio(deviances[k], deviances[k].sum()))
        return Shares(labels=list(labels[k]), deviance=line_shares, axes=listed(axes))

    return Contributions(rows=shares(0), columns=shares(1))
