"""The request for a Rasch model, its checks, and the choice of a method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, model_validator

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import Table, checks
from egm_core.data.reading.hints import Hints
from egm_core.data.records import as_numbers, as_records
from egm_core.families.base import Family, with_notes
from egm_core.families.rasch import reporting
from egm_core.families.rasch.answers import Answers, answers_in, informative
from egm_core.families.rasch.scored_test import Method, ScoredTest
from egm_core.families.rasch.split import Split
from egm_core.families.shared.unlisted import Unlisted
from egm_core.fitted.translation import Translation
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Label, one_message
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.options import Options
from egm_core.schema.specification import Coordinate
from egm_core.solver.reduced import conditional

Loads = Annotated[
    Label | Annotated[list[Label], Field(min_length=1)],
    one_message("Give the name of a dimension, or a list of them"),
]
Anchor = Annotated[
    Coordinate | Annotated[list[Coordinate], Field(min_length=1, max_length=limits.MAX_SCORE)],
    one_message("Give a difficulty, or a list of thresholds"),
]
Groups = Annotated[
    Literal["median", "mean", "groups"] | list[Label] | dict[Label, Label],
    one_message("Give 'median', 'mean', or each person's group in a list or by label"),
]

# A conditional fit takes a few hundred evaluations with its errors, so more would take minutes.
_MOST_CONDITIONAL_WORK = 5e5  # Microseconds for one evaluation.
# Past this total score, the rarest totals' chances may underflow even in extended precision.
_HIGHEST_CONDITIONAL_TOTAL = 2_000


class Rasch(Unlisted, Family):
    """Persons (rows) by items (columns), scored 0, 1, ... or missing."""

    title = "Rasch"
    has_plane = False
    hints = Hints(expected="records", has_answers=True, has_scores=True)

    family: Literal["rasch"] = "rasch"
    method: Method | None = None
    """By default conditional, or marginal where that cannot serve."""
    pattern: dict[Label, Loads] | None = None
    """For each item, the dimension or the dimensions that it measures. By default there is one."""
    anchors: dict[Label, Anchor] = {}
    """Known difficulties, or lists of thresholds for partial credit. They set the origin."""
    discriminations: StrictBool = False
    """Give each item its own slope: the 2PL and generalised partial credit models."""
    split: Groups | None = None
    """Test whether the items are the same below and above a score, or in groups of persons."""
    bias_correction: StrictBool | None = None
    """For the joint method: multiply difficulties by (K - 1) / K for K items, unless anchored."""

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if len({method for _, method in self._needs}) > 1:
            needs = ", and ".join(f"`{field}` needs {method!r}" for field, method in self._needs)
            raise ValueError(f"These need different methods: {needs}. Leave one out")
        if self.discriminations and (self.anchors or self.pattern):
            raise ValueError(
                "`discriminations` set their own scale, on one axis. Leave `anchors` and "
                "`pattern` out"
            )
        return self

    @property
    def _needs(self) -> list[tuple[str, Method]]:
        """The fields that are set and work under one method only, each with that method."""
        fields: list[tuple[str, Method | None]] = [
            ("method", self.method),
            ("discriminations", "marginal" if self.discriminations else None),
            ("split", None if self.split is None else "conditional"),
            ("bias_correction", None if self.bias_correction is None else "joint"),
        ]
        return [(field, method) for field, method in fields if method]

    @property
    def words(self) -> str:
        slopes = "two-parameter logistic (or generalised partial credit)"
        return f"{slopes if self.discriminations else 'Rasch (or partial credit)'} model"

    @property
    def dimensions_by_item(self) -> dict[str, list[str]]:
        return {
            item: [names] if isinstance(names, str) else names
            for item, names in (self.pattern or {}).items()
        }

    def beside(self, others: Sequence[Family]) -> Family:
        """Marginal if a rival is and this has a choice, so that their likelihoods compare."""
        rivals = [other for other in others if isinstance(other, Rasch)]
        needed = {method for rival in rivals for _, method in rival._needs}
        if self._needs or not ("marginal" in needed or any(rival.pattern for rival in rivals)):
            return self
        return self.model_copy(update={"method": "marginal"})

    def under(self, options: Options) -> Self:
        """With the method that the options imply, unless a field has settled it already."""
        asked: Method | None = None
        if options.estimator != "auto":
            asked = "marginal" if options.estimator == "marginal" else "joint"
        for field, method in self._needs:
            if asked not in (None, method):
                raise InvalidModelError(
                    f"The model's `{field}` needs the {method} method, and `estimator` set to "
                    f"{options.estimator!r} is the {asked} one. Leave `estimator` out.",
                    ("options", "estimator"),
                )
            return self
        return self.model_copy(
            update={"method": asked or (None if options.penalty == "auto" else "joint")}
        )

    def _translate(self, table: Table) -> Translation:
        if table.column_covariates or table.row_covariates:
            raise InvalidModelError(
                "The rasch family takes no covariates. Leave them out.", ("table",)
            )
        settled, notes = self.settled_for(table)
        scores = as_numbers(settled.with_absent(table))
        answers = answers_in(scores)
        anchors = self._anchors(scores.columns, answers)
        dimensions, pattern = self._pattern(scores.columns)
        _, highest = answers.ranges(_anchored_tops(anchors))
        asked = next((method for _, method in self._needs), None)
        used, method = _answers_and_method(answers, pattern, anchors, asked)
        correction = self.bias_correction is not False if method == "joint" else None
        test = ScoredTest(
            scores=scores,
            answers=answers,
            used=used,
            top_scores=np.maximum(highest, 1),
            dimensions=dimensions,
            pattern=pattern,
            anchors=anchors,
            method=method,
            corrects_bias=bool(correction and not self.anchors),
            has_slopes=self.discriminations,
        )
        filled = settled.model_copy(update={"method": method, "bias_correction": correction})
        if self.split is not None:
            split = Split(scores, answers, self.split)
            translate_group = Rasch(method="conditional").translate
            test = replace(test, split=partial(split.test, translate_group))
            notes += split.notes
        return with_notes(filled._translation(test), notes)

    def _translation(self, test: ScoredTest) -> Translation:
        def again(resampled: Table) -> Translation:
            """The answers that were fitted are replaced, and the extreme ones stay."""
            set_aside = test.answers.only(~test.used)
            answers = set_aside.followed_by(answers_in(as_numbers(resampled)))
            used, _ = _answers_and_method(answers, test.pattern, test.anchors, test.method)
            return self._translation(replace(test, answers=answers, used=used, split=None))

        def with_every_person() -> Task:
            used, method = _answers_and_method(test.answers, test.pattern, test.anchors, "marginal")
            return replace(test, used=used, method=method).task()

        task = test.task()
        if test.method != "marginal":
            task = replace(task, with_every_row=with_every_person)
        return Translation(
            self,
            task,
            interpret=partial(reporting.interpret, test),
            again=again,
            place=lambda fit, table, _: reporting.new_persons(test, fit, table),
            estimated=partial(reporting.item_estimates, test),
            corrects_bias=test.corrects_bias,
            new_rows=lambda table: as_records(as_numbers(self.with_absent(table))),
        )

    def _pattern(self, items: checks.Labels) -> tuple[list[str], Mask]:
        """The dimensions' names, and which of them each item measures, (items, dimensions)."""
        if self.pattern is None:
            return ["ability"], np.ones((len(items), 1), dtype=bool)
        if unmatched := sorted(self.pattern.keys() ^ set(items)):
            raise InvalidModelError(
                "The pattern must name each item and nothing else, but the two differ in "
                f"{quoted(unmatched)}.",
                ("model", "pattern"),
            )
        entries = [self.pattern[item] for item in items]
        by_item = [[entry] if isinstance(entry, str) else entry for entry in entries]
        names = list(dict.fromkeys(name for measured in by_item for name in measured))
        capped = names[: limits.MAX_DIMENSIONS + 1]
        pattern = np.array([[name in measured for name in capped] for measured in by_item])
        if len(names) > limits.MAX_DIMENSIONS or np.linalg.matrix_rank(pattern * 1.0) < len(names):
            raise InvalidModelError(
                f"The items do not tell the dimensions {quoted(names)} apart, or there are more "
                f"than {limits.MAX_DIMENSIONS}. Give each dimension items of its own.",
                ("model", "pattern"),
            )
        return names, pattern

    def _anchors(self, items: checks.Labels, answers: Answers) -> Floats:
        """The known thresholds, (items, top score), and NaN for the others."""
        known = {item: np.atleast_1d(anchor) for item, anchor in self.anchors.items()}
        tops = dict(zip(items, answers.ranges()[1].tolist(), strict=True))
        if wrong := [item for item in known if tops.get(item, np.inf) > len(known[item])]:
            raise InvalidModelError(
                "An anchor must be an item, with a threshold for each score above 0, and "
                f"{quoted(wrong)} is not.",
                ("model", "anchors"),
            )
        top_score = max(1, *tops.values(), *map(len, known.values()))
        anchors = np.full((len(items), top_score), np.nan)
        for item, thresholds in zip(checks.positions(known, items), known.values(), strict=True):
            anchors[item, : len(thresholds)] = thresholds
        return anchors


