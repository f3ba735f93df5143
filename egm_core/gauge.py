"""The moves that change the coordinates and leave every fitted value alone."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.model import Geometry
from egm_core.structure import Points, Structure


def principal_axes(
    structure: Structure, points: Points, row_weights: Floats, column_weights: Floats
) -> Points:
    """Centre, rotate and balance each start's map as far as the model allows.

    The result has the least weighted sum of squared coordinates among all equivalent maps, so
    with equal weights it is also the one that a penalty prefers. Weights are positive.
    """
    points = points.copy()
    if structure.dimensions == 0:
        return points
    x, y = points.x, points.y
    inner_product = structure.geometry is Geometry.INNER_PRODUCT
    shifts_rows, shifts_columns = _shifts(structure)
    if inner_product:
        if shifts_rows:
            centre = (x @ row_weights / row_weights.sum())[:, None]
            x -= centre.mT
            points.column_effects[...] += (centre @ y)[:, 0]
        if shifts_columns:
            centre = (y @ column_weights / column_weights.sum())[:, None]
            y -= centre.mT
            points.row_effects[...] += (centre @ x)[:, 0]
        if structure.tied_effects and shifts_rows:
            # The two shifts left a constant between the sides' effects.
            points.row_effects[...] = (points.row_effects + points.column_effects) / 2
            points.column_effects[...] = points.row_effects
    else:
        centre = (x @ row_weights + y @ column_weights) / (row_weights.sum() + column_weights.sum())
        x -= centre[..., None]
        y -= centre[..., None]

    moments = np.array([(x * row_weights) @ x.mT, (y * column_weights) @ y.mT])
    if _stretches(structure):
        x[...], y[...] = _split_evenly(x, y, moments)
    else:
        _, axes = np.linalg.eigh(moments[0] + moments[1])
        rotation = axes[..., ::-1].mT
        x[...], y[...] = rotation @ x, rotation @ y
    return points


def count_moves(structure: Structure) -> int:
    """How many independent moves of the coordinates there are."""
    p = structure.dimensions
    linear = p * p if _stretches(structure) else p * (p - 1) // 2
    if structure.geometry is not Geometry.INNER_PRODUCT:
        return linear + p
    shifts = sum(_shifts(structure))
    return linear + p * (min(shifts, 1) if structure.tied_coordinates else shifts)


def _stretches(structure: Structure) -> bool:
    """Whether X may be mapped by any invertible matrix, with Y making up for it."""
    return structure.geometry is Geometry.INNER_PRODUCT and not structure.tied_coordinates


def _shifts(structure: Structure) -> tuple[bool, bool]:
    """Whether an inner product's X, and its Y, may be shifted: the other side's effects pay."""
    if structure.tied:
        return structure.absorbs_squares, structure.absorbs_squares
    return structure.column_effects, structure.row_effects


def _split_evenly(x: Floats, y: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """Give each side the root of each singular value of the weighted X Y', never forming it."""
    variances, axes = np.linalg.eigh(moments)
    # Any invertible factors keep X Y' exactly, so rounding here can only blur the balance.
    variances = np.maximum(variances, 1e-16 * variances[..., -1:])
    row_factor, column_factor = np.sqrt(variances)[..., None] * axes.mT
    left, singular, right = np.linalg.svd(row_factor @ column_factor.mT)
    # An axis at the level of rounding error would be blown up by the division.
    usable = singular > 1e-14 * singular[:, :1]
    scale = (usable / np.sqrt(np.where(usable, singular, 1)))[..., None]
    return (scale * right @ column_factor) @ x, (scale * left.mT @ row_factor) @ y
