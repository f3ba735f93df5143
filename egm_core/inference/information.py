"""How a fit's parameters vary from sample to sample, as directions in which to move them."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.inference.clusters import clustered
from egm_core.inference.iterative import sampled_directions
from egm_core.inference.scores import squared_scores
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.directions import Directions, root_of
from egm_core.kernels.jacobian import Band, Jacobian
from egm_core.model.points import Points
from egm_core.model.terms.effects import NAMES
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.reduced.marginal import Marginal

# Differences and a law's nodes leave an eigenvalue this large where the likelihood is flat.
_FLAT_IF_REDUCED = 1e-4
_MOST_LINES = 2_500  # Each has a slope in each parameter.
# So many rows show how the normalisation answers a move, to a few per cent: with no law, and with.
_ROWS_TO_NORMALISE = 120, 400


class Sandwich(NamedTuple):
    by_leverage: bool  # Each residual over 1 - its leverage, as in HC3. Otherwise it is HC0.


class Variation:
    """Of a fit in which every point is a parameter."""

    blur = 1.0  # How far its flat directions are from flat, beside those of an exact matrix.

    def __init__(self, fit: Fit) -> None:
        self.fit, self.origin = fit, fit.theta
        if fit.penalty and fit.dimensions and not fit.kernel.predictor.held:
            self.origin = fit.kernel.balanced(fit.theta[None])[0]  # Where the penalty is least.

    @cached_property
    def _jacobian(self) -> Jacobian:
        return Jacobian(self.fit.kernel, self.origin)

    @property
    def is_exact(self) -> bool:
        return self._jacobian.is_small

    @property
    def is_partial(self) -> bool:
        """Whether its directions serve only the cell covariates' coefficients."""
        design = self.fit.design
        return bool(design.options.clusters or (design.task.layering and not self.is_exact))

    def clustered(self) -> tuple[Directions, int]:
        """And how many clusters there are."""
        found = self.directions()
        moves, count = clustered(self.fit, self._jacobian, found)
        return Directions(moves, found.flat), count

    def directions(self, sandwich: Sandwich | None = None) -> Directions:
        fit, jacobian = self.fit, self._jacobian
        if not self.is_exact:
            found = sampled_directions(fit, self.origin, probed=not self.is_partial)
            return self._sandwiched(found, sandwich) if sandwich else found
        matrix = jacobian.information() + np.diag(fit.kernel.ridge(Stage(fit.penalty)))
        found = Directions.of(matrix, jacobian.free)
        if sandwich:
            return self._sandwiched(found, sandwich)
        if not (len(fixed := _fixed_totals(fit)) and len(found.sampled)):
            return found
        # Conditioning on a total takes away the variance of the effect that would follow it.
        basis = np.linalg.qr(found.sampled @ matrix @ fixed.T).Q
        return found._replace(sampled=found.sampled - basis @ (basis.T @ found.sampled))

    def _sandwiched(self, found: Directions, sandwich: Sandwich) -> Directions:
        """Directions that are only a sample are stretched line by line."""
        problem, layout, exact = (
            self.fit.kernel.problem,
            self.fit.kernel.layout,
            found.sampled[: found.whole],
        )
        if self.is_exact:
            plain = ((band, 0.0) for band in self._jacobian.bands())
            bands = self._jacobian.leverages(found) if sandwich.by_leverage else plain
            weighted = ((band, self._squares(band, own)) for band, *_, own in bands)
            filling = exact @ self._jacobian.cross_product(weighted) @ exact.T
            return found._replace(sampled=root_of(filling) @ exact)
        filling = np.zeros((len(exact), len(exact)))
        lines = Points(*(np.zeros((2, size)) for size in problem.cells.shape))
        for band, along, leverages in self._jacobian.leverages(found):
            squares = self._squares(band, sandwich.by_leverage * leverages)
            filling += along.T @ (along * squares[:, None])
            for side, index in zip(lines, band.cells[:2], strict=True):
                side += [sums(index, own, side.shape[1]) for own in (squares, band.weights)]
        slots = layout.predictor.blank(2)
        for side, own in zip(slots, lines, strict=True):
            side[...] = np.tile(own, side.shape[2] // own.shape[1])[:, None]
        stretched = found.sampled[len(exact) :] * np.sqrt(ratio(*layout.pull(slots, power=2)))
        exact = root_of(filling) @ exact
        return found._replace(sampled=np.vstack([exact, stretched]), whole=len(exact))

    def _squares(self, band: Band, leverages: Floats | float) -> Floats:
        """Of the cells' scores."""
        self.fit.monitor.check_in()
        return squared_scores(self.fit.design, band.cells, leverages)

    def at(self, move: Floats | float) -> Fit:
        """The weights are totals, and so move too."""
        theta = self.origin + move
        if shown := self.fit.translation.view.shown_at(self.fit, theta):
            (moved := copy.copy(self.fit)).shown = shown
            return moved
        extra = None
        if np.ndim(move) and self.total_slopes:
            extra = Points(*(own @ np.asarray(move) for own in self.total_slopes))
        return self.fit.at(theta, Towards(self.fit.estimates, False, extra))

    @cached_property
    def total_slopes(self) -> Points | None:
        """If the weights follow the totals. On a large table that makes no difference."""
        kernel, weighted = self.fit.kernel, self.fit.design.options.weighting == "marginal"
        if isinstance(kernel, DenseKernel) and weighted and max(kernel.cells.shape) <= _MOST_LINES:
            return kernel.total_slopes(self.origin)
        return None


class ReducedVariation(Variation):
    """Of one that maximised a likelihood of the columns alone. The rows follow each move."""

    is_exact, blur = True, 100.0

    def __init__(self, fit: Fit, likelihood: Reduced) -> None:
        self.fit, self._likelihood, self.origin = fit, likelihood, likelihood.phi(fit.theta)

    def directions(self, sandwich: Sandwich | None = None) -> Directions:
        likelihood = self._likelihood
        matrix = likelihood.information(self.origin, self.fit.penalty)
        found = Directions.of(matrix, likelihood.free, _FLAT_IF_REDUCED)
        if not (sandwich and isinstance(likelihood, Marginal)):
            return found
        filling = found.sampled @ likelihood.cross_product(self.origin) @ found.sampled.T
        return found._replace(sampled=root_of(filling) @ found.sampled)

    @cached_property
    def _of_some_rows(self) -> Callable[[Floats], Fit]:
        fit, n = self.fit, self.fit.design.cells.shape[0]
        if n > (enough := _ROWS_TO_NORMALISE[bool(fit.law)]):
            fit = fit.of_rows(np.sort(np.random.default_rng(0).permutation(n)[:enough]))
        likelihood, towards = fit.reduced, Towards(self.fit.estimates, False)
        if isinstance(likelihood, Marginal):
            return _WithTheLaw(fit, likelihood, self.origin, towards).at
        assert likelihood
        return lambda phi: fit.at(likelihood.theta(phi), towards)

    def at(self, move: Floats | float) -> Fit:
        return self._of_some_rows(self.origin + move)


class _WithTheLaw:
    """A sample that gave other estimates had other rows, and those set the map's centre and scale.

    At any maximum, the posterior means have the law's mean, and its covariance less their own.
    """

    def __init__(self, fit: Fit, likelihood: Marginal, origin: Floats, towards: Towards) -> None:
        self._fit, self._likelihood, self._towards = fit, likelihood, towards
        self._first_logs = likelihood.rows(origin).log_likelihoods
        x, (mean, covariance, totals) = self._expected(origin)
        self._gaps = x.mean(axis=1) - mean, _covariance(x) - covariance, -totals

    def _expected(self, phi: Floats) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
        (x, own, logs), (mean, root, _) = self._likelihood.rows(phi), self._likelihood.law(phi)
        within = np.average(own, axis=0, weights=np.exp(logs - self._first_logs))
        return x, (mean, root.T @ root - within, self._likelihood.column_totals(phi))

    def at(self, phi: Floats) -> Fit:
        x, expected = self._expected(phi)
        mean, covariance, totals = map(np.add, expected, self._gaps)
        stretch = _root(covariance) @ np.linalg.pinv(_root(_covariance(x)))
        x = mean[:, None] + stretch @ (x - x.mean(axis=1, keepdims=True))
        towards = self._towards._replace(extra_totals=Points(np.zeros(1), totals))
        theta = np.append(phi[: self._likelihood.shared], x)
        return self._fit.at(theta, towards, law=self._likelihood.law(phi))


def _covariance(points: Floats) -> Floats:
    return np.atleast_2d(np.cov(points, bias=True))


def _root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(values.clip(0)) @ vectors.T)


def variation_of(fit: Fit) -> Variation:
    return ReducedVariation(fit, fit.reduced) if fit.reduced else Variation(fit)


def _fixed_totals(fit: Fit) -> Floats:
    """For each total that the sampling fixed, the move of the parameters that would scale it."""
    design, layout, effects = fit.design, fit.kernel.layout, fit.kernel.predictor.effects
    sampling = design.options.sampling
    if sampling == "multinomial" and not effects.profiled:
        points = layout.predictor.blank()
        points.effects[effects.level_side][...] = 1
        if effects.tied:
            points.rows[:, 0] = points.columns[:, 0] = 0.5
        return layout.pack(points, change=True)
    side = design.order[sampling == "columns"]
    if sampling not in ("rows", "columns") or not (own := layout.slices.get(NAMES[side])):
        return np.zeros((0, layout.size))
    moves = np.eye(own.stop - own.start, layout.size, own.start)
    return np.asarray(moves[design.axes[side].has_effect.T.ravel()])
