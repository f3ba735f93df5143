"""Cells, terms and a likelihood, with no labels: all that an estimator needs."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from egm_core.arrays import Indices
from egm_core.model import connectivity
from egm_core.model.background import Background
from egm_core.model.cells import Cells
from egm_core.model.layout import Layout
from egm_core.model.likelihoods import Likelihood
from egm_core.model.points import ROWS, Points
from egm_core.model.predictor import Predictor
from egm_core.model.terms import Escape
from egm_core.model.walk import Walk


@dataclass(frozen=True, eq=False)
class Problem:
    """The loss is the likelihood's, of the cells' counts at the predictor's log rates."""

    cells: Cells
    predictor: Predictor
    likelihood: Likelihood
    background: Background | None = None  # Of the rows, if it sets a law of their points.
    walk: Walk | None = None  # It links and holds the points that move.

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.predictor, self.cells.rows.weights)

    @property
    def penalty_weights(self) -> Points:
        """Of each row's and each column's squared length, in the sum that a penalty falls on."""
        rows, columns = map(np.ones, self.cells.shape)
        has_own_points = self.predictor.map.restrictions[ROWS].basis is None
        return Points(self.cells.case_weights if has_own_points else rows, columns)

    @cached_property
    def parts(self) -> tuple[Indices, Indices]:
        """A number for each row and column, shared by those that observed cells or ties link."""
        if self.walk:
            return np.zeros(self.cells.shape[0], int), np.zeros(self.cells.shape[1], int)
        return connectivity.parts(self.cells, self.predictor.tied)

    @cached_property
    def escapes(self) -> dict[int, Escape]:
        """What the pattern of the counts shows to run off, by position among the terms."""
        if self.walk:
            return {}
        found = (term.escape(self.cells, self.likelihood) for term in self.predictor.terms)
        return {position: escape for position, escape in enumerate(found) if escape}

    @cached_property
    def can_clump(self) -> bool:
        """Whether the counts could vary more than they should. Single trials cannot."""
        single = self.predictor.effects.profiled and self.cells.most_in_a_group <= 1
        return not (single or self.likelihood.ceiling == 1)

    @property
    def has_single_choices(self) -> bool:
        """Whether each of the rows' groups holds one choice among its columns."""
        return self.likelihood.loglinear and not self.can_clump

    @cached_property
    def is_plain_map(self) -> bool:
        """Whether it is a free inner product with both effects, on a whole table."""
        predictor = self.predictor
        if len(predictor.seats) != 2 or not (predictor.map.present and predictor.effects.both_free):
            return False
        return all(seat.term.count_is_rank(self.cells) for seat in predictor.seats)

    @property
    def is_plain_poisson_map(self) -> bool:
        return self.likelihood.loglinear and self.is_plain_map

    def solved(self, held: Container[int] = ()) -> "Problem":
        """The equivalent problem that is easiest to solve. A penalty is to hold these terms."""
        terms = self.predictor.terms
        holding = [term for position, term in enumerate(terms) if position in held]
        predictor = self.predictor.changed(
            lambda term: replace(term.solved(), held=True) if term in holding else term.solved()
        )
        return self if predictor is self.predictor else replace(self, predictor=predictor)

    def with_dimensions(self, dimensions: int) -> "Problem":
        """The same model with a larger or a smaller map, in its solved form."""
        old_map = self.predictor.map
        new_map = replace(old_map, dimensions=dimensions).solved()
        return replace(self, predictor=self.predictor.replacing(old_map, new_map))

    def of_rows(self, rows: Indices) -> "Problem | None":
        """The same model on some ascending rows, unless a term holds the rows together."""
        terms = {term: term.of_rows(rows) for term in self.predictor.terms}
        if self.walk or None in terms.values():
            return None
        predictor = self.predictor.changed(terms.get)
        background = self.background and self.background.of_rows(rows)
        return Problem(self.cells.of_rows(rows), predictor, self.likelihood, background)
