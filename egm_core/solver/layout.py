"""Where each free parameter goes. Every restriction of the model is a linear map declared here."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.structure import Points, Structure


class Term(NamedTuple):
    """Free parameters that feed a run of one side's flattened (1 + dimensions, size) array."""

    slots: slice
    parameters: slice
    design: Floats | None = None  # (slots, parameters); None is one to one.


class SideMap:
    """The linear map L from the free parameters to one side's effects and coordinates."""

    def __init__(self, terms: list[Term], shape: tuple[int, int]) -> None:
        self.terms = terms
        self.shape = shape

    def expand(self, theta: Floats) -> Floats:
        """L theta, for each start."""
        flat = np.zeros((len(theta), self.shape[0] * self.shape[1]))
        for slots, parameters, design in self.terms:
            part = theta[:, parameters]
            flat[:, slots] += part if design is None else part @ design.T
        return flat.reshape(len(theta), *self.shape)

    def pull(self, values: Floats, out: Floats) -> Floats:
        """Add L' values to `out`, along the last axis: the chain rule."""
        for slots, parameters, design in self.terms:
            part = values[..., slots]
            out[..., parameters] += part if design is None else part @ design
        return out


class Layout:
    """The free parameters: the level, the columns' and then the rows' own.

    With `penalised_effects` the level is always a parameter of its own, which the penalty
    spares. Minimising over it then centres the effects.
    """

    def __init__(
        self, structure: Structure, n_rows: int, n_columns: int, *, penalised_effects: bool
    ) -> None:
        self.size = 0
        p = structure.dimensions
        any_effects = structure.row_effects or structure.column_effects
        apart = structure.tied_effects or penalised_effects or not any_effects
        self.level = self._take(1 if structure.has_level and apart else 0)
        self.column_effects = self._take(n_columns * structure.column_effects)
        self.y = self._take(n_columns * p)
        self.shared = self.size
        self.row_effects = (
            self.column_effects
            if structure.tied_effects
            else self._take(n_rows * structure.row_effects)
        )
        self.x = self.y if structure.tied_coordinates else self._take(n_rows * p)
        self.has_level = self.level.stop > 0
        # Then the parameters past `shared` each belong to one row, and can be eliminated.
        self.rows_are_private = not structure.tied and self.size > self.shared

        def side(size: int, effects: slice, coordinates: slice, *more: Term) -> SideMap:
            terms = [Term(slice(0, size), effects), Term(slice(size, None), coordinates), *more]
            used = [term for term in terms if term.parameters.stop > term.parameters.start]
            return SideMap(used, (p + 1, size))

        level = Term(slice(0, n_columns), self.level, np.ones((n_columns, 1)))
        self.rows = side(n_rows, self.row_effects, self.x)
        self.columns = side(n_columns, self.column_effects, self.y, level)

        # The penalty is rho / 2 * sum(ridge * theta^2): a tied parameter counts on both sides.
        self.ridge = np.zeros(self.size)
        effects = (self.row_effects, self.column_effects) if penalised_effects else ()
        for part in (self.x, self.y, *effects):
            self.ridge[part] += 1

    def _take(self, count: int) -> slice:
        self.size += count
        return slice(self.size - count, self.size)

    def expand(self, theta: Floats) -> Points:
        return Points(self.rows.expand(theta), self.columns.expand(theta))

    def pull(self, values: Points) -> Floats:
        """Turn derivatives in the points' parameters into derivatives in the free ones."""
        starts = len(values.rows)
        out = self.rows.pull(values.rows.reshape(starts, -1), np.zeros((starts, self.size)))
        return self.columns.pull(values.columns.reshape(starts, -1), out)

    def pack(self, points: Points) -> Floats:
        """The free parameters of points that obey the model's restrictions."""
        starts = len(points.rows)
        theta = np.zeros((starts, self.size))
        theta[:, self.x] = points.x.reshape(starts, -1)
        theta[:, self.y] = points.y.reshape(starts, -1)
        for part, effects in (
            (self.row_effects, points.row_effects),
            (self.column_effects, points.column_effects),
        ):
            mean = effects.mean(axis=1, keepdims=True) if self.has_level else 0.0
            theta[:, self.level] += mean
            if part.stop > part.start:
                theta[:, part] = effects - mean
        return theta
