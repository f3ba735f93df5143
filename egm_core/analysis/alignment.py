"""Turn one fit's map to match another's, by the labels that they share."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from egm_core.analysis.result import Result
from egm_core.arrays import Floats, listed, listed_or_none
from egm_core.schema.base import Report
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.parameters import Side


class Moved(Report):
    labels: list[str]
    coordinates: list[list[float] | None]
    distances: list[float | None]
    """From the same label's point in the other map. Null if that map lacks it."""


class Alignment(Report):
    """A point x becomes scale * x . rotation + shift. This is for display, and is not a new fit."""

    rows: Moved
    columns: Moved
    rotation: list[list[float]]
    shift: list[float]
    scale: float
    shared: int
    """The points that both maps have."""
    disparity: float
    """The squared distances that remain, as a share of the other map's spread."""


def align(result: Result, target: Result, *, scale: bool = False) -> Alignment:
    sides = (result.rows, target.rows), (result.columns, target.columns)
    p, q = (max(len(point or ()) for point in fit.rows.coordinates) for fit in (result, target))
    if not p or p != q:
        raise InvalidModelError(
            f"Maps are aligned in equal dimensions, and these have {p} and {q}.", ("to",)
        )
    originals = [_points(side, side.labels, p) for side, _ in sides]
    other = [_points(goal, side.labels, p) for side, goal in sides]
    source = np.vstack(originals)
    goal = np.vstack(other)
    shared = ~np.isnan(source + goal).any(axis=1)
    if shared.sum() <= p:
        raise InvalidModelError(
            f"The maps share {shared.sum()} labels, and at least {p + 1} are needed.", ("to",)
        )
    source = source[shared]
    goal = goal[shared]
    left = source - source.mean(axis=0)
    right = goal - goal.mean(axis=0)
    rotation, agreement = orthogonal_procrustes(left, right)
    factor = float(agreement / ((left**2).sum() or 1)) if scale else 1.0
    shift = goal.mean(axis=0) - factor * source.mean(axis=0) @ rotation

    def moved(k: int) -> Moved:
        points = factor * originals[k] @ rotation + shift
        distances = listed(np.linalg.norm(points - other[k], axis=1))
        return Moved(
            labels=sides[k][0].labels, coordinates=listed_or_none(points), distances=distances
        )

    disparity = ((factor * left @ rotation - right) ** 2).sum() / ((right**2).sum() or 1)
    return Alignment(
        rows=moved(0),
        columns=moved(1),
        rotation=listed(rotation),
        shift=listed(shift),
        scale=factor,
        shared=int(shared.sum()),
        disparity=disparity,
    )


def _points(side: Side, labels: list[str], dimensions: int) -> Floats:
    known = dict(zip(side.labels, side.coordinates, strict=True))
    return np.array([known.get(label) or [np.nan] * dimensions for label in labels])
