"""The distinct patterns of answers. Equal rows are one row with a weight."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, sums
from egm_core.model.background import Background
from egm_core.model.cells import Cells
from egm_core.solver.reduced.base import distinct_rows

_MOST_AS_NUMBERS = 2_000_000  # Entries. With more, the room that they take matters.
_DENSE_SHARE = 0.1  # A fuller matrix takes less room, and time, dense than sparse.
_DIGITS = 12  # Dividing a weight out again leaves rounding error beyond these.
_FEWEST_OF_A_GROUP = 100  # A sample has so many of each group's patterns, or all of them.


class Booklets(NamedTuple):
    """Each pattern's total in each block, as the product `of_patterns` @ `totals`."""

    of_patterns: Any  # (patterns, any), dense or sparse.
    totals: Floats  # (any, blocks)

    @classmethod
    def of(cls, totals: Floats) -> Self:
        """By the distinct rows of these totals, or by the blocks that vary if those are fewer."""
        varies = (totals != totals[0]).any(axis=0)
        if not varies.any():
            return cls(np.ones((len(totals), 1)), totals[:1].copy())
        firsts, kinds = distinct_rows(totals)
        if len(firsts) <= varies.sum():
            return cls(_compact(kinds[:, None] == np.arange(len(firsts))), totals[firsts])
        of_patterns = np.column_stack([np.ones(len(totals)), totals[:, varies]])
        alone = np.eye(len(varies))[varies]
        return cls(_compact(of_patterns), np.vstack([totals[0] * ~varies, alone]))


class Patterns(NamedTuple):
    answers: Any  # (patterns, columns), dense or sparse.
    booklets: Booklets
    weights: Floats  # The sum of the case weights of each pattern's rows.
    squared_weights: Floats  # The sum of their squares.
    background: Background | None  # Rows whose backgrounds differ have different patterns.
    of_rows: Indices  # Each row's pattern. A sample has no use for it.

    @classmethod
    def of(cls, cells: Cells, background: Background | None) -> Self:
        counts = cells.unweighted.counts
        by_row = cells.sparse(cells.counted, counts)
        firsts, of_rows = distinct_rows(by_row, background.kinds[1] if background else None)
        kept = slice(None) if len(firsts) == len(of_rows) else firsts
        totals = cells.totals[kept]
        if cells.rows.weights is not None:
            totals = (totals / cells.rows.weights[kept, None]).round(_DIGITS)
        answers = by_row if isinstance(kept, slice) else by_row[firsts]
        return cls(
            answers.toarray() if math.prod(answers.shape) <= _MOST_AS_NUMBERS else answers,
            Booklets.of(totals),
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
            booklets=self.booklets._replace(of_patterns=self.booklets.of_patterns[chosen]),
            weights=self.weights[chosen] * multiples,
            squared_weights=self.squared_weights[chosen] * multiples,
            background=self.background and self.background.of_rows(chosen),
        )


def _compact(matrix: Any) -> Any:
    """As flags if it has only zeros and ones, and sparse if it is large and nearly empty."""
    flags = matrix.astype(bool)
    if matrix.size > _MOST_AS_NUMBERS and flags.mean() < _DENSE_SHARE:
        return sparse.csr_array(matrix)
    return flags if (flags == matrix).all() else matrix
