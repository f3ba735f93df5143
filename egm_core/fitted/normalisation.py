"""Pick one set of parameters from all those that give the same fitted values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, or_zero
from egm_core.fitted.estimates import Estimates
from egm_core.kernels.base import Kernel
from egm_core.kernels.profiled import best_effects
from egm_core.model.design import Design
from egm_core.model.law import Law, MapAtHand
from egm_core.model.parameters import Parameters
from egm_core.model.points import SIDES, Points
from egm_core.model.problem import Problem
from egm_core.model.terms.maps import Frame
from egm_core.solver.moving.frame import frame_weights, has_free_scale

# An axis whose interaction never reaches this changes no fitted value in its first 8 digits.
_EMPTY = 1e-8
_NEAR_TIE = 1e-5  # Convergence leaves two equal coordinates this far apart.
_LEAST_WEIGHT = 1e-12  # A point of weight 0 would drop out of an SVD, and its fitted values too.


class Normalised(NamedTuple):
    parameters: Parameters
    association: Floats | None
    weights: Points  # Of the points, as they centred and scaled the map.
    law: Law | None = None


class Towards(NamedTuple):
    """A nearby fit of the same labels, whose axes to follow."""

    estimates: Estimates
    rotate: bool  # By Procrustes; otherwise axes are only reversed.
    extra_totals: Points | None = None  # Added to the totals that give the weights.
    extra_effects: Floats | float = 0.0  # Added to those that are minimised out, (rows, blocks).


def normalise(
    design: Design,
    kernel: Kernel,
    theta: Floats,
    towards: Towards | None = None,
    *,
    law: Law | None = None,
    shortest: bool = False,
) -> Normalised:
    """With `shortest`, the map is the one that a penalty prefers, and not the one to report."""
    solved = kernel.predictor
    rows, columns = design.axes
    margins = _margins(design, towards.extra_totals if towards else None)
    weights = design.problem.penalty_weights if shortest else _shared(margins, solved.map.tied)
    points = kernel.layout.view(theta[None])
    whole = rows.has_point.all() and columns.has_point.all()
    if not whole:
        x, y = solved.coordinates(points := points.copy())
        x[..., ~rows.has_point] = y[..., np.tile(~columns.has_point, solved.effects.copies)] = 0
    points = solved.normalised(
        points, Points(*(np.maximum(shares, _LEAST_WEIGHT) for shares in weights))
    )
    x, y = solved.coordinates(points.at(0))
    association = None
    if not solved.map.fixes_points:
        empty = solved.map.reach(np.abs(x).max(axis=1), np.abs(y).max(axis=1)) < _EMPTY
        x[empty] = y[empty] = 0
    for seat in () if shortest else solved.seats:
        only_start = points.at(0)
        goal = towards and towards.estimates.reports
        seat.term.standardise(seat.of(only_start), only_start.effects, weights, goal)
    if not solved.map.fixes_points:
        slots = solved.map_seat.of(points.at(0))._replace(columns=y[:, : len(columns.kept)])
        association = solved.map.association(slots, weights)

    profiled = None
    if solved.effects.profiled:
        profiled = best_effects(kernel, points) + (towards.extra_effects if towards else 0)
    found = Parameters.of(solved, points.at(0), profiled)
    maps = found.coordinates
    for frame in solved.map.frames if solved.map.present and not solved.map.fixes_points else ():
        if towards:
            _turn(design, maps, frame, margins, towards)
        else:
            _orient(design, maps, frame)
    if law:
        law = law.moved(solved.coordinates(kernel.layout.view(theta[None]).at(0)).rows, maps.rows)
    if law and design.task.reframe:
        law = _reframe(design, found, law, towards)
    if design.problem.walk:
        _reframe_paths(design, kernel.problem, found)
    found = found.as_reported(design.problem.predictor)
    effects = found.effects
    shares = _shared(margins, solved.tied)
    # The rows' effects are reported for one case, and so are centred without their weights.
    log_weights = design.cells.log_weights
    effects.rows[...] -= log_weights
    level = solved.effects.centre(effects, shares, design.cells, design.order[0])
    effects.rows[...] += log_weights
    for side, axis in enumerate(design.axes):
        if not whole:
            maps[side][:, ~axis.has_point] = np.nan
        if solved.effects.margins[side].on:
            effects[side][~axis.has_effect] = np.nan
    return Normalised(replace(found, main_effect=level), association, weights, law)


def _reframe_paths(design: Design, solved: Problem, found: Parameters) -> None:
    """A drift is the same on every axis, so a moving map's rows keep the identity covariance."""
    x, y = found.coordinates
    if not len(x):
        return
    weights = frame_weights(solved)
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(x, aweights=weights, bias=True)))
    root = vectors * np.sqrt(np.where(values > _EMPTY, values, 1)) @ vectors.T
    if design.task.reframe:
        _reframe(design, found, Law(x @ weights, root), None)
    elif has_free_scale(solved):
        x[...] = np.linalg.solve(root, x)
        y[...] = root @ y


