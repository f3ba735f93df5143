"""A shared point can only draw like to like. Say so when the data's main pattern is the reverse."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from egm_core.arrays import Floats
from egm_core.kernels.departures import departures
from egm_core.model.design import Design
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted

_MOST_FOR_A_FULL_DECOMPOSITION = 200  # Past this, Lanczos's iteration is quicker.
_TOLERANCE = 0.01  # Only the rough size of the pattern matters.
_MOST_RESTARTS = 20  # A pattern that stands out is found well within them.
_MARGIN = 1.25  # By which avoidance must beat both attraction and noise.
_PRIOR_SHARE = 0.5  # Of the mean total, added to each so that rare lines do not lead.
_NOISE = 2 / 3  # Poisson noise alone reaches about this share of sqrt(2 n / N).
_MEMBER = 0.3  # The share of the pattern's peak that puts a label in a group.


def avoidance(design: Design) -> Iterator[Note]:
    cells = design.cells
    n = design.cells.shape[0]
    geometry = design.problem.predictor.map
    if not (geometry.tied and geometry.present and n > 2) or geometry.effects.layers:
        return
    operator = departures(cells)
    totals = (cells.totals.sum(axis=1) + cells.transposed.totals.sum(axis=1)) / 2
    roots = np.sqrt(totals + _PRIOR_SHARE * totals.mean())[:, None]

    def symmetric(vectors: Floats) -> Floats:
        scaled = vectors.reshape(n, -1) / roots
        return np.asarray((operator @ scaled + operator.T @ scaled) / (2 * roots))

    if n <= _MOST_FOR_A_FULL_DECOMPOSITION:
        values, vectors = np.linalg.eigh(symmetric(np.eye(n)))
    else:
        start = np.random.default_rng(0).normal(size=n)
        try:
            values, vectors = eigsh(
                LinearOperator((n, n), symmetric, dtype=float),
                2,
                which="BE",
                v0=start,
                tol=_TOLERANCE,
                maxiter=_MOST_RESTARTS,
            )
        except ArpackNoConvergence:
            return  # No pattern stands out.
    noise = _NOISE * (2 * n / (cells.weight * cells.total)) ** 0.5
    if -values[0] > _MARGIN * max(values[-1], noise):
        pattern = vectors[:, 0] * np.sign(vectors[np.abs(vectors[:, 0]).argmax(), 0])
        groups = [design.axes[0].names(side > _MEMBER * side.max()) for side in (pattern, -pattern)]
        yield Note(
            code="avoids_own_kind",
            message=f"The strongest pattern is that {quoted(groups[0])} go with "
            f"{quoted(groups[1])} "
            "and avoid their own kind. Tied coordinates put together what goes together, so this "
            "map cannot show it. Fit the egm family with untied coordinates.",
        )
