"""What a likelihood knows: a cell's loss at a log rate, its derivatives, and how counts arise."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from egm_core.arrays import Floats, Indices, ratio
from egm_core.model.likelihoods.responses import NOTHING, Counts, Groups, Response
from egm_core.model.likelihoods.rough import paired_losses
from egm_core.model.likelihoods.sparse import SparseLoss

# Smaller rates make no difference to any sum, and would become slow subnormals in products.
LOWEST_LOG_RATIO = -150.0
LEAST_VARIANCE = 1e-200  # It keeps a hopeless cell's Pearson residual finite.

# A group's effect moves by Newton steps. A logistic one overshoots from more than 2.2 away.
_LONGEST_SHIFT = 2.0
_MOST_SHIFTS = 30  # Only a guard: from the Poisson effect, a few steps are usual.
_SETTLED_SHIFT = 100  # In units of the arithmetic's precision.


class Likelihood(ABC):
    """The distribution of a cell's count. `logs` are log rates, in the shape of the counts."""

    # Whether the loss is rate - count * log rate and a constant. Then a best effect has a closed
    # form, and reproduces its total.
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

    @property
    def sparse(self) -> SparseLoss:
        """Its quickest way through a table that lists only the counts above 0."""
        return SparseLoss(self.respond)

    def rough_losses(
        self, counts: Floats, logs: Floats, moves: Floats, *, free_effects: bool
    ) -> Floats:
        """(lines, moves): each line's loss with each move added to its log rates, for ranking them.

        `counts` and `logs` are (lines, cells), and `moves` is (moves, cells).
        """
        return paired_losses(counts, logs, moves, free_effects=free_effects)

    def respond(self, logs: Floats, counts: Counts, groups: Groups | None = None) -> Response:
        """With each group's effect at its best. It may overwrite `logs`."""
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
                filled_cells(means),
            ]
        )


def filled_cells(means: Floats) -> float:
    """The cells, each less what its deviance's mean departs from 1: about 1 / (6 * its mean)."""
    return float((means / (means + 1 / 6)).sum())
