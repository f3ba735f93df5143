"""The log rate as a sum of terms, and which slots each term has."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.pairs import Pairs
from egm_core.model.points import Points
from egm_core.model.terms import Bends, Effects, LineOffsets, Map, Term


class Seat(NamedTuple):
    """A term, and its slots on each side."""

    term: Term
    rows: slice
    columns: slice

    def of(self, points: Points) -> Points:
        """A view of its own slots."""
        return Points(points.rows[..., self.rows, :], points.columns[..., self.columns, :])

    def first(self, side: int) -> int:
        """Its first slot on a side."""
        return int((self.columns if side else self.rows).start)

    def slot_pairs(
        self, sides: tuple[int, int], runs: tuple[slice, slice]
    ) -> list[tuple[int, int]]:
        """The pairs of slots that a bend joins, counted among all the terms' slots."""
        one = self.first(sides[0]) + runs[0].start
        other = self.first(sides[1]) + runs[1].start
        return [(one + step, other + step) for step in range(runs[0].stop - runs[0].start)]


class Predictor:
    """Every model has effects, a map and offsets, though each may be empty. Others may follow."""

    def __init__(self, effects: Effects, map: Map, offsets: LineOffsets, *others: Term) -> None:
        self.effects = effects
        self.map = map
        self.offsets = offsets
        self.terms: tuple[Term, ...] = (effects, map, offsets, *others)
        seats = []
        rows = slice(0, 0)
        columns = slice(0, 0)
        for term in self.terms:
            row_width, column_width = term.widths
            rows = slice(rows.stop, rows.stop + row_width)
            columns = slice(columns.stop, columns.stop + column_width)
            seats.append(Seat(term, rows, columns))
        self.widths: tuple[int, int] = rows.stop, columns.stop  # All the slots on each side.
        self.map_seat = seats[1]
        axes = slice(1, 1 + map.dimensions)
        self._axes = Seat(map, axes, axes)
        self.seats = [seat for seat in seats if seat.term.present]
        self.further = seats[3:]  # Those of the `others`.
        self.separable = all(seat.term.separable for seat in self.seats)
        self.kinked = any(seat.term.kinked for seat in self.seats)
        self.convex = all(seat.term.linear for seat in self.seats)
        self.shrunk = [seat for seat in self.further if seat.term.is_shrunk]
        self.covariates = [s for s in self.further if s.term.blocks and not s.term.is_shrunk]
        self.held = any(term.held for term in self.terms)
        self.tied = effects.tied or map.tied
        # Each term's slots in what `pairs.spread` gives.
        whole = slice(None)
        self._cuts = [
            (seat, (..., seat.rows, whole, whole), (..., seat.columns, whole, whole))
            for seat in self.seats
        ]

    def changed(self, change: Callable[[Term], Any]) -> "Predictor":
        terms = [change(term) for term in self.terms]
        return self if tuple(terms) == self.terms else Predictor(*terms)

    def replacing(self, old: Term, new: Term) -> "Predictor":
        return self.changed(lambda term: new if term is old else term)

    def coordinates(self, points: Points) -> Points:
        """A view of the map's points."""
        return self._axes.of(points)

    def blank(self, starts: int = 1) -> Points:
        """Zeros in every slot, (starts, slots, lines)."""
        rows, columns = self.effects.margins
        return Points(
            np.zeros((starts, self.widths[0], rows.size)),
            np.zeros((starts, self.widths[1], columns.size * self.effects.copies)),
        )

    def carried(self, other: "Predictor", points: Points, fill: float = 0.0) -> Points:
        """The points of an `other` that has more or fewer dimensions. New axes get `fill`."""
        new_axes = self.map.dimensions
        old_axes = other.map.dimensions
        common = min(new_axes, old_axes)
        carried = self.blank(len(points.rows))
        for new, old, new_width, old_width in zip(
            carried, points, self.map.widths, other.map.widths, strict=True
        ):
            new[:, 0] = old[:, 0]
            new[:, 1 : 1 + new_width] = fill
            # A map's slots come in runs, each with one slot for each axis.
            for run in range(new_width // new_axes if common else 0):
                new[:, 1 + run * new_axes :][:, :common] = old[:, 1 + run * old_axes :][:, :common]
            new[:, 1 + new_width :] = old[:, 1 + old_width :]
        return carried

    def log_rates(self, points: Points, pairs: Pairs, smoothing: float = 0.0) -> Floats:
        """The sum of the terms, (..., *pairs.shape)."""
        x, y = pairs.spread(points)
        logs = self.effects.values(x, y, pairs, smoothing)  # A new array, with every cell in it.
        for seat, rows, columns in self._cuts[1:]:
            logs += seat.term.values(x[rows], y[columns], pairs, smoothing)
        return logs

    def slopes(
        self, points: Points, pairs: Pairs, smoothing: float
    ) -> tuple[Points, list[tuple[Seat, Bends]]]:
        """The log rates' derivatives in every slot, (..., slots, a, b), and each term's bends.

        If the terms are separable, each side's slopes have the shape of the other's points.
        """
        x, y = pairs.spread(points)
        shapes = (y.shape[-2:], x.shape[-2:]) if self.separable else (pairs.shape, pairs.shape)
        slopes = Points(
            np.empty(x.shape[:-2] + shapes[0], x.dtype), np.empty(y.shape[:-2] + shapes[1], y.dtype)
        )
        bends = []
        for seat, rows, columns in self._cuts:
            out = Points(slopes.rows[rows], slopes.columns[columns])
            term_bends = seat.term.slopes(x[rows], y[columns], pairs, smoothing, out)
            if term_bends.diagonal or term_bends.along is not None:
                bends.append((seat, term_bends))
        return slopes, bends

    def normalised(self, points: Points, weights: Points) -> Points:
        """A copy with the same fitted values. `weights` has one for each row and each column."""
        points = points.copy()
        copies = self.effects.copies
        if copies > 1:
            weights = weights._replace(columns=np.tile(weights.columns / copies, copies))
        effects = points.effects
        for seat in self.seats:
            seat.term.normalise(seat.of(points), effects, weights)
        return points

    def surpluses(self, points: Points) -> Iterator[Points]:
        """What the terms' `solved` forms add to each line, where this predictor's effects do."""
        for seat in self.seats:
            if surplus := seat.term.surplus(seat.of(points)):
                yield surplus
