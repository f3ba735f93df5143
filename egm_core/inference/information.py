"""The information matrix, split into directions of known variance and directions of none."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from egm_core.arrays import Floats, Indices
from egm_core.fitted.fit import Fit
from egm_core.kernels.base import FINAL_SMOOTHING, Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.dense.linear import dense_hessian
from egm_core.kernels.swept.kernel import LEAST_SMOOTHING, SweptKernel
from egm_core.kernels.swept.preconditioner import preconditioner
from egm_core.model.terms.effects import NAMES

# Each of the two takes about ten seconds: the eigenvectors, and the sweeps for the differences.
_MOST_PARAMETERS, _MOST_WORK = 2_500, 1e7
_EMPTY = 1e-13  # A diagonal entry below this share of the largest is rounding error.
_FLAT, _FLAT_BY_DIFFERENCES = 1e-10, 1e-7  # Eigenvalues, at a diagonal of ones, that are.
_CENTRAL_STEP, _FORWARD_STEP = 1e-4, 1e-6  # Each leaves about the least error in its difference.
# A variance's error is the square of the solution's. Scores of iterations reach this.
_SOLVED, _MOST_ITERATIONS = 1e-4, 500


class Directions(NamedTuple):
    sampled: Floats  # (rank, parameters). Their outer products add up to the covariance.
    flat: Floats  # Those along which the fit does not change.


def directions(fit: Fit) -> Directions | None:
    """None if the table is too large."""
    kernel, stage = fit.kernel, Stage(fit.penalty, FINAL_SMOOTHING)
    layout, free = kernel.layout, np.flatnonzero(kernel.layout.stiffness == 0)
    if len(free) > _MOST_PARAMETERS:
        return None
    affordable = kernel.predictor.convex and len(free) * kernel.step_work(1) <= _MOST_WORK
    if isinstance(kernel, DenseKernel):
        at = kernel.evaluate(fit.theta[None].copy(), stage)
        matrix = dense_hessian(layout, kernel.derivatives(at, stage, expected=True)[1])[0]
        matrix, flat = matrix[np.ix_(free, free)], _FLAT
    elif isinstance(kernel, SweptKernel) and affordable:
        matrix, flat = _by_differences(kernel, fit.theta, free), _FLAT_BY_DIFFERENCES
    else:
        return None
    matrix += np.diag(kernel.ridge(stage)[free])
    diagonal, largest = matrix.diagonal(), matrix.diagonal().max(initial=0)
    scale = np.sqrt(np.where(diagonal > _EMPTY * largest, diagonal, max(largest, 1)))
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    every, real = np.zeros((len(free), layout.size)), values > flat
    every[:, free] = vectors.T / scale
    sampled = every[real] / np.sqrt(values[real, None])
    if len(fixed := _fixed_totals(fit)) and real.any():
        # Conditioning on a total takes away the variance of the effect that would follow it.
        basis = np.linalg.qr(sampled[:, free] @ matrix @ fixed[:, free].T).Q
        sampled -= basis @ (basis.T @ sampled)
    return Directions(sampled, every[~real])


def shared_directions(fit: Fit) -> Floats:
    """As `sampled`, on a table of any size, but right only for the further terms' parameters.

    Each column of the inverse that belongs to one of those is found by conjugate gradients.
    """
    layout, own = fit.kernel.layout, np.zeros(fit.kernel.layout.size, dtype=bool)
    for seat in layout.predictor.further:
        for block in seat.term.blocks:
            own[layout.slices[block.name]] = True
    if not len(wanted := np.flatnonzero(own & (layout.stiffness == 0))):
        return np.zeros((0, layout.size))
    kernel, stage = (
        SweptKernel(fit.kernel.problem, fit.monitor),
        Stage(fit.penalty, LEAST_SMOOTHING),
    )
    at, shape = kernel.evaluate(fit.theta, stage, curvature=True), (layout.size, layout.size)

    def times(move: Floats) -> Floats:
        step = _FORWARD_STEP / (np.abs(move).max() or 1)
        return np.asarray(
            (kernel.evaluate(at.theta + step * move, stage).gradient - at.gradient) / step
        )

    hessian = LinearOperator(shape, times, dtype=float)
    guess = LinearOperator(shape, preconditioner(kernel, at, stage, fit.monitor.crew), dtype=float)
    columns = np.empty((len(wanted), layout.size))
    for column, k in zip(columns, wanted, strict=True):
        unit = np.eye(1, layout.size, int(k))[0]
        column[:], failed = cg(hessian, unit, rtol=_SOLVED, maxiter=_MOST_ITERATIONS, M=guess)
        if failed:
            return columns[:0]
    values, vectors = np.linalg.eigh(columns[:, wanted])
    return np.asarray((vectors / np.sqrt(values)).T @ columns) if values.min() > 0 else columns[:0]


def _by_differences(kernel: SweptKernel, theta: Floats, free: Indices) -> Floats:
    """Where the log rates are linear in the parameters, the Hessian is Fisher's information."""
    matrix = np.empty((len(free), len(free)))
    for row, k in zip(matrix, free, strict=True):
        move = _CENTRAL_STEP * (np.arange(len(theta)) == k)
        ahead, behind = (kernel.evaluate(theta + own, Stage(0.0)).gradient for own in (move, -move))
        row[:] = (ahead - behind)[free] / (2 * _CENTRAL_STEP)
    return (matrix + matrix.T) / 2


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
