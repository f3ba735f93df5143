"""Errors of the cell covariates' coefficients that allow any dependence within a cluster.

With several ways of clustering, the variances add and subtract as in Cameron, Gelbach and Miller.
"""

from itertools import combinations

import numpy as np

from egm_core.arrays import Indices, sums
from egm_core.data.checks import positions
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import Directions
from egm_core.model.design import Design
from egm_core.model.likelihoods import Counts
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Cluster

_PLACE = ("options", "clusters")


def check_clusters(design: Design) -> None:
    task = design.task
    ways = design.options.clusters
    if not task.table.cell_covariates:
        raise InvalidModelError(
            "Clustered errors are for the coefficients of cell covariates, and the table has none. "
            "Leave clusters out.",
            _PLACE,
        )
    if task.symmetric and set(ways) != {"unordered_pair"}:
        raise InvalidModelError("An undirected pair is no row's. Use 'unordered_pair'.", _PLACE)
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
    layering = design.task.layering
    lines = [(i, j)[side] for side in design.order]
    rows, columns = layering.labels if layering else (design.rows.labels, design.columns.labels)
    layer, row = np.divmod(design.rows.kept[lines[0]], len(rows))
    column = design.columns.kept[lines[1]] % len(columns)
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
    jacobian = variation.jacobian
    found = variation.directions()
    layout = fit.kernel.layout
    problem = fit.kernel.problem
    ways = sorted({*fit.design.options.clusters})
    blocks = [block for seat in problem.predictor.covariates for block in seat.term.blocks]
    positions = [k for block in blocks for k in range(layout.size)[layout.slices[block.name]]]
    if not positions:
        return Directions(np.zeros((0, layout.size)), found.flat), 2
    exact = found.sampled[: found.whole]
    in_slots = jacobian.in_slots(exact[:, positions].T @ exact)
    parts = []
    for band in jacobian.bands(len(positions)):
        fit.monitor.check_in()
        scores = problem.likelihood.at(band.cells.logs.copy(), Counts(band.cells.counts)).slopes
        pulls = problem.cells.weight * scores[:, None] * band.along(in_slots)
        parts.append((band.cells.i, band.cells.j, pulls))
    i, j, influences = map(np.concatenate, zip(*parts, strict=True))
    numbers = [np.unique(_numbers(fit.design, way, i, j), return_inverse=True)[1] for way in ways]
    covariance = np.zeros((len(positions), len(positions)))
    for size in range(1, len(ways) + 1):
        for some in combinations(numbers, size):
            both = some[0]
            for more in some[1:]:
                both = np.unique(both * (more.max() + 1) + more, return_inverse=True)[1]
            count = int(both.max()) + 1
            totals = np.array([sums(both, one, count) for one in influences.T])
            covariance -= (-1) ** size * count / (count - 1) * totals @ totals.T
    values, vectors = np.linalg.eigh(covariance)
    moves = np.zeros((len(positions), layout.size))
    moves[:, positions] = (vectors * np.sqrt(values.clip(0))).T
    return Directions(moves, found.flat), min(int(one.max()) + 1 for one in numbers)
