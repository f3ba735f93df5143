"""Ideal-point discriminant analysis (Takane, Bozdogan and Shibayama)."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import listed_or_none
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.data.reading.hints import Hints
from egm_core.data.records import (
    answers_of,
    as_covariates,
    as_records,
    only_variables,
    text_variables,
)
from egm_core.families.base import Family
from egm_core.families.shared import predicting_answers
from egm_core.families.shared.answers import check_weighted_answers, most_probable
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.scorer import MapScorer, Scorer
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.task import Task
from egm_core.schema.base import Label
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.parameters import Side, Weights
from egm_core.schema.specification import Dimensions, Geometry, Specification
from egm_core.schema.wording import counted

_MOST_CLASSES = 1_000  # The details hold a classes x classes matrix.


class DiscriminantDetails(Details):
    estimates = ("class_points", "weights")
    listings = {"classes": ("class_points", "confusion")}

    family: Literal["discriminant"] = "discriminant"
    classes: list[str]
    class_points: list[list[float] | None]
    """Takane's coordinates are these over the square root of 2."""
    weights: Weights
    """From a case's covariates, in their own units, to its point."""
    confusion: list[list[float]]
    """Cases by their class (rows) and by the class that the fit finds most probable.

    Each counts for its weight.
    """
    share_correct: float

    def data_in_words(self, rows: Side, columns: Side) -> str:
        return f"{counted(len(rows.labels), 'case')} in {len(self.classes):,} classes"

    def headings(self) -> dict[str, str]:
        return {f"confusion {k}": f"taken for {name}" for k, name in enumerate(self.classes, 1)}

    def fit_in_words(self) -> str:
        return predicting_answers.share_in_words(self.share_correct)


class Discriminant(Family):
    """Cases placed by their covariates, each most probably in the class whose point is nearest."""

    title = "Discriminant"
    hints = Hints(expected="records", is_by_case=True)
    takes_case_weights = True

    family: Literal["discriminant"] = "discriminant"
    geometry: Geometry = Geometry.SQUARED_DISTANCE
    """How a case's point and a class's interact."""
    dimensions: Dimensions | None = None
    """Dimensions of the map. By default 2, or fewer if the data allow no more."""
    column_effects: StrictBool = True
    """Fit a bias for each class."""
    target: Label | None = None
    """The class variable; the last by default. Without row_covariates, the others are those."""

    @property
    def class_variable(self) -> str | None:
        return self.target

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        return _CaseScorer(result, estimates, self.target)

    def _translate(self, table: Table) -> Translation:
        text_levels = text_variables(table) if table.form == "records" else {}
        if self._counts_classes(table):
            target = None
            classes = table.columns
            table = replace(table, column_blocks=("class",) * len(classes))
        else:
            table, target = self._classes_and_covariates(as_records(table), text_levels)
            classes = answers_of(table)
        if not 2 <= len(classes) <= _MOST_CLASSES:
            raise InvalidTableError(
                f"There must be from 2 to {_MOST_CLASSES:,} classes, but "
                f"{target or 'the table'!r} has {len(classes):,}. Set `target` to the class "
                "variable.",
                ("table",),
            )
        check_weighted_answers(table)
        model = Specification(**self.model_dump(exclude={"family", "target"}))
        task = Task(table, model, nouns=("case", "class"), samplings=("rows", "poisson"))
        settled = self.model_copy(update={"target": target})
        return Translation(
            settled,
            task,
            partial(_interpret, classes),
            for_scoring=lambda _: {"text_levels": text_levels},
            column_names=classes,
        )

    def _counts_classes(self, table: Table) -> bool:
        """Whether the rows are groups of cases, and the columns count each class in them."""
        has_plain_columns = table.column_blocks is None and len(table.columns) > 1
        return bool(table.row_covariates) and has_plain_columns and not self.target

    def _classes_and_covariates(
        self, records: Table, text_levels: dict[str, list[str]]
    ) -> tuple[Table, str]:
        """The class variable alone, with the predictors as row covariates; and its name.

        `text_levels` has the answers of each variable that is not a number.
        """
        variables = list(dict.fromkeys(records.column_blocks or ()))
        target = variables[-1] if self.target is None else self.target
        if target not in variables:
            raise InvalidModelError(
                f"There is no variable {target!r}. The table has {quoted(variables)}.",
                ("model", "target"),
            )
        classes = only_variables(records, {target})
        predictors = set(variables) - {target}
        if bool(predictors) == bool(records.row_covariates):
            raise InvalidTableError(
                "Give one class variable, and the predictors either as `row_covariates` or as "
                "the other variables.",
                ("table",),
            )
        if predictors:
            covariates = as_covariates(only_variables(records, predictors), text_levels)
            classes = classes.with_covariates("rows", **covariates._asdict())
        return classes, target


class _CaseScorer(MapScorer):
    def __init__(self, result: Reported, estimates: Estimates, target: str | None) -> None:
        super().__init__(FittedMap(result, estimates))
        assert result.scoring
        levels: Any = result.scoring.family["text_levels"]
        self.column_names = tuple(result.details.classes)
        self._text_levels: dict[str, list[str]] = levels
        self._target = target

    def variables(self) -> Labels:
        coding = self.fit.sides[0].coding
        predictors = (coding.variables or coding.names) if coding else ()
        return *super().variables(), *predictors

    def new_rows(self, table: Table, findings: Findings) -> Table:
        """New cases as row covariates with no counts. They may come with a variable for each."""
        if table.row_covariates:
            return table
        if table.form == "records":
            table = only_variables(table, set(table.column_blocks or ()) - {self._target})
            names, values, *_ = as_covariates(table, self._text_levels)
            table = replace(
                table, columns=names, column_blocks=None, form="matrix", absent="missing"
            )
        else:
            names = table.columns
            values = table.dense()
        without_cells = table.only(np.zeros(len(table.values), dtype=bool))
        return without_cells.with_covariates("rows", names, values)


def _interpret(classes: Labels, fit: Fit) -> Interpretation:
    given, predicted, counts = most_probable(fit)
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (given, predicted), counts)
    assert fit.rows.weights
    details = DiscriminantDetails(
        classes=list(classes),
        class_points=listed_or_none(fit.columns.coordinates),
        weights=fit.rows.weights,
        confusion=confusion.tolist(),
        share_correct=confusion.trace() / confusion.sum(),
    )
    return details, []
