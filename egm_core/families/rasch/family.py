"""The request for a Rasch model, its checks, and the choice of a method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, StrictBool, model_validator

from egm_core.arrays import Mask
from egm_core.data import Table, checks
from egm_core.data.reading.hints import Hints
from egm_core.data.reading.schema import listed
from egm_core.data.records import as_numbers
from egm_core.families.base import Family, with_notes
from egm_core.families.rasch import reporting, scoring
from egm_core.families.rasch.anchors import Anchor, Anchors
from egm_core.families.rasch.answers import answers_in
from egm_core.families.rasch.drift import anchor_drift
from egm_core.families.rasch.methods import answers_and_method
from egm_core.families.rasch.reversal import Reversal
from egm_core.families.rasch.scale import ability_frame, reported_scale
from egm_core.families.rasch.scored_test import Method, ScoredTest
from egm_core.families.rasch.split import Split
from egm_core.families.shared.periods import InPeriods
from egm_core.families.shared.populations import Populated
from egm_core.families.shared.unlisted import Unlisted
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.scorer import Scorer
from egm_core.fitted.translation import Translation
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Label, one_message
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.options import Options

Loads = Annotated[
    Label | Annotated[list[Label], Field(min_length=1)],
    one_message("Give the name of a dimension, or a list of them"),
]
Groups = Annotated[
    Literal["median", "mean", "groups"] | list[Label] | dict[Label, Label],
    one_message("Give 'median', 'mean', 'groups', or each person's group in a list or by label"),
]


class Rasch(InPeriods, Populated, Unlisted, Family):
    """Persons (rows) by items (columns), scored 0, 1, ... or missing."""

    title = "Rasch"
    has_plane = False
    takes_case_weights = True
    takes_groups = True
    takes_time = True
    hints = Hints(expected="records", has_answers=True, has_scores=True)

    family: Literal["rasch"] = "rasch"
    method: Method | None = None
    """By default conditional, or marginal where that cannot serve."""
    pattern: dict[Label, Loads] | None = None
    """For each item, the dimension or the dimensions that it measures. By default there is one."""
    anchors: dict[Label, Anchor] = {}
    """Known difficulties, lists of thresholds, or objects that have a discrimination too."""
    discriminations: StrictBool = False
    """Give each item its own slope: the 2PL and generalised partial credit models."""
    split: Groups | None = None
    """Test whether the items are the same below and above a score, or in groups of persons."""
    reverse: Annotated[list[Label], BeforeValidator(listed)] = []
    """Items whose scores are turned round, so that the highest becomes the lowest."""
    bias_correction: StrictBool | None = None
    """For the joint method: multiply difficulties by (K - 1) / K for K items, unless anchored."""

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if len({method for _, method in self._needs}) > 1:
            needs = ", and ".join(f"`{field}` needs {method!r}" for field, method in self._needs)
            raise ValueError(f"These need different methods: {needs}. Leave one out")
        return self

    @property
    def _needs(self) -> list[tuple[str, Method]]:
        """The fields that are set and work under one method only, each with that method."""
        fields: list[tuple[str, Method | None]] = [
            ("method", self.method),
            ("discriminations", "marginal" if self.discriminations else None),
            ("forms", "marginal" if self.forms else None),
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

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        return scoring.PersonScorer(result, estimates, self.unlisted)

    def _translate(self, table: Table) -> Translation:
        if table.column_covariates:
            message = "The rasch family takes no covariates of items. Leave them out."
            raise InvalidModelError(message, ("table", "column_covariates"))
        settled, notes = self.settled_for(table)
        scores = as_numbers(settled.with_absent(table))
        answers = answers_in(scores)
        anchors = Anchors.of(self.anchors, scores.columns, answers, has_slopes=self.discriminations)
        notes += anchors.notes
        reversal = Reversal.of(self.reverse, scores.columns, answers, anchors)
        answers = reversal.of_answers(answers, scores.columns)
        dimensions, pattern = self._pattern(scores.columns)
        if self.discriminations and (pattern[anchors.known].sum(axis=1) > 1).any():
            message = "An anchor has one discrimination, so its item must measure one dimension."
            raise InvalidModelError(message, ("model", "anchors"))
        _, highest = answers.ranges(anchors.tops)
        asked = self._asked_method(scores)
        used, method = answers_and_method(scores, answers, pattern, anchors, asked)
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
        named = None if scores.has_time else method
        filled = settled.model_copy(update={"method": named, "bias_correction": correction})
        if self.split is not None:
            test = replace(test, split=Split(test, self.split).examine)
        if not scores.has_time:  # Its refit would take a person's times for different persons.
            test = replace(test, drift=partial(anchor_drift, test))
        translation = with_notes(filled._translation(test, reversal), notes)
        return self.with_laws(translation) if method == "marginal" else translation

    def _asked_method(self, scores: Table) -> Method | None:
        """That which the fields or the table need, if any does."""
        field, asked = next(iter(self._needs), ("", None))
        if scores.has_time:
            if self.split is not None or asked not in (None, "marginal") or self.forms:
                message = "With time, abilities follow their paths. Leave `method` and `split` out."
                raise InvalidModelError(message, ("model", field or "split"))
            return "marginal"  # As under a law, an extreme score counts.
        has_laws = scores.row_covariates or (scores.groups and self.split != "groups")
        if has_laws and asked not in (None, "marginal"):
            raise InvalidModelError(
                f"Groups and covariates need the marginal method, and `{field}` or the options "
                f"ask for the {asked} one. Set `method` to 'marginal', and leave out what needs "
                "another.",
                ("model", field),
            )
        return asked or ("marginal" if scores.groups or scores.row_covariates else None)

    def _translation(self, test: ScoredTest, reversal: Reversal) -> Translation:
        def again(resampled: Table) -> Translation:
            """The answers that were fitted are replaced, and the extreme ones stay."""
            set_aside = test.answers.only(~test.used)
            answers = set_aside.followed_by(answers_in(as_numbers(resampled)))
            scores = replace(test.scores, case_weights=resampled.case_weights)
            used, _ = answers_and_method(scores, answers, test.pattern, test.anchors, test.method)
            replicate = replace(
                test, scores=scores, answers=answers, used=used, split=None, drift=None
            )
            return self._translation(replicate, reversal)

        def with_every_person() -> Task:
            used, method = answers_and_method(
                test.scores, test.answers, test.pattern, test.anchors, "marginal"
            )
            return replace(test, used=used, method=method).task()

        task = test.task()
        if test.method == "marginal":
            task = replace(task, reframe=partial(ability_frame, test), reports_draws=True)
        else:
            task = replace(task, with_every_row=with_every_person)
        return Translation(
            self,
            task,
            interpret=partial(reporting.interpret, test),
            again=again,
            for_scoring=partial(scoring.for_scoring, test, reversal),
            estimated=partial(reporting.item_estimates, test),
            score_effects=lambda fit: reported_scale(test, fit)[0].effects,
            corrects_bias=test.corrects_bias,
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
