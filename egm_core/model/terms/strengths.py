"""In a contest, the gap g = a_first - a_second + z . gamma, times each outcome's score.

A row is a meeting, and its one slot is its gap. A sparse design leads there from the abilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from scipy import sparse
from scipy.linalg import pinvh
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Floats, Mask, sums
from egm_core.model.cells import Cells
from egm_core.model.laplacian import Laplacian
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan
from egm_core.model.points import ROWS, Points
from egm_core.model.task import Pairings
from egm_core.model.terms.base import STRAIGHT, Bends, Block, Escape, Term
from egm_core.model.terms.effects import Effects
from egm_core.schema.base import Report

NAME = "strengths"
_ROUNDING = 1e-11  # For each meeting: the least square of a covariate that is new.
_MOST_PROGRAMMED = 5_000  # Counts. Among more, the players and each covariate are tried alone.
_MOVED = 1e-6


class Solution(Report):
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
    pairings: Pairings  # Over the problem's lines.

    separable = True

    @classmethod
    def build(cls, plan: Plan, cells: Cells, effects: Effects) -> Self | None:
        """The term, if the task's rows are meetings."""
        pairings = plan.task.pairings
        return cls(pairings.on(*plan.kept)) if pairings else None

    @property
    def widths(self) -> tuple[int, int]:
        return 1, 0

    @cached_property
    def blocks(self) -> list[Block]:
        design = self.pairings.design
        return [Block(NAME, (ROWS,), 1, design.shape[1], design, ridge=self.held)]

    def _scores(self, pairs: Pairs) -> Floats:
        return np.asarray(pairs.constant(self, lambda own: self.pairings.scores[own.indices[1]]))

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return x[..., 0, :, :] * self._scores(pairs)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows[...] = self._scores(pairs)
        return STRAIGHT

    @cached_property
    def _least_squares(self) -> _LeastSquares:
        return _LeastSquares(self.pairings)

    def packed(self, own: Points, *, change: bool) -> Mapping[str, Floats]:
        """The shortest that give these gaps, so abilities that can be compared sum to zero."""
        return {NAME: self._least_squares.solve(own.rows[:, 0].T).T}

    def count(self, cells: Cells) -> int:
        return self._least_squares.rank

    def count_is_rank(self, cells: Cells) -> bool:
        return True

    def escape(self, cells: Cells, likelihood: Likelihood) -> Escape | None:
        """Some outcomes that never came can be made ever less likely, at no cost to any other."""
        few = len(cells.counts) <= _MOST_PROGRAMMED
        if not (moved := self._programmed(cells) if few else self._one_by_one(cells)).any():
            return None
        cause = "some contests can be predicted ever more surely"
        return Escape(cause, moved, np.zeros(cells.shape[1], dtype=bool))

    def _programmed(self, cells: Cells) -> Mask:
        """Each outcome that came must keep up with each other. A tie has an effect of its own."""
        (i, j), scores, (n, m) = cells.counted, self.pairings.scores, cells.shape
        i, j, others = np.repeat(i, m), np.repeat(j, m), np.tile(np.arange(m), len(i))
        ties = (scores == 0) * 1.0
        gaps = self.pairings.design[i].multiply((scores[j] - scores[others])[:, None])
        lags: Any = -sparse.hstack([gaps, (ties[j] - ties[others])[:, None]], "csr")
        best = scipy.optimize.linprog(lags.sum(axis=0), lags, np.zeros(len(i)), bounds=(-1, 1))
        return sums(i, lags @ best.x < -_MOVED, n) > 0

    def _one_by_one(self, cells: Cells) -> Mask:
        (first, second, design, scores, players), (i, j) = self.pairings, cells.counted
        up, down = (sums(i, way * scores[j] >= 0, len(first)) > 0 for way in (1, -1))
        moved, signs = np.zeros(len(first), dtype=bool), up * 1.0 - down
        if players:
            links = np.append(first[up], second[down]), np.append(second[up], first[down])
            graph = sparse.csr_array((np.ones(len(links[0])), links), (players, players))
            groups = connected_components(graph, connection="strong")[1]
            moved = (up | down) & (groups[first] != groups[second])
        for values in design[:, players:].T.toarray() * (up | down):
            if np.unique(np.sign(values * signs)[values != 0]).tolist() in ([1], [-1]):
                moved |= values != 0
        return moved

    def report(self, own: Points, weights: Points) -> dict[str, Report]:
        return {NAME: Solution(values=self.packed(own.at(None), change=False)[NAME][0].tolist())}

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        if given := reports.get(NAME):
            out.rows[0] = self.pairings.design @ np.array(given.values)
