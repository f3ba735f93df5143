"""Pick one set of parameters from all those that give the same fitted values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, listed, ratio
from egm_core.kernels.base import Problem
from egm_core.model import restrictions
from egm_core.model.design import Axis, Design
from egm_core.model.gauge import principal_axes
from egm_core.model.parameters import Parameters, Placement, Weights
from egm_core.model.structure import Margin, Points
from egm_core.schema.specification import Geometry

# An axis whose interaction never reaches this changes no fitted value in its first 8 digits.
_EMPTY = 1e-8
_NEAR_TIE = 1e-5


class Normalised(NamedTuple):
    parameters: Parameters
    association: Floats | None
    empty_axes: Mask


class Towards(NamedTuple):
    """A nearby fit of the same labels, whose axes to follow."""

    parameters: Parameters
    rotate: bool  # By Procrustes; otherwise axes are only reversed.
    extra_totals: tuple[Floats, Floats] | None = None  # Added to the totals that give the weights.


def normalise(
    design: Design,
    problem: Problem,
    theta: Floats,
    towards: Towards | None = None,
    *,
    shortest: bool = False,
) -> Normalised:
    """With `shortest`, the map is the one that a penalty prefers, and not the one to report."""
    solved, wanted, axes = problem.structure, design.structure, design.axes
    r, c = _weights(design, towards and towards.extra_totals)
    map_weights = ((r + c) / 2,) * 2 if solved.tied_coordinates else (r, c)
    if shortest:
        map_weights = np.ones(len(r)), np.ones(len(c))
    points = problem.layout.expand(theta[None])
    if not (axes[0].has_point.all() and axes[1].has_point.all()):
        points.x[..., ~axes[0].has_point] = 0
        points.y[..., np.tile(~axes[1].has_point, solved.copies)] = 0
    # A point of weight 0 would drop out of the SVD, and its fitted values with it.
    points = principal_axes(solved, points, *(np.maximum(w, 1e-12) for w in map_weights))
    x, y = points.x[0], points.y[0, :, : len(c)]
    empty, association = np.zeros(len(x), dtype=bool), None
    if not solved.fixes_points:
        empty = _empty_axes(solved.geometry, x, y)
        points.x[:, empty] = points.y[:, empty] = 0
        if solved.geometry is Geometry.INNER_PRODUCT:
            # Differentiating in an empty line's total makes its weight slightly negative.
            association = np.sqrt(np.abs((x**2 @ map_weights[0]) * (y**2 @ map_weights[1])))

    a, b = points.row_effects.T, points.column_effects.reshape(solved.copies, -1).T
    if problem.layout.profiled:
        a = a + problem.profiled_effects(points)
    if solved.geometry is not wanted.geometry:
        a, b = a + 0.5 * (x**2).sum(axis=0)[:, None], b + 0.5 * (y**2).sum(axis=0)[:, None]
    sides = [
        _Side(axes[0], wanted.rows, x, a, r, design.cells.rows.blocks),
        _Side(axes[1], wanted.columns, y, b, c, design.cells.columns.blocks),
    ]
    rows, columns = sides[::-1] if design.transposed else sides
    if towards and not solved.fixes_points:
        _turn(rows, columns, towards)
    elif not solved.fixes_points:
        _orient(rows, columns, design.options.positive_labels)
    main_effect = _place_level(design, rows, columns)
    parameters = Parameters(wanted.geometry, main_effect, _placement(rows), _placement(columns))
    return Normalised(parameters, association, empty)


class _Side(NamedTuple):
    """Over the kept lines."""

    axis: Axis
    margin: Margin
    coordinates: Floats  # (dimensions, size)
    effects: Floats  # (size, the other side's blocks)
    weights: Floats
    blocks: np.ndarray


def _weights(design: Design, extra: tuple[Floats, Floats] | None) -> tuple[Floats, Floats]:
    weights = []
    views = design.cells, design.cells.transposed
    for axis, view, more in zip(design.axes, views, extra or (0, 0), strict=True):
        totals = view.totals.sum(axis=1) + more
        if design.task.model.diagonal == "free":
            totals = totals + np.nan_to_num(design.free_diagonal)[axis.kept]
        own = axis.has_point * 1.0 if design.options.weighting == "uniform" else totals
        weights.append(own / own.sum())
    return weights[0], weights[1]


def _empty_axes(geometry: Geometry, x: Floats, y: Floats) -> Mask:
    reach_x, reach_y = np.abs(x).max(axis=1), np.abs(y).max(axis=1)
    # In a distance, even a flat axis matters if it holds the rows apart from the columns.
    reach = {
        Geometry.INNER_PRODUCT: reach_x * reach_y,
        Geometry.SQUARED_DISTANCE: np.maximum(reach_x, reach_y) ** 2,
        Geometry.DISTANCE: np.maximum(reach_x, reach_y),
    }
    empty: Mask = reach[geometry] < _EMPTY
    return empty


def _orient(rows: _Side, columns: _Side, named: list[str | None]) -> None:
    """Reverse axes in place: the label named, or else the farthest row, is to be positive."""
    for k in range(len(rows.coordinates)):
        deciders = _deciders((rows, columns), k, named[k] if k < len(named) else None)
        if next((value for value in deciders if value), 0) < 0:
            rows.coordinates[k] *= -1
            columns.coordinates[k] *= -1


def _deciders(sides: tuple[_Side, _Side], k: int, label: str | None) -> Iterator[float]:
    """The coordinates that may set an axis's direction, in order of precedence."""
    for side in sides if label is not None else ():
        for position, index in enumerate(side.axis.kept):
            if side.axis.labels[index] == label:
                yield side.coordinates[k, position] * side.axis.has_point[position]
    for side in sides:
        axis, values = side.axis, side.coordinates[k] * side.axis.has_point
        sizes = np.abs(values)
        (far,) = (sizes >= (1 - _NEAR_TIE) * sizes.max()).nonzero()
        yield min((axis.labels[axis.kept[i]], values[i]) for i in far)[1]


