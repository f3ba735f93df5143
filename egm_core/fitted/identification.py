"""Count the parameters that the observed cells identify."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.base import Problem
from egm_core.kernels.dense.kernel import DenseProblem
from egm_core.kernels.dense.linear import dense_hessian, schur_complement
from egm_core.model.design import Design
from egm_core.model.gauge import count_moves
from egm_core.model.geometry import Derivatives
from egm_core.schema.specification import Geometry

_MOST_PARAMETERS_AT_ONCE = 600


class Identification(NamedTuple):
    identified: int
    nominal: int  # Free parameters less the moves that leave any table's fit alone.


def identify(
    design: Design, problem: Problem, theta: Floats, parts: tuple[Indices, Indices]
) -> Identification:
    structure, cells = problem.structure, design.cells
    nominal, observed = nominal_count(design), round(cells.weight * cells.sizes.sum())
    plain = structure.rows.plain and structure.columns.plain and not structure.tied
    if plain and structure.geometry is Geometry.INNER_PRODUCT and cells.complete:
        return Identification(min(nominal, observed), nominal)
    if not isinstance(problem, DenseProblem):
        return Identification(min(nominal - _evident_losses(design, parts), observed), nominal)
    layout = problem.layout
    # In one dimension a distance is piecewise linear, so its rank depends on the points' order.
    ordered = structure.geometry is Geometry.DISTANCE and structure.dimensions == 1
    noise = np.random.default_rng(0).normal(size=layout.size) * layout.spread
    generic = theta + 1e-11 * noise if ordered else np.where(layout.spread > 0, noise, theta)
    if structure.geometry is Geometry.INNER_PRODUCT and structure.fixes_points:
        # The units of known scores leave the rank alone, but could take it past the tolerance.
        for side in (layout.x, layout.y):
            values = generic[side].reshape(structure.dimensions, -1)
            known = layout.stiffness[side].reshape(values.shape) > 0
            units = np.abs(values * known).max(axis=1, keepdims=True)
            np.divide(values, units, out=values, where=known & (units > 0))
    return Identification(_rank(problem, generic), nominal)


def nominal_count(design: Design) -> int:
    structure, cells = design.structure.simplest(), design.cells
    sides = list(zip((structure.rows, structure.columns), design.axes, strict=True))
    count = -count_moves(structure)
    for margin, axis in sides[structure.tied_coordinates :]:
        known = 0 if margin.fixed is None else (~np.isnan(margin.fixed[1:])).sum()
        count += min(axis.has_point.sum(), margin.span) * structure.dimensions - known
    for margin, axis in sides[structure.tied_effects :]:
        known = 0 if margin.fixed is None else (~np.isnan(margin.fixed[0])).sum()
        count += axis.has_effect.sum() * margin.effects - known
    free = [margin.free_effects for margin, _ in sides]
    if all(free) and not structure.tied_effects:
        # A constant can pass between the two sides' effects in each pair of blocks.
        pairs = np.zeros((structure.rows.n_blocks, structure.columns.n_blocks), dtype=bool)
        np.logical_or.at(pairs, cells.rows.blocks, design.axes[0].has_effect)
        count -= pairs.sum()
    return int(count + (structure.main_effect and not any(free)))


def _rank(problem: DenseProblem, theta: Floats) -> int:
    """The rank of the log rates' Jacobian J, as that of J'J, which is far smaller."""
    layout, weights = problem.layout, problem.grid.observed[None].astype(float)
    derivatives = problem.interaction.derivatives(
        layout.expand(theta[None]), weights, 0 * weights, 1e-100
    )
    scale = max(float(layout.pull(derivatives.fisher, power=2).max(initial=0)), 1)
    rank = 0
    if problem.groups:
        derivatives = problem.groups.minimised_out(derivatives, problem.cells.sizes)
        rank = int((problem.cells.sizes > 0).sum())
    free = layout.stiffness == 0
    if layout.rows_are_private and layout.size > _MOST_PARAMETERS_AT_ONCE:
        roots, own = _pseudo_inverse_roots(derivatives, free[layout.shared :])
        matrix, free = schur_complement(layout, derivatives, roots)[0][0], free[: layout.shared]
        rank, scale = rank + own, 100 * scale
    else:
        matrix = dense_hessian(layout, derivatives)[0]
    return rank + int((np.linalg.eigvalsh(matrix[np.ix_(free, free)]) > 1e-12 * scale).sum())


def _pseudo_inverse_roots(derivatives: Derivatives, free: np.ndarray) -> tuple[Floats, int]:
    """Of each row's own block, and the sum of their ranks."""
    _, q, _, n = derivatives.rows.shape
    free = free.reshape(-1, n).T
    first = q - free.shape[1]
    blocks = (
        derivatives.rows[0, first:, first:].transpose(2, 0, 1) * free[:, None] * free[..., None]
    )
    values, vectors = np.linalg.eigh(blocks)
    real = values > 1e-11 * np.maximum(values[:, -1:], 1)
    return ((real / np.sqrt(np.where(real, values, 1)))[..., None] * vectors.mT)[None], int(
        real.sum()
    )


def _evident_losses(design: Design, parts: tuple[Indices, Indices]) -> int:
    """On a large table: points with fewer cells than parameters, and parts that move apart."""
    structure, cells = design.structure.simplest(), design.cells
    p, count = structure.dimensions, 1 + max(side.max() for side in parts)
    big = np.minimum(*(np.bincount(side, minlength=count) for side in parts)) > p
    moves = count_moves(structure) + (structure.both_effects and not structure.tied_effects)
    lost = max(int(big.sum()) - 1, 0) * moves
    for margin, view in ((structure.rows, cells), (structure.columns, cells.transposed)):
        if not structure.tied and margin.basis is None:
            own = p if margin.fixed is None else np.isnan(margin.fixed[1:]).sum(axis=0)
            spare = view.sizes.sum(axis=1) - margin.effects * (view.sizes > 0).sum(axis=1)
            lost += int(np.maximum(own - spare, 0).sum())
    if structure.columns.blocks is not None and structure.geometry is not Geometry.INNER_PRODUCT:
        # A column that is alone in its block has nothing to be compared with.
        lost += (
            p
            * int((np.bincount(cells.columns.blocks) == 1).sum())
            * (structure.columns.fixed is None)
        )
    return lost
