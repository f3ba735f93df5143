"""One test's scores as a task for the one model, and the fit as measures of items and persons."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from egm_core.arrays import Floats, Mask, listed, ratio, sums
from egm_core.data import Table
from egm_core.data.records import as_numbers
from egm_core.families._scores import Answers, Scale, extreme_difficulty
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, quoted
from egm_core.schema.specification import FixedCoordinates, FixedEffects, Specification

Numbers = list[float | None]

_LEAST_VARIANCE = 1e-12  # Abilities that vary less are equal but for rounding.


class RaschDetails(Details):
    """In logits. With several dimensions, each person has a list with one entry for each."""

    estimates = ("difficulties", "thresholds", "abilities")
    measured = {"abilities": "ability_errors"}
    listings = {
        "items": ("difficulties", "thresholds", "infit", "outfit", "extreme_items"),
        "rows": ("abilities", "ability_errors", "person_infit", "person_outfit", "extreme_persons"),
    }

    family: Literal["rasch"] = "rasch"
    items: list[str]
    dimensions: list[str]
    difficulties: Numbers
    """Sum zero over the items that are not extreme, unless some are anchored."""
    thresholds: list[Numbers] | None
    """With partial credit: where each score becomes as probable as the one below it."""
    abilities: Numbers | list[Numbers]
    """Measured against these difficulties."""
    ability_errors: Numbers | list[Numbers]
    """Standard errors, with the difficulties taken as known."""
    extreme_persons: list[bool]
    """A perfect or zero score. Its ability is that of a score 0.3 points further in."""
    extreme_items: list[bool]
    """Everyone passed it or failed it. Its difficulty is adjusted in the same way."""
    infit: Numbers
    outfit: Numbers
    person_infit: Numbers
    person_outfit: Numbers
    reliability: float | Numbers | None
    """Person separation: the share of the abilities' variance that is not error."""


def answers_in(scores: Table) -> Answers:
    bad = (scores.values % 1 > 0) | (scores.values < 0) | (scores.values > limits.MAX_SCORE)
    if bad.any():
        k = int(bad.argmax())
        raise InvalidTableError(
            f"A score is a whole number from 0 to {limits.MAX_SCORE}, but {scores.cell_name(k)} "
            "holds "
            f"{scores.values[k]:g}. Recode it, or mark it as missing.",
            ("table",),
        )
    if scores.absent == "zero":
        matrix = scores.dense()
        i, j = (index.astype(np.int32) for index in np.nonzero(~np.isnan(matrix)))
        return Answers(i, j, matrix[i, j].astype(np.int32), scores.shape)
    given = scores.only(~np.isnan(scores.values))
    return Answers(given.row_index, given.column_index, given.values.astype(np.int32), scores.shape)


