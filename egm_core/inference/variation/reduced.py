"""The variation of a fit that maximised a likelihood of the columns alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.inference.variation.base import Filling, Variation
from egm_core.kernels.directions import Directions
from egm_core.model.points import Points
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.reduced.marginal import Marginal

# So many rows show how the normalisation answers a move, to a few per cent.
_ROWS_FOR_A_LEVEL = 120  # Where they only centre the effects.
_ROWS_FOR_A_FRAME = 400  # Where they centre and scale the map too.


class ReducedVariation(Variation):
    """The rows follow each move. An observation is a whole row, so a filling is that of rows."""

    blur = 100.0

    def __init__(self, fit: Fit, likelihood: Reduced) -> None:
        self.fit = fit
        self.origin = likelihood.phi(fit.theta)
        self._likelihood = likelihood

    def directions(self, filling: Filling | None = None) -> Directions:
        return self._likelihood.directions(self.origin, self.fit.penalty, robust=bool(filling))

    def unshrinking(self) -> Floats:
        robust = self.fit.design.options.standard_errors == "robust"
        root = self._likelihood.inverse_root(self.origin, self.fit.penalty, robust=robust)
        pull = self.fit.penalty * self._likelihood.penalty(self.origin)[1]
        return np.asarray(root @ pull @ root)

    @cached_property
    def _of_some_rows(self) -> Callable[[Floats], Fit]:
        fit = self.fit
        n_rows = fit.design.cells.shape[0]
        rows_set_the_frame = fit.law and not fit.design.task.reframe
        enough = _ROWS_FOR_A_FRAME if rows_set_the_frame else _ROWS_FOR_A_LEVEL
        if n_rows > enough:
            fit = fit.of_rows(np.sort(np.random.default_rng(0).permutation(n_rows)[:enough]))
        likelihood = fit.reduced
        towards = Towards(fit.estimates, False)
        if isinstance(likelihood, Marginal) and not rows_set_the_frame:
            rows = fit.theta[likelihood.shared :]
            return lambda phi: fit.at(
                np.append(phi[: likelihood.shared], rows), towards, law=likelihood.law(phi)
            )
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
        self._fit = fit
        self._likelihood = likelihood
        self._towards = towards
        self._first_logs = likelihood.rows(origin).log_likelihoods
        x, (mean, covariance, totals) = self._expected(origin)
        self._gaps = x.mean(axis=1) - mean, _covariance(x) - covariance, -totals

    def _expected(self, phi: Floats) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
        x, covariances, logs = self._likelihood.rows(phi)
        problem = self._likelihood.problem
        mean, covariance = self._likelihood.law(phi).of_all(problem.background, np.ones(len(logs)))
        within = np.average(covariances, axis=0, weights=np.exp(logs - self._first_logs))
        return x, (mean, covariance - within, self._likelihood.column_totals(phi))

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
