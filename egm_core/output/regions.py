"""The confidence ellipses of a scene's points, and what its caption says of them."""

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, Indices
from egm_core.output import digits, labels
from egm_core.output.scene_parts import DENSE, Points, Scene

_MOST_UNASKED = 40  # On a side. More ellipses than this hide the map, and cannot be told apart.
_WIDEST = 0.5  # A radius, in the points' span. A wider one would leave them a speck.


def add_ellipses(
    scene: Scene, fit: Restored, axes: list[int], placed: list[Indices], *, every: bool
) -> None:
    """`placed` has each side's positions in the result. Without `every`, few are outlined."""
    errors = fit.result.standard_errors
    assert errors
    room = _WIDEST * np.ptp(scene.limits, axis=0).max()
    vast = []
    passed_over = []
    for side, lines, given in zip(
        scene.sides, placed, (errors.row_covariances, errors.column_covariances), strict=False
    ):
        count = len(lines)
        known = np.arange(count) if count <= DENSE else side.marked
        shapes = _shapes([given[i] for i in lines[known]], fit.result.dimensions, axes)
        shapes *= -2 * np.log(1 - errors.confidence)
        reach = np.full((count, 2), np.nan)
        reach[known] = np.sqrt(shapes.diagonal(axis1=1, axis2=2).clip(0))
        is_drawable = (reach <= room).all(axis=1)
        if len(known):
            side.ellipses = np.full((count, 3), np.nan)
            side.ellipses[known] = _radii_and_angles(shapes)
            side.ellipses[~is_drawable] = np.nan
        wanted = known if every or count <= _MOST_UNASKED else side.marked
        side.outlined = drawn = wanted[is_drawable[wanted]]
        vast += [side.labels[i] for i in wanted if (reach[i] > room).any()]
        if len(wanted) < count and any(given):
            passed_over.append(side)
        scene.include(side.places[drawn] - reach[drawn])
        scene.include(side.places[drawn] + reach[drawn])
    are_any_drawn = any(len(side.outlined) for side in scene.sides)
    if are_any_drawn:
        scene.say(f"Ellipses are {digits.level(errors.confidence)} confidence regions.")
    if passed_over:
        scene.say(_on_too_many(passed_over, are_any_drawn=are_any_drawn))
    if vast:
        scene.say(f"Too large to draw, and so hardly placed: {labels.some(vast)}.")


def _shapes(covariances: list[list[list[float]] | None], size: int, axes: list[int]) -> Floats:
    """(points, 2, 2), with NaN for a point that has none."""
    blank = np.full((size, size), np.nan)
    whole = np.array([given or blank for given in covariances]).reshape(-1, size, size)
    return whole[:, axes][:, :, axes]


def _radii_and_angles(shapes: Floats) -> Floats:
    values, vectors = np.linalg.eigh(np.nan_to_num(shapes))
    angles = np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1]))
    return np.column_stack([np.sqrt(values.clip(0))[:, ::-1], angles])


def _on_too_many(sides: list[Points], *, are_any_drawn: bool) -> str:
    count = sum(len(side.places) for side in sides)
    if any(len(side.marked) for side in sides):
        return f"Of {count:,} points, only those that are ringed have one."
    if are_any_drawn:
        return f"Those of {count:,} more points are too many to draw."
    return f"The confidence ellipses of {count:,} points are too many to draw."