def _reframe(design: Design, found: Parameters, law: Law, towards: Towards | None) -> Law:
    """Move an inner product's points, in place, to the frame that its family reports."""
    assert design.task.reframe
    axis = design.columns
    x, y = found.coordinates
    fitted = axis.kept[axis.has_effect[:, 0]]
    points = np.full((len(axis.labels), len(y)), np.nan)
    effects = np.full(len(axis.labels), np.nan)
    points[fitted] = y.T[axis.has_effect[:, 0]]
    effects[fitted] = found.effects.columns[axis.has_effect]
    nearby = towards.estimates.columns.coordinates if towards else None
    frame = design.task.reframe(MapAtHand(points, effects, law, design.problem.background, nearby))
    found.effects.columns[:, 0] += frame.origin @ y
    x[...] = frame.of(x.T).T
    y[...] = np.linalg.solve(frame.matrix, y)
    return law.in_frame(frame)


def map_weights(design: Design) -> Points:
    return _shared(_margins(design, None), design.problem.predictor.map.tied)


def weighed_totals(design: Design, side: int) -> Floats:
    """Each line's counts, as they give it its marginal weight."""
    totals: Floats = (design.cells.transposed if side else design.cells).totals.sum(axis=1)
    if design.task.model.diagonal == "free":
        return totals + np.nan_to_num(design.free_diagonal)[design.axes[side].kept]
    return totals


def own_weights(design: Design, side: int, extra_totals: Floats | float = 0.0) -> Floats:
    """One side's, before any tie shares them with the other's."""
    view = design.cells.transposed if side else design.cells
    axis = design.axes[side]
    chosen = weighed_totals(design, side) + extra_totals
    if design.options.weighting == "uniform":
        equal = axis.has_point / np.bincount(axis.categories)[axis.categories]
        if view.rows.weights is not None:
            equal = equal * view.case_weights * chosen / view.totals.sum(axis=1)
        chosen = equal
    return np.asarray(chosen / chosen.sum())


def _margins(design: Design, extra: Points | None) -> Points:
    return Points(*(own_weights(design, side, extra[side] if extra else 0) for side in SIDES))


def _shared(weights: Points, tied: bool) -> Points:
    return Points(*[(weights.rows + weights.columns) / 2] * 2) if tied else weights


def _orient(design: Design, maps: Points, frame: Frame) -> None:
    """Reverse axes in place: the label named, or else the farthest row, is to be positive."""
    named = design.options.positive_labels
    for k in range(len(maps.rows)):
        deciders = _deciders(design, maps, frame, k, named[k] if k < len(named) else None)
        if next((value for value in deciders if value), 0) < 0:
            for side, lines in zip(maps, frame, strict=True):
                side[k, lines] *= -1


def _deciders(
    design: Design, maps: Points, frame: Frame, k: int, label: str | None
) -> Iterator[float]:
    """The coordinates that may set an axis's direction, in order of precedence."""
    sides = []
    for side in design.order:
        axis = design.axes[side]
        values = np.zeros(maps[side].shape[1])
        values[frame[side]] = (maps[side][k] * axis.has_point)[frame[side]]
        sides.append((axis, values))
    for axis, values in sides if label is not None else ():
        lines = np.flatnonzero(axis.placed_lines(label or ""))
        yield from values[lines[axis.layers[lines].argsort()]]
    for axis, values in sides:
        sizes = np.abs(values)
        (far,) = (sizes >= (1 - _NEAR_TIE) * sizes.max()).nonzero()
        yield min((axis.labels[axis.kept[i]], values[i]) for i in far)[1]


def _turn(design: Design, maps: Points, frame: Frame, weights: Points, towards: Towards) -> None:
    products = np.add(
        *(
            (maps[side] * weights[side])[:, frame[side]]
            @ or_zero(goal.coordinates[design.axes[side].kept[frame[side]]])
            for side, goal in zip(design.order, towards.estimates.sides, strict=True)
        )
    )
    turn = np.diag(np.where(products.diagonal() < 0, -1.0, 1.0))
    if (towards.rotate or towards.estimates.is_turned) and design.problem.predictor.map.rotates:
        left, _, right = np.linalg.svd(products)
        turn = left @ right
    for side, lines in zip(maps, frame, strict=True):
        side[:, lines] = turn.T @ side[:, lines]
