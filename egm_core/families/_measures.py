"""One test's scores as a task for the one model, and the fit as measures of items and persons."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, listed, ratio, sums
from egm_core.data import Table
from egm_core.data.records import as_numbers
from egm_core.families._scores import Answers, Measures, Scale, extreme_difficulty
from egm_core.families._split import SplitTest
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note, absent_from_older
from egm_core.schema.errors import InvalidTableError, quoted
from egm_core.schema.specification import FixedCoordinates, FixedEffects, Specification
from egm_core.solver.reduced.quadrature import Law

Numbers = list[float | None]
Method = Literal["conditional", "marginal", "joint"]

_LEAST_VARIANCE = 1e-12  # Abilities that vary less are equal but for rounding.
_WARM = ("warm_abilities", "warm_errors")


class RaschDetails(Details):
    """In logits. With several dimensions, each person has a list with one entry for each."""

    model_config = absent_from_older(
        *_WARM, "discriminations", "ability_mean", "ability_covariance", "split"
    )
    estimates = ("difficulties", "thresholds", "discriminations", "abilities")
    centred = ("difficulties",)
    measured = {"abilities": "ability_errors"}
    listings = {
        "items": (
            "difficulties",
            "thresholds",
            "discriminations",
            "infit",
            "outfit",
            "extreme_items",
        ),
        "rows": (
            "abilities",
            "ability_errors",
            *_WARM,
            "person_infit",
            "person_outfit",
            "extreme_persons",
        ),
    }

    family: Literal["rasch"] = "rasch"
    items: list[str]
    dimensions: list[str]
    difficulties: Numbers
    """Sum zero over the items that are not extreme, unless some are anchored or slopes are free."""
    thresholds: list[Numbers] | None
    """With partial credit: where each score becomes as probable as the one below it."""
    discriminations: Numbers | None = None
    """The logit is discrimination * (ability - difficulty), with abilities standard normal."""
    abilities: Numbers | list[Numbers]
    """By maximum likelihood, against these items."""
    ability_errors: Numbers | list[Numbers]
    """Standard errors, with the items taken as known."""
    warm_abilities: Numbers | list[Numbers] | None = None
    """Warm's weighted estimates. They are less biased, and finite at an extreme score."""
    warm_errors: Numbers | list[Numbers] | None = None
    ability_mean: list[float] | None = None
    """Of the abilities' normal law, under the marginal method."""
    ability_covariance: list[list[float]] | None = None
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
    split: SplitTest | None = None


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
    tops: Indices  # Each item's highest score.
    dimensions: list[str]
    pattern: Mask
    anchors: Floats  # (items, steps), NaN where unknown.
    method: Method
    corrected: bool
    slopes: bool
    split: Callable[[], SplitTest] | None = None

    @property
    def _levels(self) -> Mask:
        """(items, scores): those that get a column."""
        return np.arange(self.tops.max() + 1) <= self.tops[:, None]

    def task(self) -> Task:
        """An item is a block, and its score k is a column that is fixed at k on its dimensions."""
        persons, items, levels = self.scores.rows, self.scores.columns, self._levels
        fitted, (item, level) = self.answers.only(self.used), np.nonzero(levels)
        columns = tuple(f"{items[j]}:{k}" for j, k in zip(item, level, strict=True))
        index = (np.cumsum(levels, dtype=np.int32) - 1).reshape(levels.shape)[
            fitted.items, fitted.scores
        ]
        blocks = tuple(items[j] for j in item)
        table = Table(
            persons, columns, fitted.persons, index, np.ones(len(index)), "zero", "records", blocks
        )
        # A person who is extreme on one dimension only has no joint estimate on it.
        measured = np.column_stack(
            [sums(fitted.persons, own[fitted.items], len(persons)) > 0 for own in self.pattern.T]
        )
        partly = np.flatnonzero(
            measured.any(axis=1) & ~measured.all(axis=1) & (self.method == "joint")
        )
        # A label with its score may be longer than one that a user may give.
        points = FixedCoordinates.model_construct(
            rows={persons[i]: [None if free else 0.0 for free in measured[i]] for i in partly},
            columns=dict(
                zip(columns, (level[:, None] * self.pattern[item] * 1.0).tolist(), strict=True)
            ),
        )
        known = zip(
            columns,
            -np.cumsum(np.hstack([0 * self.anchors[:, :1], self.anchors]), axis=1)[levels],
            strict=True,
        )
        effects = FixedEffects.model_construct(
            rows={}, columns={label: value for label, value in known if not np.isnan(value)}
        )
        model = Specification(
            dimensions=len(self.dimensions),
            fixed_coordinates=None if self.slopes else points,
            fixed_effects=effects,
        )
        scores, nouns = level * 1.0 if self.slopes else None, ("person", "score")
        return Task(table, model, nouns, ("rows", "poisson"), method=self.method, scores=scores)

    def estimated(self, fit: Fit) -> dict[str, Any]:
        """The items' parameters. One that all passed or all failed has an infinite difficulty."""
        scale = self._scale(fit)[0]
        slopes = scale.loads[:, 0] if self.slopes else np.ones(len(self.tops))
        finite = np.where(np.isfinite(scale.effects), scale.effects, np.nan)
        steps, difficulties = (
            -np.diff(finite, axis=1) / slopes[:, None],
            scale.difficulties / slopes,
        )
        lowest, highest = (
            self.answers.only(
                np.isin(self.answers.persons, self.answers.persons[self.used])
            ).ranges()
            if np.isnan(difficulties).any()
            else (self.tops, self.tops)
        )
        ends = np.select([highest == 0, lowest == self.tops], [np.inf, -np.inf], np.nan)
        thresholds = [own[:top] for own, top in zip(listed(steps), self.tops, strict=True)]
        return {
            "difficulties": np.where(np.isnan(difficulties), ends, difficulties).tolist(),
            "thresholds": thresholds if steps.shape[1] > 1 else None,
            "discriminations": listed(slopes + 0 * difficulties) if self.slopes else None,
        }

    def interpret(self, fit: Fit) -> Interpretation:
        (scale, law), own = self._scale(fit), self.estimated(fit)
        fitted, difficulties = ~np.isnan(scale.difficulties), np.array(own.pop("difficulties"))
        answers, (n, m) = self.answers.only(fitted[self.answers.items]), self.scores.shape
        (abilities, errors, extreme), persons = self._measured(fit, scale, answers)
        for item in np.flatnonzero(np.isinf(difficulties)).tolist():
            difficulties[item] = self._extreme_difficulty(item, abilities, difficulties[item] < 0)
        usual = self.used & ~(
            (np.abs(extreme) == 1)[self.answers.persons] & self.pattern[self.answers.items]
        ).any(axis=1)
        answers = self.answers.only(usual)
        means, variances = scale.moments(answers, np.nan_to_num(abilities))
        squares = (answers.scores - means) ** 2
        fits = [
            listed(ratio(sums(index, above, size), sums(index, below, size), np.nan))
            for index, size in ((answers.items, m), (answers.persons, n))
            for above, below in ((squares, variances), (ratio(squares, variances), None))
        ]
        sides = zip(abilities.T, errors.T, extreme.T, strict=True)
        reliability = listed(np.array([_reliability(*side) for side in sides]))
        details = RaschDetails(
            items=list(self.scores.columns),
            dimensions=self.dimensions,
            difficulties=listed(difficulties),
            **own,
            **persons,
            ability_mean=law and listed(law.mean),
            ability_covariance=law and listed(law.root.T @ law.root),
            extreme_items=((sums(self.answers.items, None, m) > 0) & ~fitted).tolist(),
            **dict(zip(("infit", "outfit", "person_infit", "person_outfit"), fits, strict=True)),
            reliability=reliability[0] if len(self.dimensions) == 1 else reliability,
            split=self.split and self.split(),
        )
        return details, list(
            self._notes(scale, fitted, abilities, np.array(details.extreme_persons))
        )

    def place(self, fit: Fit, table: Table, _: Floats) -> dict[str, Any]:
        scale, scores = self._scale(fit)[0], as_numbers(table)
        position = {
            self.scores.columns[j]: j for j in np.flatnonzero(~np.isnan(scale.difficulties))
        }
        given = answers_in(scores)
        items = np.array([position.get(item, -1) for item in scores.columns])[given.items]
        answers = given._replace(items=items, shape=(given.shape[0], len(self.tops)))
        seen = np.pad(np.isfinite(scale.effects), ((0, 1), (0, limits.MAX_SCORE)))
        return self._measured(fit, scale, answers.only(seen[items, answers.scores]))[1]

    def _measured(
        self, fit: Fit, scale: Scale, answers: Answers
    ) -> tuple[Measures, dict[str, Any]]:
        ridge = fit.penalty * (self.method == "joint")
        plain = scale.measure(answers, ridge, fit.monitor.check_in)
        warm = scale.measure(answers, ridge, fit.monitor.check_in, weighted=True)
        one = len(self.dimensions) == 1
        named = zip(("abilities", "ability_errors", *_WARM), (*plain[:2], *warm[:2]), strict=True)
        fields = {name: listed(values[:, 0] if one else values) for name, values in named}
        return plain, fields | {
            "extreme_persons": (np.abs(plain.extreme) == 1).any(axis=1).tolist()
        }

    def _scale(self, fit: Fit) -> tuple[Scale, Law | None]:
        """The items as they are reported, and the abilities' law on that scale."""
        levels, law = self._levels, fit.law
        effects = np.full(levels.shape, -np.inf)
        effects[levels] = np.nan_to_num(fit.columns.effects[:, 0], nan=-np.inf)
        scale = Scale(effects, self.pattern * 1.0)
        shift: Floats = np.zeros(len(self.dimensions))
        if self.slopes and law:
            points = np.zeros(levels.shape)
            points[levels] = np.nan_to_num(fit.columns.coordinates[:, 0])
            slopes = ratio(
                points.sum(axis=1), np.isfinite(effects) @ np.arange(levels.shape[1]) * 1.0, 1.0
            )
            scale = Scale(effects, slopes[:, None]).shifted(law.mean)
            direction = np.copysign(law.root, slopes.sum())
            return scale._replace(loads=scale.loads * direction), Law.standard(1)
        fitted = ~np.isnan(scale.difficulties)

        def centring(own: Scale) -> Floats:
            return np.linalg.lstsq(own.loads[fitted], own.difficulties[fitted])[0]

        if np.isnan(self.anchors).all():
            scale = scale.shifted(shift := centring(scale))
        if self.corrected:
            alongside = np.maximum(((scale.loads @ scale.loads[fitted].T) > 0).sum(axis=1), 2)
            scale = scale._replace(effects=scale.effects * ((alongside - 1) / alongside)[:, None])
            scale = scale.shifted(centring(scale))
        return scale, law and law._replace(mean=law.mean - shift)

    def _extreme_difficulty(self, item: int, abilities: Floats, passed: bool) -> float:
        """Among those who are not extreme themselves, everyone gave this item the same score."""
        own = self.answers.only(self.answers.items == item)
        located = abilities[own.persons][:, self.pattern[item]].sum(axis=1)
        usual = np.isin(own.persons, self.answers.persons[self.used]) & ~np.isnan(located)
        return (
            extreme_difficulty(located[usual], passed=passed)
            if usual.any() and not self.slopes
            else np.nan
        )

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
                "A person with an extreme score "
                + ("is" if self.method == "marginal" else "is left out of the fit, and then")
                + " given an adjusted ability",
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


def _reliability(abilities: Floats, errors: Floats, extreme: Floats) -> float:
    usual = extreme == 0
    if usual.sum() < 2 or not (variance := abilities[usual].var(ddof=1)) > _LEAST_VARIANCE:
        return np.nan
    return max(0.0, float(1 - (errors[usual] ** 2).mean() / variance))
