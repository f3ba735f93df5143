"""A free association in each cell, the same in every layer or times a strength: UNIDIFF.

A row carries its category's line of the pattern, and then its layer's strength less 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Floats, Mask, listed
from egm_core.model.cells import Cells
from egm_core.model.layers import Strata
from egm_core.model.pairs import Pairs, sum_of_products
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.terms.base import STRAIGHT, Bend, Bends, Block, Term
from egm_core.model.terms.effects import Effects
from egm_core.model.terms.stretches import least_penalty_scale, stretch_block
from egm_core.schema.base import Report
from egm_core.schema.parameters import TermReport

NAME = "pattern"  # Of its block, and of its report.
_NONE = 1e-4  # Of the strongest layer's association. Less is within the search's own error.


class Estimated(TermReport):
    """In the table's order. The family reports them."""

    strengths: list[float | None]
    pattern: list[list[float | None]]


@dataclass(frozen=True, eq=False)
class Pattern(Term):
    """A row has a slot for each category of columns, and one more if the layers are scaled."""

    strata: Strata
    known: Mask  # (rows, columns): the cells that some layer has.
    scaled: bool  # Whether each layer has a strength of its own.

    is_shrunk = True

    @classmethod
    def build(cls, plan: Plan, cells: Cells, effects: Effects, *, scaled: bool) -> Self:
        strata = Strata.of(plan)
        return cls(strata, np.asarray(~np.isnan(strata.tables(cells)).all(axis=0)), scaled)

    @property
    def linear(self) -> bool:
        return not self.scaled

    @property
    def widths(self) -> tuple[int, int]:
        return self.strata.shape[COLUMNS] + self.scaled, 0

    @cached_property
    def blocks(self) -> list[Block]:
        n_rows, n_columns = self.strata.shape
        pattern = Block(
            NAME,
            sides=(ROWS,),
            width=n_columns,
            span=n_rows,
            design=self.strata.categories(ROWS),
            fixed=np.where(self.known.T, np.nan, 0),
            ridge=1,
            spread=1,
        )
        if not self.scaled:
            return [pattern]
        return [stretch_block("strengths", self.strata, width=1, first_slot=n_columns), pattern]

    def _picks(self, pairs: Pairs) -> Floats:
        """1 in the slot that each cell reads and 0 in the others, (slots, a, b)."""
        slots = np.arange(self.strata.shape[COLUMNS])[:, None, None]
        return np.asarray(self.strata.owners[COLUMNS][pairs.indices[COLUMNS]] == slots, dtype=float)

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        picks = pairs.constant(self, self._picks)
        pattern = sum_of_products(x[..., : len(picks), :, :], picks)
        return pattern * (1 + x[..., -1, :, :]) if self.scaled else pattern

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        picks = pairs.constant(self, self._picks)
        if not self.scaled:
            out.rows[...] = picks
            return STRAIGHT
        pattern = slice(0, len(picks))
        strength = slice(len(picks), len(picks) + 1)
        np.multiply(picks, 1 + x[..., strength, :, :], out=out.rows[..., pattern, :, :])
        out.rows[..., strength.start, :, :] = sum_of_products(x[..., pattern, :, :], picks)
        bends = []
        for k, pick in enumerate(picks):
            entry = slice(k, k + 1)
            bends.append(Bend((ROWS, ROWS), (entry, strength), pick))
            bends.append(Bend((ROWS, ROWS), (strength, entry), pick))
        return Bends(bends)

    def count(self, cells: Cells) -> int:
        """Its known cells, less the moves that the effects make up for."""
        n_lines = sum(self.known.shape)
        i, j = self.known.nonzero()
        links = csr_array((np.ones(len(i)), (i, len(self.known) + j)), (n_lines, n_lines))
        n_parts = int(connected_components(links, directed=False)[0])
        in_pattern = int(self.known.sum()) - n_lines + n_parts
        return in_pattern + (self.strata.count - 1) * (self.scaled and in_pattern > 0)

    def unpack(self, slots: Points) -> tuple[Floats, Floats]:
        """Copies of the pattern, (..., rows, columns), and of the strengths, (..., layers)."""
        strata = self.strata
        one_row_each = np.unique(strata.owners[ROWS], return_index=True)[1]
        strengths = 1 + slots.rows[..., -1, strata.first_rows] * self.scaled
        return slots.rows[..., : strata.shape[COLUMNS], one_row_each].mT, strengths

    def _write(self, slots: Points, pattern: Floats, strengths: Floats) -> None:
        """The reverse of `unpack`. If there are no strengths, the pattern overwrites them."""
        slots.rows[..., -1, :] = strengths[..., self.strata.layers[ROWS]] - 1
        lines = (pattern * self.known).mT[..., self.strata.owners[ROWS]]
        slots.rows[..., : pattern.shape[-1], :] = lines

    def guess(self, cells: Cells, slots: Points) -> None:
        mean = np.tensordot(self.strata.shares, self.strata.log_ratios(cells)[0], 1)
        self._write(slots, mean, np.ones(self.strata.count))

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:
        """Double-centre it, and share its scale with the strengths as a penalty prefers."""
        strata = self.strata
        pattern, strengths = self.unpack(slots)
        means = self.additive_part(pattern, np.outer(*strata.pooled(weights)) * self.known)
        for side, mean in enumerate(means):
            effects[side][...] += strengths[:, strata.layers[side]] * mean[:, strata.owners[side]]
        pattern = (pattern - means.rows[..., None] - means.columns[:, None]) * self.known
        if self.scaled:
            signs = np.where(strengths.sum(axis=-1) < 0, -1, 1)
            squares = (pattern**2).sum(axis=(-2, -1))
            scale = signs * least_penalty_scale(squares, strengths * signs[:, None], power=2)
            pattern = pattern / scale[:, None, None]
            strengths = strengths * scale[:, None]
        self._write(slots, pattern, strengths)

    def additive_part(self, pattern: Floats, shares: Floats) -> Points:
        """Row and column terms, (starts, categories), by least squares with these weights."""
        normal = np.block([[np.diag(shares.sum(1)), shares], [shares.T, np.diag(shares.sum(0))]])
        totals = np.concatenate([(shares * pattern).sum(axis) for axis in (-1, -2)], axis=-1)
        return Points(*np.split(np.linalg.lstsq(normal, totals.T)[0].T, [len(shares)], axis=-1))

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        pattern, strengths = self.unpack(slots)
        whole = np.full([len(labels) for labels in self.strata.labels], np.nan)
        whole[np.ix_(*self.strata.present)] = np.where(self.known, pattern, np.nan)
        # If the first layer has no association at all, it cannot be the unit.
        strongest = strengths[np.abs(strengths).argmax()]
        unit = (strengths[0] if abs(strengths[0]) > _NONE * abs(strongest) else strongest) or 1.0
        return {NAME: Estimated(strengths=listed(strengths / unit), pattern=listed(whole * unit))}

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        given = reports.get(NAME)
        shape = tuple(map(len, self.strata.labels))
        if given and np.shape(given.pattern) == shape and len(given.strengths) == self.strata.count:
            pattern = np.nan_to_num(np.array(given.pattern, dtype=float))
            self._write(out, pattern[np.ix_(*self.strata.present)], np.array(given.strengths))
