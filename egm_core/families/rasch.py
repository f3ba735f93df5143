"""Rasch's model, partial credit, their multidimensional form, and a slope for each item."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, model_validator

from egm_core.arrays import Floats, Mask
from egm_core.data import Table, checks
from egm_core.data.records import as_numbers, as_records
from egm_core.families._measures import Method, ScoredTest, answers_in
from egm_core.families._scores import Answers, informative
from egm_core.families._split import Split
from egm_core.families.base import Family, with_notes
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
    Literal["median", "mean"] | list[Label] | dict[Label, Label],
    one_message("Give 'median', 'mean', or each person's group in a list or by label"),
]

# A conditional fit takes a few hundred evaluations with its errors, so more would take minutes.
_MOST_WORK, _HIGHEST_TOTAL = 5e5, 2_000


class Rasch(Unlisted, Family):
    """Persons (rows) by items (columns), scored 0, 1, ... or missing."""

    title = "Rasch"
    has_plane = False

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
            needs = ", and ".join(f"{field} needs {method!r}" for field, method in self._needs)
            raise ValueError(f"These need different methods: {needs}. Leave one out")
        if self.discriminations and (self.anchors or self.pattern):
            raise ValueError(
                "discriminations set their own scale, on one axis. Leave anchors and pattern out"
            )
        return self

    @property
    def _needs(self) -> list[tuple[str, Method]]:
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

    def beside(self, others: Sequence[Family]) -> Family:
        alike = [own for own in others if isinstance(own, Rasch)]
        needs = {method for own in alike for _, method in own._needs}
        if self._needs or not ("marginal" in needs or any(own.pattern for own in alike)):
            return self
        return self.model_copy(update={"method": "marginal"})

    def under(self, options: Options) -> Self:
        asked: Method | None = None
        if options.estimator != "auto":
            asked = "marginal" if options.estimator == "marginal" else "joint"
        for field, method in self._needs:
            if asked not in (None, method):
                raise InvalidModelError(
                    f"The model's {field} needs the {method} method, and estimator "
                    f"{options.estimator!r} is the {asked} one. Leave estimator out.",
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
        anchors, (dimensions, pattern) = (
            self._anchors(scores.columns, answers),
            self._pattern(scores.columns),
        )
        tops = np.maximum(answers.ranges((~np.isnan(anchors)).sum(axis=1))[1], 1)
        used, method = _to_fit(
            answers, pattern, anchors, next((own for _, own in self._needs), None)
        )
        correction = self.bias_correction is not False if method == "joint" else None
        corrected = bool(correction and not self.anchors)
        test = ScoredTest(
            scores,
            answers,
            used,
            tops,
            dimensions,
            pattern,
            anchors,
            method,
            corrected,
            self.discriminations,
        )
        filled = settled.model_copy(update={"method": method, "bias_correction": correction})
        if self.split is not None:
            plain = Rasch(method="conditional").translate
            split = Split(scores, answers, self.split)
            test = replace(test, split=partial(split.test, plain))
            notes += split.notes
        return with_notes(filled._of(test), notes)

    def _of(self, test: ScoredTest) -> Translation:
        def again(indicators: Table) -> Translation:
            """The answers that were fitted are replaced, and the extreme ones stay."""
            aside, new = test.answers.only(~test.used), answers_in(as_numbers(indicators))
            persons, items, scores = map(np.append, aside[:3], new[:3])
            answers = Answers(persons, items, scores, aside.shape)
            used = _to_fit(answers, test.pattern, test.anchors, test.method)[0]
            return self._of(replace(test, answers=answers, used=used, split=None))

        def with_every_person() -> Task:
            used, method = _to_fit(test.answers, test.pattern, test.anchors, "marginal")
            return replace(test, used=used, method=method).task()

        task = test.task()
        if test.method != "marginal":
            task = replace(task, with_every_row=with_every_person)
        return Translation(
            self,
            task,
            test.interpret,
            again,
            test.place,
            test.estimated,
            corrects_bias=test.corrected,
            new_rows=lambda table: as_records(as_numbers(self.with_absent(table))),
        )

    def _pattern(self, items: checks.Labels) -> tuple[list[str], Mask]:
        if self.pattern is None:
            return ["ability"], np.ones((len(items), 1), dtype=bool)
        if unmatched := sorted(self.pattern.keys() ^ set(items)):
            raise InvalidModelError(
                "The pattern must name each item and nothing else, but the two differ in "
                f"{quoted(unmatched)}.",
                ("model", "pattern"),
            )
        loads = [[own] if isinstance(own := self.pattern[item], str) else own for item in items]
        names = list(dict.fromkeys(name for own in loads for name in own))
        pattern = np.array(
            [[name in own for name in names[: limits.MAX_DIMENSIONS + 1]] for own in loads]
        )
        if len(names) > limits.MAX_DIMENSIONS or np.linalg.matrix_rank(pattern * 1.0) < len(names):
            raise InvalidModelError(
                f"The items do not tell the dimensions {quoted(names)} apart, or there are more "
                "than "
                f"{limits.MAX_DIMENSIONS}. Give each dimension items of its own.",
                ("model", "pattern"),
            )
        return names, pattern

    def _anchors(self, items: checks.Labels, answers: Answers) -> Floats:
        steps = {item: np.atleast_1d(own) for item, own in self.anchors.items()}
        tops = dict(zip(items, answers.ranges()[1].tolist(), strict=True))
        if wrong := [item for item, own in steps.items() if tops.get(item, np.inf) > len(own)]:
            raise InvalidModelError(
                "An anchor must be an item, with a threshold for each score above 0, and "
                f"{quoted(wrong)} is not.",
                ("model", "anchors"),
            )
        anchors = np.full((len(items), max(1, *tops.values(), *map(len, steps.values()))), np.nan)
        for j, own in zip(checks.positions(steps, items), steps.values(), strict=True):
            anchors[j, : len(own)] = own
        return anchors


def _to_fit(
    answers: Answers, pattern: Mask, anchors: Floats, method: Method | None
) -> tuple[Mask, Method]:
    """The answers that are fitted, and the method if none is named."""
    known = (~np.isnan(anchors)).sum(axis=1)
    lowest, highest = answers.ranges(known)
    if not (varied := (lowest < highest)[answers.items]).any():
        raise InvalidTableError(
            "Everyone has the same score on every item, so there is nothing to fit.", ("table",)
        )
    left, several = informative(answers, pattern, known), pattern.shape[1] > 1
    # A perfect scale leaves nothing. It is fitted whole, and a penalty keeps it finite.
    perfect = not (left.any() or known[answers.items][varied].all())
    if method == "conditional" and (several or perfect):
        cause = "there are several dimensions" if several else "the answers form a perfect scale"
        raise InvalidModelError(
            f"The conditional method cannot serve, because {cause}. Leave method and split out.",
            ("model", "method"),
        )
    if not method:
        most = int(np.bincount(answers.persons).max())
        patterns, top = len(np.unique(answers.keys())), int(highest.max())
        dear = conditional.work_for(patterns, most, top) > _MOST_WORK or most * top > _HIGHEST_TOTAL
        method = "joint" if perfect else "marginal" if several or dear else "conditional"
    return left if left.any() and method != "marginal" else varied, method
