"""What a client sends."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from egm_core import Model, Options, Table
from egm_core.model import Label, Strict

Count = Annotated[float, Field(strict=True)] | None
Labels = Annotated[list[Label], Field(fail_fast=True)] | None


class MatrixTable(Strict):
    """A matrix of counts."""

    counts: Annotated[list[Annotated[list[Count], Field(fail_fast=True)]], Field(fail_fast=True)]
    """One list for each row. Null is a missing cell, never a zero."""
    rows: Labels = None
    """Unique labels; "1", "2", ... by default."""
    columns: Labels = None
    """Unique labels; "1", "2", ... by default."""

    def build(self) -> Table:
        return Table.from_counts(self.counts, self.rows, self.columns)


class CellsTable(Strict):
    """A sparse table."""

    cells: Annotated[list[tuple[Label, Label, Count]], Field(fail_fast=True)]
    """[row, column, count]. Repeats add up, and a null count is a missing cell."""
    absent: Literal["zero", "missing"] = "zero"
    """What the cells that are not listed are."""

    def build(self) -> Table:
        return Table.from_cells(self.cells, self.absent)


class UploadedTable(Strict):
    """A table from POST /v1/tables."""

    id: Annotated[str, Field(max_length=100)]


def _table_form(value: Any) -> str | None:
    keys = value if isinstance(value, dict) else getattr(type(value), "model_fields", ())
    forms = [form for form in ("counts", "cells", "id") if form in keys]
    return f"<{forms[0]}>" if len(forms) == 1 else None


TableRequest = Annotated[
    Annotated[MatrixTable, Tag("<counts>")]
    | Annotated[CellsTable, Tag("<cells>")]
    | Annotated[UploadedTable, Tag("<id>")],
    Discriminator(
        _table_form,
        custom_error_type="table_form",
        custom_error_message="Give an object with exactly one of 'counts', 'cells' and 'id'",
    ),
]


class FitRequest(Strict):
    """A table, the model to fit to it, and how to search."""

    table: TableRequest
    model: Model = Model()
    options: Options = Options()
