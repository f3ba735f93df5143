"""From one piece's log rates to its share of the deviance and of the derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from egm_core.arrays import Floats, Indices, ratio
from egm_core.model.structure import Points
from egm_core.runtime.threads import Crew

Array = NDArray[Any]  # Single or double precision.

NOTHING = -1e30  # A log rate of minus infinity that a product with zero leaves finite.


class Groups(NamedTuple):
    """Cells that share an effect which is minimised out."""

    totals: Floats
    anchors: Indices  # A counted cell of each. Rates relative to it cannot all underflow.
    sum: Callable[[Array], Array]
    spread: Callable[[Array], Array]


class Piece(NamedTuple):
    """Positions are into the piece's flattened cells."""

    counted: Indices
    counts: Floats
    missing: Indices
    groups: Groups | None


class Request(NamedTuple):
    points: Points  # Of one start, with no leading axis.
    smoothing: float
    single: bool  # Whether single precision will do.
    curvature: bool
    crew: Crew


class Sums(NamedTuple):
    loss: float  # Half the deviance, less the sum of count * log(count).
    gradient: Points
    curvature: Points | None  # Each point's own block of Fisher's information, (q, q, size).
    shifts: Floats | None  # The effects that were minimised out, (rows, blocks).


class Sweep(Protocol):
    def __call__(self, request: Request) -> Sums: ...


class Response(NamedTuple):
    loss: float  # Poisson's lacks the sum of the residuals, which the caller gets for nothing.
    residuals: Array
    variances: Array | None
    shifts: Floats | None


def poisson(piece: Piece, logs: Array, curvature: bool) -> Response:
    """It overwrites `logs`."""
    if not (piece.groups or len(piece.counted) or len(piece.missing)):
        return Response(0.0, np.exp(logs, logs), logs if curvature else None, None)
    flat, groups, shifts = logs.reshape(-1), piece.groups, None
    counted = piece.counted.astype(np.intp, copy=False)
    loss = -float(piece.counts @ flat.take(counted)) if len(counted) else 0.0
    if groups:
        anchors = np.where(groups.totals > 0, flat[groups.anchors], -NOTHING)
        logs -= groups.spread(anchors)
    rates = np.exp(logs, out=logs)
    if len(piece.missing):
        flat[piece.missing] = 0
    if groups:
        factors = ratio(groups.totals, groups.sum(rates))
        rates *= groups.spread(factors.astype(logs.dtype))
        shifts = np.log(np.where(groups.totals > 0, factors, 1)) - anchors
        loss -= float(np.vdot(groups.totals, shifts))
    variances = None
    if curvature and groups:
        inverses = ratio(np.ones(1), groups.totals).astype(logs.dtype)
        variances = rates * (1 - rates * groups.spread(inverses))
    elif curvature:
        variances = rates.copy() if len(counted) else rates
    if len(counted):
        flat[counted] = (flat.take(counted) - piece.counts).astype(logs.dtype, copy=False)
    return Response(loss, rates, variances, shifts)


def bernoulli(piece: Piece, logs: Array, curvature: bool) -> Response:
    """In the odds against what was observed, which keep their digits as they vanish."""
    flat = logs.reshape(-1)
    flat[piece.counted] *= -1
    flat[piece.missing] = NOTHING
    odds = np.exp(logs, out=logs)
    loss = float(np.log1p(odds).sum(dtype=float))
    hits = 1 / (1 + odds)
    misses = np.multiply(odds, hits, out=odds)
    variances = misses * hits if curvature else None
    flat[piece.counted] *= -1
    return Response(loss, misses, variances, None)
