"""A prediction's request. The API answers a small one, and the workers a large one."""

from typing import Annotated

import numpy as np
from pydantic import Field

from egm_core import InvalidTableError, Restored, Table, predict
from egm_core.fitted.prediction.predict import Prediction
from egm_core.schema.base import Label, Strict
from egm_core.schema.specification import Offsets
from egm_worker.requests import Covariates, TableRequest, Uploads

CellLabels = Annotated[list[Label], Field(min_length=2, max_length=3)]


class PredictRequest(Strict):
    """Any of these, matched to the fit by label."""

    rows: TableRequest | None = None
    """New rows to place, with their counts in the fit's columns."""
    columns: TableRequest | None = None
    """New columns to place, with their counts in the fit's rows."""
    cases: Covariates | None = None
    """New rows that have only covariates, to place and to classify."""
    cells: Annotated[list[CellLabels], Field(fail_fast=True)] | None = None
    """[row, column] pairs whose value is wanted, or in a layered fit [row, column, layer]."""
    blocks: dict[Label, Label] | None = None
    """The block of each new row, if the fit's rows have blocks."""
    offsets: Offsets | None = None
    """Of the new rows or columns, and of their cells. A label that the fit has keeps its own."""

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
        others = {name: getattr(self, name) for name in ("cells", "blocks", "offsets")}
        return predict(fit, rows=rows, columns=columns, **others)
