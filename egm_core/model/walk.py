"""The penalty under which each owner's points are a random walk.

    sum over steps of |change|^2 / (2 drift^2 time) + sum of |first - mean|^2 / (2 spread^2)

The mean is that of the first points. Values are (axes, entries), in the order of the walk: one
owner's from first to last, and then the next's. Its matrix is then tridiagonal.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs

from egm_core.arrays import Floats, Indices, Mask
from egm_core.model.layout import Layout
from egm_core.model.timeline import Timeline

# No step is held more firmly. A stiffer one would drown the data's curvature in rounding error.
_FIRMEST = 1e8


class Scales(NamedTuple):
    """The walk's standard deviations."""

    drift: float  # Of a step, in a unit of time.
    spread: float  # Of the first points.


class Tridiagonal(NamedTuple):
    """A positive definite matrix over the entries."""

    diagonal: Floats
    beside: Floats  # One fewer.

    def plus(self, diagonal: Floats) -> "Tridiagonal":
        return self._replace(diagonal=self.diagonal + diagonal)

    def factored(self) -> "Factored":
        # LAPACK's wrapper takes no empty array, as a single entry would have.
        pivots, multipliers, _ = dpttrf(np.append(self.diagonal, 1), np.append(self.beside, 0))
        return Factored(pivots, multipliers)

    def inverse_diagonal(self) -> Floats:
        """From the pivots of an elimination from each end."""
        forwards = self.factored().pivots[:-1]
        backwards = Tridiagonal(self.diagonal[::-1], self.beside[::-1]).factored().pivots[-2::-1]
        return np.asarray(1 / (forwards + backwards - self.diagonal))


class Factored(NamedTuple):
    pivots: Floats  # They end in a 1 that is not the matrix's.
    multipliers: Floats

    def solve(self, right: Floats) -> Floats:
        return np.asarray(dpttrs(self.pivots, self.multipliers, np.append(right, 0))[0][:-1])

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.pivots).sum())


@dataclass(frozen=True, eq=False)
class Walk:
    timeline: Timeline
    entries: Indices  # The timeline's that are fitted, in the walk's order.
    places: Indices  # Where each is among its block's lines.
    is_first: Mask
    waits: Floats  # The time since the entry before. It is infinite for a first one.

    @classmethod
    def of(cls, timeline: Timeline, kept: tuple[Indices, Indices]) -> Self:
        """`kept` has the lines of each side that are fitted, in their order."""
        places = np.arange(len(timeline.owners))
        if (side := timeline.source.side) is not None:
            places[:] = -1
            places[kept[side]] = np.arange(len(kept[side]))
        entries = timeline.order[places[timeline.order] >= 0]
        is_first = np.diff(timeline.owners[entries], prepend=-1) != 0
        moments = timeline.times.values[timeline.times.of_lines[entries]]
        waits = np.where(is_first, np.inf, np.diff(moments, prepend=0))
        return cls(timeline, entries, places[entries], is_first, waits)

    @property
    def span(self) -> float:
        """From the earliest time to the latest, or 1 if there is only one."""
        return float(np.ptp(self.timeline.times.values)) or 1.0

    def positions(self, layout: Layout) -> Indices:
        """(axes, entries): where theta has the values."""
        name = self.timeline.source.block
        blocks = (block for seat in layout.predictor.seats for block in seat.term.blocks)
        block = next(block for block in blocks if block.name == name)
        firsts = layout.slices[name].start + block.span * np.arange(block.width)
        return np.asarray(firsts[:, None] + self.places)

    def precisions(self, scales: Scales) -> Floats:
        """Of each entry about the one before it. A first one has 0."""
        variances = np.maximum(scales.drift**2 * np.nan_to_num(self.waits, posinf=0), 1 / _FIRMEST)
        return np.asarray(~self.is_first / variances)

    def matrix(self, scales: Scales) -> Tridiagonal:
        """With the mean of the first points taken as known."""
        precisions = self.precisions(scales)
        diagonal = precisions + np.roll(precisions, -1) + self.is_first / scales.spread**2
        return Tridiagonal(diagonal, -precisions[1:])

    def origin(self, values: Floats) -> Floats:
        """(axes,): the mean of the first points."""
        return np.asarray(values[:, self.is_first].mean(axis=1))

    def penalty(self, values: Floats, precisions: Floats, spread: float) -> tuple[float, Floats]:
        """With its gradient."""
        steps = np.diff(values, prepend=values[:, :1])
        tensions = precisions * steps
        gradient = tensions - np.roll(tensions, -1, axis=1)
        departures = values[:, self.is_first] - self.origin(values)[:, None]
        gradient[:, self.is_first] += departures / spread**2
        squares = np.vdot(tensions, steps) + np.vdot(departures, departures) / spread**2
        return float(squares) / 2, gradient
