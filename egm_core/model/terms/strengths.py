"""In a contest, the gap g = a_first - a_second + z . gamma, times each outcome's score.

A row is a meeting, and its one slot is its gap. A sparse design leads there from the abilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from scipy import sparse
from scipy.linalg import pinvh
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Floats, Indices, Mask, sums
from egm_core.model.cells import Cells
from egm_core.model.laplacian import Laplacian
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan
from egm_core.model.points import ROWS, Points
from egm_core.model.terms.base import STRAIGHT, Bends, Block, Escape, Term
from egm_core.model.terms.effects import Effects
from egm_core.schema.base import Report
from egm_core.schema.parameters import TermReport

NAME = "strengths"  # Of its block, and of its report.
_ROUNDING = 1e-11  # For each meeting: the least square of a covariate that is new.
_MOST_PROGRAMMED = 5_000  # Counts. Among more, the players and each covariate are tried alone.
_MOVED = 1e-6  # A smaller change of a log odds is the linear programme's own error.


class Pairings(NamedTuple):
    """Of a table whose rows are meetings of two players, and whose columns are outcomes."""

    first: Indices  # By row: one player.
    second: Indices  # The other.
    design: Any  # Sparse, (rows, parameters): from those to the first one's advantage.
    scores: Floats  # Each column's multiple of that.
    players: int  # So many of the first parameters are their abilities.

    def on(self, rows: Indices, columns: Indices) -> "Pairings":
        """Of just these rows and columns, in this order."""
        first, second, design, scores, players = self
        return Pairings(first[rows], second[rows], design[rows], scores[columns], players)


class Solution(TermReport):
    """The design's parameters. The family says what they are."""

    values: list[float]


class _LeastSquares:
    """From the meetings' gaps to the design's parameters. The abilities are eliminated first."""

    def __init__(self, pairings: Pairings) -> None:
        self._players = Laplacian(pairings.design[:, : pairings.players])
        self._covariates = pairings.design[:, pairings.players :].toarray()
        self._unexplained = self._players.unexplained(self._covariates)
        squares = self._unexplained.T @ self._unexplained
        least = _ROUNDING * len(self._covariates)
        self._inverse, covariates_rank = pinvh(squares, atol=least, return_rank=True)
        self.rank: int = self._players.rank + covariates_rank

    def solve(self, gaps: Floats) -> Floats:
        """(parameters, any), from (meetings, any)."""
        coefficients = self._inverse @ (self._unexplained.T @ gaps)
        abilities = self._players.abilities(gaps - self._covariates @ coefficients)
        return np.vstack([abilities, coefficients])


@dataclass(frozen=True, eq=False)
class Strengths(Term):
    """The term of Bradley and Terry's model."""

    pairings: Pairings  # Over the problem's lines.

    separable = True

    @classmethod
    def build(cls, pairings: Pairings, plan: Plan, cells: Cells, effects: Effects) -> Self:
        """`pairings` are over all the lines of the task's table."""
        return cls(pairings.on(*plan.kept))

    @property
    def widths(self) -> tuple[int, int]:
        return 1, 0

    @cached_property
    def blocks(self) -> list[Block]:
        design = self.pairings.design
        return [Block(NAME, (ROWS,), 1, design.shape[1], design, ridge=self.held)]

    def _scores(self, pairs: Pairs) -> Floats:
        """Each cell's multiple of its row's gap."""
        return np.asarray(
            pairs.constant(self, lambda cells: self.pairings.scores[cells.indices[1]])
        )

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return x[..., 0, :, :] * self._scores(pairs)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows[...] = self._scores(pairs)
        return STRAIGHT

    @cached_property
    def _least_squares(self) -> _LeastSquares:
        return _LeastSquares(self.pairings)

    def packed(self, slots: Points, *, change: bool) -> Mapping[str, Floats]:
        """The shortest that give these gaps, so abilities that can be compared sum to zero."""
        return {NAME: self._least_squares.solve(slots.rows[:, 0].T).T}

    def count(self, cells: Cells) -> int:
        return self._least_squares.rank

    def count_is_rank(self, cells: Cells) -> bool:
        return True

    def escape(self, cells: Cells, likelihood: Likelihood) -> Escape | None:
        """Some outcomes that never came can be made ever less likely, at no cost to any other."""
        few = len(cells.counts) <= _MOST_PROGRAMMED
        separated = self._separated_exactly(cells) if few else self._separated_evidently(cells)
        if not separated.any():
            return None
        cause = "some contests can be predicted ever more surely"
        return Escape(cause, separated, np.zeros(cells.shape[1], dtype=bool))

    def _separated_exactly(self, cells: Cells) -> Mask:
        """The meetings that can be predicted ever better, found by a linear programme.

        Each outcome that came must keep up with each other one. A tie has an effect of its own.
        """
        n_meetings, n_outcomes = cells.shape
        scores = self.pairings.scores
        # A constraint for each outcome that came, against each that might have.
        meetings = np.repeat(cells.counted.rows, n_outcomes)
        came = np.repeat(cells.counted.columns, n_outcomes)
        rivals = np.tile(np.arange(n_outcomes), len(cells.counts))
        ties = (scores == 0) * 1.0
        leads = self.pairings.design[meetings].multiply((scores[came] - scores[rivals])[:, None])
        lags: Any = -sparse.hstack([leads, (ties[came] - ties[rivals])[:, None]], "csr")
        best = scipy.optimize.linprog(lags.sum(axis=0), lags, np.zeros(len(came)), bounds=(-1, 1))
        return sums(meetings, lags @ best.x < -_MOVED, n_meetings) > 0

    def _separated_evidently(self, cells: Cells) -> Mask:
        """The meetings that the abilities alone, or one covariate alone, predict ever better."""
        first, second, design, scores, n_players = self.pairings
        meetings, outcomes = cells.counted
        # Whether the first player ever won or tied, and whether the second did.
        up = sums(meetings, scores[outcomes] >= 0, len(first)) > 0
        down = sums(meetings, scores[outcomes] <= 0, len(first)) > 0
        separated = np.zeros(len(first), dtype=bool)
        if n_players:
            winners = np.append(first[up], second[down])
            losers = np.append(second[up], first[down])
            wins = np.ones(len(winners)), (winners, losers)
            graph = sparse.csr_array(wins, (n_players, n_players))
            tiers = connected_components(graph, connection="strong")[1]
            separated = (up | down) & (tiers[first] != tiers[second])
        signs = up * 1.0 - down
        for covariate in design[:, n_players:].T.toarray() * (up | down):
            if np.unique(np.sign(covariate * signs)[covariate != 0]).tolist() in ([1], [-1]):
                separated |= covariate != 0
        return separated

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        return {NAME: Solution(values=self.packed(slots.at(None), change=False)[NAME][0].tolist())}

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        if given := reports.get(NAME):
            out.rows[0] = self.pairings.design @ np.array(given.values)
