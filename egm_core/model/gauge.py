"""The moves that change the coordinates and leave every fitted value alone."""

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.model.structure import Margin, Points, Structure
from egm_core.schema.specification import Geometry


def principal_axes(
    structure: Structure, points: Points, row_weights: Floats, column_weights: Floats
) -> Points:
    """Centre, rotate and balance each start's map as far as the model allows.

    The result has the least weighted sum of squared coordinates among all equivalent maps, so
    with equal weights it is also the one that a penalty prefers. Weights are positive. Effects
    that the solver minimises out are not kept up to date.
    """
    points = points.copy()
    if structure.dimensions == 0:
        return points
    x, y = points.x, points.y
    if (copies := structure.copies) > 1:
        column_weights = np.tile(column_weights / copies, copies)
    if structure.geometry is Geometry.INNER_PRODUCT:
        _centre_each_side(structure, points, row_weights, column_weights)
    elif not structure.fixes_points:
        centre = (x @ row_weights + y @ column_weights) / (row_weights.sum() + column_weights.sum())
        x -= centre[..., None]
        y -= centre[..., None]
    if structure.fixes_points:
        return points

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
    p, margins = structure.dimensions, (structure.rows, structure.columns)
    # Each fixed coordinate uses up one of the moves that would have changed it.
    blocked = p * p if _stretches(structure) else p * (p - 1) // 2
    untouched = 0
    if structure.geometry is not Geometry.INNER_PRODUCT or structure.tied_coordinates:
        blocked += p * (
            structure.geometry is not Geometry.INNER_PRODUCT or structure.absorbs_squares
        )
    else:
        for margin, paid in zip(margins, _shifts_are_paid(structure), strict=True):
            blocked += p * margin.shifts * (paid and margin.fixes_points)
            untouched += p * margin.shifts * (paid and not margin.fixes_points)
    fixed = sum(
        int((~np.isnan(margin.fixed[1:])).sum())
        for margin in margins[structure.tied_coordinates :]
        if margin.fixed is not None
    )
    return untouched + max(blocked - fixed, 0)


def _stretches(structure: Structure) -> bool:
    """Whether X may be mapped by any invertible matrix, with Y making up for it."""
    return structure.geometry is Geometry.INNER_PRODUCT and not structure.tied_coordinates


def _shifts_are_paid(structure: Structure) -> tuple[bool, bool]:
    """Whether the other side's effects can pay for a shift of an inner product's X, and its Y."""
    if structure.tied:
        return structure.absorbs_squares, structure.absorbs_squares
    return structure.columns.free_effects, structure.rows.free_effects


def _centre_each_side(structure: Structure, points: Points, r: Floats, c: Floats) -> None:
    rows, columns = structure.rows, structure.columns
    x, y = points.x, points.y
    paid = _shifts_are_paid(structure)

    def blocks(margin: Margin, copies: int = 1) -> Indices | None:
        """Blocks shift apart, unless a tie or covariates hold them together."""
        if margin.blocks is None or margin.basis is not None or structure.tied:
            return None
        return np.tile(margin.blocks, copies)

    if paid[0] and not rows.fixes_points:
        centres = _centre(x, r, blocks(rows), rows.n_blocks)
        by_copy = y.reshape(*y.shape[:2], structure.copies, -1)
        points.column_effects[...] += (centres[..., None] * by_copy).sum(axis=1).reshape(len(y), -1)
    if paid[1] and not columns.fixes_points:
        centres = _centre(y, c, blocks(columns, structure.copies), columns.n_blocks)
        points.row_effects[...] += (centres[..., :1].mT @ x)[:, 0]
    if structure.tied_effects and paid[0]:
        # The two shifts left a constant between the sides' effects.
        points.row_effects[...] = (points.row_effects + points.column_effects) / 2
        points.column_effects[...] = points.row_effects


def _centre(side: Floats, weights: Floats, blocks: Indices | None, n_blocks: int) -> Floats:
    """Subtract each block's weighted mean in place, and return them: (starts, axes, blocks)."""
    if blocks is None:
        centres: Floats = (side @ weights / weights.sum())[..., None]
        side -= centres
        return centres
    shares = weights / sums(blocks, weights, n_blocks)[blocks]
    centres = np.array(
        [[sums(blocks, axis * shares, n_blocks) for axis in start] for start in side]
    )
    side -= centres[..., blocks]
    return centres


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
