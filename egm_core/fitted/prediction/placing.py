"""Put new points in a map whose other points stay where they are. Each is a fit of its own.

Throughout, the newcomers' `points` are (newcomers, dimensions).
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row, ratio
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain
from egm_core.kernels.groups import groups_of
from egm_core.model.background import Background
from egm_core.model.law import Law
from egm_core.model.likelihoods import Counts, Groups, Response
from egm_core.model.pairs import Grid
from egm_core.model.points import ROWS, Points
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.terms import LineOffsets
from egm_core.solver import separately
from egm_core.solver.reduced.posteriors import NODE_SMOOTHING, log_chances_in_blocks, posteriors
from egm_core.solver.reduced.priors import log_weights_for

_SMOOTHINGS = (0.03, 1e-3, 1e-5, FINAL_SMOOTHING)  # Kinks are sharpened in steps, as in a fit.
_STARTS = 5  # Where a point can have several basins.
_OTHER_BASIN = 1e-7  # Of a loss's magnitude: a descent that gains less is in the same basin.
_FAR = 10  # Times the map's own reach. A point beyond that has run off.
# Far out the loss is flat to rounding, and a descent stops there as if it had arrived.
_VANISHED_CURVATURE = 1e-11  # An empty cell with less has a rate of 0 in effect.
_FLAT_LOSS = 1e-6  # A smaller change, on doubling a point, shows that nothing holds it.


class _Evaluation(NamedTuple):
    loss: Floats  # (newcomers,), with the penalty.
    response: Response


@dataclass(frozen=True)
class Newcomers:
    """New lines, as the rows of a table whose columns are the fit's points."""

    problem: Problem  # The fit's, for its geometry and its likelihood.
    others: Floats  # (cells, dimensions): the point that each cell pairs a newcomer with.
    counts: Floats  # (newcomers, cells), NaN where not observed.
    rest: Floats  # (newcomers, cells): log rates, but for the map and the newcomer's own effect.
    blocks: Indices | None  # Cells that share one of the newcomer's own effects, if it has any.
    ridge: float

    def only(self, chosen: Indices | Mask) -> "Newcomers":
        return replace(self, counts=self.counts[chosen], rest=self.rest[chosen])

    @cached_property
    def _predictor(self) -> Predictor:
        fitted = self.problem.predictor
        no_offsets = LineOffsets(Points(np.zeros(0), np.zeros(0)))
        return Predictor(fitted.effects, replace(fitted.map, tied=False), no_offsets)

    @cached_property
    def _grid(self) -> Grid:
        return Grid(*(slice(0, size) for size in self.counts.shape))

    @cached_property
    def _counts(self) -> Counts:
        return Counts(np.nan_to_num(self.counts), ~np.isnan(self.counts))

    @cached_property
    def _groups(self) -> Groups | None:
        if self.blocks is None:
            return None
        return groups_of(self._counts.values, self.blocks, int(self.blocks.max()) + 1)

    @property
    def informed(self) -> Mask:
        """Those that have something to be placed by."""
        return any_in_row(~np.isnan(self.counts) if self.blocks is None else self.counts > 0)

    def _slots(self, points: Floats) -> Points:
        """Both sides as a batch of one start, with effects of 0."""
        sides = (points, self.others)
        return Points(*(np.vstack([np.zeros(len(side)), side.T])[None] for side in sides))

    def interactions(self, points: Floats, smoothing: float = 0.0) -> Floats:
        """(newcomers, cells): the map's share of the log rates."""
        return self._predictor.log_rates(self._slots(points), self._grid, smoothing)[0, :, :]

    def _at(self, points: Floats, smoothing: float = 0.0) -> _Evaluation:
        log_rates = self.interactions(points, smoothing) + self.rest
        response = self.problem.likelihood.respond(log_rates, self._counts, self._groups)
        loss = response.losses.sum(axis=1) + self.ridge / 2 * np.vecdot(points, points)
        return _Evaluation(np.nan_to_num(loss, nan=np.inf), response)

    def effects(self, points: Floats) -> Floats:
        """(newcomers, blocks): NaN where there is no count, and 0 if there are no effects."""
        shifts = self._at(points).response.shifts
        if not self._groups or shifts is None:
            return np.zeros((len(points), 1))
        return np.where(self._groups.totals > 0, shifts, np.nan)

    def posterior_means(self, law: Law, background: Background | None) -> Floats:
        """Where the rows have a law. Every answer in a block is taken to have been on offer."""
        log_weights = log_weights_for(law, background)
        nodes = law.mean + law.nodes[0] @ law.root
        at_nodes = replace(self, counts=np.ones((len(nodes), len(self.others))))
        assert at_nodes._groups
        log_rates = at_nodes.interactions(nodes, NODE_SMOOTHING) + self.rest[0]
        log_chances = log_chances_in_blocks(log_rates, at_nodes._groups)
        by_piece = posteriors(self._counts.values, log_chances, log_weights)
        return np.vstack([posterior.chances @ nodes for posterior in by_piece])

    def _local(self, points: Floats, smoothing: float) -> separately.Local:
        loss, response = self._at(points, smoothing)
        derivatives = partial(self._derivatives, points, response, smoothing)
        return separately.Local(loss, self._magnitude(loss), derivatives)

    def _derivatives(
        self, points: Floats, response: Response, smoothing: float
    ) -> separately.Derivatives:
        chain = Chain(self._predictor, self._slots(points), self._grid, smoothing)
        residuals = response.slopes[None]
        curvatures = response.curvatures[None]
        gradient = chain.side_gradient(ROWS, residuals)[0, 1:].T + self.ridge * points
        hessian = chain.own_blocks(ROWS, curvatures, residuals)[0, 1:, 1:].transpose(2, 0, 1)
        if groups := self._groups:  # The effects are profiled out, by a Schur complement.
            cross = groups.add_up(curvatures * chain.slopes.rows[0]).transpose(1, 2, 0)
            hessian = hessian - ratio(cross[..., 1:], cross[..., :1]).mT @ cross[..., 1:]
        hessian = np.nan_to_num(hessian) + self.ridge * np.eye(points.shape[1])
        return separately.Derivatives(gradient, hessian)

    def _descend(self, starts: Floats, smoothings: tuple[float, ...]) -> tuple[Floats, Mask]:
        """The best point near each start, and whether it was still on its way at the end."""
        points = starts
        for smoothing in smoothings:
            points, moving = separately.minimise(partial(self._losses_of, smoothing), points)
        return points, moving

    def _losses_of(self, smoothing: float, chosen: Indices) -> separately.Losses:
        movers = self if len(chosen) == len(self.counts) else self.only(chosen)
        return partial(movers._local, smoothing=smoothing)

    def _magnitude(self, loss: Floats) -> Floats:
        """(newcomers,): the size of the terms in each loss, which sets its rounding error."""
        return np.asarray(1 + loss + self._counts.values.sum(axis=1))

    def best_points(self, candidates: Floats, preferred: Floats) -> tuple[Floats, Mask]:
        """The best of several descents, and which newcomers have no finite best.

        They begin at the most promising `candidates`, (any, dimensions), and at the `preferred`
        points where those are not NaN.
        """
        term = self._predictor.map
        smoothings = _SMOOTHINGS if term.kinked else (0.0,)
        losses = [self._at(np.tile(point, (len(preferred), 1))).loss for point in candidates]
        ranked = np.argsort(losses, axis=0, kind="stable")[: 1 if term.one_basin else _STARTS]
        starts = np.where(np.isnan(preferred), candidates[ranked[0]], preferred)
        points, moving = self._descend(starts, smoothings[-2:])
        loss = self._at(points).loss
        for chosen in ranked:
            rivals, rivals_moving = self._descend(candidates[chosen], smoothings)
            rival_loss = self._at(rivals).loss
            better = rival_loss < loss - _OTHER_BASIN * self._magnitude(loss)
            points[better] = rivals[better]
            moving[better] = rivals_moving[better]
            loss[better] = rival_loss[better]
        escaped = moving | self._ran_off(points, loss, candidates)
        return points, escaped & (not self.ridge)

    def _ran_off(self, points: Floats, loss: Floats, candidates: Floats) -> Mask:
        """Those that stopped far outside the map, or only because the loss had become flat."""
        limit = _FAR * np.sqrt(points.shape[1]) * (1 + np.abs(candidates).max())
        far = np.linalg.norm(points, axis=1) > limit
        curvatures = self._at(points).response.curvatures
        vanished = any_in_row((curvatures < _VANISHED_CURVATURE) & (self.counts == 0))
        flat = np.abs(self._at(2 * points).loss - loss) < _FLAT_LOSS
        return np.asarray(far | (vanished & flat))
