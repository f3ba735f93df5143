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
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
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
    """A map of a layered table. What it does not say itself, its geometry does."""

    kind: type[Map]  # The geometry.
    strata: Strata

    traits: ClassVar[tuple[str, ...]] = _TRAITS

    def __post_init__(self) -> None:
        for name in self.traits:
            object.__setattr__(self, name, getattr(self.kind, name))

    @cached_property
    def plain(self) -> Map:
        """The same map, knowing nothing of layers."""
        return self.as_geometry(self.kind)

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return self.plain.values(x, y, pairs, smoothing)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        return self.plain.slopes(x, y, pairs, smoothing, out)

    def solved(self) -> Term:
        kind: Any = type(self.plain.solved())
        return self if kind is self.kind else replace(self, kind=kind)

    def surplus(self, slots: Points) -> Points | None:
        return self.plain.surplus(slots)

    @property
    def rank_depends_on_order(self) -> bool:
        return self.plain.rank_depends_on_order

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        return self.plain.most_dimensions(n_rows, n_columns)

    def moves(self) -> int:
        return self.plain.moves()

    def lost(self, cells: Cells, parts: tuple[Indices, Indices]) -> int:
        """A layer in several parts has a constant to pass between the effects of each."""
        if self.effects.tied:
            return 0
        return len(np.unique(parts[0])) - self.strata.count

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:
        self.plain.normalise(slots, effects, weights)

    def _centre(self, slots: Points, effects: Points, weights: Points) -> None:
        self.plain._centre(slots, effects, weights)

    def reach(self, x: Floats, y: Floats) -> Floats:
        return self.plain.reach(x, y)

    def how_to_read(self) -> str:
        return self.plain.how_to_read()

    def notes(self) -> Iterator[Note]:
        return self.plain.notes()

    def of_rows(self, rows: Indices) -> None:
        return None

    def _scores(self, logs: Floats, weights: Points) -> Points:
        """The weighted SVD of one table's log ratios, as points: (axes, categories)."""
        if self.tied:
            mean_weights = (weights.rows + weights.columns) / 2
            weights = Points(mean_weights, mean_weights)
        row_roots, column_roots = map(np.sqrt, weights)
        weighted = logs * row_roots[:, None] * column_roots
        if self.tied:
            values, vectors = np.linalg.eigh((weighted + weighted.T) / 2)
            values = np.abs(values[::-1])
            left = vectors[:, ::-1]
            right = vectors.T[::-1]
        else:
            left, values, right = np.linalg.svd(weighted, full_matrices=False)
        scales = np.sqrt(values[: self.dimensions, None])
        rows = scales * left.T[: self.dimensions] / row_roots
        columns = scales * right[: self.dimensions] / column_roots
        return Points(rows.clip(-_WILDEST, _WILDEST), columns.clip(-_WILDEST, _WILDEST))

    def _reported(self, association: Floats | None) -> dict[str, Report]:
        """The result's field, from the strengths as (layers, axes) if the geometry has any."""
        strengths = None if association is None else listed(association)
        return {"layers": Layers(labels=list(self.strata.names), association=strengths)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Shared(Layered):
    """One map for all the layers. Its restrictions give each category one point."""

    def owners(self, side: int) -> Indices:
        return self.strata.owners[side]

    def guess(self, cells: Cells, slots: Points) -> None:
        logs, weights = self.strata.log_ratios(cells)
        scores = self._scores(np.tensordot(self.strata.shares, logs, 1), weights)
        for side in SIDES:
            owners = np.resize(self.strata.owners[side], slots[side].shape[-1])
            slots[side][: len(scores[side])] = scores[side][:, owners]

    def association(self, slots: Points, weights: Points) -> Floats | None:
        return self.plain.association(slots, weights)

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        solved: Any = self.plain.solved()
        strengths = solved.association(Points(*map(np.nan_to_num, slots)), weights)
        return self._reported(
            None if strengths is None else np.tile(strengths, (self.strata.count, 1))
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Separate(Layered):
    """A map for each layer. They share only the weights, so that their strengths compare."""

    def moves(self) -> int:
        return sum(term.moves() for term in self._layer_maps)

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
        return list(zip(self.strata.parts, self._layer_maps, strict=True))

    @cached_property
    def _layer_maps(self) -> list[Map]:
        """Each layer's, on its own."""
        maps = []
        for lines in self.strata.parts:
            rows, columns = (self.effects.margins[side].only(lines[side]) for side in SIDES)
            effects = replace(self.effects, margins=(rows, columns), layers=None)
            maps.append(replace(self.plain, effects=effects))
        return maps

    def _weighted_layers(self, weights: Points) -> Iterator[tuple[tuple[Indices, Indices], Points]]:
        """Each layer's rows and columns, and their categories' weights over all the layers."""
        pooled = self.strata.pooled(weights)

        def shares(side: int, lines: Indices) -> Floats:
            # Equal weights stay equal, since a penalty counts each layer's points once.
            if np.ptp(weights[side]) == 0:
                chosen = weights[side][lines]
            else:
                chosen = pooled[side][self.strata.owners[side][lines]]
            return chosen / chosen.sum() if chosen.max() < 1 else chosen

        for lines in self.strata.parts:
            yield lines, Points(*map(shares, SIDES, lines))

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:
        copies = self.effects.copies
        n_columns = self.effects.margins[COLUMNS].size
        once = weights._replace(columns=weights.columns[:n_columns] * copies)
        for term, (lines, shares) in zip(
            self._layer_maps, self._weighted_layers(once), strict=True
        ):
            # The columns are held once for each block of rows.
            lines = lines[ROWS], (lines[COLUMNS] + n_columns * np.arange(copies)[:, None]).ravel()
            shares = shares._replace(columns=np.tile(shares.columns / copies, copies))
            layer_slots = _of_lines(slots, lines)
            layer_effects = _of_lines(effects, lines)
            term.normalise(layer_slots, layer_effects, shares)
            for side in SIDES:
                slots[side][..., lines[side]] = layer_slots[side]
                effects[side][..., lines[side]] = layer_effects[side]

    def guess(self, cells: Cells, slots: Points) -> None:
        logs, weights = self.strata.log_ratios(cells)
        for table, part in zip(logs, self.strata.parts, strict=True):
            for side, scores in enumerate(self._scores(table, weights)):
                lines = part[side]
                slots[side][: len(scores), lines] = scores[:, self.strata.owners[side][lines]]

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        solved: Any = self.plain.solved()
        points = Points(*map(np.nan_to_num, slots))
        strengths = [
            solved.association(_of_lines(points, lines), shares)
            for lines, shares in self._weighted_layers(weights)
        ]
        return self._reported(None if strengths[0] is None else np.array(strengths))


def _of_lines(points: Points, lines: tuple[Indices, Indices]) -> Points:
    """A copy of some rows' and some columns' numbers. The lines are on the last axis."""
    return Points(*(points[side][..., lines[side]] for side in SIDES))
