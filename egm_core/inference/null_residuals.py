"""What the model with no map leaves of the counts: the scores that a first axis would fit."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.linalg import LinearOperator

from egm_core.arrays import Floats, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.kernels.jacobian import Jacobian
from egm_core.model.cells import Cells
from egm_core.model.likelihoods import Counts
from egm_core.model.points import Points
from egm_core.solver.estimators.maximum_likelihood import MaximumLikelihood

_MOST_HELD_CELLS = 2_000_000  # Of a table whose zeros are not stored. They take 25 MB.
_HELD_FOR_A_COUNT = 4  # A larger table may have so many, and its memory still follows its counts.
_MOST_SCALINGS = 200  # One is exact without gaps, and about ten are usual with them.
_SCALED = 1e-9  # The relative change of a factor at which they have settled.


class NullResiduals(NamedTuple):
    """Over the problem's lines. They do not depend on the covariates of rows or columns."""

    scores: LinearOperator  # (rows, columns): under Poisson, each count less its mean.
    information: Points  # The sum over each line's cells: under Poisson, its total.
    entries: int  # The multiplications in a product with one vector.


def null_residuals(fit: Fit) -> NullResiduals:
    """A large sparse table has Poisson's whatever its likelihood, since those need no zeros."""
    problem = fit.design.problem
    predictor = problem.predictor
    cells = problem.cells
    has_only_effects = not any(seat.term.present for seat in predictor.further)
    is_independence = (
        problem.likelihood.loglinear and predictor.effects.both_free and not predictor.effects.tied
    )
    if cells.full and has_only_effects and (is_independence or cells.n_observed > _MOST_HELD_CELLS):
        return _of_independence(cells)
    return _of_refit(fit)


def _of_independence(cells: Cells) -> NullResiduals:
    """Within each pair of blocks the means have rank one, so they are never formed."""
    factors = _scaled_to_totals(cells)
    row_blocks = cells.rows.blocks
    column_blocks = cells.columns.blocks
    n_column_blocks = factors.rows.shape[1]
    n_panels = n_column_blocks * factors.columns.shape[1]

    i, block = np.nonzero(factors.rows)
    panels = row_blocks[i] * n_column_blocks + block
    left = csr_array((factors.rows[i, block], (i, panels)), (cells.shape[0], n_panels))
    j, block = np.nonzero(factors.columns)
    panels = block * n_column_blocks + column_blocks[j]
    right = csr_array((factors.columns[j, block], (panels, j)), (n_panels, cells.shape[1]))

    counts = cells.sparse(cells.counted, cells.counts)
    i, j = cells.listed
    means = factors.rows[i, column_blocks[j]] * factors.columns[j, row_blocks[i]]
    in_gaps = cells.sparse(cells.listed, means)
    scores = _operator(counts) + _operator(in_gaps) - _operator(left) @ _operator(right)
    totals = Points(cells.totals.sum(axis=1), cells.transposed.totals.sum(axis=1))
    return NullResiduals(scores, totals, counts.nnz + in_gaps.nnz + left.nnz + right.nnz)


def _operator(matrix: Any) -> LinearOperator:
    """SciPy's own would copy the matrix to transpose it."""
    return LinearOperator(matrix.shape, matrix.dot, matrix.T.dot, matrix.dot, float, matrix.T.dot)


def _scaled_to_totals(cells: Cells) -> Points:
    """Each line's factor in each block of the other side, by iterative proportional fitting."""
    row_factors: Floats = np.ones(cells.totals.shape)
    for _ in range(_MOST_SCALINGS):
        before = row_factors
        column_factors = _best_factors(cells.transposed, row_factors)
        row_factors = _best_factors(cells, column_factors)
        if np.allclose(row_factors, before, rtol=_SCALED, atol=0):
            break
    return Points(row_factors, column_factors)


def _best_factors(cells: Cells, column_factors: Floats) -> Floats:
    """The rows' that reproduce their totals, (rows, blocks of columns)."""
    panels = np.zeros((cells.totals.shape[1], column_factors.shape[1]))
    np.add.at(panels, cells.columns.blocks, column_factors)
    i, j = cells.listed
    in_gaps = cells.by_group(cells.listed, column_factors[j, cells.rows.blocks[i]])
    return ratio(cells.totals, panels.T[cells.rows.blocks] - in_gaps)


def _of_refit(fit: Fit) -> NullResiduals:
    """With the fit's own likelihood, offsets and cell covariates."""
    problem = fit.design.problem.with_dimensions(0)
    estimator = MaximumLikelihood(fit.design.options).for_replicates(problem)
    found = estimator.estimate(problem, fit.monitor.beside(estimator.options))

    jacobian = Jacobian(found.kernel, found.run.theta)
    shape = problem.cells.shape

    def shares() -> Iterator[Any]:
        """Sparse matrices that add up to the scores."""
        for band in jacobian.bands():
            fit.monitor.check_in()
            i, j, counts, logs = band.cells
            slopes = problem.likelihood.at(logs.copy(), Counts(counts)).slopes
            yield coo_array((-slopes, (i, j)), shape)

    information = Points(*map(np.zeros, shape))
    for band in jacobian.bands():
        fit.monitor.check_in()
        for totals, lines in zip(information, band.cells[:2], strict=True):
            totals += sums(lines, band.weights / problem.cells.weight, len(totals))
    entries = int(problem.cells.n_observed)
    if entries > max(_MOST_HELD_CELLS, _HELD_FOR_A_COUNT * len(problem.cells.counts)):
        return NullResiduals(_recomputed(shares, shape), information, entries)
    held = sum((share.tocsr() for share in shares()), csr_array(shape))
    return NullResiduals(_operator(held), information, entries)


def _recomputed(shares: Callable[[], Iterator[Any]], shape: tuple[int, int]) -> LinearOperator:
    """The sum of some matrices, which are made again for each product and never held together."""

    def forward(vectors: Floats) -> Any:
        return sum(share @ vectors for share in shares())

    def backward(vectors: Floats) -> Any:
        return sum(share.T @ vectors for share in shares())

    return LinearOperator(shape, forward, backward, forward, float, backward)
