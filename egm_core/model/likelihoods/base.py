"""What a likelihood knows: a cell's loss at a log rate, its derivatives, and how counts arise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio

NOTHING = -1e30  # A log rate of minus infinity that a product with zero leaves finite.
# Smaller rates make no difference to any sum, and would become slow subnormals in products.
LOWEST_LOG_RATIO = -150.0
LEAST_VARIANCE = 1e-200  # It keeps a hopeless cell's Pearson residual finite.

# A group's effect moves by Newton steps. A logistic one overshoots from more than 2.2 away.
_LONGEST_SHIFT = 2.0
_MOST_SHIFTS = 30  # Only a guard: from the Poisson effect, a few steps are usual.
_SETTLED_SHIFT = 100  # In units of the arithmetic's precision.


class Counts:
    """The counts of some cells. One that is not `observed` must be 0, and adds nothing."""

    def __init__(
        self, values: Floats, observed: Mask | None = None, unit: Floats | float = 1.0
    ) -> None:
        self.values = values
        self.observed = observed
        self._unit = unit

    @cached_property
    def reference(self) -> Floats:
        """The size that each rate may be expected to have: its count, or else a typical one."""
        return self.masked(np.where(self.values > 0, self.values, self._unit), 0)

    @cached_property
    def log_reference(self) -> Floats:
        return self.masked(np.log(np.where(self.values > 0, self.values, self._unit)), -NOTHING)

    def masked(self, values: Floats, otherwise: float) -> Floats:
        return values if self.observed is None else np.where(self.observed, values, otherwise)


class Groups:
    """Sets of cells, each of which shares an effect that is minimised out.

    `anchors` gives the log rate of a counted cell in each. Rates relative to it cannot all
    underflow. It is not needed where the effects are near their best already.
    """

    def __init__(
        self,
        totals: Floats,
        add_up: Callable[[Floats], Floats],
        spread: Callable[[Floats], Floats],
        anchors: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.totals = totals
        self.add_up = add_up
        self.spread = spread
        self._anchors = anchors
        self._empty = (totals == 0) * 1.0
        self._wanted = totals + self._empty

    def anchored(self, logs: Floats) -> Floats | None:
        """Lower each group by its anchor, in place, and return those. An empty group vanishes."""
        if self._anchors is None:
            return None
        anchors = np.where(self._empty, -NOTHING, self._anchors(logs))
        logs -= self.spread(anchors)
        return anchors

    def factors(self, rates: Floats) -> Floats:
        """What to multiply each group's rates by to reproduce its total."""
        factors: Floats = self._wanted / (self.add_up(rates) + self._empty)
        return factors

    def shifts(self, logs: Floats) -> Floats:
        """What to add to each group's log rates to reproduce its total."""
        logs = logs.copy()
        anchors = self.anchored(logs)
        shifts: Floats = np.log(self.factors(np.exp(logs)))
        return shifts if anchors is None else shifts - anchors


class Response(NamedTuple):
    """For each cell: half its deviance, and the first two derivatives of that in its log rate."""

    losses: Floats
    slopes: Floats
    curvatures: Floats
    shifts: Floats | None = None  # For each group, the effect that was minimised out.


