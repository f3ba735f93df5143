"""One test's scores, and the task that they set the solver."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, sums
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.families.rasch.anchors import Anchors
from egm_core.families.rasch.answers import Answers, weights_in
from egm_core.families.rasch.details import AnchorDrift, SplitTest
from egm_core.fitted.fit import Fit
from egm_core.model.ones import shared_ones
from egm_core.model.task import Task
from egm_core.model.terms.scored import along_scores
from egm_core.schema.base import Note
from egm_core.schema.specification import FixedCoordinates, FixedEffects, Specification

Method = Literal["conditional", "marginal", "joint"]


@dataclass(frozen=True)
class ScoredTest:
    """The answers, with all that the request and the data settle about their model."""

    scores: Table  # Persons by items.
    answers: Answers
    used: Mask  # (answers,): those that are fitted.
    top_scores: Indices  # (items,)
    dimensions: list[str]
    pattern: Mask  # (items, dimensions): which each item measures.
    anchors: Anchors
    method: Method
    corrects_bias: bool  # That of the joint method's difficulties.
    has_slopes: bool  # Whether each item has its own discrimination.
    # Checks of a fit that take further fits.
    split: Callable[[Fit], tuple[SplitTest | None, list[Note]]] | None = None
    drift: Callable[[Fit], tuple[AnchorDrift | None, list[Note]]] | None = None

    @cached_property
    def weights(self) -> Floats:
        """(persons,)"""
        return weights_in(self.scores)

    @property
    def counted(self) -> Answers:
        """The answers of those whose weight is not 0."""
        if self.scores.case_weights is None:
            return self.answers
        return self.answers.only((self.weights > 0)[self.answers.persons])

    @cached_property
    def has_column(self) -> Mask:
        """(items, scores): those that are columns of the task's table, in its order."""
        return np.arange(self.top_scores.max() + 1) <= self.top_scores[:, None]

    def in_the_fit(self, persons: Indices) -> Mask:
        """Which of these persons have an answer that is fitted."""
        return np.isin(persons, self.answers.persons[self.used])

    def task(self) -> Task:
        """An item is a block, and its score k is a column that is fixed at k on its dimensions."""
        fitted = self.answers.only(self.used)
        table = self._indicators(fitted)
        items, scores = np.nonzero(self.has_column)
        points = scores[:, None] * self.pattern[items] * 1.0
        # Not validated: a label with its score may be longer than one that a user may give.
        coordinates = FixedCoordinates.model_construct(
            rows=self._partly_extreme_persons(fitted),
            columns=dict(zip(table.columns, points.tolist(), strict=True)),
        )
        effects = FixedEffects.model_construct(
            rows={}, columns=self._anchored_effects(table.columns)
        )
        model = Specification(
            dimensions=len(self.dimensions),
            fixed_coordinates=None if self.has_slopes else coordinates,
            fixed_effects=effects,
        )
        known_slopes = np.where(self.pattern, self.anchors.slopes[:, None], 0.0)
        with_slopes = partial(along_scores, scores * 1.0, slopes=known_slopes[items].T)
        return Task(
            table,
            model,
            nouns=("person", "score"),
            samplings=("rows", "poisson"),
            method=self.method,
            adapt_map=with_slopes if self.has_slopes else None,
        )

    def _indicators(self, answers: Answers) -> Table:
        """Persons by the items' scores, with a count of 1 for each answer."""
        has_column = self.has_column
        names = self.scores.columns
        column_of = (np.cumsum(has_column, dtype=np.int32) - 1).reshape(has_column.shape)
        items, scores = np.nonzero(has_column)
        return Table(
            rows=self.scores.rows,
            columns=tuple(f"{names[j]}:{k}" for j, k in zip(items, scores, strict=True)),
            row_index=answers.persons,
            column_index=column_of[:, 0].take(answers.items) + answers.scores,
            values=shared_ones(len(answers.scores)),
            absent="zero",
            form="records",
            column_blocks=tuple(names[j] for j in items),
        ).with_row_data_of(self.scores)

    def _partly_extreme_persons(self, fitted: Answers) -> dict[str, list[float | None]]:
        """Their points, fixed at 0 on each dimension on which they have no joint estimate."""
        if self.method != "joint":
            return {}
        measured = np.column_stack(
            [
                sums(fitted.persons, measures[fitted.items], fitted.n_persons) > 0
                for measures in self.pattern.T
            ]
        )
        partly = np.flatnonzero(measured.any(axis=1) & ~measured.all(axis=1))
        return {
            self.scores.rows[i]: [None if free else 0.0 for free in measured[i]] for i in partly
        }

    def _anchored_effects(self, columns: Labels) -> dict[str, float]:
        effects = self.anchors.effects[self.has_column]
        labelled = zip(columns, effects, strict=True)
        return {column: effect for column, effect in labelled if not np.isnan(effect)}
