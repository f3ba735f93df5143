"""Put new points in a map whose other points stay where they are. Each is a fit of its own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.model.geometry import slopes_at
from egm_core.schema.specification import Geometry

_SMOOTHINGS = (0.03, 1e-3, 1e-5, 1e-7)
_STEPS = 60
_STARTS = 5


class Tried(NamedTuple):
    loss: Floats  # (new points,)
    residuals: Floats  # (new points, cells)
    variances: Floats
    effects: Floats  # (new points, groups)


@dataclass(frozen=True)
class Newcomers:
    geometry: Geometry
    others: Floats  # (cells, dimensions): the point that each cell pairs a newcomer with.
    counts: Floats  # (newcomers, cells); 0 where not observed.
    known: Floats  # The rest of each log rate; minus infinity where not observed.
    groups: Indices | None  # Cells that share one of the newcomer's own effects, if it has any.
    binary: bool
    ridge: float

    def only(self, chosen: Indices | Mask) -> "Newcomers":
        return replace(self, counts=self.counts[chosen], known=self.known[chosen])

    def _sum(self, values: Floats) -> Floats:
        assert self.groups is not None
        indicators = csr_array(
            (np.ones(len(self.groups)), (self.groups, np.arange(len(self.groups))))
        )
        return np.asarray(indicators @ values.T).T

    def at(self, x: Floats, smoothing: float = 0.0) -> Tried:
        if self.geometry is Geometry.INNER_PRODUCT:
            logs: Floats = x @ self.others.T
        else:
            squares = ((x[:, None] - self.others) ** 2).sum(axis=2)
            logs = (
                -np.sqrt(squares + smoothing**2)
                if self.geometry is Geometry.DISTANCE
                else -squares / 2
            )
        logs = logs + self.known
        effects: Floats = np.zeros((len(x), 1))
        if self.groups is not None:
            effects = self._effects(logs)
            logs = logs + effects[:, self.groups]
        fitted = expit(logs) if self.binary else np.exp(logs)
        costs = np.logaddexp(0, logs) if self.binary else fitted
        loss = (costs - self.counts * np.where(self.counts > 0, logs, 0)).sum(
            axis=1
        ) + self.ridge / 2 * np.vecdot(x, x)
        variances = fitted * (1 - fitted) if self.binary else fitted
        return Tried(np.nan_to_num(loss, nan=np.inf), fitted - self.counts, variances, effects)

    def _effects(self, logs: Floats) -> Floats:
        """Those that reproduce each group's total; minus infinity for a total of 0."""
        assert self.groups is not None
        totals = self._sum(self.counts)
        peaks = np.full(totals.shape, -1e300)
        np.maximum.at(peaks.T, self.groups, logs.T)
        effects: Floats = (
            np.log(ratio(totals, self._sum(np.exp(logs - peaks[:, self.groups])))) - peaks
        )
        for _ in range(25 * self.binary):
            chances = expit(logs + effects[:, self.groups])
            effects += np.clip(
                ratio(totals - self._sum(chances), self._sum(chances * (1 - chances))), -2, 2
            )
        return effects

    def _step(self, x: Floats, tried: Tried, smoothing: float) -> Floats:
        slopes = slopes_at(self.geometry, x[:, None], self.others[None], smoothing)[0]
        slopes, eye = np.broadcast_to(slopes, (*self.counts.shape, x.shape[1])), np.eye(x.shape[1])
        gradient = np.einsum("ic,ick->ik", tried.residuals, slopes) + self.ridge * x
        weights, pull = tried.variances, np.zeros(1)
        if self.geometry is Geometry.SQUARED_DISTANCE:
            pull = tried.residuals.sum(axis=1)
        elif self.geometry is Geometry.DISTANCE:
            pulls = tried.residuals / np.sqrt(
                ((x[:, None] - self.others) ** 2).sum(axis=2) + smoothing**2
            )
            weights, pull = weights + pulls, pulls.sum(axis=1)
        hessian = (slopes * weights[..., None]).mT @ slopes + (self.ridge - pull)[
            :, None, None
        ] * eye
        if self.groups is not None:
            cross = np.stack(
                [self._sum(tried.variances * slope) for slope in np.moveaxis(slopes, 2, 0)], axis=2
            )
            hessian -= ratio(cross, self._sum(tried.variances)[..., None]).mT @ cross
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian))
        along = np.vecdot(vectors.mT, np.nan_to_num(gradient)[:, None]) / (np.abs(values) + 1e-30)
        along[np.abs(values) < 1e-12 * np.abs(values).max(axis=1, keepdims=True)] = 0
        return -np.asarray(np.vecdot(vectors, np.clip(along, -2, 2)[:, None]))

    def descend(self, x: Floats, smoothings: tuple[float, ...]) -> tuple[Floats, Mask]:
        """Newton's method from each point, and whether it was still on its way at the end."""
        x = x.copy()
        for smoothing in smoothings:
            moving = np.arange(len(x))
            for _ in range(_STEPS):
                own, here = self.only(moving), x[moving]
                tried = own.at(here, smoothing)
                step = own._step(here, tried, smoothing)
                for _ in range(25):
                    if not (
                        worse := own.at(here + step, smoothing).loss
                        > tried.loss + 1e-13 * np.abs(tried.loss)
                    ).any():
                        break
                    step[worse] /= 3
                x[moving] += step
                if not len(moving := moving[np.abs(step).max(axis=1) > 1e-9]):
                    break
        return x, np.isin(np.arange(len(x)), moving)

    def best_points(self, candidates: Floats, preferred: Floats) -> tuple[Floats, Mask]:
        """The best of several descents, and which newcomers have no finite best.

        They begin at the most promising `candidates`, and at `preferred` where that is not NaN.
        """
        size, p = preferred.shape
        smoothings = _SMOOTHINGS if self.geometry is Geometry.DISTANCE else (0.0,)
        losses = np.array([self.at(np.tile(point, (size, 1))).loss for point in candidates])
        order = np.argsort(losses, axis=0, kind="stable")[
            : 1 if self.geometry is Geometry.INNER_PRODUCT else _STARTS
        ]
        x, running = self.descend(
            np.where(np.isnan(preferred), candidates[order[0]], preferred), smoothings[-2:]
        )
        loss = self.at(x).loss
        for chosen in order:
            other, still = self.descend(candidates[chosen], smoothings)
            better = (lower := self.at(other).loss) < loss - 1e-7 * np.maximum(1, np.abs(loss))
            x[better], running[better], loss[better] = other[better], still[better], lower[better]
        reach = 10 * np.sqrt(p) * (1 + np.abs(candidates).max())
        # Far out the loss is flat to rounding, and a descent stops there as if it had arrived.
        vanished = (
            (self.at(x).variances < 1e-11) & np.isfinite(self.known) & (self.counts == 0)
        ).any(axis=1)
        flat = np.abs(self.at(2 * x).loss - loss) < 1e-6
        return x, (running | (np.linalg.norm(x, axis=1) > reach) | (vanished & flat)) & (
            not self.ridge
        )
