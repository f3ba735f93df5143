"""Whether a map's last axis is more than noise.

Noise alone gives an axis that gains about (sqrt(rows) + sqrt(columns))^2 in deviance, whatever the
total. So the pattern that the smaller fit leaves is set against those of tables drawn from it.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh
from scipy.sparse.linalg import LinearOperator, eigsh, lsmr

from egm_core.arrays import Floats, ratio
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import Simulator, dispersions, may_be_misfit, model_noise
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Jacobian
from egm_core.kernels.observed import joined, sampled_cells
from egm_core.model.cells import Places
from egm_core.schema.uncertainty import AxisTest, Noise
from egm_core.solver.estimators import Estimate

_TABLES = 99  # To beat them all is a test at 1%.
_FEWEST_TABLES = 9  # They show the spread of the noise's patterns well enough for the next rule.
_PLAINLY_BEYOND = 10  # Standard deviations above their mean. No further table would reach that.
_DENSE_SHARE = 0.08  # With more of its cells, a matrix's dense products are the quicker.
_ENOUGH_CELLS = 1_000_000  # Of a larger table, some rows are taken.
# Times a single count's square, it is added to each variance. Otherwise one count in a cell that
# expects next to none would be the strongest pattern.
_VARIANCE_FLOOR = 0.25
_SOFT_LIMIT = 2.0  # Of a residual. A pattern lies in many cells, and one wild cell is none.
_LEAST_RATIO = 0.01  # Of a count to its mean. A zero has no log.
_TOLERANCE = 1e-3  # Of the projection and of the eigenvalue. The patterns vary by several per cent.
_LARGEST_DENSE = 100  # Past this, Lanczos's iteration finds an eigenvalue sooner.
_MOST_FACTORED = 400  # Parameters. Factoring so many costs less than iterating on nine tables.


def last_axis(fit: Fit, smaller: Estimate, noise: Noise, df: int) -> AxisTest:
    """The noise is that of the fit with the axis, since the smaller fit's would absorb it."""
    if not may_be_misfit(noise, df):
        return _test(fit, smaller, noise)
    if noise.df and (test := _test(fit, smaller, noise)).is_real:
        return test
    problem = fit.design.problem
    test = _test(fit, smaller, model_noise(problem.likelihood))
    test.assumes_poisson = problem.likelihood.loglinear and problem.can_clump
    return test


def _test(fit: Fit, smaller: Estimate, noise: Noise) -> AxisTest:
    patterns = _Patterns(fit, smaller, noise)
    observed = patterns.observed()
    simulated = []
    for pattern in islice(patterns.simulated(), _TABLES):
        fit.monitor.check_in()
        simulated.append(pattern)
        is_plain = observed > np.mean(simulated) + _PLAINLY_BEYOND * np.std(simulated)
        if pattern >= observed or (len(simulated) >= _FEWEST_TABLES and is_plain):
            break
    return AxisTest(
        is_real=bool(observed > max(simulated)),
        deviance_without=2 * smaller.run.half_deviance,
        pattern=observed,
        noise_pattern=max(simulated),
        tables=len(simulated),
        assumes_poisson=False,
    )


