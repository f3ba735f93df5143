"""Put new points in a map whose other points stay where they are. Each is a fit of its own.

Throughout, the newcomers' `points` are (newcomers, dimensions).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row, pieces
from egm_core.fitted.prediction.facing import Facing
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.groups import groups_of
from egm_core.model.likelihoods import Counts, Groups, Likelihood, Response
from egm_core.solver import separately

_PIECE_CELLS = 60_000  # Their working copies stay in the cache.
_SMOOTHINGS = (0.03, 1e-3, 1e-5, FINAL_SMOOTHING)  # Kinks are sharpened in steps, as in a fit.
_STARTS = 5  # Where a point can have several basins.
_LAST_STEP = 1e-6  # Where the loss is convex, a step so short leaves an error of its square.
_OTHER_BASIN = 1e-7  # Of a loss's magnitude: a descent that gains less is in the same basin.
_FAR = 10  # Times the map's own reach. A point beyond that has run off.
# Far out the loss is flat to rounding, and a descent stops there as if it had arrived.
_VANISHED_CURVATURE = 1e-11  # An empty cell with less has a rate of 0 in effect.
_FLAT_LOSS = 1e-6  # A smaller change, on doubling a point, shows that nothing holds it.


class Penalty(NamedTuple):
    """Half of (point - origin) @ curvature @ (point - origin)."""

    curvature: Floats  # (dimensions, dimensions)
    origins: Floats  # (newcomers or 1, dimensions)


class NewCells(NamedTuple):
    """New lines, as the rows of a table whose columns are the fit's points."""

    likelihood: Likelihood
    facing: Facing
    counts: Floats  # (newcomers, cells), NaN where not observed.
    # (newcomers or 1, cells): log rates, but for the map and the newcomer's own effect.
    rest: Floats
    blocks: Indices | None  # Cells that share one of the newcomer's own effects, if it has any.
    penalty: Penalty | None

    def only(self, chosen: Indices | slice) -> "NewCells":
        penalty = self.penalty
        return self._replace(
            counts=self.counts[chosen],
            rest=_of_newcomers(self.rest, chosen),
            penalty=penalty and penalty._replace(origins=_of_newcomers(penalty.origins, chosen)),
        )

    @property
    def informed(self) -> Mask:
        """Those that have something to be placed by."""
        return any_in_row(~np.isnan(self.counts) if self.blocks is None else self.counts > 0)

    def pieces(self, copies: int = 1) -> list[slice]:
        """Runs of the newcomers that are worked on together, each so many times over."""
        n_newcomers, n_cells = self.counts.shape
        return pieces(0, n_newcomers, max(_PIECE_CELLS // (n_cells * copies), 1))


def _of_newcomers(values: Floats, chosen: Indices | slice) -> Floats:
    """One line stands for all."""
    return values if len(values) == 1 else values[chosen]


class Found(NamedTuple):
    points: Floats  # NaN if nothing places it.
    effects: Floats  # (newcomers, blocks): NaN where there is no count, and 0 if there are none.
    is_held: Mask  # No finite point fits it best, so a penalty of its own holds it.


def best_points(cells: NewCells, candidates: Floats, preferred: Floats) -> Found:
    """The best of several descents, for each newcomer.

    They begin at the most promising `candidates`, (any, dimensions), and at the `preferred`
    points where those are not NaN.
    """
    found = _nothing_found(cells, preferred.shape[1])
    informed = cells.informed
    for piece in cells.pieces(1 if cells.facing.has_one_basin else _STARTS):
        lines = piece.start + np.flatnonzero(informed[piece])
        if not len(lines):
            continue
        newcomers = _Newcomers(cells.only(lines))
        points, moving = newcomers.best_points(candidates, preferred[lines])
        here = newcomers.at(points)
        found.points[lines] = points
        found.effects[lines] = newcomers.effects(points, here)
        if not cells.penalty:
            found.is_held[lines] = moving | newcomers.ran_off(points, here, candidates)
    if found.is_held.any():
        lines = np.flatnonzero(found.is_held)
        held = _held(cells.only(lines), candidates)
        found.points[lines] = held.points
        found.effects[lines] = held.effects
    return found


def effects_at(cells: NewCells, points: Floats) -> Floats:
    """`Found.effects`, for points that are known."""
    by_piece = []
    for piece in cells.pieces():
        newcomers = _Newcomers(cells.only(piece))
        by_piece.append(newcomers.effects(points[piece], newcomers.at(points[piece])))
    return np.vstack(by_piece)


def _nothing_found(cells: NewCells, dimensions: int) -> Found:
    n_newcomers = len(cells.counts)
    n_blocks = 1 if cells.blocks is None else int(cells.blocks.max()) + 1
    points = np.full((n_newcomers, dimensions), np.nan)
    return Found(points, np.full((n_newcomers, n_blocks), np.nan), np.zeros(n_newcomers, bool))


def _held(cells: NewCells, candidates: Floats) -> Found:
    """Under a ridge of 1, or less if the counts are all less."""
    dimensions = candidates.shape[1]
    ridge = min(1.0, float(np.nanmax(cells.counts))) or 1.0
    penalty = Penalty(ridge * np.eye(dimensions), np.zeros((1, dimensions)))
    no_points = np.full((len(cells.counts), dimensions), np.nan)
    return best_points(cells._replace(penalty=penalty), candidates, no_points)


def _groups(counts: Floats, blocks: Indices) -> Groups:
    """With one block, a newcomer's effect reaches its cells with no copy for each."""
    if n_others := int(blocks.max()):
        return groups_of(counts, blocks, 1 + n_others)
    ones = np.ones((len(blocks), 1))
    anchors = counts.argmax(axis=1, keepdims=True) + len(blocks) * np.arange(len(counts))[:, None]
    return Groups(counts @ ones, lambda cells: cells @ ones, np.asarray, lambda x: x.take(anchors))


class _Evaluation(NamedTuple):
    loss: Floats  # (newcomers,), with the penalty.
    response: Response
    pull: Floats | float  # The penalty's gradient.


class _Newcomers:
    """The losses of a few of them."""

    def __init__(self, cells: NewCells) -> None:
        self._cells = cells
        is_missing = np.isnan(cells.counts)
        self._counts = Counts(cells.counts)
        if is_missing.any():
            self._counts = Counts(np.where(is_missing, 0, cells.counts), ~is_missing)
        # With its loss, this is the size of a loss's terms, which sets its rounding error.
        self._sizes = 1 + self._counts.values.sum(axis=1)
        self._groups = None if cells.blocks is None else _groups(self._counts.values, cells.blocks)

    def _only(self, chosen: Indices) -> "_Newcomers":
        return _Newcomers(self._cells.only(chosen))

    def at(self, points: Floats, smoothing: float = 0.0) -> _Evaluation:
        cells = self._cells
        log_rates = cells.facing.values(points, smoothing)
        log_rates += cells.rest
        response = cells.likelihood.respond(log_rates, self._counts, self._groups)
        loss = np.add.reduce(response.losses, axis=1)
        pull: Floats | float = 0.0
        if penalty := cells.penalty:
            gaps = points - penalty.origins
            pull = gaps @ penalty.curvature
            loss += np.vecdot(pull, gaps) / 2
        return _Evaluation(np.fmin(loss, np.inf), response, pull)  # NaN becomes infinity.

    def effects(self, points: Floats, here: _Evaluation) -> Floats:
        shifts = here.response.shifts
        if not self._groups or shifts is None:
            return np.zeros((len(points), 1))
        effects = (shifts.T - self._cells.facing.left_to_effects(points)).T
        return np.where(self._groups.totals > 0, effects, np.nan)

    def _local(self, smoothing: float, points: Floats) -> separately.Local:
        here = self.at(points, smoothing)
        derivatives = partial(self._derivatives, points, here, smoothing)
        return separately.Local(here.loss, here.loss + self._sizes, derivatives)

    def _derivatives(
        self, points: Floats, here: _Evaluation, smoothing: float
    ) -> separately.Derivatives:
        (gradient, hessian), slopes = self._cells.facing.derivatives(
            points, here.response, smoothing
        )
        if groups := self._groups:  # The effects are profiled out, by a Schur complement.
            curvatures = here.response.curvatures
            cross = groups.add_up(curvatures * slopes).swapaxes(0, 1)
            totals = groups.add_up(curvatures)[:, None]
            hessian -= cross / (totals + (totals == 0)) @ cross.mT
        if penalty := self._cells.penalty:
            gradient += here.pull
            hessian += penalty.curvature
        return separately.Derivatives(gradient, hessian)

    def _losses_of(self, smoothing: float, chosen: Indices) -> separately.Losses:
        movers = self if len(chosen) == len(self._sizes) else self._only(chosen)
        return partial(movers._local, smoothing)

    def _descend(self, starts: Floats, smoothings: tuple[float, ...]) -> tuple[Floats, Mask]:
        """The best point near each start, and whether it was still on its way at the end."""
        points = starts
        for smoothing in smoothings:
            points, moving = separately.minimise(partial(self._losses_of, smoothing), points)
        return points, moving

    def best_points(self, candidates: Floats, preferred: Floats) -> tuple[Floats, Mask]:
        """With whether each was still on its way at the end."""
        if not self._cells.facing.has_one_basin:
            return self._best_of_basins(candidates, preferred)
        centre = np.add.reduce(candidates) / len(candidates)
        starts = np.where(np.isnan(preferred), centre, preferred)
        return separately.minimise(partial(self._losses_of, 0.0), starts, _LAST_STEP)

    def _best_of_basins(self, candidates: Floats, preferred: Floats) -> tuple[Floats, Mask]:
        smoothings = _SMOOTHINGS if self._cells.facing.is_kinked else (0.0,)
        n_newcomers = len(preferred)
        everyone = np.arange(n_newcomers)
        at_each = self._only(np.tile(everyone, len(candidates)))
        losses = at_each.at(candidates.repeat(n_newcomers, axis=0)).loss.reshape(-1, n_newcomers)
        ranked = np.argsort(losses, axis=0, kind="stable")[:_STARTS]
        starts = np.where(np.isnan(preferred), candidates[ranked[0]], preferred)
        points, moving = self._descend(starts, smoothings[-2:])
        loss = self.at(points).loss
        from_each = self._only(np.tile(everyone, len(ranked)))
        rivals, rivals_moving = from_each._descend(candidates[ranked.ravel()], smoothings)
        rival_losses = from_each.at(rivals).loss
        for start in pieces(0, len(rivals), n_newcomers):
            better = rival_losses[start] < loss - _OTHER_BASIN * (loss + self._sizes)
            points[better] = rivals[start][better]
            moving[better] = rivals_moving[start][better]
            loss[better] = rival_losses[start][better]
        return points, moving

    def ran_off(self, points: Floats, here: _Evaluation, candidates: Floats) -> Mask:
        """Those that stopped far outside the map, or only because the loss had become flat."""
        reach = _FAR * (1 + np.abs(candidates).max())
        is_far: Mask = np.vecdot(points, points) > points.shape[1] * reach**2
        has_vanished = (here.response.curvatures < _VANISHED_CURVATURE) & (self._cells.counts == 0)
        if not has_vanished.any():
            return is_far
        is_flat = np.abs(self.at(2 * points).loss - here.loss) < _FLAT_LOSS
        return np.asarray(is_far | (any_in_row(has_vanished) & is_flat))
