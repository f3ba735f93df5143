"""A geometry across layers: one map for them all, or one for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from egm_core.arrays import Floats, Indices, listed
from egm_core.model.cells import Cells
from egm_core.model.layers import Strata
from egm_core.model.pairs import Pairs
from egm_core.model.points import SIDES, Points
from egm_core.model.terms.base import Bends, Term
from egm_core.model.terms.maps import Frame, Map
from egm_core.schema.base import Note, Report
from egm_core.schema.parameters import Layers

# The class variables that a layered map takes from its geometry.
_TRAITS = (
    "geometry",
    "separable",
    "kinked",
    "sums_over_axes",
    "one_basin",
    "shifts_apart",
    "curved_moves",
)
_WILDEST = 3  # Rare lines get wild scores, and exp() would make them wilder.


@dataclass(frozen=True, eq=False, kw_only=True)
class Layered(Map):
    """What it does not say itself, its geometry does."""

    kind: type[Map]
    strata: Strata

    traits: ClassVar[tuple[str, ...]] = _TRAITS

    def __post_init__(self) -> None:
        for name in self.traits:
            object.__setattr__(self, name, getattr(self.kind, name))

    @cached_property
    def plain(self) -> Map:
        return self.as_geometry(self.kind)

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return self.plain.values(x, y, pairs, smoothing)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        return self.plain.slopes(x, y, pairs, smoothing, out)

    def solved(self) -> Term:
        kind: Any = type(self.plain.solved())
        return self if kind is self.kind else replace(self, kind=kind)

    def surplus(self, own: Points) -> Points | None:
        return self.plain.surplus(own)

    @property
    def rank_depends_on_order(self) -> bool:
        return self.plain.rank_depends_on_order

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        return self.plain.most_dimensions(n_rows, n_columns)

    def moves(self) -> int:
        return self.plain.moves()

    def lost(self, cells: Cells, parts: tuple[Indices, Indices]) -> int:
        """A layer in several parts has a constant to pass between the effects of each."""
        return (len(np.unique(parts[0])) - self.strata.count) * (not self.effects.tied)

    def normalise(self, own: Points, effects: Points, weights: Points) -> None:
        self.plain.normalise(own, effects, weights)

    def _centre(self, own: Points, effects: Points, weights: Points) -> None:
        self.plain._centre(own, effects, weights)

    def reach(self, x: Floats, y: Floats) -> Floats:
        return self.plain.reach(x, y)

    def how_to_read(self) -> str:
        return self.plain.how_to_read()

    def notes(self) -> Iterator[Note]:
        return self.plain.notes()

    def of_rows(self, rows: Indices) -> None:
        return None

    def _scores(self, logs: Floats, weights: Points) -> Points:
        """The weighted SVD of one table's log ratios, by category."""
        r, c = (
            np.sqrt([(weights.rows + weights.columns) / 2] * 2)
            if self.tied
            else map(np.sqrt, weights)
        )
        weighted, p = logs * r[:, None] * c, self.dimensions
        if self.tied:
            values, vectors = np.linalg.eigh((weighted + weighted.T) / 2)
            left, values, right = vectors[:, ::-1], np.abs(values[::-1]), vectors.T[::-1]
        else:
            left, values, right = np.linalg.svd(weighted, full_matrices=False)
        roots = np.sqrt(values[:p, None])
        sides = roots * left.T[:p] / r, roots * right[:p] / c
        return Points(*(side.clip(-_WILDEST, _WILDEST) for side in sides))

    def _reported(self, association: Floats | None) -> dict[str, Report]:
        own = None if association is None else listed(association)
        return {"layers": Layers(labels=list(self.strata.layering.names), association=own)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Shared(Layered):
    """Its restrictions give each category one point."""

    def owners(self, side: int) -> Indices:
        return self.strata.owners[side]

    def guess(self, cells: Cells, own: Points) -> None:
        logs, weights = self.strata.log_ratios(cells)
        scores = self._scores(np.tensordot(self.strata.shares, logs, 1), weights)
        for side in SIDES:
            own[side][: len(scores[side])] = scores[side][:, self.strata.owners[side]]

    def association(self, own: Points, weights: Points) -> Floats | None:
        return self.plain.association(own, weights)

    def report(self, own: Points, weights: Points) -> dict[str, Report]:
        solved: Any = self.plain.solved()
        found = solved.association(Points(*map(np.nan_to_num, own)), weights)
        return self._reported(None if found is None else np.tile(found, (self.strata.count, 1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Separate(Layered):
    """The layers have only the weights in common, so that their strengths compare."""

    def moves(self) -> int:
        return self.strata.count * self.plain.moves()

    def lost(self, cells: Cells, parts: tuple[Indices, Indices]) -> int:
        counted = (self.strata.count - 1) * (self.plain.moves() + (not self.effects.tied))
        return max(self.plain.lost(cells, parts) - counted, 0)

    @property
    def frames(self) -> list[Frame]:
        return list(self.strata.parts)

    def parts(self) -> list[tuple[tuple[Indices, Indices], Map]]:
        solved: Any = self.plain.solved()
        if solved.one_basin and not self.tied:  # Its starts nearly always agree.
            return []
        found = []
        for lines in self.strata.parts:
            rows, columns = (self.effects.margins[k]._replace(size=len(lines[k])) for k in SIDES)
            effects = replace(self.effects, margins=(rows, columns), layers=None)
            found.append((lines, replace(self.plain, effects=effects)))
        return found

    def _each(self, weights: Points) -> Iterator[tuple[tuple[Indices, Indices], Points]]:
        pooled, owners = self.strata.pooled(weights), self.strata.owners
        # Equal weights stay equal, since a penalty counts each layer's points once.
        for part in self.strata.parts:
            own = [
                weights[k][part[k]] if np.ptp(weights[k]) == 0 else pooled[k][owners[k][part[k]]]
                for k in SIDES
            ]
            yield part, Points(*(side / side.sum() if side.max() < 1 else side for side in own))

    def normalise(self, own: Points, effects: Points, weights: Points) -> None:
        for part, shares in self._each(weights):
            parts = [Points(*(whole[k][..., part[k]] for k in SIDES)) for whole in (own, effects)]
            self.plain.normalise(parts[0], parts[1], shares)
            for whole, changed in zip((own, effects), parts, strict=True):
                for k in SIDES:
                    whole[k][..., part[k]] = changed[k]

    def guess(self, cells: Cells, own: Points) -> None:
        logs, weights = self.strata.log_ratios(cells)
        for table, part in zip(logs, self.strata.parts, strict=True):
            for side, scores in enumerate(self._scores(table, weights)):
                lines = part[side]
                own[side][: len(scores), lines] = scores[:, self.strata.owners[side][lines]]

    def report(self, own: Points, weights: Points) -> dict[str, Report]:
        solved: Any = self.plain.solved()
        found = [
            solved.association(Points(*(np.nan_to_num(own[k][:, part[k]]) for k in SIDES)), shares)
            for part, shares in self._each(weights)
        ]
        return self._reported(None if found[0] is None else np.array(found))
