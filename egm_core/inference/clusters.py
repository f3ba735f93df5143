"""Errors of the cell covariates' coefficients that allow any dependence within a cluster.

With several ways of clustering, the variances add and subtract as in Cameron, Gelbach and Miller.
"""

from itertools import combinations

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.data.checks import positions
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import Directions
from egm_core.model.design import Design
from egm_core.model.likelihoods import Counts
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Cluster

_PLACE = ("options", "clusters")


def check_clusters(design: Design) -> None:
    """Raise the error that clustering this table would meet, before any fitting."""
    task = design.task
    ways = design.options.clusters
    if not task.table.cell_covariates:
        raise InvalidModelError(
            "Clustered errors are for the coefficients of cell covariates, and the table has "
            "none. Leave `clusters` out.",
            _PLACE,
        )
    if task.symmetric and set(ways) != {"unordered_pair"}:
        raise InvalidModelError(
            "An undirected pair is no row's. Set `clusters` to 'unordered_pair'.", _PLACE
        )
    if design.cells.rows.weights is not None and "row" not in ways:
        raise InvalidModelError(
            "A case's weight bears on all its answers. Put 'row' among the `clusters`.", _PLACE
        )
    for way in ways:
        every = design.cells.counted
        if np.ptp(_numbers(design, way, *every)) == 0:
            raise InvalidModelError(
                f"Every count is in one {way.replace('_', ' ')}, and clustered errors need many. "
                "Cluster in another way.",
                _PLACE,
            )


def _numbers(design: Design, way: Cluster, i: Indices, j: Indices) -> Indices:
    """The cluster of each of the problem's cells."""
    lines = [(i, j)[side] for side in design.order]
    rows = design.rows.fields.categories
    columns = design.columns.fields.categories
    layer = design.rows.layers[lines[0]]
    row = design.rows.categories[lines[0]]
    column = design.columns.categories[lines[1]]
    size = len(rows) + len(columns)
    same = positions(columns, rows)[column]  # A column that is no row keeps a number of its own.
    other = np.where(same < 0, len(rows) + column, same)
    found: dict[Cluster, Indices] = {
        "row": row,
        "column": column,
        "layer": layer,
        "pair": row * size + column,
        "unordered_pair": np.minimum(row, other) * size + np.maximum(row, other),
    }
    return found[way]


def clustered(variation: JointVariation) -> tuple[Directions, int]:
    """Moves whose outer products are the coefficients' covariance, and the fewest clusters."""
    fit = variation.fit
    found = variation.directions()
    layout = fit.kernel.layout
    seats = fit.kernel.predictor.covariates
    slices = [layout.slices[block.name] for seat in seats for block in seat.term.blocks]
    coefficients = [k for part in slices for k in range(layout.size)[part]]
    if not coefficients:
        return Directions(np.zeros((0, layout.size)), found.flat), 2
    roots = found.sampled[: found.whole]
    i, j, influences = _influences(variation, roots[:, coefficients].T @ roots)
    ways = sorted({*fit.design.options.clusters})
    clusterings = [_renumbered(_numbers(fit.design, way, i, j)) for way in ways]
    values, vectors = np.linalg.eigh(_covariance(influences, clusterings))
    moves = np.zeros((len(coefficients), layout.size))
    moves[:, coefficients] = (vectors * np.sqrt(values.clip(0))).T
    return Directions(moves, found.flat), min(int(numbers.max()) + 1 for numbers in clusterings)


def _influences(variation: JointVariation, inverse_rows: Floats) -> tuple[Indices, Indices, Floats]:
    """Each cell's row and column, and what it adds to each coefficient: (cells, coefficients).

    `inverse_rows` are the coefficients' rows of the inverse information.
    """
    jacobian = variation.jacobian
    problem = variation.fit.kernel.problem
    in_slots = jacobian.in_slots(inverse_rows)
    parts = []
    for band in jacobian.bands(len(inverse_rows)):
        variation.fit.monitor.check_in()
        scores = problem.likelihood.at(band.cells.logs.copy(), Counts(band.cells.counts)).slopes
        pulls = problem.cells.weight * scores[:, None] * band.along(in_slots)
        parts.append((band.cells.i, band.cells.j, pulls))
    i, j, influences = map(np.concatenate, zip(*parts, strict=True))
    return i, j, influences


def _covariance(influences: Floats, clusterings: list[Indices]) -> Floats:
    """By inclusion and exclusion, over the intersections of the ways of clustering."""
    covariance = np.zeros((influences.shape[1],) * 2)
    for size in range(1, len(clusterings) + 1):
        for first, *others in combinations(clusterings, size):
            numbers = first
            for other in others:
                numbers = _renumbered(numbers * (other.max() + 1) + other)
            count = int(numbers.max()) + 1
            totals = np.array([sums(numbers, column, count) for column in influences.T])
            covariance -= (-1) ** size * count / (count - 1) * totals @ totals.T
    return covariance


def _renumbered(numbers: Indices) -> Indices:
    """From 0, with no gaps."""
    return np.unique(numbers, return_inverse=True)[1]
