"""A few rows that stand for all those of a reduced fit, and follow a move of its columns.

The normalisation sees the rows only through their mean effect and their points' moments.
"""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices, ratio
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards, weighed_totals
from egm_core.kernels.groups import groups_of
from egm_core.model.law import COARSEST_SPACING, Law
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, SIDES, Points
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.reduced.marginal import Marginal

_ROWS = 120  # So many show how the mean effect answers a move, to a few per cent.
_ROWS_FOR_GAPS = 1_500  # More, times the share of unanswered blocks, to show who answered which.
_EVENLY = 0.15  # This share is chosen whatever the weights, of which one row may have nearly all.
_PATTERNS = 1_000  # So many show how the posteriors' spread does.


def stand_ins_for(fit: Fit, likelihood: Reduced) -> "StandIns":
    if not isinstance(likelihood, Marginal):
        return _ByTotals(fit, likelihood)
    return (StandIns if fit.design.task.reframe else _ByTheLaw)(fit, likelihood)


class StandIns:
    """They stay where they are, since the law sets the frame."""

    def __init__(self, whole: Fit, likelihood: Reduced) -> None:
        self.likelihood = likelihood
        self.origin = likelihood.phi(whole.theta)
        n_rows = whole.design.cells.shape[0]
        self._all_points = whole.theta[likelihood.shared :].reshape(whole.dimensions, n_rows)
        rows, self._shares = _spread_over(whole, self._all_points)
        self.fit = whole.of_rows(rows) if len(rows) < n_rows else whole
        self.points = self._all_points[:, rows]
        # Each row weighs as much as those that it stands for, and each column as in the whole.
        own = Points(*(weighed_totals(self.fit.design, side) for side in SIDES))
        self._extra_totals = Points(
            own.rows * (ratio(self._shares, self.fit.weights.rows) - 1),
            weighed_totals(whole.design, COLUMNS) - own.columns,
        )

    def at(self, move: Floats) -> Fit:
        law = self.likelihood.law(self.origin + move)
        points, more_totals = self._followers(move, law)
        extra = self._extra_totals._replace(columns=self._extra_totals.columns + more_totals)
        theta = np.append((self.origin + move)[: self.likelihood.shared], points)
        return self.fit.at(theta, Towards(self.fit.estimates, False, extra), law=law)

    def _followers(self, move: Floats, law: Law | None) -> tuple[Floats, Floats | float]:
        """The rows' points, (dimensions, rows), and the change in the columns' totals."""
        return self.points, 0.0

    def channels(self, by_row: Floats, by_column: Floats) -> Floats:
        """(any, phi): gradients whose span has all that the following does to some sums.

        Those are the sums of the points times each of `by_row`, (any, rows), and of the columns'
        totals times each of `by_column`, (any, columns).
        """
        return np.zeros((0, len(self.origin)))


def _spread_over(whole: Fit, points: Floats) -> tuple[Indices, Floats]:
    """Rows at even steps of weight, by length and then by point, and the share that each has."""
    weights = whole.weights.rows
    sizes = whole.design.cells.sizes
    count = _ROWS + int(_ROWS_FOR_GAPS * np.mean(sizes == 0))
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    order = np.lexsort([points.sum(axis=0), sizes.sum(axis=1)])
    chances = (1 - _EVENLY) * weights + _EVENLY / len(weights)
    places = chances[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)
    rows, times = np.unique(order[places], return_counts=True)
    shares = times * weights[rows] / chances[rows]
    return rows, shares / shares.sum()


def chances_in(fit: Fit) -> Floats:
    """(rows, columns): of each column within its block, or 0 if that was not answered."""
    cells = fit.design.cells
    grid = Grid(*(slice(0, size) for size in cells.shape))
    logs = fit.parameters.log_rates(grid) - cells.log_weights
    return np.exp(np.where(cells.observed(grid.rows), logs, -np.inf))


class _ByTotals(StandIns):
    """Of a conditional fit. Each row keeps the total that it expects."""

    @cached_property
    def _slopes(self) -> Floats:
        """(rows, phi): of their points."""
        cells = self.fit.design.cells
        chances = chances_in(self.fit)
        blocks = groups_of(chances[:1], cells.columns.blocks, cells.totals.shape[1])
        scores = self.likelihood.columns(self.origin)[0, 1]
        deviations = scores - blocks.spread(blocks.add_up(chances * scores))
        information = (chances * deviations**2).sum(axis=1, keepdims=True)
        slots = np.zeros((len(deviations), *self.likelihood.layout.columns.shape))
        slots[:, 0] = -ratio(chances * deviations, information)
        return self.likelihood.pulled(slots)

    def _followers(self, move: Floats, law: Law | None) -> tuple[Floats, Floats | float]:
        return self.points + self._slopes @ move, 0.0

    def channels(self, by_row: Floats, by_column: Floats) -> Floats:
        return by_row @ self._slopes


class _ByTheLaw(StandIns):
    """A sample that gave other estimates had other rows, and those set the map's centre and scale.

    At any maximum, the posterior means have the law's mean, and its covariance less their own.
    """

    def __init__(self, whole: Fit, likelihood: Marginal) -> None:
        super().__init__(whole, likelihood)
        assert whole.law
        self._whole = whole
        sample = likelihood.sample(_PATTERNS)
        self._uncertainty = sample.uncertainty(self.origin)
        # A smooth function's mean over a whole law needs no fine grid.
        is_smooth = not (whole.law.populations or whole.kernel.predictor.kinked)
        self._of_sample = sample.with_nodes(COARSEST_SPACING) if is_smooth else sample
        mean, covariance = _moments(self.points, self._shares)
        self._standard = np.linalg.pinv(_root(covariance)) @ (self.points - mean[:, None])
        found = *_moments(self._all_points, whole.weights.rows), np.zeros(1)
        expected = self._expected(0 * self.origin, whole.law)
        self._gaps = list(map(np.subtract, found, expected))

    def _expected(self, move: Floats, law: Law) -> tuple[Floats, Floats, Floats]:
        """The mean and the covariance of the posterior means, and the columns' totals."""
        whole = self._whole
        mean, covariance = law.of_all(whole.design.problem.background, whole.weights.rows)
        within, slopes = self._uncertainty
        covariance = covariance - law.root.T @ (within + slopes @ move) @ law.root
        return mean, covariance, self._of_sample.column_totals(self.origin + move)

    def _followers(self, move: Floats, law: Law | None) -> tuple[Floats, Floats | float]:
        assert law
        mean, covariance, totals = map(np.add, self._expected(move, law), self._gaps)
        return mean[:, None] + _root(covariance) @ self._standard, totals

    def channels(self, by_row: Floats, by_column: Floats) -> Floats:
        within, slopes = self._uncertainty
        of_totals = self._of_sample.total_slopes(self.origin, by_column)
        return np.vstack([slopes[np.triu_indices(len(within))], of_totals])


def _moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return points @ weights, np.atleast_2d(np.cov(points, aweights=weights, bias=True))


def _root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(values.clip(0)) @ vectors.T)
