"""A prediction's request. The API answers a small one, and the workers a large one."""

from typing import Annotated

import numpy as np
from pydantic import Field, StrictBool

from egm_core import InvalidTableError, Restored, Table, predict
from egm_core.fitted.prediction.predict import Prediction
from egm_core.schema.base import GivenTime, Label, Strict, one_message
from egm_core.schema.specification import Offsets
from egm_worker.requests import Covariates, CovariateValue, TableRequest, Uploads

_FAST = Field(fail_fast=True)
CellLabels = Annotated[list[Label], Field(min_length=2, max_length=3)]
Neutral = Annotated[
    StrictBool | Annotated[list[StrictBool], _FAST],
    one_message("Give true or false, or a list of those with one for each of `cells`"),
]
TimeOrTimes = Annotated[
    GivenTime | Annotated[list[GivenTime], _FAST],
    one_message("Give a number or an ISO date, or a list of those with one for each of `cells`"),
]


class FixtureCovariates(Strict):
    """The covariates of the contests that are to be forecast."""

    names: list[Label]
    values: Annotated[list[Annotated[list[CovariateValue], _FAST]], _FAST]
    """One line for each of `cells`, and for each name a number, or a text covariate's level."""


class PredictRequest(Strict):
    """Any of these, matched to the fit by label."""

    rows: TableRequest | None = None
    """New rows to place, with their counts in the fit's columns."""
    columns: TableRequest | None = None
    """New columns to place, with their counts in the fit's rows."""
    cases: Covariates | None = None
    """New rows that have only covariates, to place and to classify."""
    cells: Annotated[list[CellLabels], _FAST] | None = None
    """[row, column] pairs whose value is wanted, or in a layered fit [row, column, layer]."""
    blocks: dict[Label, Label] | None = None
    """The block of each new row, if the fit's rows have blocks."""
    offsets: Offsets | None = None
    """Of the new rows or columns, and of their cells. A label that the fit has keeps its own."""
    neutral: Neutral | None = None
    """For contests: true where neither side has the order effect. One for all, or one for each."""
    cell_covariates: FixtureCovariates | None = None
    """For contests: needed if the fit has them."""
    time: TimeOrTimes | None = None
    """For contests: when they take place. One for all, or one for each; by default the latest."""

    def new_lines(self, uploads: Uploads) -> tuple[Table | None, Table | None]:
        """The tables of the new rows and of the new columns."""
        rows, columns = (
            form.build(uploads, (name,)) if form else None
            for name, form in (("rows", self.rows), ("columns", self.columns))
        )
        if cases := self.cases:
            if rows or not cases.values:
                raise InvalidTableError(
                    "Give at least one case, and no rows beside them.", ("cases",)
                )
            rows = Table.from_counts(np.zeros((len(cases.values), 1)), cases.labels)
            rows = rows.with_covariates("rows", **dict(cases))
        return rows, columns

    def answer(self, fit: Restored, rows: Table | None, columns: Table | None) -> Prediction:
        names = ("cells", "blocks", "offsets", "neutral", "time")
        others = {name: getattr(self, name) for name in names}
        covariates = self.cell_covariates and dict(self.cell_covariates)
        return predict(fit, rows=rows, columns=columns, cell_covariates=covariates, **others)
