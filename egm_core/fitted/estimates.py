"""A fit's estimates by label, in the table's own order, and the way between them and a problem."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, any_in_row, listed, listed_points
from egm_core.data.checks import Labels, positions
from egm_core.model import restrictions
from egm_core.model.design import Axis, Design
from egm_core.model.parameters import Parameters
from egm_core.model.points import SIDES, Points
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
        effects = listed(self.effects.T)
        names = self.block_names
        by_block = None
        if self.effect_names:
            by_block = dict(zip(self.effect_names, effects, strict=True))
        elif other.block_names:
            in_order = dict.fromkeys(other.blocks.tolist())
            by_block = {other.block_names[k]: effects[k] for k in in_order}
        points = listed_points(self.coordinates)
        if not self.coordinates.shape[1]:
            points = [[] if known else None for known in any_in_row(~np.isnan(self.effects))]
        return Side(
            labels=list(self.labels),
            coordinates=points,
            effects=None if by_block else effects[0],
            blocks=[names[k] for k in self.blocks] if names else None,
            block_effects=by_block,
            weights=self.weights,
        )


class Estimates(NamedTuple):
    rows: Placement
    columns: Placement
    main_effect: float
    association: Floats | None
    reports: Mapping[str, Any]  # The further terms', by their fields in a result.

    @property
    def sides(self) -> tuple[Placement, Placement]:
        return self.rows, self.columns

    def parameters(self, design: Design) -> Parameters:
        """Matched by label. NaN marks a label, a block or an axis that these do not have."""
        predictor = design.problem.predictor
        slots = []
        effects = []
        for side in SIDES:
            estimates = self.sides[design.order[side]]
            other = self.sides[design.order[1 - side]]
            axis = design.axes[side]
            partition = design.axes[1 - side].partition
            # What is not found is at position -1, where the padding is.
            lines = (
                axis.kept
                if estimates.labels == axis.labels
                else positions(axis.kept_labels, estimates.labels)
            )
            blocks = positions(partition.names if partition else [""], other.block_names or [""])
            effects.append(_padded(estimates.effects)[np.ix_(lines, blocks)])
            axes = np.arange(predictor.map.dimensions).clip(max=estimates.coordinates.shape[1])
            slots.append(np.zeros((predictor.widths[side], len(lines))))
            slots[-1][1 : 1 + len(axes)] = _padded(estimates.coordinates)[np.ix_(lines, axes)].T
        for seat in (predictor.map_seat, *predictor.further):
            seat.term.restore(self.reports, seat.of(Points(*slots)))
        return Parameters(predictor, Points(*slots), Points(*effects), self.main_effect)

    def start(self, design: Design) -> Points:
        """For a solver. Only what the design has to estimate, and these do not give, is NaN."""
        parameters = self.parameters(design)
        for axis, points, effects in zip(
            design.axes, parameters.coordinates, parameters.effects, strict=True
        ):
            points[:, ~axis.has_point] = effects[~axis.has_effect] = 0
        return parameters.solver_points()


def _padded(matrix: Floats) -> Floats:
    padded = np.full((len(matrix) + 1, matrix.shape[1] + 1), np.nan)
    padded[:-1, :-1] = matrix
    return padded


def _weights(axis: Axis, points: Floats) -> Weights | None:
    if (covariates := axis.covariates) is None or (used := axis.independent) is None:
        return None
    standard, means, lengths = restrictions.standardised(covariates.values[axis.kept])
    slopes = np.zeros((len(means), points.shape[1]))
    centre = points.mean(axis=0)
    slopes[used] = np.linalg.lstsq(standard[:, used], points - centre)[0] / lengths[used, None]
    spreads = lengths / max(len(points) - 1, 1) ** 0.5

    def of_used(lines: Floats) -> list[list[float] | None]:
        return [line if keep else None for line, keep in zip(listed(lines), used, strict=True)]

    return Weights(
        names=list(covariates.names),
        intercept=listed(centre - means @ slopes),
        slopes=of_used(slopes),
        standardized=of_used(slopes * spreads[:, None]),
    )
