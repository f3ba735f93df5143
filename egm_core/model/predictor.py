"""The log rate as a sum of terms, and which slots each term has."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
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
        return int((self.columns if side else self.rows).start)

    def slot_pairs(
        self, sides: tuple[int, int], runs: tuple[slice, slice]
    ) -> list[tuple[int, int]]:
        """Those that a bend joins, counted among all the terms' slots."""
        k = self.first(sides[0]) + runs[0].start
        h = self.first(sides[1]) + runs[1].start
        return [(k + step, h + step) for step in range(runs[0].stop - runs[0].start)]


class Predictor:
    """Every model has effects, a map and offsets, though each may be empty. Others may follow."""

    def __init__(self, effects: Effects, map: Map, offsets: LineOffsets, *others: Term) -> None:
        self.effects = effects
        self.map = map
        self.offsets = offsets
        self.terms: tuple[Term, ...] = (effects, map, offsets, *others)
        seats = []
        a, b = (0, 0)
        for term in self.terms:
            widths = term.widths
            seats.append(Seat(term, slice(a, a := a + widths[0]), slice(b, b := b + widths[1])))
        self.widths = (a, b)
        self.map_seat = seats[1]
        self._axes = Seat(map, *[slice(1, 1 + map.dimensions)] * 2)
        self.seats = [seat for seat in seats if seat.term.present]
        self.further = seats[3:]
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

    @cached_property
    def kind(self) -> Hashable:
        """Equal for two that give the same log rates from the same parameters."""
        effects, own = self.effects, self.map
        data = [part for margin in effects.margins for part in (margin.blocks, margin.fixed)]
        data += [part for restriction in own.restrictions for part in restriction[:2]]
        if (
            self.further
            or self.offsets.present
            or any(x is not None for x in (*data, effects.layers))
        ):
            return self
        flags = effects.main, effects.tied, effects.profiled, effects.held, own.held
        sides = tuple((margin.size, margin.on) for margin in effects.margins)
        return sides, flags, type(own), own.dimensions, own.tied

    def changed(self, change: Callable[[Term], Any]) -> "Predictor":
        terms = [change(term) for term in self.terms]
        return self if tuple(terms) == self.terms else Predictor(*terms)

    def replacing(self, old: Term, new: Term) -> "Predictor":
        return self.changed(lambda term: new if term is old else term)

    def coordinates(self, points: Points) -> Points:
        """A view of the map's points."""
        return self._axes.of(points)

    def blank(self, starts: int = 1) -> Points:
        rows, columns = self.effects.margins
        return Points(
            np.zeros((starts, self.widths[0], rows.size)),
            np.zeros((starts, self.widths[1], columns.size * self.effects.copies)),
        )

    def carried(self, other: "Predictor", points: Points, fill: float = 0.0) -> Points:
        """The points of a predictor that has another number of dimensions."""
        own = self.blank(len(points.rows))
        p = min(self.map.dimensions, other.map.dimensions)
        new = self.map.dimensions
        old = other.map.dimensions
        for side, given, width, before in zip(
            own, points, self.map.widths, other.map.widths, strict=True
        ):
            side[:, 0] = given[:, 0]
            side[:, 1 : 1 + width] = fill
            for run in range(width // new if p else 0):  # A map's slots are runs of one an axis.
                side[:, 1 + run * new :][:, :p] = given[:, 1 + run * old :][:, :p]
            side[:, 1 + width :] = given[:, 1 + before :]
        return own

    def log_rates(self, points: Points, pairs: Pairs, smoothing: float = 0.0) -> Floats:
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
        slopes = Points(np.empty(x.shape[:-2] + shapes[0]), np.empty(y.shape[:-2] + shapes[1]))
        bends = []
        for seat, rows, columns in self._cuts:
            out = Points(slopes.rows[rows], slopes.columns[columns])
            own = seat.term.slopes(x[rows], y[columns], pairs, smoothing, out)
            if own.diagonal or own.along is not None:
                bends.append((seat, own))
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
