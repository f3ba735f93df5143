"""The distinct patterns of answers. Equal rows are one row with a weight."""

from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, dense_if_at_most, sums
from egm_core.model.background import Background
from egm_core.model.cells import Cells
from egm_core.model.ones import shared_ones
from egm_core.model.problem import Problem
from egm_core.solver.reduced.base import distinct_rows

_MOST_AS_NUMBERS = 2_000_000  # Entries. With more, the room that they take matters.
_FEWEST_OF_A_GROUP = 100  # A sample has so many of each group's patterns, or all of them.


class Booklets(NamedTuple):
    """Each pattern's total in each block, as the product `of_patterns` @ `totals`."""

    of_patterns: Any  # (patterns, any), dense or sparse.
    totals: Floats  # (any, blocks)

    @classmethod
    def of(cls, answers: Any, blocks: Indices, n_blocks: int) -> Self:
        """Of sparse answers: by their distinct totals, or by block if those are fewer."""
        n_patterns = answers.shape[0]
        stored = answers.data, blocks.astype(np.int32).take(answers.indices), answers.indptr
        totals = sparse.csr_array(stored, (n_patterns, n_blocks))
        firsts, kinds = distinct_rows(totals)
        if len(firsts) >= n_blocks:
            return cls(dense_if_at_most(_MOST_AS_NUMBERS, totals), np.eye(n_blocks))
        flags = sparse.csr_array((np.ones(n_patterns), kinds, np.arange(n_patterns + 1)))
        return cls(dense_if_at_most(_MOST_AS_NUMBERS, flags), totals[firsts].toarray())


class Patterns(NamedTuple):
    answers: Any  # (patterns, columns), dense or sparse.
    booklets: Booklets
    weights: Floats  # The sum of the case weights of each pattern's rows.
    squared_weights: Floats  # The sum of their squares.
    background: Background | None  # Rows whose backgrounds differ have different patterns.
    column_counts: Floats  # The weighted sums of the answers.
    of_rows: Indices  # Each row's pattern. A sample has no use for it.

    @classmethod
    def of(cls, cells: Cells, background: Background | None) -> Self:
        is_single = cells.holds_single_answers
        counts = shared_ones(len(cells.counts)) if is_single else cells.unweighted.counts
        by_row = cells.sparse(cells.counted, counts)
        firsts, of_rows = distinct_rows(by_row, background.kinds[1] if background else None)
        answers = by_row if len(firsts) == len(of_rows) else by_row[firsts]
        return cls(
            dense_if_at_most(_MOST_AS_NUMBERS, answers),
            Booklets.of(answers, cells.columns.blocks, cells.rows.live.shape[1]),
            weights=sums(of_rows, cells.case_weights, len(firsts)),
            squared_weights=sums(of_rows, cells.case_weights**2, len(firsts)),
            background=background and background.of_rows(firsts),
            column_counts=cells.transposed.totals.sum(axis=1),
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
        return self.only(chosen, strides[groups[chosen]])

    def only(self, chosen: Indices, multiples: Indices | int = 1) -> "Patterns":
        """Each stands for so many like it."""
        answers = self.answers[chosen]
        weights = self.weights[chosen] * multiples
        return self._replace(
            answers=answers,
            booklets=self.booklets._replace(of_patterns=self.booklets.of_patterns[chosen]),
            weights=weights,
            squared_weights=self.squared_weights[chosen] * multiples,
            background=self.background and self.background.of_rows(chosen),
            column_counts=weights @ answers,
        )


_OF_PROBLEMS: WeakKeyDictionary[Problem, Patterns] = WeakKeyDictionary()


def patterns_of(problem: Problem) -> Patterns:
    """They are kept while the problem is, since its errors and its tests need them again."""
    if problem not in _OF_PROBLEMS:
        _OF_PROBLEMS[problem] = Patterns.of(problem.cells, problem.background)
    return _OF_PROBLEMS[problem]