class _Patterns:
    """The strength of the axis that a table's residuals from the smaller fit would give."""

    def __init__(self, fit: Fit, smaller: Estimate, noise: Noise) -> None:
        problem = smaller.kernel.problem
        jacobian = Jacobian(smaller.kernel, smaller.run.theta)
        share = _ENOUGH_CELLS / problem.cells.n_observed
        cells = joined(list(sampled_cells(problem.cells, jacobian.parameters, share)))
        if fit.design.task.symmetric:
            cells = cells.only(cells.i < cells.j)
        self._root_weights = np.sqrt(problem.cells.case_weights[cells.i])
        self._cells = cells.unweighted(problem.cells.case_weights)
        self._problem = problem
        self._noise = noise
        self._map = fit.kernel.predictor.map
        self._seed = fit.design.options.seed
        self._simulator = Simulator(problem.likelihood, noise)
        self._is_studentised = bool(noise.df or problem.likelihood.estimated)

        band = jacobian.band(cells)
        slopes = sparse.hstack([band.slopes @ jacobian.to_slots[:, jacobian.free], band.groups.T])
        weighted = sparse.diags_array(np.sqrt(band.weights)) @ slopes
        lengths = np.sqrt(weighted.power(2).sum(axis=0))
        self._slopes = (weighted @ sparse.diags_array(ratio(np.ones(1), lengths))).tocsr()

        logs = self._cells.logs
        variances = problem.likelihood.variances(logs)
        noisy = variances * dispersions(noise, problem.likelihood, problem.likelihood.means(logs))
        self._scales = np.sqrt(ratio(variances, noisy + _VARIANCE_FLOOR * noise.linear**2))

    def observed(self) -> float:
        return self._strength(self._cells.counts)

    def simulated(self) -> Iterator[float]:
        cells = self._cells
        random = np.random.default_rng(self._seed)
        means = self._problem.likelihood.means(cells.logs)
        fixed = None
        if self._problem.has_single_choices:
            groups = self._problem.cells.groups(Places(cells.i, cells.j))
            fixed = np.unique(groups, return_inverse=True)[1]
        while True:
            yield self._strength(self._simulator.draw(means, cells.counts, fixed, random))

    def _strength(self, counts: Floats) -> float:
        """Projecting off the slopes stands in for a refit."""
        cells = self._cells
        residuals = self._problem.likelihood.pearson(cells.logs, self._evened(counts))
        weighted = residuals * self._root_weights
        fitted = self._slopes @ self._least_squares(weighted)
        residuals -= fitted / self._root_weights
        residuals = _SOFT_LIMIT * np.tanh(residuals * self._scales / _SOFT_LIMIT)
        residuals *= self._root_weights
        if self._is_studentised:  # An estimated noise is too small by what the axis took from it.
            residuals /= np.sqrt(np.mean(residuals**2)) or 1
        return self._first_axis(self._as_matrix(residuals))

    def _as_matrix(self, values: Floats) -> Any:
        """With 0 for the cells that were not observed or not sampled."""
        places = self._cells.i, self._cells.j
        shape = self._problem.cells.shape
        if len(values) < _DENSE_SHARE * shape[0] * shape[1]:
            return sparse.csr_array((values, places), shape)
        matrix = np.zeros(shape)
        matrix[places] = values
        return matrix

    def _least_squares(self, values: Floats) -> Any:
        """The parameters whose slopes come nearest to these."""
        if self._slopes.shape[1] > _MOST_FACTORED:
            return lsmr(self._slopes, values, atol=_TOLERANCE, btol=0)[0]
        return self._inverse_root @ (values @ self._slopes) @ self._inverse_root

    @cached_property
    def _inverse_root(self) -> Floats:
        products = (self._slopes.T @ self._slopes).toarray()
        return Directions.of(products, np.ones(len(products), dtype=bool)).sampled

    def _evened(self, counts: Floats) -> Floats:
        """Where noise grows with the mean, on a log scale, on which a strong axis has rank one."""
        noise = self._noise
        if not (noise.quadratic > 0 and self._problem.likelihood.loglinear):
            return counts
        means = self._problem.likelihood.means(self._cells.logs)
        reach = means + noise.linear / noise.quadratic
        ratios = np.maximum(1 + ratio(counts - means, reach), _LEAST_RATIO)
        return np.asarray(means + reach * np.log(ratios))

    def _first_axis(self, matrix: Any) -> float:
        """Among the axes that the map's ties, covariates and layers allow."""
        rows, columns = (restriction.basis for restriction in self._map.restrictions)
        if rows is not None:
            matrix = rows.T @ matrix
        # Where each layer scales the axis, their patterns could cancel. So they lie side by side.
        if columns is not None and self._map.rotates:
            matrix = matrix @ columns
        if self._map.tied and self._map.rotates:
            symmetric = (matrix + matrix.T) / 2
            return _largest_eigenvalue(symmetric, None)
        tall = matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T
        return float(max(_largest_eigenvalue(tall.T, tall), 0) ** 0.5)


def _largest_eigenvalue(left: Any, right: Any) -> float:
    """Of a symmetric matrix: `left`, or its product with `right`."""
    size = left.shape[0]
    if size <= _LARGEST_DENSE:
        product = left if right is None else left @ right
        dense = product if isinstance(product, np.ndarray) else product.toarray()
        return float(eigvalsh(dense, subset_by_index=(size - 1, size - 1), check_finite=False)[0])

    def times(vector: Floats) -> Any:
        return left @ (vector if right is None else right @ vector)

    start = np.random.default_rng(0).normal(size=size)
    if not times(start).any():
        return 0.0
    operator = LinearOperator((size, size), times, dtype=float)
    return float(eigsh(operator, 1, which="LA", v0=start, tol=_TOLERANCE)[0][0])
