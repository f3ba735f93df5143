"""A fit's estimates by label, in the table's own order, and the way between them and a problem."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, any_in_row, listed, listed_or_none
from egm_core.data.checks import Labels, positions
from egm_core.model.design import Axis, Design
from egm_core.model.parameters import Parameters
from egm_core.model.points import ROWS, SIDES, Points
from egm_core.schema.parameters import Side, Weights


class Placement(NamedTuple):
    """One side. NaN marks what the data do not determine."""

    labels: Labels
    coordinates: Floats  # (labels, dimensions)
    effects: Floats  # (labels, the other side's blocks)
    blocks: Indices
    block_names: Labels | None = None  # Sorted.
    weights: Weights | None = None
    effect_names: Labels | None = None  # If the effects differ by something else than those blocks.

    @classmethod
    def of(cls, parameters: Parameters, side: int, axis: Axis) -> Self:
        size = len(axis.labels)
        points = parameters.coordinates[side].T
        kept_effects = parameters.effects[side]
        coordinates = np.full((size, points.shape[1]), np.nan)
        on = parameters.predictor.effects.margins[side].on
        effects = np.full((size, kept_effects.shape[1]), np.nan if on else 0.0)
        coordinates[axis.kept] = points
        effects[axis.kept] = kept_effects
        names, blocks = axis.partition or (None, np.zeros(size, dtype=np.int32))
        return cls(axis.labels, coordinates, effects, blocks, names, _weights(axis, points))

    @classmethod
    def read(cls, side: Side) -> Self:
        p = max(len(point or ()) for point in side.coordinates)
        points = np.array([point or [np.nan] * p for point in side.coordinates], dtype=float)
        by_block = side.block_effects
        effects = [by_block[name] for name in sorted(by_block)] if by_block else [side.effects]
        names = tuple(sorted(set(side.blocks))) if side.blocks else None
        blocks = positions(side.blocks or (), names or ()) if names else np.zeros(len(points), int)
        stacked = np.array(effects, dtype=float).T
        by = tuple(sorted(by_block)) if by_block else None
        return cls(tuple(side.labels), points, stacked, blocks, names, side.weights, by)

    def report(self, other: "Placement") -> Side:
        effects = [listed(of_block) for of_block in self.effects.T]
        names = self.block_names
        by_block = None
        if self.effect_names:
            by_block = dict(zip(self.effect_names, effects, strict=True))
        elif other.block_names:
            in_order = dict.fromkeys(other.blocks.tolist())
            by_block = {other.block_names[k]: effects[k] for k in in_order}
        points = listed_or_none(self.coordinates)
        if not self.coordinates.shape[1]:
            points = [[] if known else None for known in any_in_row(~np.isnan(self.effects))]
        side = Side(
            labels=list(self.labels),
            coordinates=points,
            effects=None if by_block else effects[0],
            blocks=[names[k] for k in self.blocks] if names else None,
            weights=self.weights,
        )
        side.block_effects = by_block  # Validating would copy them, and they may be millions.
        return side


class Estimates(NamedTuple):
    rows: Placement
    columns: Placement
    main_effect: float
    association: Floats | None
    reports: Mapping[str, Any]  # The further terms', by their fields in a result.
    # Whether the axes follow another map's and are not the principal ones. A fit that is
    # normalised towards these is then rotated, and not only reversed.
    is_turned: bool = False

    @property
    def sides(self) -> tuple[Placement, Placement]:
        return self.rows, self.columns

    def parameters(self, design: Design, *, for_a_solver: bool = False) -> Parameters:
        """Matched by label. NaN marks a label, a block or an axis that these do not have.

        A solver has no use for the rows' effects in each block, so it gets only the first's.
        """
        predictor = design.problem.predictor
        slots = []
        effects = []
        for side in SIDES:
            estimates = self.sides[design.order[side]]
            other = self.sides[design.order[1 - side]]
            axis = design.axes[side]
            partition = design.axes[1 - side].partition
            lines = (
                axis.kept
                if estimates.labels == axis.labels
                else positions(axis.kept_labels, estimates.labels)
            )
            blocks = positions(partition.names if partition else [""], other.block_names or [""])
            if for_a_solver and side == ROWS:
                blocks = blocks[:1]
            effects.append(_picked(estimates.effects, lines, blocks))
            axes = np.arange(predictor.map.dimensions)
            axes[estimates.coordinates.shape[1] :] = -1
            slots.append(np.zeros((predictor.widths[side], len(lines))))
            slots[-1][1 : 1 + len(axes)] = _picked(estimates.coordinates, lines, axes).T
        effects[ROWS] += design.cells.log_weights
        for seat in (predictor.map_seat, *predictor.further):
            seat.term.restore(self.reports, seat.of(Points(*slots)))
        return Parameters(predictor, Points(*slots), Points(*effects), self.main_effect)

    def start(self, design: Design) -> Points:
        """For a solver. Only what the design has to estimate, and these do not give, is NaN."""
        parameters = self.parameters(design, for_a_solver=True)
        for axis, points, effects in zip(
            design.axes, parameters.coordinates, parameters.effects, strict=True
        ):
            points[:, ~axis.has_point] = effects[~axis.has_effect[:, : effects.shape[1]]] = 0
        return parameters.solver_points()


def _picked(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    """With NaN for a position of -1, which is what was not found."""
    if not matrix.size:
        return np.full((len(rows), len(columns)), np.nan)
    picked: Floats = matrix[np.ix_(rows, columns)]
    picked[rows < 0] = picked[:, columns < 0] = np.nan
    return picked


def _weights(axis: Axis, points: Floats) -> Weights | None:
    if (covariates := axis.covariates) is None or (used := axis.independent) is None:
        return None
    solver, means, spreads = axis.regression
    centre = points.mean(axis=0)
    slopes = solver @ (points - centre)

    def of_used(lines: Floats) -> list[list[float] | None]:
        return [line if keep else None for line, keep in zip(listed(lines), used, strict=True)]

    return Weights(
        names=list(covariates.names),
        intercept=listed(centre - means @ slopes),
        slopes=of_used(slopes),
        standardized=of_used(slopes * spreads[:, None]),
    )
