"""Vary a good map by moving points to the other places where they would fit.

Under a distance, a point often has a second basin that no small step reaches, such as the far
side of its neighbours. With the other points held still, the likelihood gives every point's
loss at every one of some trial places. The losses only choose a start, so they may be rough.
"""

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.pairs import Grid, sum_of_products
from egm_core.model.points import SIDES, Points
from egm_core.solver.newton.first_guess import with_effects

_PLACES = 100  # Of each of two kinds.
_MOST_CONSIDERED = 500  # With the places, that makes it cost about one step.
_NEAR_PLACES = int(0.3 * 2 * _PLACES) - 1  # These are taken to lie in a point's present basin.
_MOST_GAMBLES = 6  # More moves that lose would spoil what is good in the map.
_LUCK = 0.1  # Noise on the losses, as a share of their median, so that the gambles vary.
_BESIDE = 0.1  # How far a place is from its point, as a share of the map's spread.
_CLOSER = 0.1  # And how far a second try is from a point's best place.
_SMOOTHING = 0.01  # As when the basin was found.


def movable_sides(kernel: DenseKernel) -> list[int]:
    """Those whose points are free, and can have several basins."""
    geometry = kernel.predictor.map
    if geometry.one_basin:
        return []
    sides = SIDES[:1] if geometry.tied else SIDES
    restrictions = geometry.restrictions
    return [k for k in sides if restrictions[k].basis is None and not restrictions[k].known]


def relocated(
    kernel: DenseKernel, theta: Floats, random: np.random.Generator, *, closely: bool = False
) -> Floats:
    """Every point that gains by it moves, and on the first side a few of those that lose least.

    `closely` also tries each point's mirror image, and then places around the best ones.
    """
    gambles = int(random.integers(1, _MOST_GAMBLES + 1))
    for side in random.permutation(movable_sides(kernel)).tolist():
        points = kernel.layout.expand(theta[None])
        size = kernel.cells.shape[side]
        chosen = random.permutation(size)[:_MOST_CONSIDERED]
        maps = kernel.predictor.coordinates(points.at(0))
        movers = maps[side][:, chosen]
        places = _places(maps, side, random)
        near = np.partition(_squared_gaps(movers, places), _NEAR_PLACES)[:, _NEAR_PLACES, None]
        if closely:
            places = np.hstack([places, _mirrored(movers[:, :_PLACES], maps[1 - side])])
        targets, rises = _best_places(kernel, points, side, chosen, places, near)
        if closely:
            places = np.hstack([targets, _around(targets, np.hstack(maps).std(), random)])
            targets, rises = _best_places(kernel, points, side, chosen, places, near)
        luck = _LUCK * abs(np.median(rises)) * random.gumbel(size=len(rises))
        moving = rises < 0
        moving[np.argsort(rises + luck)[:gambles]] = True
        maps[side][:, chosen[moving]] = targets[:, moving]
        if kernel.predictor.map.tied:
            maps.columns[:, :size] = maps[side][:, :size]
        theta = with_effects(kernel, kernel.layout.pack(points))[0]
        gambles = 0
    return theta


def _best_places(
    kernel: DenseKernel, points: Points, side: int, chosen: Indices, places: Floats, near: Floats
) -> tuple[Floats, Floats]:
    """Each chosen point's best place beyond the squared distance `near`, and its rise in loss."""
    movers = kernel.predictor.coordinates(points.at(0))[side][:, chosen]
    rises = _rises(kernel, points, side, chosen, places)
    rises[_squared_gaps(movers, places) <= near] = np.inf
    return places[:, rises.argmin(axis=1)], rises.min(axis=1)


def _squared_gaps(movers: Floats, places: Floats) -> Floats:
    gaps = movers[:, :, None] - places[:, None]
    return sum_of_products(gaps, gaps)


def _mirrored(movers: Floats, others: Floats) -> Floats:
    """Across the plane that the other side lies nearest to, which changes their distances least."""
    centre = others.mean(axis=1, keepdims=True)
    spread = np.nan_to_num((others - centre) @ (others - centre).T)
    normal = np.linalg.eigh(spread)[1][:, 0]
    return np.asarray(movers - 2 * np.outer(normal, normal @ (movers - centre)))


def _around(targets: Floats, spread: float, random: np.random.Generator) -> Floats:
    centres = targets[:, np.arange(2 * _PLACES) % targets.shape[1]]
    return centres + _CLOSER * spread * random.normal(size=centres.shape)


def _places(maps: Points, side: int, random: np.random.Generator) -> Floats:
    """Beside any point, and as far from the other side's centre as this side's points are."""
    every = np.hstack(maps)
    centre = np.median(maps[1 - side], axis=1, keepdims=True)
    jitter, directions = random.normal(size=(2, len(every), _PLACES))
    beside = random.choice(every, _PLACES, axis=1) + _BESIDE * every.std(axis=1)[:, None] * jitter
    radii = random.choice(np.linalg.norm(maps[side] - centre, axis=0), _PLACES)
    return np.hstack([beside, centre + radii * directions / np.linalg.norm(directions, axis=0)])


def _rises(
    kernel: DenseKernel, points: Points, side: int, chosen: Indices, places: Floats
) -> Floats:
    """What each chosen point's move to each place would add to the loss, roughly."""
    likelihood = kernel.problem.likelihood
    geometry = kernel.predictor.map
    effects = kernel.predictor.effects
    maps = kernel.predictor.coordinates(points.at(0))

    def interactions(x: Floats, y: Floats) -> Floats:
        grid = Grid(slice(0, x.shape[1]), slice(0, y.shape[1]))
        return geometry.values(*grid.spread(Points(x, y)), grid, _SMOOTHING)

    rest = kernel.log_rates(points, _SMOOTHING)[0] - interactions(*maps)
    tried = np.hstack([maps[side][:, chosen], places])
    losses = np.zeros((len(chosen), tried.shape[1]))
    for k in SIDES if geometry.tied else (side,):
        values = interactions(tried, maps[1 - k])
        for copy in range(effects.copies if k else 1):
            lines = chosen + copy * kernel.cells.shape[1]
            counts, others = (
                (both.T if k else both)[lines] for both in (kernel.counts.values, rest)
            )
            losses += likelihood.rough_losses(
                counts, others, values, free_effects=effects.margins[k].free
            )
    rises = losses[:, len(chosen) :] - losses.diagonal()[:, None]
    return np.where(np.isnan(rises), np.inf, rises)
