"""The information matrix, split into directions of known variance and directions of none."""

from typing import NamedTuple

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING, Stage
from egm_core.kernels.dense.kernel import DenseProblem
from egm_core.kernels.dense.linear import dense_hessian
from egm_core.kernels.swept.kernel import SweptProblem

_MOST_PARAMETERS = 2_500
_MOST_WORK = 1e7


class Directions(NamedTuple):
    sampled: Floats  # (rank, parameters). Their outer products add up to the covariance.
    flat: Floats  # Those along which the fit does not change.


def directions(fit: Restored) -> Directions | None:
    """None if the table is too large."""
    problem = fit.method.problem
    layout, stage = problem.layout, Stage(fit.result.penalty, FINAL_SMOOTHING)
    free = np.flatnonzero(layout.stiffness == 0)
    if len(free) > _MOST_PARAMETERS:
        return None
    if isinstance(problem, DenseProblem):
        at = problem.evaluate(fit.theta[None].copy(), stage)
        # With no residuals the Hessian is Fisher's information.
        matrix = dense_hessian(
            layout, problem.derivatives(at._replace(residuals=0 * at.residuals), stage)[1]
        )[0]
        matrix = matrix[np.ix_(free, free)]
    elif len(free) * problem.step_work(1) <= _MOST_WORK and problem.structure.convex:
        matrix = _by_differences(problem, fit.theta, free)
    else:
        return None
    matrix += np.diag(problem.ridge(stage)[free])
    diagonal = matrix.diagonal()
    scale = np.sqrt(
        np.where(
            diagonal > 1e-13 * diagonal.max(initial=0), diagonal, max(diagonal.max(initial=0), 1)
        )
    )
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    real = values > (1e-10 if isinstance(problem, DenseProblem) else 1e-7)
    every = np.zeros((len(free), layout.size))
    every[:, free] = vectors.T / scale
    sampled = every[real] / np.sqrt(values[real, None])
    if len(fixed := _fixed_totals(fit)) and real.any():
        # Conditioning on a total takes away the variance of the effect that would follow it.
        basis = np.linalg.qr(sampled[:, free] @ matrix @ fixed[:, free].T).Q
        sampled -= basis @ (basis.T @ sampled)
    return Directions(sampled, every[~real])


def _by_differences(problem: SweptProblem, theta: Floats, free: np.ndarray) -> Floats:
    """Where the log rates are linear in the parameters, the Hessian is Fisher's information."""
    matrix, step = np.empty((len(free), len(free))), 1e-4
    for row, k in zip(matrix, free, strict=True):
        move = step * (np.arange(len(theta)) == k)
        ahead, behind = (
            problem.evaluate(theta + sign * move, Stage(0.0)).gradient for sign in (1, -1)
        )
        row[:] = (ahead - behind)[free] / (2 * step)
    return (matrix + matrix.T) / 2


def _fixed_totals(fit: Restored) -> Floats:
    """For each total that the sampling fixed, the move of the parameters that would scale it."""
    design, layout = fit.design, fit.method.problem.layout
    sampling, structure = design.options.sampling, layout.structure
    if sampling == "multinomial" and not layout.profiled:
        points = structure.blank()
        (points.row_effects if structure.rows.free_effects else points.column_effects)[...] = 1
        if structure.tied_effects:
            points.row_effects[...] = points.column_effects[...] = 0.5
        return np.asarray(layout.pack(points, change=True))
    if sampling not in ("rows", "columns"):
        return np.zeros((0, layout.size))
    side = (sampling == "columns") != design.transposed
    effects = (layout.row_effects, layout.column_effects)[side]
    moves = np.eye(effects.stop - effects.start, layout.size, effects.start)
    return np.asarray(moves[design.axes[side].has_effect.T.ravel()] if len(moves) else moves)