class Likelihood(ABC):
    """The distribution of a cell's count. `logs` are log rates, in the shape of the counts."""

    # A fast path: at a count of 0 the loss, the slope and the curvature are all the rate, and a
    # count adds only -count * log rate and a constant. `respond` then takes None for zeros.
    loglinear: ClassVar[bool] = False
    ceiling: ClassVar[float] = np.inf  # The highest count. A cell that has it can escape upwards.
    extreme: ClassVar[str] = "with no counts to fit"  # A line whose effect would be infinite.
    estimated: bool = False  # Whether it has a parameter of its own to estimate: its `dispersion`.

    @property
    def dispersion(self) -> float | None:
        """The negative binomial's theta, if it has one."""
        return None

    @property
    def clumping(self) -> float:
        """1 / theta, where a count's variance is mean + mean^2 / theta."""
        return 1 / (self.dispersion or np.inf)

    @property
    @abstractmethod
    def words(self) -> str:
        """What it takes the data to be, for a methods section."""

    def respond(
        self, logs: Floats, counts: Counts | None, groups: Groups | None = None
    ) -> Response:
        """With each group's effect at its best. It may overwrite `logs`."""
        assert counts is not None
        if groups is None:
            return self.at(logs, counts)
        shifts = groups.shifts(counts.masked(logs, NOTHING)).astype(logs.dtype)
        for _ in range(_MOST_SHIFTS):
            response = self.at(logs + groups.spread(shifts), counts)._replace(shifts=shifts)
            steps = ratio(groups.add_up(response.slopes), groups.add_up(response.curvatures))
            if not (np.abs(steps) > _SETTLED_SHIFT * np.finfo(logs.dtype).eps).any():
                break
            shifts = shifts - steps.clip(-_LONGEST_SHIFT, _LONGEST_SHIFT).astype(logs.dtype)
        return response

    @abstractmethod
    def at(self, logs: Floats, counts: Counts) -> Response:
        """At exactly these log rates, which it may overwrite."""

    @abstractmethod
    def means(self, logs: Floats) -> Floats:
        """Each cell's expected count."""

    @abstractmethod
    def variances(self, logs: Floats) -> Floats:
        """The variance of each cell's count."""

    def information(self, logs: Floats) -> Floats:
        """The curvature's expectation."""
        return self.variances(logs)

    def tuned(self, logs: Floats, counts: Floats, leverages: Floats) -> "Likelihood":
        """With its own parameter at its best for these cells."""
        return self

    def reported(self, dispersion: float | None) -> "Likelihood":
        """As a stored result has it."""
        return self

    @abstractmethod
    def saturated(self, counts: Floats) -> float:
        """The log-likelihood of a perfect fit."""

    @abstractmethod
    def simulate(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        """New counts. Cells with the same number in `fixed` keep the total of their `counts`."""

    def total(self, counted: float, observed: float) -> float:
        """N, from the sum of the counts and the number of observed cells."""
        return counted

    def units(self, counts: Floats) -> Floats:
        """How many observations each cell holds."""
        return counts

    def without_one(self, count: float) -> float:
        """A cell less one observation. NaN is a missing cell."""
        return count - 1

    def splits(self, counts: Floats) -> bool:
        """Whether these counts can be held out unit by unit. Otherwise whole cells are."""
        return False

    def deviances(self, logs: Floats, counts: Floats) -> Floats:
        """Each cell's share of the deviance."""
        return np.maximum(2 * self.at(logs.copy(), Counts(counts)).losses, 0)

    def pearson(self, logs: Floats, counts: Floats) -> Floats:
        """Each cell's Pearson residual."""
        spreads = np.sqrt(np.maximum(self.variances(logs), LEAST_VARIANCE))
        return (counts - self.means(logs)) / spreads

    def misplaced(self, logs: Floats, counts: Floats) -> Floats:
        """The observations that would have to move for a perfect fit. Each leaves and arrives."""
        gaps: Floats = np.abs(counts - self.means(logs))
        return gaps / 2

    def misfit(self, logs: Floats, counts: Floats | None) -> Floats:
        """The first five sums of a `Misfit`. Without counts they are zeros, and `logs` is lost."""
        if counts is None and self.loglinear:
            rates = self.respond(logs, None).losses
            total = float(rates.sum())
            return np.array([2 * total, total, total / 2, total, _filled(rates)])
        counts = np.zeros(logs.shape) if counts is None else counts
        means = self.means(logs)
        variances = np.maximum(self.variances(logs), LEAST_VARIANCE)
        gaps = counts - means
        # Farrington takes from each squared residual the part that follows the count itself.
        expected_squares = counts + self.clumping * means * (means + 2 * gaps)
        return np.array(
            [
                self.deviances(logs, counts).sum(),
                (gaps * gaps / variances).sum(),
                self.misplaced(logs, counts).sum(),
                ((gaps * gaps - expected_squares) / variances).sum(),
                _filled(means),
            ]
        )


def _filled(means: Floats) -> float:
    """The cells, each less what its deviance's mean departs from 1: about 1 / (6 * its mean)."""
    return float((means / (means + 1 / 6)).sum())
