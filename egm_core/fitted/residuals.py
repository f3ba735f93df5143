"""Fitted values and residuals, and who accounts for the deviance and for each axis."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, listed, ratio, sums
from egm_core.kernels.observed import Observed, joined, observed_cells
from egm_core.schema.base import Report

Order = Literal["table", "pearson", "deviance"]


class Cell(Report):
    row: str
    column: str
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


def labels_of(fit: Restored) -> tuple[tuple[str, ...], tuple[str, ...]]:
    design = fit.design
    paired = design.task.internal_rows and design.task.table.form != "choices"
    return (design.columns if paired else design.rows).labels, design.columns.labels


def cells_of(fit: Restored) -> Iterator[Observed]:
    """Each observation once, at its place in the user's own table."""
    task = fit.design.task
    for part in observed_cells(fit.design, fit.parameters):
        if task.internal_rows and task.table.form != "choices":
            both = task.table.column_index.reshape(-1, 2).sum(axis=1)
            part = part._replace(i=part.j, j=both[part.i] - part.j)
        yield part.only(part.i < part.j) if task.symmetric else part


def residuals(part: Observed, kind: Order) -> Floats:
    gaps = part.counts - part.fitted
    if kind == "pearson":
        return gaps / np.sqrt(np.maximum(part.variances, 1e-200))
    return np.sign(gaps) * np.sqrt(part.deviances)


def fitted_cells(
    fit: Restored, order: Order = "table", first: int = 0, count: int = 1_000
) -> tuple[list[Cell], int]:
    """Some cells, in the table's order or largest residual first, and how many there are."""
    rows, columns = labels_of(fit)

    def leading(part: Observed) -> Observed:
        places = part.i * np.int64(len(columns)) + part.j
        keys = places if order == "table" else -np.abs(residuals(part, order))
        near = np.arange(len(keys))
        if len(keys) > first + count:
            near = np.flatnonzero(keys <= np.partition(keys, first + count)[first + count])
        return part.only(near[np.lexsort((places[near], keys[near]))][: first + count])

    best: list[Observed] = []
    total = 0
    for part in cells_of(fit):
        best, total = [leading(joined([*best, part]))], total + len(part.i)
    page = best[0].only(np.arange(len(best[0].i))[first:])
    figures = np.column_stack(
        [page.counts, page.fitted, residuals(page, "pearson"), residuals(page, "deviance")]
    )
    names = "observed", "fitted", "pearson", "deviance"
    lines = zip(page.i, page.j, figures.tolist(), strict=True)
    return [
        Cell(row=rows[i], column=columns[j], **dict(zip(names, line, strict=True)))
        for i, j, line in lines
    ], total


def contributions(fit: Restored) -> Contributions:
    labels = labels_of(fit)
    deviances, totals = ([np.zeros(len(side)) for side in labels] for _ in range(2))
    for part in cells_of(fit):
        both = (
            [(np.append(part.i, part.j), 2)] * 2
            if fit.design.task.symmetric
            else [(part.i, 1), (part.j, 1)]
        )
        for k, (index, times) in enumerate(both):
            deviances[k] += sums(index, np.tile(part.deviances, times), len(labels[k]))
            totals[k] += sums(index, np.tile(part.counts, times), len(labels[k]))

    def shares(k: int, points: Floats) -> Shares:
        weights = totals[k] if fit.result.options.weighting == "marginal" else np.ones(len(points))
        weights = weights[:, None] * ~np.isnan(points)
        gaps = points - ratio(np.nansum(weights * points, axis=0), weights.sum(axis=0))
        axes = ratio(weights * gaps**2, np.nansum(weights * gaps**2, axis=0), np.nan)
        return Shares(
            labels=list(labels[k]),
            deviance=listed(ratio(deviances[k], deviances[k].sum())),
            axes=listed(axes),
        )

    x, y = fit.parameters.rows.coordinates, fit.parameters.columns.coordinates
    return Contributions(rows=shares(0, x if len(x) == len(labels[0]) else y), columns=shares(1, y))
