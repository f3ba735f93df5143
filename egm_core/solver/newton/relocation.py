"""Vary a good map by moving points to the other places where they would fit.

Under a distance, a point often has a second basin that no small step reaches, such as the far
side of its neighbours. With the other points held still, two matrix products give every point's
loss at every one of some trial places. The losses only choose a start, so they may be rough.
"""

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.pairs import Grid
from egm_core.model.points import SIDES, Points
from egm_core.solver.newton.first_guess import with_effects

_PLACES = 100  # Of each of two kinds.
_MOST_CONSIDERED = 500  # With the places, that makes it cost about one step.
_NEAR_SHARE = 0.3  # So many of the places are taken to lie in a point's present basin.
_MOST_GAMBLES = 6  # More moves that lose would spoil what is good in the map.
_LUCK = 0.1  # Noise on the losses, as a share of their median, so that the gambles vary.
_BESIDE = 0.1  # How far a place is from its point, as a share of the map's spread.
_SMOOTHING = 0.01  # As when the basin was found.
_TINY = 1e-300


def movable_sides(kernel: DenseKernel) -> list[int]:
    own = kernel.predictor.map
    sides = () if own.one_basin else SIDES[: 2 - own.tied]
    return [k for k in sides if own.restrictions[k].basis is None and not own.restrictions[k].known]


def relocated(kernel: DenseKernel, theta: Floats, random: np.random.Generator) -> Floats:
    """Every point that gains by it moves, and on the first side a few of those that lose least."""
    gambles = int(random.integers(1, _MOST_GAMBLES + 1))
    for side in random.permutation(movable_sides(kernel)).tolist():
        points, size = kernel.layout.expand(theta[None]), kernel.cells.shape[side]
        chosen, maps = (
            random.permutation(size)[:_MOST_CONSIDERED],
            kernel.predictor.coordinates(points.at(0)),
        )
        own, places = maps[side][:, :size], _places(maps, side, random)
        rises = _rises(kernel, points, side, chosen, places)
        distances = ((own[:, chosen, None] - places[:, None]) ** 2).sum(axis=0)
        rises[distances <= np.quantile(distances, _NEAR_SHARE, axis=1, keepdims=True)] = np.inf
        best, rise = rises.argmin(axis=1), rises.min(axis=1)
        luck = _LUCK * abs(np.median(rise)) * random.gumbel(size=len(rise))
        moving = rise < 0
        moving[np.argsort(rise + luck)[:gambles]] = True
        own[:, chosen[moving]] = places[:, best[moving]]
        if kernel.predictor.map.tied:
            maps.columns[:, :size] = own
        theta, gambles = with_effects(kernel, kernel.layout.pack(points))[0], 0
    return theta


def _places(maps: Points, side: int, random: np.random.Generator) -> Floats:
    """Beside any point, and as far from the other side's centre as this side's points are."""
    own, every = maps[side], np.hstack(maps)
    centre = np.median(maps[1 - side], axis=1, keepdims=True)
    jitter, directions = random.normal(size=(2, len(own), _PLACES))
    beside = random.choice(every, _PLACES, axis=1) + _BESIDE * every.std(axis=1)[:, None] * jitter
    radii = random.choice(np.linalg.norm(own - centre, axis=0), _PLACES)
    return np.hstack([beside, centre + radii * directions / np.linalg.norm(directions, axis=0)])


def _rises(
    kernel: DenseKernel, points: Points, side: int, chosen: Indices, places: Floats
) -> Floats:
    """What each chosen point's move to each place would add to half a log-linear deviance."""
    own, effects = kernel.predictor.map, kernel.predictor.effects
    maps = kernel.predictor.coordinates(points.at(0))

    def interactions(x: Floats, y: Floats) -> Floats:
        grid = Grid(slice(0, x.shape[1]), slice(0, y.shape[1]))
        return own.values(*grid.spread(Points(x, y)), grid, _SMOOTHING)

    rest = kernel.log_rates(points, _SMOOTHING)[0] - interactions(*maps)
    tried = np.hstack([maps[side][:, chosen], places])
    losses = np.zeros((len(chosen), tried.shape[1]))
    for k in SIDES if own.tied else (side,):
        values = interactions(tried, maps[1 - k])
        for copy in range(effects.copies if k else 1):
            lines = chosen + copy * kernel.cells.shape[1]
            counts, others = (
                (both.T if k else both)[lines] for both in (kernel.counts.values, rest)
            )
            totals = _log_totals(others, values)
            # A free effect follows the move, and keeps the line's total as observed.
            losses += (
                counts.sum(axis=1)[:, None] * totals if effects.margins[k].free else np.exp(totals)
            )
            losses -= counts @ values.T
    rises = losses[:, len(chosen) :] - losses.diagonal()[:, None]
    return np.where(np.isnan(rises), np.inf, rises)


def _log_totals(lines: Floats, places: Floats) -> Floats:
    """log(sum(exp(line + place))) for every pair of their rows, without overflow."""
    high, peak = (logs.max(axis=1, keepdims=True, initial=-1 / _TINY) for logs in (lines, places))
    scaled = np.exp(lines - high) @ np.exp(places - peak).T
    return np.asarray(np.log(scaled + _TINY) + high + peak.T)
