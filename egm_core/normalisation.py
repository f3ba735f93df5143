"""Pick one set of parameters from all those that give the same fitted values."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.design import Axis, Design
from egm_core.gauge import principal_axes
from egm_core.model import Geometry, Options
from egm_core.structure import Points

# An axis whose interaction never reaches this changes no fitted value in its first 8 digits.
_EMPTY = 1e-8
_NEAR_TIE = 1e-5


class Normalised(NamedTuple):
    points: Points  # Of the model as requested, with a leading axis of one.
    main_effect: float  # Not folded into the points' effects.
    association: Floats | None
    empty_axes: Mask


def normalise(design: Design, points: Points, options: Options) -> Normalised:
    """`points` belong to the simplest equivalent structure."""
    solved = design.structure.simplest()
    row_weights, column_weights = _weights(design, options)
    if solved.tied_coordinates:
        map_weights = ((row_weights + column_weights) / 2,) * 2
    else:
        map_weights = row_weights, column_weights
    # A point of weight 0 would drop out of the SVD, and its fitted values with it.
    r, c = (np.maximum(weights, 1e-12) for weights in map_weights)
    points = points.copy()
    points.x[..., ~design.rows.has_point] = points.y[..., ~design.columns.has_point] = 0
    points = principal_axes(solved, points, r, c)
    x, y = points.x[0], points.y[0]

    inner_product = solved.geometry is Geometry.INNER_PRODUCT
    reach_x, reach_y = np.abs(x).max(axis=1), np.abs(y).max(axis=1)
    if inner_product:
        empty = reach_x * reach_y < _EMPTY
    else:
        # Even a flat axis matters if it holds the rows apart from the columns.
        reach = np.maximum(reach_x, reach_y)
        empty = (reach**2 if solved.geometry is Geometry.SQUARED_DISTANCE else reach) < _EMPTY
    x[empty] = y[empty] = 0
    _orient(design, x, y, options)
    association = np.sqrt((x**2 @ r) * (y**2 @ c)) if inner_product else None

    if solved.geometry is not design.structure.geometry:
        points.row_effects[...] += 0.5 * (x**2).sum(axis=0)
        points.column_effects[...] += 0.5 * (y**2).sum(axis=0)
    main_effect = _place_level(design, points, row_weights, column_weights)
    return Normalised(points, main_effect, association, empty)


def _weights(design: Design, options: Options) -> tuple[Floats, Floats]:
    if options.weighting == "uniform":
        rows, columns = design.rows.has_point * 1.0, design.columns.has_point * 1.0
    else:
        diagonal = np.nan_to_num(design.free_diagonal)
        rows = design.counts.sum(axis=1) + diagonal[design.rows.kept]
        columns = design.counts.sum(axis=0)
        if design.model.diagonal == "free":
            columns += diagonal[design.columns.kept]
    return rows / rows.sum(), columns / columns.sum()


def _orient(design: Design, x: Floats, y: Floats, options: Options) -> None:
    """Reverse axes in place. The points are in label order, so a near tie goes to the first."""
    named = [*options.positive_labels, *[None] * len(x)]
    for k, label in enumerate(named[: len(x)]):
        value = (
            0.0
            if label is None
            else _coordinate(label, (design.rows, x[k]), (design.columns, y[k]))
        )
        for side, axis in ((x[k], design.rows), (y[k], design.columns)):
            if not value:
                placed = side[axis.has_point]
                value = placed[(np.abs(placed) >= (1 - _NEAR_TIE) * np.abs(placed).max()).argmax()]
        if value < 0:
            x[k], y[k] = -x[k], -y[k]


def _coordinate(label: str, *sides: tuple[Axis, Floats]) -> float:
    return next(
        float(values[position])
        for axis, values in sides
        for position, k in enumerate(axis.kept)
        if axis.labels[k] == label and axis.has_point[position]
    )


def _place_level(design: Design, points: Points, r: Floats, c: Floats) -> float:
    """Centre both sides' effects in place, then give the level to the first that may hold it."""
    structure = design.structure
    if structure.tied:
        r = c = (r + c) / 2
    rows, columns = points.row_effects[0], points.column_effects[0]
    level = 0.0
    for effects, weights, axis, free in (
        (rows, r, design.rows, structure.row_effects),
        (columns, c, design.columns, structure.column_effects),
    ):
        mean = float(np.average(effects, weights=weights * axis.has_effect))
        level += mean
        effects[...] = effects - mean if free else 0
    if structure.tied_effects:
        columns[...] = rows
    if structure.main_effect:
        return level
    if structure.tied_effects:
        rows += level / 2
        columns += level / 2
    elif structure.row_effects:
        rows += level
    elif structure.column_effects:
        columns += level
    return 0.0