def _anchored_tops(anchors: Floats) -> Indices:
    """Each item's top score by its anchor, or 0 if it has none."""
    return np.asarray((~np.isnan(anchors)).sum(axis=1))


def _answers_and_method(
    answers: Answers, pattern: Mask, anchors: Floats, method: Method | None
) -> tuple[Mask, Method]:
    """The answers that are fitted, and the method if none is named."""
    anchored_tops = _anchored_tops(anchors)
    lowest, highest = answers.ranges(anchored_tops)
    to_varied_items = (lowest < highest)[answers.items]
    if not to_varied_items.any():
        raise InvalidTableError(
            "Everyone has the same score on every item, so there is nothing to fit.", ("table",)
        )
    not_extreme = informative(answers, pattern, anchored_tops)
    multidimensional = pattern.shape[1] > 1
    # A perfect scale leaves nothing. It is fitted whole, and a penalty keeps it finite.
    perfect = not (not_extreme.any() or anchored_tops[answers.items][to_varied_items].all())
    if method == "conditional" and (multidimensional or perfect):
        cause = (
            "there are several dimensions"
            if multidimensional
            else "the answers form a perfect scale"
        )
        raise InvalidModelError(
            f"The conditional method cannot serve, because {cause}. Leave `method` and `split` "
            "out.",
            ("model", "method"),
        )
    if method is None:
        if perfect:
            method = "joint"
        elif multidimensional or _too_large_for_conditional(answers, int(highest.max())):
            method = "marginal"
        else:
            method = "conditional"
    if method == "marginal" or not not_extreme.any():
        return to_varied_items, method
    return not_extreme, method


def _too_large_for_conditional(answers: Answers, top_score: int) -> bool:
    most_answers = int(np.bincount(answers.persons).max())
    n_booklets = len(np.unique(answers.person_keys()))
    return (
        conditional.work_for(n_booklets, most_answers, top_score) > _MOST_CONDITIONAL_WORK
        or most_answers * top_score > _HIGHEST_CONDITIONAL_TOTAL
    )
