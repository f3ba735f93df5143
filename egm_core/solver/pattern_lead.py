"""UNIDIFF as `lead.py` sees it: one axis, in a table of the layers by the pattern's cells."""

from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.predictor import Seat
from egm_core.model.problem import Problem
from egm_core.model.terms.pattern import Pattern


class Unfolded(NamedTuple):
    pattern: Pattern
    seat: Seat
    places: tuple[Indices, Indices]  # The stacked table's row and column, (layers, known cells).

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """If it is the effects and a scaled pattern, and every layer has the same cells."""
        *others, seat = problem.predictor.seats
        pattern = seat.term
        if not (isinstance(pattern, Pattern) and pattern.scaled and len(others) == 1):
            return None
        strata = pattern.strata
        if problem.cells.n_observed < strata.count * pattern.known.sum():
            return None
        places = []
        for side, categories in enumerate(pattern.known.nonzero()):
            lines = np.empty((strata.count, strata.shape[side]), dtype=np.intp)
            lines[strata.layers[side], strata.owners[side]] = np.arange(len(strata.layers[side]))
            places.append(lines[:, categories])
        return cls(pattern, seat, (places[ROWS], places[COLUMNS]))

    def strength(self, points: Points, layer_weights: Floats, cell_weights: Floats) -> float:
        """The axis's weighted singular value, beyond what the effects could fit."""
        pattern, strengths = self.pattern.unpack(self.seat.of(points.at(None)))
        shares = np.zeros(self.pattern.known.shape)
        shares[self.pattern.known] = cell_weights
        means = self.pattern.additive_part(pattern, shares)
        squares = (pattern - means.rows[..., None] - means.columns[:, None]) ** 2
        return float(np.sqrt(np.vdot(squares, shares) * (strengths[0] ** 2 @ layer_weights)))
