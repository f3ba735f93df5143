"""Vary a good map by moving points to the other places where they would fit.

Under a distance, a point often has a second basin that no small step reaches, such as the far
side of its neighbours. With the other points held still, two matrix products give every point's
loss at every one of some trial places. The losses only choose a start, so they may be rough.
"""

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.dense.kernel import DenseProblem
from egm_core.model.geometry import log_rates
from egm_core.model.structure import Points
from egm_core.schema.specification import Geometry

_PLACES = 100  # Of each of two kinds.
_MOST_CONSIDERED = 500
_NEAR_SHARE = 0.3  # So many of the places are taken to lie in a point's present basin.
_MOST_GAMBLES = 6
_SMOOTHING = 0.01


def movable_sides(problem: DenseProblem) -> list[int]:
    """Given the other side, an inner product's point has only one basin."""
    structure = problem.structure
    if structure.geometry is Geometry.INNER_PRODUCT:
        return []
    margins = (structure.rows, structure.columns)[: 2 - structure.tied_coordinates]
    return [k for k, one in enumerate(margins) if one.basis is None and not one.fixes_all_points]


def relocated(problem: DenseProblem, theta: Floats, random: np.random.Generator) -> Floats:
    """Every point that gains by it moves, and on the first side a few of those that lose least."""
    gambles = int(random.integers(1, _MOST_GAMBLES + 1))
    for side in random.permutation(movable_sides(problem)).tolist():
        points = problem.layout.expand(theta[None])
        size = problem.cells.shape[side]
        chosen = random.permutation(size)[:_MOST_CONSIDERED]
        own, places = points[side][0, 1:, :size], _places(points, side, random)
        rises = _rises(problem, points, side, chosen, places)
        distances = ((own[:, chosen, None] - places[:, None]) ** 2).sum(axis=0)
        rises[distances <= np.quantile(distances, _NEAR_SHARE, axis=1, keepdims=True)] = np.inf
        best, rise = rises.argmin(axis=1), rises.min(axis=1)
        luck = 0.1 * abs(np.median(rise)) * random.gumbel(size=len(rise))
        moving = rise < 0
        moving[np.argsort(rise + luck)[:gambles]] = True
        own[:, chosen[moving]] = places[:, best[moving]]
        if problem.structure.tied_coordinates:
            points.y[0, :, :size] = own
        theta, gambles = problem.with_effects(problem.layout.pack(points))[0], 0
    return theta


def _places(points: Points, side: int, random: np.random.Generator) -> Floats:
    """Beside any point, and as far from the other side's centre as this side's points are."""
    own, every = points[side][0, 1:], np.hstack([points.x[0], points.y[0]])
    centre = np.median(points[1 - side][0, 1:], axis=1, keepdims=True)
    jitter, directions = random.normal(size=(2, len(own), _PLACES))
    beside = random.choice(every, _PLACES, axis=1) + 0.1 * every.std(axis=1)[:, None] * jitter
    radii = random.choice(np.linalg.norm(own - centre, axis=0), _PLACES)
    return np.hstack([beside, centre + radii * directions / np.linalg.norm(directions, axis=0)])


def _rises(
    problem: DenseProblem, points: Points, side: int, chosen: Indices, places: Floats
) -> Floats:
    """What each chosen point's move to each place would add to half the deviance."""
    grid, structure, interaction = problem.grid, problem.structure, problem.interaction
    logs = np.where(
        grid.observed, log_rates(interaction, points, _SMOOTHING) + grid.offsets, -np.inf
    )
    if problem.groups:
        logs += problem.groups.spread(problem.groups.shifts(logs))
    rest = logs[0] - interaction.values(points.x, points.y, _SMOOTHING)[0]
    tried = np.hstack([points[side][0, 1:][:, chosen], places])
    losses = np.zeros((len(chosen), tried.shape[1]))
    for k in (0, 1) if structure.tied_coordinates else (side,):
        values = interaction.values(tried[None], points[1 - k][:, 1:], _SMOOTHING)[0]
        free = (structure.rows, structure.columns)[k].free_effects
        for copy in range(structure.copies if k else 1):
            lines = chosen + copy * problem.cells.shape[1]
            counts, others = ((both.T if k else both)[lines] for both in (grid.counts, rest))
            totals = _log_totals(others, values)
            # A free effect follows the move, and keeps the line's total as observed.
            losses += counts.sum(axis=1)[:, None] * totals if free else np.exp(totals)
            losses -= counts @ values.T
    rises = losses[:, len(chosen) :] - losses.diagonal()[:, None]
    return np.where(np.isnan(rises), np.inf, rises)


def _log_totals(lines: Floats, places: Floats) -> Floats:
    """log(sum(exp(line + place))) for every pair of their rows, without overflow."""
    high, peak = (logs.max(axis=1, keepdims=True, initial=-1e300) for logs in (lines, places))
    scaled = np.exp(lines - high) @ np.exp(places - peak).T
    return np.asarray(np.log(scaled + 1e-300) + high + peak.T)
