"""Fitted values and residuals, and who accounts for the deviance and for each axis."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from egm_core.arrays import Floats, listed, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.kernels.observed import Observed, joined
from egm_core.schema.base import Report

Order = Literal["table", "pearson", "deviance"]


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


def fitted_cells(
    fit: Fit, order: Order = "table", first: int = 0, count: int = 1_000
) -> tuple[list[Cell], int]:
    """Some cells, in the table's order or largest residual first, and how many there are."""
    columns = fit.translation.view.cell_labels(fit.design)[1]

    def leading(part: Observed) -> Observed:
        places = part.i * np.int64(len(columns)) + part.j
        keys = places if order == "table" else -np.abs(residuals(fit, part, order))
        near = np.arange(len(keys))
        if len(keys) > first + count:
            near = np.flatnonzero(keys <= np.partition(keys, first + count)[first + count])
        return part.only(near[np.lexsort((places[near], keys[near]))][: first + count])

    best: list[Observed] = []
    total = 0
    for part in cells_of(fit):
        best, total = [leading(joined([*best, part]))], total + len(part.i)
    page = best[0].only(np.arange(len(best[0].i))[first:])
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
    design, labels = fit.design, fit.translation.view.cell_labels(fit.design)
    deviances = [np.zeros(len(side)) for side in labels]
    for part in fit.observed():
        part = fit.translation.view.cells(design, part)
        own = design.problem.likelihood.deviances(part.logs, part.counts)
        for side, index in zip(deviances, part[:2], strict=True):
            side += sums(index, own, len(side))

    def shares(k: int) -> Shares:
        axes, side = np.full((len(labels[k]), fit.dimensions), np.nan), design.order[k]
        if fit.dimensions:
            points = fit.parameters.coordinates[side].T
            weights = fit.weights[side][:, None] * ~np.isnan(points)
            gaps = points - ratio(np.nansum(weights * points, axis=0), weights.sum(axis=0))
            squares = weights * gaps**2
            axes[design.axes[side].kept] = ratio(squares, np.nansum(squares, axis=0), np.nan)
        own = listed(ratio(deviances[k], deviances[k].sum()))
        return Shares(labels=list(labels[k]), deviance=own, axes=listed(axes))

    return Contributions(rows=shares(0), columns=shares(1))