def _turn(rows: _Side, columns: _Side, towards: Towards) -> None:
    pairs = (rows, towards.parameters.rows), (columns, towards.parameters.columns)
    products = np.add(
        *(
            (side.coordinates * side.weights) @ np.nan_to_num(target.coordinates[side.axis.kept])
            for side, target in pairs
        )
    )
    turn = np.diag(np.where(products.diagonal() < 0, -1.0, 1.0))
    if towards.rotate:
        left, _, right = np.linalg.svd(products)
        turn = left @ right
    for side in (rows, columns):
        side.coordinates[...] = turn.T @ side.coordinates


def _place_level(design: Design, rows: _Side, columns: _Side) -> float:
    """Centre both sides' effects in place, then give the level to the first that may hold it."""
    structure = design.structure
    if structure.tied:
        shared = (rows.weights + columns.weights) / 2
        rows, columns = rows._replace(weights=shared), columns._replace(weights=shared)
    if columns.axis.partition or rows.axis.partition:
        _centre_by_block(*((columns, rows) if columns.axis.partition else (rows, columns)))
    level = 0.0
    for side in (rows, columns):
        if side.margin.fixed is not None and side.margin.fixes_effects:
            mean = float(np.nanmean(side.effects[:, 0] - side.margin.fixed[0]))
        else:
            weights = side.weights[:, None] * side.axis.has_effect
            mean = float(np.vdot(np.where(weights > 0, side.effects, 0), weights) / weights.sum())
        level += mean
        side.effects[...] = side.effects - mean if side.margin.effects else 0
    if structure.tied_effects:
        columns.effects[...] = rows.effects
    if structure.main_effect:
        return level
    holders = [side for side in (rows, columns) if side.margin.free_effects]
    for side in holders if structure.tied_effects else holders[:1]:
        side.effects[...] += level / (1 + structure.tied_effects)
    return 0.0


def _centre_by_block(partitioned: _Side, other: _Side) -> None:
    """Move the mean of the effects in each block to the other side's effects for that block."""
    if not partitioned.margin.free_effects:
        return
    weights = partitioned.weights[:, None] * partitioned.axis.has_effect
    above, below = np.zeros((2, partitioned.margin.n_blocks, other.margin.n_blocks))
    np.add.at(above, partitioned.blocks, weights * partitioned.effects)
    np.add.at(below, partitioned.blocks, weights)
    means = ratio(above, below)
    partitioned.effects[...] -= means[partitioned.blocks]
    other.effects[...] += means.T[other.blocks]


def _placement(side: _Side) -> Placement:
    axis, size = side.axis, len(side.axis.labels)
    coordinates = np.full((size, len(side.coordinates)), np.nan)
    coordinates[axis.kept[axis.has_point]] = side.coordinates.T[axis.has_point]
    effects = np.full((size, side.effects.shape[1]), np.nan if side.margin.effects else 0.0)
    if side.margin.effects:
        effects[axis.kept] = np.where(axis.has_effect, side.effects, np.nan)
    if (fixed := side.margin.fixed) is not None:  # To the last digit.
        effects[axis.kept, 0] = np.where(np.isnan(fixed[0]), effects[axis.kept, 0], fixed[0])
    names, blocks = axis.partition or (None, np.zeros(size, dtype=np.int32))
    return Placement(axis.labels, coordinates, effects, blocks, names, _covariate_weights(side))


def _covariate_weights(side: _Side) -> Weights | None:
    if (covariates := side.axis.covariates) is None or side.margin.independent is None:
        return None
    standard, means, lengths = restrictions.standardised(covariates.values[side.axis.kept])
    used, points = side.margin.independent, side.coordinates.T
    slopes = np.zeros((len(means), points.shape[1]))
    slopes[used] = (
        np.linalg.lstsq(standard[:, used], points - points.mean(axis=0))[0] / lengths[used, None]
    )
    return Weights(
        names=list(covariates.names),
        intercept=listed(points.mean(axis=0) - means @ slopes),
        slopes=[line if keep else None for line, keep in zip(listed(slopes), used, strict=True)],
    )


def points_from(design: Design, parameters: Parameters) -> Points:
    """The reverse: the solver's points. `parameters` are in the design's order of labels."""
    solved = design.structure.simplest()
    oriented = parameters.transposed() if design.transposed else parameters
    kept = oriented.take(design.axes[0].kept, design.axes[1].kept)
    points = solved.blank()
    for side, placement, axis in zip(points, (kept.rows, kept.columns), design.axes, strict=True):
        coordinates = np.where(axis.has_point[:, None], placement.coordinates, 0)
        effects = np.where(axis.has_effect, placement.effects, 0)
        if solved.geometry is not design.structure.geometry:
            effects = effects - 0.5 * (coordinates**2).sum(axis=1, keepdims=True)
        copies = side.shape[2] // len(effects)
        side[0, 0] = effects[:, :copies].T.ravel()
        side[0, 1:] = np.tile(coordinates.T, copies)
    holder = points.row_effects if solved.rows.free_effects else points.column_effects
    if solved.tied_effects:
        holder = points.column_effects
    holder += parameters.main_effect
    if design.cells.rows.live.shape[1] > 1:
        points.row_effects[...] = 0  # They are minimised out.
    return points
