"""Gifi goes logistic: multiple correspondence analysis with a likelihood, and roll calls."""

from typing import Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import Mask, sums
from egm_core.data import Table, checks
from egm_core.data.reading.hints import Hints
from egm_core.data.records import as_records, only_variables
from egm_core.families.base import Family
from egm_core.families.shared import predicting_answers
from egm_core.families.shared.answers import shares_correct
from egm_core.families.shared.unlisted import Unlisted
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.task import Task
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, quoted
from egm_core.schema.parameters import Side
from egm_core.schema.specification import Dimensions, FixedCoordinates, Geometry, Specification

# With fewer answers than this, all of them can differ by chance.
_FEWEST_FOR_AN_ID = 8


class CategoricalDetails(Details):
    pictures = ("items",)

    family: Literal["categorical"] = "categorical"
    share_correct: float
    """The share of answers that are their variable's most probable category for that row."""
    share_correct_by_variable: dict[str, float | None]

    def data_in_words(self, rows: Side, columns: Side) -> str | None:
        return predicting_answers.cases_and_variables(rows, columns)

    def fit_in_words(self) -> str:
        return predicting_answers.share_in_words(self.share_correct)


class Categorical(Unlisted, Family):
    """Records of categorical answers: a point for each row, and one for each category."""

    title = "Categorical"
    hints = Hints(expected="records", has_answers=True)
    takes_categories = True

    family: Literal["categorical"] = "categorical"
    geometry: Geometry = Geometry.INNER_PRODUCT
    """How a row's point and a category's interact."""
    dimensions: Dimensions | None = None
    """Dimensions of the map. By default 2, or fewer if the data allow no more."""
    column_effects: StrictBool = True
    """Fit an effect for each category."""
    fixed_coordinates: FixedCoordinates | None = None
    """Points that are known, such as anchor legislators'."""

    def _translate(self, table: Table) -> Translation:
        settled, notes = self.settled_for(table)
        table, variable_notes = _without_ids(settled._as_answers(table))
        notes += variable_notes

        def interpret(fit: Fit) -> Interpretation:
            overall, by_variable = shares_correct(fit)
            details = CategoricalDetails(
                share_correct=overall, share_correct_by_variable=by_variable
            )
            return details, notes

        model = Specification(**self.model_dump(exclude={"family", "unlisted"}))
        task = Task(table, model, nouns=("row", "category"), samplings=("rows", "poisson"))
        return Translation(settled, task, interpret, new_rows=settled._as_answers)

    def _as_answers(self, table: Table) -> Table:
        return as_records(self.with_absent(table))


def _without_ids(table: Table) -> tuple[Table, list[Note]]:
    """Leave out the variables on which no two rows agree, and note any that are doubtful."""
    variables, variable_of_column = checks.numbered(table.column_blocks or (), ("table",))
    column_totals = sums(table.column_index, np.nan_to_num(table.values), len(variable_of_column))
    n_answers = sums(variable_of_column, column_totals, len(variables))
    n_categories = sums(variable_of_column, column_totals > 0, len(variables))
    may_be_id = (n_answers >= _FEWEST_FOR_AN_ID) & (table.form == "records")
    is_id = may_be_id & (n_categories == n_answers)
    if is_id.all():
        raise InvalidTableError(
            "No two rows share an answer to any variable, so there is nothing to map. If these "
            "are counts or measurements, change `family` or group them.",
            ("table",),
        )

    def naming(code: str, which: Mask, text: str) -> list[Note]:
        names = [variables[k] for k in np.flatnonzero(which)]
        return [Note(code=code, message=f"{text}: {quoted(names, 20)}.")] if names else []

    notes = naming(
        "id_variable", is_id, "A variable on which no two rows agree is an id, and was left out"
    )
    notes += naming(
        "many_categories",
        may_be_id & ~is_id & (n_categories > n_answers / 2),
        "A variable with nearly as many categories as answers may be an id or a measurement, "
        "and can distort the map. Group its answers or leave it out",
    )
    notes += naming(
        "unanimous",
        n_categories == 1,
        "A variable that everyone answered alike says nothing, and its point means nothing",
    )
    if is_id.any():
        table = only_variables(table, {variables[k] for k in np.flatnonzero(~is_id)})
    return table, notes
