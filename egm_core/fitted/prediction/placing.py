"""Put new points in a map whose other points stay where they are. Each is a fit of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row, ratio
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain
from egm_core.kernels.groups import groups_of
from egm_core.model.likelihoods import Counts, Groups, Response
from egm_core.model.pairs import Grid
from egm_core.model.points import ROWS, Points
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.terms import LineOffsets
from egm_core.solver.reduced import marginal
from egm_core.solver.reduced.quadrature import Law

_SMOOTHINGS = (0.03, 1e-3, 1e-5, FINAL_SMOOTHING)  # Kinks are sharpened in steps, as in a fit.
_STARTS = 5  # Where a point can have several basins.
_STEPS, _SETTLED = 60, 1e-9  # A point that still moves this far after so many is running off.
_LONGEST_STEP = 2  # Along each of the Hessian's axes. Further off, exp() is no parabola.
_IDLE = 1e-3  # A longer step must gain something.
_SHORTER_STEPS, _SHORTENING = 25, 3
# As shares of a newcomer's loss and counts: the rounding error, and what another basin must gain.
_ROUNDING, _OTHER_BASIN = 1e-13, 1e-7
_SINGULAR = 1e-12  # Of the largest curvature.
_FAR = 10  # Times the map's own reach.
# Far out the loss is flat to rounding, and a descent stops there as if it had arrived.
_VANISHED, _FLAT = 1e-11, 1e-6


class _Tried(NamedTuple):
    loss: Floats  # (newcomers,), with the penalty.
    response: Response


@dataclass(frozen=True)
class Newcomers:
    problem: Problem  # The fit's, for its geometry and its likelihood.
    others: Floats  # (cells, dimensions): the point that each cell pairs a newcomer with.
    counts: Floats  # (newcomers, cells), NaN where not observed.
    rest: Floats  # Each log rate, but for the map and the newcomer's own effect.
    blocks: Indices | None  # Cells that share one of the newcomer's own effects, if it has any.
    ridge: float

    def only(self, chosen: Indices | Mask) -> "Newcomers":
        return replace(self, counts=self.counts[chosen], rest=self.rest[chosen])

    @cached_property
    def _predictor(self) -> Predictor:
        own, no_offsets = self.problem.predictor, LineOffsets(Points(np.zeros(0), np.zeros(0)))
        return Predictor(own.effects, replace(own.map, tied=False), no_offsets)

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

    def _points(self, x: Floats) -> Points:
        return Points(*(np.vstack([np.zeros(len(own)), own.T])[None] for own in (x, self.others)))

    def interactions(self, x: Floats, smoothing: float = 0.0) -> Floats:
        return self._predictor.log_rates(self._points(x), self._grid, smoothing)[0, :, :]

    def _at(self, x: Floats, smoothing: float = 0.0) -> _Tried:
        logs = self.interactions(x, smoothing) + self.rest
        response = self.problem.likelihood.respond(logs, self._counts, self._groups)
        loss = response.losses.sum(axis=1) + self.ridge / 2 * np.vecdot(x, x)
        return _Tried(np.nan_to_num(loss, nan=np.inf), response)

    def effects(self, x: Floats) -> Floats:
        """(newcomers, blocks): NaN where there is no count, and 0 if there are no effects."""
        shifts = self._at(x).response.shifts
        if not self._groups or shifts is None:
            return np.zeros((len(x), 1))
        return np.where(self._groups.totals > 0, shifts, np.nan)

    def posterior_means(self, law: Law) -> Floats:
        """Where the rows have a law. Every answer in a block is taken to have been on offer."""
        assert self.blocks is not None
        (z, weights), rest = law.nodes, self.rest[0]
        nodes = law.mean + z @ law.root
        at_nodes = replace(self, counts=np.ones((len(nodes), len(rest))))
        logs, blocks = at_nodes.interactions(nodes, marginal.SMOOTHING) + rest, at_nodes._groups
        assert blocks
        parts = marginal.posteriors(
            self._counts.values, marginal.log_chances(logs, blocks), weights
        )
        return np.vstack([chances @ nodes for _, _, chances, _ in parts])

    def _step(self, x: Floats, response: Response, smoothing: float) -> Floats:
        chain = Chain(self._predictor, self._points(x), self._grid, smoothing)
        residuals, curvatures = response.slopes[None], response.curvatures[None]
        gradient = chain.side_gradient(ROWS, residuals)[0, 1:].T + self.ridge * x
        hessian = chain.own_blocks(ROWS, curvatures, residuals)[0, 1:, 1:].transpose(2, 0, 1)
        if groups := self._groups:
            cross = groups.add_up(curvatures * chain.slopes.rows[0]).transpose(1, 2, 0)
            hessian = hessian - ratio(cross[..., 1:], cross[..., :1]).mT @ cross[..., 1:]
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian) + self.ridge * np.eye(x.shape[1]))
        values = np.abs(values)
        values[values < _SINGULAR * values.max(axis=1, keepdims=True)] = 0
        along = ratio(np.vecdot(vectors.mT, np.nan_to_num(gradient)[:, None]), values)
        return -np.asarray(np.vecdot(vectors, along.clip(-_LONGEST_STEP, _LONGEST_STEP)[:, None]))

    def _descend(self, x: Floats, smoothings: tuple[float, ...]) -> tuple[Floats, Mask]:
        """Newton's method from each point, and whether it was still on its way at the end."""
        x = x.copy()
        for smoothing in smoothings:
            moving, own = np.arange(len(x)), self
            for _ in range(_STEPS):
                here = x[moving]
                loss, response = own._at(here, smoothing)
                step, allowed = (
                    own._step(here, response, smoothing),
                    loss + _ROUNDING * own._size(loss),
                )
                for _ in range(_SHORTER_STEPS):
                    after = own._at(here + step, smoothing).loss
                    if not (worse := after > allowed).any():
                        break
                    step[worse] /= _SHORTENING
                # Past the last point on a line of distances the loss is flat, and steps are noise.
                step[(after > 2 * loss - allowed) & (np.abs(step).max(axis=1) > _IDLE)] = 0
                x[moving] += step
                going = np.abs(step).max(axis=1) > _SETTLED
                if not len(moving := moving[going]):
                    break
                own = own if going.all() else own.only(going)
        return x, np.isin(np.arange(len(x)), moving)

    def _size(self, loss: Floats) -> Floats:
        return np.asarray(1 + loss + self._counts.values.sum(axis=1))

    def best_points(self, candidates: Floats, preferred: Floats) -> tuple[Floats, Mask]:
        """The best of several descents, and which newcomers have no finite best.

        They begin at the most promising `candidates`, and at `preferred` where that is not NaN.
        """
        (size, p), own = preferred.shape, self._predictor.map
        smoothings = _SMOOTHINGS if own.kinked else (0.0,)
        losses = np.array([self._at(np.tile(point, (size, 1))).loss for point in candidates])
        order = np.argsort(losses, axis=0, kind="stable")[: 1 if own.one_basin else _STARTS]
        first = np.where(np.isnan(preferred), candidates[order[0]], preferred)
        x, running = self._descend(first, smoothings[-2:])
        loss = self._at(x).loss
        for chosen in order:
            other, still = self._descend(candidates[chosen], smoothings)
            better = (lower := self._at(other).loss) < loss - _OTHER_BASIN * self._size(loss)
            x[better], running[better], loss[better] = other[better], still[better], lower[better]
        far = np.linalg.norm(x, axis=1) > _FAR * np.sqrt(p) * (1 + np.abs(candidates).max())
        vanished = any_in_row((self._at(x).response.curvatures < _VANISHED) & (self.counts == 0))
        flat = np.abs(self._at(2 * x).loss - loss) < _FLAT
        return x, (running | far | (vanished & flat)) & (not self.ridge)