@dataclass(frozen=True)
class ScoredTest:
    scores: Table
    answers: Answers
    used: Mask  # The answers that are fitted.
    dimensions: list[str]
    pattern: Mask
    anchors: Floats
    corrected: bool

    @property
    def _levels(self) -> Mask:
        """(items, scores): those that get a column."""
        tops = np.maximum(self.answers.ranges()[1], 1)
        return np.arange(tops.max() + 1) <= tops[:, None]

    def task(self) -> Task:
        """An item is a block, and its score k is a column that is fixed at k on its dimensions."""
        persons, items, fitted, levels = (
            self.scores.rows,
            self.scores.columns,
            self.answers.only(self.used),
            self._levels,
        )
        item, level = np.nonzero(levels)
        columns = tuple(f"{items[j]}:{k}" for j, k in zip(item, level, strict=True))
        index = (np.cumsum(levels, dtype=np.int32) - 1).reshape(levels.shape)[
            fitted.items, fitted.scores
        ]
        blocks = tuple(items[j] for j in item)
        table = Table(
            persons, columns, fitted.persons, index, np.ones(len(index)), "zero", "records", blocks
        )
        # A person who is extreme on one dimension only has nothing to fit on it.
        measured = np.column_stack(
            [sums(fitted.persons, own[fitted.items], len(persons)) > 0 for own in self.pattern.T]
        )
        partly = np.flatnonzero(measured.any(axis=1) & ~measured.all(axis=1))
        # A label with its score may be longer than one that a user may give.
        points = FixedCoordinates.model_construct(
            rows={persons[i]: [None if free else 0.0 for free in measured[i]] for i in partly},
            columns=dict(
                zip(columns, (level[:, None] * self.pattern[item] * 1.0).tolist(), strict=True)
            ),
        )
        known = zip(columns, -level * self.anchors[item], strict=True)
        effects = FixedEffects.model_construct(
            rows={}, columns={label: value for label, value in known if not np.isnan(value)}
        )
        model = Specification(
            dimensions=len(self.dimensions), fixed_coordinates=points, fixed_effects=effects
        )
        return Task(table, model, ("person", "score"), ("rows", "poisson"))

    def interpret(self, fit: Fit) -> Interpretation:
        scale, start = self._scale(fit)
        steps = scale.effects[:, :-1] - np.where(
            np.isfinite(scale.effects[:, 1:]), scale.effects[:, 1:], np.nan
        )
        difficulties = _difficulties(scale.effects)
        fitted = ~np.isnan(difficulties)
        abilities, errors, extreme = scale.measure(
            self.answers.only(fitted[self.answers.items]), start, fit.penalty
        )
        for item in np.flatnonzero(~fitted).tolist():
            difficulties[item] = self._extreme_difficulty(item, abilities)

        answers, (n, m) = self.answers.only(self.used), self.scores.shape
        means, variances = scale.moments(answers, np.nan_to_num(abilities))
        squares = (answers.scores - means) ** 2
        fits = [
            listed(ratio(sums(index, above, size), sums(index, below, size), np.nan))
            for index, size in ((answers.items, m), (answers.persons, n))
            for above, below in ((squares, variances), (ratio(squares, variances), None))
        ]
        one = len(self.dimensions) == 1
        reliability = listed(
            np.array(
                [_reliability(*side) for side in zip(abilities.T, errors.T, extreme.T, strict=True)]
            )
        )
        extreme_persons, answered = (
            (np.abs(extreme) == 1).any(axis=1),
            sums(self.answers.items, None, m) > 0,
        )
        thresholds: Any = [
            own[: levels.sum() - 1] for own, levels in zip(listed(steps), self._levels, strict=True)
        ]
        details = RaschDetails(
            items=list(self.scores.columns),
            dimensions=self.dimensions,
            difficulties=listed(difficulties),
            thresholds=thresholds if steps.shape[1] > 1 else None,
            abilities=self._by_person(abilities),
            ability_errors=self._by_person(errors),
            extreme_persons=extreme_persons.tolist(),
            extreme_items=(answered & ~fitted).tolist(),
            infit=fits[0],
            outfit=fits[1],
            person_infit=fits[2],
            person_outfit=fits[3],
            reliability=reliability[0] if one else reliability,
        )
        return details, list(self._notes(scale, fitted, abilities, extreme_persons))

    def place(self, fit: Fit, table: Table, coordinates: Floats) -> dict[str, Any]:
        scale, scores = self._scale(fit)[0], as_numbers(table)
        fitted = np.flatnonzero(~np.isnan(_difficulties(scale.effects)))
        position = {self.scores.columns[j]: j for j in fitted}
        given = answers_in(scores)
        items = np.array([position.get(item, -1) for item in scores.columns])[given.items]
        answers = given._replace(items=items).only(items >= 0)
        abilities, errors, extreme = scale.measure(
            answers, np.zeros(coordinates.shape), fit.penalty
        )
        return {
            "abilities": self._by_person(abilities),
            "ability_errors": self._by_person(errors),
            "extreme_persons": (np.abs(extreme) == 1).any(axis=1).tolist(),
        }

    def errors(self, fit: Fit, _: Estimates) -> dict[str, Any]:
        scale, start = self._scale(fit)
        answers = self.answers.only(self.used)
        abilities, errors, _extreme = scale.measure(answers, start, fit.penalty)
        variances = scale.moments(answers, np.nan_to_num(abilities))[1]
        information = sums(answers.items, variances, len(self.scores.columns))
        return {
            "difficulties": listed(np.sqrt(ratio(np.ones(1), information, np.nan))),
            "abilities": self._by_person(errors),
        }

    def _by_person(self, values: Floats) -> Any:
        return listed(values[:, 0] if len(self.dimensions) == 1 else values)

    def _scale(self, fit: Fit) -> tuple[Scale, Floats]:
        """The items as they are reported, and the persons' fitted abilities on that scale."""
        levels, pattern = self._levels, self.pattern * 1.0
        effects = np.full(levels.shape, -np.inf)
        effects[levels] = np.nan_to_num(fit.columns.effects[:, 0], nan=-np.inf)
        abilities = fit.rows.coordinates
        fitted = ~np.isnan(_difficulties(effects))

        def centred(effects: Floats) -> tuple[Floats, Floats]:
            shift = np.linalg.lstsq(pattern[fitted], _difficulties(effects)[fitted])[0]
            return effects + np.outer(pattern @ shift, np.arange(levels.shape[1])), shift

        if np.isnan(self.anchors).all():
            effects, shift = centred(effects)
            abilities = abilities - shift
        if self.corrected:
            alongside = np.maximum(((pattern @ pattern[fitted].T) > 0).sum(axis=1), 2)
            effects = centred(effects * ((alongside - 1) / alongside)[:, None])[0]
        return Scale(effects, self.pattern), abilities

    def _extreme_difficulty(self, item: int, abilities: Floats) -> float:
        """Among those who are not extreme themselves, everyone gave this item the same score."""
        own = self.answers.only(self.answers.items == item)
        located = abilities[own.persons][:, self.pattern[item]].sum(axis=1)
        usual = np.isin(own.persons, self.answers.persons[self.used]) & ~np.isnan(located)
        if not np.isnan(self.anchors[item]) or not usual.any():
            return float(self.anchors[item])
        score = own.scores[usual].max()
        if score not in (self.answers.scores.min(), self.answers.scores.max()):
            return np.nan
        return extreme_difficulty(located[usual], passed=bool(score == self.answers.scores.max()))

    def _notes(
        self, scale: Scale, fitted: Mask, abilities: Floats, extreme: Mask
    ) -> Iterator[Note]:
        persons, items = (
            np.array(self.scores.rows, dtype=object),
            np.array(self.scores.columns, dtype=object),
        )
        left_out = sums(self.answers.persons, self.used, len(persons)) == 0
        unmeasured = np.isnan(abilities).all(axis=1)
        unused = np.argwhere(self._levels & np.isinf(scale.effects) & fitted[:, None])
        cases = (
            (
                persons[(extreme | left_out) & ~unmeasured],
                "A person with an extreme score is left out of the fit, and then given an "
                "adjusted ability",
            ),
            (
                persons[unmeasured],
                "A person who answered no item that can be fitted has no ability",
            ),
            (
                items[~fitted],
                "An item on which the others all scored alike is left out of the fit, and where "
                "it can be, given an adjusted difficulty",
            ),
            (
                [f"{items[j]}:{k}" for j, k in unused],
                "A score that nobody in the fit got has no threshold",
            ),
        )
        for names, text in cases:
            if len(names):
                yield Note(code="set_aside", message=f"{text}: {quoted(list(names))}.")
        listed_zeros = self.scores.form == "cells" and (self.scores.values == 0).any()
        if listed_zeros and len(self.scores.values) < len(self.answers.scores):
            yield Note(
                code="absent_scored_zero",
                message="Cells that are not listed were scored 0. If they were not answered, set "
                "the table's absent to 'missing'.",
            )


def _difficulties(effects: Floats) -> Floats:
    """Where an item's lowest and highest scores are equally probable: its thresholds' mean."""
    used, items = np.isfinite(effects), np.arange(len(effects))
    lowest, highest = used.argmax(axis=1), used.shape[1] - 1 - used[:, ::-1].argmax(axis=1)
    finite = np.where(used, effects, np.nan)
    return ratio(finite[items, lowest] - finite[items, highest], (highest - lowest) * 1.0, np.nan)


def _reliability(abilities: Floats, errors: Floats, extreme: Floats) -> float:
    usual = extreme == 0
    if usual.sum() < 2 or not (variance := abilities[usual].var(ddof=1)) > _LEAST_VARIANCE:
        return np.nan
    return max(0.0, float(1 - (errors[usual] ** 2).mean() / variance))
