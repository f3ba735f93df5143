"""New persons, measured against the items of a result."""

from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices, any_in_row, listed, listed_or_none, sums
from egm_core.data import Table
from egm_core.data.checks import positions
from egm_core.data.records import as_numbers
from egm_core.data.table import Absent
from egm_core.families.rasch.abilities import Measures, measured_both_ways, persons_ridge
from egm_core.families.rasch.answers import Answers, answers_in, of_extreme_persons
from egm_core.families.rasch.fit_statistics import person_mean_squares
from egm_core.families.rasch.reporting import by_person, person_fields
from egm_core.families.rasch.reversal import Reversal
from egm_core.families.rasch.scale import Scale, frame_of, reported_scale
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.families.shared.answer_scoring import AnswerScorer
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.new_lines import Placed
from egm_core.fitted.prediction.portions import Circumstances
from egm_core.fitted.prediction.scorer import PlacedLines, points_of
from egm_core.model.law import Reframing
from egm_core.schema import limits
from egm_core.schema.base import Report

_PLACE = ("rows",)


class _OfItems(Report):
    """The family's part of a result's `scoring`: a `Scale`, and how a person is measured on it."""

    effects: list[list[float | None]]
    loadings: list[list[float]]
    ridge: float
    reversed_totals: dict[str, int]
    # From the map's points to abilities.
    origin: list[float]
    matrix: list[list[float]]


def for_scoring(test: ScoredTest, reversal: Reversal, fit: Fit) -> dict[str, Any]:
    scale, _ = reported_scale(test, fit)
    frame = frame_of(test, fit)
    return _OfItems(
        effects=listed(scale.effects),
        loadings=listed(scale.loadings),
        ridge=persons_ridge(test, fit),
        reversed_totals=reversal.totals,
        origin=listed(frame.origin),
        matrix=listed(frame.matrix),
    ).model_dump()


class PersonScorer(AnswerScorer):
    def __init__(self, result: Reported, estimates: Estimates, unlisted: Absent | None) -> None:
        super().__init__(result, estimates, unlisted)
        assert result.scoring
        stated = _OfItems.model_validate(result.scoring.family)
        effects = np.array(stated.effects, dtype=float)
        effects[np.isnan(effects)] = -np.inf
        self._scale = Scale(effects, np.array(stated.loadings))
        self._ridge = stated.ridge
        self._reversal = Reversal(stated.reversed_totals)
        self._frame = Reframing(np.array(stated.origin), np.array(stated.matrix))
        self._items = tuple(result.details.items)
        # By item and score. The padding is False for item -1, and for any score above the highest.
        is_possible = np.isfinite(effects) & self._scale.fitted[:, None]
        self._is_possible = np.pad(is_possible, ((0, 1), (0, 1)))

    def new_rows(self, table: Table, findings: Findings) -> Table:
        scores, answers = self._answers(table, findings)
        return self._indicators(scores, answers)

    def place(
        self, rows: Table | None, columns: Table | None, circumstances: Circumstances
    ) -> PlacedLines:
        """A person's point is the ability, or under a law the mean of its posterior."""
        if not rows:
            return super().place(rows, columns, circumstances)
        scores, answers = self._answers(rows, circumstances.findings)
        plain, weighted = measured_both_ways(self._scale, answers, self._ridge, lambda: None)
        details = person_fields(plain, weighted) | self._counts_and_fit(answers, plain)
        points = plain.abilities
        indicators = self._indicators(scores, answers) if self.fit.posteriors else None
        in_map, items = None, None
        if indicators or columns:
            in_map, items = self.in_map(indicators, columns, circumstances)
        if in_map:
            points = self._frame.of(points_of(in_map, self.fit.dimensions))
            details["posterior_means"] = by_person(points)
        persons = Placed(labels=scores.rows, coordinates=listed_or_none(points), effects=None)
        return PlacedLines(persons, items, details)

    def _answers(self, table: Table, findings: Findings) -> tuple[Table, Answers]:
        """The table of scores, and those of its answers that the fit can measure."""
        scores = as_numbers(self._unlisted.with_absent(table))
        given = answers_in(scores)
        turned = self._reversal.of_answers(given, scores.columns)
        items = positions(scores.columns, self._items)[given.items]
        answers = turned._replace(items=items, n_items=len(self._items))
        highest = self._is_possible.shape[1] - 1
        is_possible = self._is_possible[items, np.minimum(answers.scores, highest)]
        if not is_possible.all():
            self._note_unknown(scores, given.only(~is_possible), items[~is_possible], findings)
        return scores, answers.only(is_possible)

    def _note_unknown(
        self, scores: Table, answers: Answers, items: Indices, findings: Findings
    ) -> None:
        """`answers` are among the columns of `scores`, and `items` has them among the fit's."""
        is_of_fitted_item = any_in_row(self._is_possible)[items]
        if is_of_fitted_item.any():
            first = int(is_of_fitted_item.argmax())
            person = scores.rows[answers.persons[first]]
            findings.refuse_answer(
                f"Row {person!r} scores {answers.scores[first]} on "
                f"{scores.columns[answers.items[first]]!r}, which nobody in the fit did.",
                _PLACE,
            )
        keys = np.unique(answers.items * np.int64(limits.MAX_SCORE + 1) + answers.scores)
        pairs = zip(*np.divmod(keys, limits.MAX_SCORE + 1), strict=True)
        findings.unknown([f"{scores.columns[item]}:{score}" for item, score in pairs], _PLACE)

    def _counts_and_fit(self, answers: Answers, measures: Measures) -> dict[str, Any]:
        """An extreme score fits perfectly, and so has no person fit."""
        n_persons = answers.n_persons
        usual = answers
        if measures.extreme_persons.any():
            pattern = self._scale.loadings != 0
            usual = answers.only(~of_extreme_persons(answers, measures.extreme_signs, pattern))
        fit = person_mean_squares(self._scale, usual, measures.abilities)
        raw_scores = sums(answers.persons, answers.scores * 1.0, n_persons)
        return {
            "raw_scores": raw_scores.astype(int).tolist(),
            "answered": np.bincount(answers.persons, minlength=n_persons).tolist(),
            "person_infit": listed(fit.infit),
            "person_outfit": listed(fit.outfit),
        }

    def _indicators(self, scores: Table, answers: Answers) -> Table:
        """Persons by the items' scores, with a count of 1 for each answer."""
        width = self._is_possible.shape[1]
        keys = answers.items * width + answers.scores
        is_given = np.bincount(keys, minlength=self._is_possible.size) > 0
        items, given = (part.tolist() for part in np.divmod(np.flatnonzero(is_given), width))
        blocks = tuple(self._items[item] for item in items)
        values: Floats = np.ones(len(keys))
        table = replace(
            scores,
            columns=tuple(f"{item}:{score}" for item, score in zip(blocks, given, strict=True)),
            row_index=answers.persons,
            column_index=(is_given.cumsum() - 1)[keys],
            values=values,
            absent="zero",
            form="records",
            column_blocks=blocks,
            column_covariates=None,
        )
        return self._in_forms(table)
