"""A model at one value of its parameters, with every effect written out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.pairs import Pairs
from egm_core.model.points import COLUMNS, Points
from egm_core.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Parameters:
    """Over the solver's lines. NaN marks what the data do not determine."""

    predictor: Predictor
    slots: Points  # (slots, lines), with each column once. Slot 0 is not used.
    effects: Points  # (lines, the other side's blocks)
    main_effect: float = 0.0

    @classmethod
    def of(cls, predictor: Predictor, points: Points, profiled: Floats | None) -> Self:
        """From one start's points, and the rows' effects if a kernel minimised those out."""
        n_columns = predictor.effects.margins[COLUMNS].size
        row_effects = points.rows[0, :, None] + (0 if profiled is None else profiled)
        column_effects = points.columns[0].reshape(-1, n_columns).T.copy()
        slots = Points(points.rows, points.columns[:, :n_columns])
        return cls(predictor, slots, Points(row_effects, column_effects))

    @property
    def coordinates(self) -> Points:
        """A view of the map's points, (dimensions, lines)."""
        return self.predictor.coordinates(self.slots)

    def as_reported(self, predictor: Predictor) -> Self:
        """The same fitted values from the terms whose `solved` forms these are."""
        rows, columns = self.effects
        for surplus in predictor.surpluses(self.slots):
            rows = rows + surplus.rows[:, None]
            columns = columns + surplus.columns[:, None]
        return replace(self, predictor=predictor, effects=Points(rows, columns))

    def solver_points(self) -> Points:
        """The reverse of `of` and `as_reported`, as a batch of one start."""
        effects = self.predictor.effects
        rows, columns = self.effects
        for surplus in self.predictor.surpluses(self.slots):
            rows = rows - surplus.rows[:, None]
            columns = columns - surplus.columns[:, None]
        points = Points(self.slots.rows.copy(), np.tile(self.slots.columns, effects.copies))
        points.rows[0] = rows[:, 0]
        points.columns[0] = columns.T.ravel()
        points[effects.level_side][0] += self.main_effect
        if effects.profiled:
            points.rows[0] = 0
        return points.at(None)

    @cached_property
    def points(self) -> Points:
        """Slot 0 holds the effects that are the same in every block."""
        points = self.slots.copy()
        for side, effects in zip(points, self.effects, strict=True):
            side[0] = effects[:, 0] if effects.shape[1] == 1 else 0
        points.rows[0] += self.main_effect
        return points

    def log_rates(self, pairs: Pairs) -> Floats:
        """Those of these cells, in `pairs.shape`."""
        logs = self.predictor.log_rates(self.points, pairs)
        for side, effects in enumerate(self.effects):
            blocks = self.predictor.effects.margins[1 - side].blocks
            if blocks is not None and effects.shape[1] > 1:
                lines = pairs.indices
                logs += effects.take(lines[side] * effects.shape[1] + blocks[lines[1 - side]])
        return logs
