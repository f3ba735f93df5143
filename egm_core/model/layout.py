"""Where each free parameter goes. Every restriction of the model is a linear map declared here."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats
from egm_core.model.structure import Margin, Points, Structure

# Added to a fixed parameter's curvature, so that a step solved for all of them leaves it alone.
_STIFF = 1e40


class Term(NamedTuple):
    """Free parameters that feed a run of one side's flattened (1 + dimensions, size) array."""

    slots: slice
    parameters: slice
    design: Floats | None = None  # (slots, parameters); None is one to one.
    copies: int = 1  # How many times over the slots hold the outcome.


class SideMap:
    """The linear map L from the free parameters to one side's effects and coordinates."""

    def __init__(self, terms: list[Term], shape: tuple[int, int]) -> None:
        self.terms = [term for term in terms if term.parameters.stop > term.parameters.start]
        self.shape = shape
        self.one_to_one = all(term.design is None and term.copies == 1 for term in self.terms)
        # The commonest map is a plain slice, and small fits spend much of their time here.
        self.run = None
        if self.one_to_one and self.terms:
            run = slice(self.terms[0].parameters.start, self.terms[-1].parameters.stop)
            sizes = sum(term.parameters.stop - term.parameters.start for term in self.terms)
            self.run = run if run.stop - run.start == sizes == shape[0] * shape[1] else None

    def expand(self, theta: Floats) -> Floats:
        """L theta, for each start. It may share theta's memory."""
        if self.run:
            return theta[:, self.run].reshape(len(theta), *self.shape)
        flat = np.zeros((len(theta), self.shape[0] * self.shape[1]))
        for slots, parameters, design, copies in self.terms:
            part = theta[:, parameters] if design is None else theta[:, parameters] @ design.T
            flat[:, slots] += part if copies == 1 else np.tile(part, copies)
        return flat.reshape(len(theta), *self.shape)

    def pull(self, values: Floats, out: Floats, power: int = 1) -> Floats:
        """Add L' values to `out`, along the last axis: the chain rule.

        With a power of 2 it gives the diagonal of L' diag(values) L.
        """
        if self.run:
            out[..., self.run] += values
            return out
        for slots, parameters, design, copies in self.terms:
            part = values[..., slots]
            if copies > 1:
                part = part.reshape(*part.shape[:-1], copies, -1).sum(axis=-2)
            out[..., parameters] += part if design is None else part @ design**power
        return out

    def matrix(self, n_parameters: int) -> Any:
        """L itself, sparse."""
        shape = self.shape[0] * self.shape[1], n_parameters
        total = sparse.csr_array(shape)
        for slots, parameters, design, copies in self.terms:
            once = (
                sparse.eye_array(parameters.stop - parameters.start) if design is None else design
            )
            part = sparse.vstack([sparse.coo_array(once)] * copies, format="coo")
            places = part.row + slots.start, part.col + parameters.start
            total = total + sparse.csr_array((part.data, places), shape=shape)
        return total


