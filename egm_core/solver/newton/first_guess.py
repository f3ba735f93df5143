"""A first map and first effects for a small table."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.dense.groups import Grid, Groups
from egm_core.model.structure import Points, Structure
from egm_core.schema.specification import Geometry


def spectral_map(structure: Structure, grid: Grid, groups: Groups | None, unit: float) -> Points:
    """The weighted SVD of the log ratio of the counts to the model without a map."""
    points, p = structure.blank(), structure.dimensions
    logs = grid.offsets[None].copy()
    # A distance cannot stand in for a missing effect the way that an inner product can.
    every = structure.geometry is not Geometry.INNER_PRODUCT
    match_totals(structure, grid, logs, structure.blank(), unit, every_effect=every)
    logs = np.where(grid.observed, logs, -np.inf)
    expected = np.exp(logs + groups.spread(groups.shifts(logs)) if groups else logs)[0]
    prior = min(0.5, 0.25 * unit)
    by_copy = len(expected), structure.copies, -1
    ratios = np.log((grid.counts + prior) / (expected + prior)).reshape(by_copy).sum(axis=1)
    r, c = (grid.counts.reshape(by_copy).sum(axis=axes) + unit for axes in ((1, 2), (0, 1)))
    if structure.tied_coordinates:
        r = c = r + c
    r, c = r / r.sum(), c / c.sum()
    # What the effects will take up must not use up an axis.
    if structure.columns.free_effects:
        ratios -= r @ ratios
    if structure.rows.free_effects:
        ratios -= (ratios @ c)[:, None]
    r, c = np.sqrt(r), np.sqrt(c)
    if (basis := structure.rows.basis) is not None:
        ratios = basis @ (basis.T @ ratios)
    if (basis := structure.columns.basis) is not None:
        ratios = (ratios @ basis) @ basis.T
    weighted = ratios * r[:, None] * c
    if structure.tied_coordinates:
        strengths, vectors = np.linalg.eigh(weighted + weighted.T)
        strengths, left = np.abs(strengths[::-1][:p]) / 2, vectors.T[::-1][:p]
        right = left
    else:
        right = np.linalg.eigh(weighted.T @ weighted)[1].T[::-1][:p]
        left = right @ weighted.T
        strengths = np.linalg.norm(left, axis=1)
        left = left / np.maximum(strengths, 1e-300)[:, None]
    root = np.sqrt(strengths)[:, None]
    # Rare rows get wild scores, and exp() would make them wilder.
    points.x[0, : len(root)] = np.clip(root * left / r, -3, 3)
    points.y[0, : len(root), : len(c)] = np.clip(root * right / c, -3, 3)
    return points


def match_totals(
    structure: Structure,
    grid: Grid,
    logs: Floats,
    points: Points,
    unit: float,
    *,
    every_effect: bool = False,
) -> None:
    """Proportional fitting on the log scale, in place on `logs` and the points' effects."""
    sweep: list[tuple[tuple[int, ...], Floats]] = []
    if structure.columns.effects or every_effect:
        sweep.append(((1,), points.column_effects))
    if structure.rows.effects or every_effect:
        sweep.append(((2,), points.row_effects))
    if structure.has_level and not sweep:
        sweep.append(((1, 2), points.column_effects))
    complete = grid.observed.all()
    for axes, effects in sweep * (1 if complete else len(sweep)):
        seen = logs if complete else np.where(grid.observed, logs, -1e300)
        peak = seen.max(axis=axes, keepdims=True)
        fitted = np.exp(seen - peak).sum(axis=axes, keepdims=True)
        totals = grid.counts[None].sum(axis=axes, keepdims=True)
        totals[totals == 0] = 0.1 * unit
        shift = np.log(totals / fitted) - peak
        if not complete:
            shift[peak <= -1e300] = 0
        logs += shift
        effects += shift.reshape(len(logs), -1)
