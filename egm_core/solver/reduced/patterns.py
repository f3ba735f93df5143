"""The distinct patterns of answers. Equal rows are one row with a weight."""

from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.model.background import Background
from egm_core.model.cells import Cells
from egm_core.solver.reduced.base import distinct_rows

_MOST_AS_NUMBERS = 2_000_000  # Entries. With more, the room that they take matters.
_DENSE_SHARE = 0.1  # Fuller patterns take less room, and time, as flags than as a sparse matrix.
_FEWEST_OF_A_GROUP = 100  # A sample has so many of each group's patterns, or all of them.


class Patterns(NamedTuple):
    answers: Any  # (patterns, columns), dense or sparse.
    weights: Floats  # The sum of the case weights of each pattern's rows.
    squared_weights: Floats  # The sum of their squares.
    background: Background | None  # Rows whose backgrounds differ have different patterns.
    of_rows: Indices  # Each row's pattern. A sample has no use for it.

    @classmethod
    def of(cls, cells: Cells, background: Background | None) -> Self:
        counts = cells.unweighted.counts
        by_row = cells.sparse(cells.counted, counts)
        firsts, of_rows = distinct_rows(by_row, background.kinds[1] if background else None)
        answers = by_row[firsts]
        is_full = by_row.nnz > _DENSE_SHARE * cells.shape[0] * cells.shape[1]
        if len(firsts) * cells.shape[1] <= _MOST_AS_NUMBERS:
            answers = answers.toarray()
        elif is_full and (counts == 1).all():
            answers = answers.astype(bool).toarray()
        return cls(
            answers,
            weights=sums(of_rows, cells.case_weights, len(firsts)),
            squared_weights=sums(of_rows, cells.case_weights**2, len(firsts)),
            background=background and background.of_rows(firsts),
            of_rows=of_rows,
        )

    def sample(self, size: int) -> "Patterns":
        """About so many, weighted to stand for them all."""
        stride = len(self.weights) // size
        if stride <= 1:
            return self
        groups = self.background.groups if self.background else np.zeros(len(self.weights), int)
        strides = (np.bincount(groups) // _FEWEST_OF_A_GROUP).clip(1, stride)
        if len(strides) == 1:
            strides[:] = stride
        by_group = [np.flatnonzero(groups == group)[::step] for group, step in enumerate(strides)]
        chosen = np.concatenate(by_group)
        multiples = strides[groups[chosen]]
        return self._replace(
            answers=self.answers[chosen],
            weights=self.weights[chosen] * multiples,
            squared_weights=self.squared_weights[chosen] * multiples,
            background=self.background and self.background.of_rows(chosen),
        )