class Layout:
    """The parameters: the level, the columns' and then the rows' own.

    With `penalised_effects` the level is a parameter of its own, which the penalty spares.
    Minimising over it then centres the effects.
    """

    def __init__(self, structure: Structure, *, penalised_effects: bool = False) -> None:
        self.structure = structure
        self.penalised_effects = penalised_effects
        self.size = 0
        p, rows, columns = structure.dimensions, structure.rows, structure.columns
        # The rows' effects are minimised out when they outnumber the rows' other parameters.
        crowded = columns.blocks is not None or rows.basis is not None
        self.profiled = rows.free_effects and crowded and not structure.tied_effects
        absorbed = (rows.free_effects or columns.free_effects) and not structure.tied_effects
        apart = (penalised_effects or not absorbed) and not self.profiled
        self.level = self._take(1 if structure.has_level and apart else 0)
        self.column_effects = self._take(columns.size * structure.copies * columns.effects)
        self.y = self._take(columns.span * p)
        self.shared = self.size
        self.row_effects = (
            self.column_effects
            if structure.tied_effects
            else self._take(rows.size * (rows.effects and not self.profiled))
        )
        self.x = self.y if structure.tied_coordinates else self._take(rows.span * p)
        self.has_level = self.level.stop > 0
        # Then the parameters past `shared` each belong to one row, and can be eliminated.
        self.rows_are_private = (
            not structure.tied and rows.basis is None and self.size > self.shared
        )

        self.rows = self._side(rows, self.row_effects, self.x, 1)
        width = columns.size * structure.copies
        level = Term(slice(0, width), self.level, np.ones((width, 1)))
        self.columns = self._side(columns, self.column_effects, self.y, structure.copies, level)
        # Then the parameters are just the columns' points and effects, followed by the rows'.
        self.side_by_side = self.columns.run == slice(0, self.shared) and self.rows.run == slice(
            self.shared, self.size
        )

        # The penalty is rho / 2 * sum(ridge * theta^2): a tied parameter counts on both sides.
        self.ridge = np.zeros(self.size)
        self.spread = np.zeros(self.size)  # The size of change that moves the points by a stride.
        self._values = np.full(self.size, np.nan)
        for margin, effects, points in self._margins():
            self.ridge[points] += 1
            self.ridge[effects] += penalised_effects
            self.spread[points] = structure.stride * (margin.size / margin.span) ** 0.5
            if margin.fixed is not None and margin.fixes_effects:
                self._values[effects] = margin.fixed[0]
            if margin.fixed is not None and margin.fixes_points:
                self._values[points] = margin.fixed[1:].ravel()
        self.fixed = np.flatnonzero(~np.isnan(self._values))
        self.ridge[self.fixed] = self.spread[self.fixed] = 0
        self.stiffness = np.where(np.isnan(self._values), 0, _STIFF)

    @cached_property
    def last_axis(self) -> Floats:
        """The ridge on the map's last axis alone."""
        ridge = np.zeros(self.size)
        for margin, _, points in self._margins():
            ridge[points.stop - margin.span : points.stop] += 1
        return ridge

    def _take(self, count: int) -> slice:
        self.size += count
        return slice(self.size - count, self.size)

    def _margins(self) -> tuple[tuple[Margin, slice, slice], ...]:
        rows, columns = self.structure.rows, self.structure.columns
        return (rows, self.row_effects, self.x), (columns, self.column_effects, self.y)

    def _side(
        self, margin: Margin, effects: slice, points: slice, copies: int, *more: Term
    ) -> SideMap:
        p, size, span = self.structure.dimensions, margin.size * copies, margin.span
        axes = [Term(slice(size, (p + 1) * size), points)]
        if margin.basis is not None or copies > 1:
            axes = [
                Term(
                    slice((k + 1) * size, (k + 2) * size),
                    slice(points.start + k * span, points.start + (k + 1) * span),
                    margin.basis,
                    copies,
                )
                for k in range(p)
            ]
        return SideMap([Term(slice(0, size), effects), *axes, *more], (p + 1, size))

    def expand(self, theta: Floats) -> Points:
        return self.view(theta).copy()

    def view(self, theta: Floats) -> Points:
        """As `expand`, for reading only."""
        return Points(self.rows.expand(theta), self.columns.expand(theta))

    def pull(self, values: Points, power: int = 1) -> Floats:
        """Turn derivatives in the points' parameters into derivatives in the free ones."""
        starts = len(values.rows)
        rows, columns = values.rows.reshape(starts, -1), values.columns.reshape(starts, -1)
        out: Floats
        if self.side_by_side:
            out = np.concatenate((columns, rows), axis=1)
        else:
            out = self.rows.pull(rows, np.zeros((starts, self.size)), power)
            self.columns.pull(columns, out, power)
        if len(self.fixed):
            out[:, self.fixed] = 0
        return out

    def pack(self, points: Points, *, change: bool = False) -> Floats:
        """The parameters nearest to these points, or with `change` to this move of them."""
        starts = len(points.rows)
        theta = np.zeros((starts, self.size))
        for (margin, effects, axes), side in zip(self._margins(), points, strict=True):
            coordinates = side[:, 1:, : margin.size]
            if margin.basis is not None:
                coordinates = coordinates @ margin.basis
            theta[:, axes] = coordinates.reshape(starts, -1)
            level: Floats | float = 0.0
            if margin.fixes_effects and (self.structure.has_level or change):
                known = self._values[effects]
                level = np.nanmean(side[:, 0] - known * (not change), axis=1, keepdims=True)
            elif self.has_level:
                level = side[:, 0].mean(axis=1, keepdims=True)
            theta[:, self._holder_of_level()] += level
            if effects.stop > effects.start:
                theta[:, effects] += (side[:, 0] - level) / (1 + self.structure.tied_effects)
        theta[:, self.fixed] = 0 if change else self._values[self.fixed]
        return theta

    def _holder_of_level(self) -> slice:
        if self.has_level or self.profiled or not self.structure.has_level:
            return self.level
        return self.row_effects if self.structure.rows.free_effects else self.column_effects
