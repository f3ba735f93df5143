"""Count the parameters that the observed cells identify."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from egm_core.arrays import Floats, Mask
from egm_core.kernels.base import Kernel
from egm_core.kernels.chain import Chain, Hessian
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.dense.linear import dense_hessian, schur_complement
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.terms.covariates import CellCovariates

_MOST_PARAMETERS_AT_ONCE = 300  # Past this, it pays to eliminate the rows first, and to pivot.
_COSTLY = 10_000
_NUDGE = 1e-11  # It parts points that coincide, and leaves the order of the others.
_NO_SMOOTHING = 1e-100
# Smaller eigenvalues are rounding error.
_ZERO = 1e-12  # Of the largest diagonal entry.
_ZERO_IF_ELIMINATED = 1e-10  # Of that, once the rows are eliminated.
_ZERO_IN_A_ROW = 1e-11  # Of the largest eigenvalue in a row's own block.
_PIVOT_SLACK = 10  # A large matrix's pivots are quicker to find, and that much less exact.


class Identification(NamedTuple):
    identified: int
    nominal: int  # Free parameters less the moves that leave any table's fit alone.


def identify(
    problem: Problem, kernel: Kernel, theta: Floats, *, by_row: bool = False
) -> Identification:
    """`kernel` has the problem's solved form, and `theta` is the solution.

    With `by_row` no test rests on the count, and it is not worth a costly rank.
    """
    terms = kernel.predictor.terms
    cells = problem.cells
    nominal = sum(term.count(cells) for term in terms)
    observed = round(cells.weight * cells.n_observed)
    if all(term.count_is_rank(cells) for term in terms):
        return Identification(min(nominal, observed), nominal)
    if _is_effects_and_covariates(kernel.predictor):
        n_parts = len(np.unique(np.concatenate(problem.parts)))
        return Identification(nominal - n_parts + kernel.predictor.effects.n_layers, nominal)
    if not isinstance(kernel, DenseKernel) or (by_row and kernel.step_work(1) > _COSTLY):
        lost = sum(term.lost(cells, problem.parts) for term in terms)
        return Identification(min(nominal - lost, observed), nominal)
    return Identification(_rank(kernel, theta), nominal)


def _is_effects_and_covariates(predictor: Predictor) -> bool:
    """Then all that is lost is a constant in each part. A redundant covariate is left out."""
    effects = predictor.effects
    is_plain = effects.both_free and not effects.tied
    is_plain &= all(margin.blocks is None for margin in effects.margins)
    terms = (seat.term for seat in predictor.seats[1:] if seat.term.blocks)
    return is_plain and all(isinstance(term, CellCovariates) for term in terms)


def _rank(kernel: DenseKernel, theta: Floats) -> int:
    """Of the log rates' Jacobian J at a generic point, as that of J'J, which is far smaller."""
    layout = kernel.layout
    predictor = kernel.predictor
    noise = np.random.default_rng(0).normal(size=layout.size) * layout.spread
    ordered = predictor.map.rank_depends_on_order
    generic = theta + _NUDGE * noise if ordered else np.where(layout.spread > 0, noise, theta)
    predictor.map.to_common_units(predictor.coordinates(points := layout.expand(generic[None])))
    chain = Chain(predictor, points, kernel.grid, _NO_SMOOTHING)
    hessian = kernel.hessian(chain, kernel.observed[None].astype(float), None)
    scale = max(float(layout.pull(hessian.fisher, power=2).max(initial=0)), 1)
    rank = int((kernel.cells.sizes > 0).sum()) if kernel.groups else 0
    free = layout.stiffness == 0
    if layout.rows_are_private and layout.size > _MOST_PARAMETERS_AT_ONCE:
        roots, rows_rank = _pseudo_inverse_roots(hessian, free[layout.shared :])
        matrix = schur_complement(layout, hessian, roots)[0][0]
        free = free[: layout.shared]
        rank = rank + rows_rank
        zero = _ZERO_IF_ELIMINATED
    else:
        matrix = dense_hessian(layout, hessian)[0]
        zero = _ZERO
    matrix = matrix[np.ix_(free, free)]
    if len(matrix) > _MOST_PARAMETERS_AT_ONCE:
        return rank + int(dpstrf(matrix, tol=_PIVOT_SLACK * zero * scale)[2])
    return rank + int((np.linalg.eigvalsh(matrix) > zero * scale).sum())


def _pseudo_inverse_roots(hessian: Hessian, free: Mask) -> tuple[Floats, int]:
    """Of each row's own block, and the sum of their ranks."""
    _, slots, _, n = hessian.rows.shape
    free = free.reshape(-1, n).T
    first = slots - free.shape[1]
    blocks = hessian.rows[0, first:, first:].transpose(2, 0, 1) * free[:, None] * free[..., None]
    values, vectors = np.linalg.eigh(blocks)
    real = values > _ZERO_IN_A_ROW * np.maximum(values[:, -1:], 1)
    roots = (real / np.sqrt(np.where(real, values, 1)))[..., None] * vectors.mT
    return roots[None], int(real.sum())
