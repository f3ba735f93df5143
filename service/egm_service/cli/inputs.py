"""The files that `egm fit` and `egm compare` are given."""

import io
import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from egm_core import InvalidTableError, Reading, ReadOptions, Table, read_table
from egm_core.arrays import listed
from egm_core.data.records import answers_of, as_numbers, only_variables
from egm_service.cli import fields
from egm_worker.requests import UploadedTable

_FILE = click.File("rb")
_MOST_BYTES = 2_000_000_000

OPTIONS = [
    click.Argument(["file"], type=_FILE),
    *fields.options_for([ReadOptions]),
    click.Option(
        ["--row-names"], type=_FILE, help="A Matrix Market file's row labels, one to a line."
    ),
    click.Option(["--column-names"], type=_FILE, help="Its column labels."),
    click.Option(
        ["--row-covariates"], type=_FILE, help="A table of numbers, with a line for each row."
    ),
    click.Option(
        ["--column-covariates"], type=_FILE, help="The same, with a line for each column."
    ),
    click.Option(
        ["--cell-covariates"],
        type=_FILE,
        help="A line for each cell: its row's label, its column's, and the covariates.",
    ),
]


class Source:
    def __init__(self, values: dict[str, Any], *, wants_records: bool) -> None:
        file = values["file"]
        self.name, self.data = Path(getattr(file, "name", "-")).name, file.read()
        self.options: ReadOptions = fields.validated_from(
            ReadOptions, fields.given([ReadOptions], values)
        )
        if wants_records and not self.options.layout and not self.data.startswith(b"%%"):
            self.options = self.options.model_copy(update={"layout": "records"})
        names = {
            f"{side}s.txt": own.read()
            for side in ("row", "column")
            if (own := values[f"{side}_names"])
        }
        if names:
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                for name, data in {"matrix": self.data, **names}.items():
                    archive.writestr(name, data)
            self.data = packed.getvalue()
        sides = "row_covariates", "column_covariates"
        self.covariates = {side: _covariates(values[side].read()) for side in sides if values[side]}
        if by_cell := values["cell_covariates"]:
            self.covariates["cell_covariates"] = _cell_covariates(by_cell.read())

    @cached_property
    def read(self) -> tuple[Table, Reading]:
        table, reading = read_table(self.data, self.options, most_bytes=_MOST_BYTES)
        return UploadedTable.model_validate({"id": "", **self.covariates}).build(
            lambda _: table
        ), reading


def _covariates(data: bytes) -> dict[str, Any]:
    table = as_numbers(read_table(data, ReadOptions(layout="records", row_labels=True))[0])
    return {"names": table.columns, "labels": table.rows, "values": listed(table.dense())}


def _cell_covariates(data: bytes) -> dict[str, Any]:
    table = read_table(data, ReadOptions(layout="records", row_labels=False))[0]
    variables = list(dict.fromkeys(table.column_blocks or ()))
    sides = [only_variables(table, {name}) for name in variables[:2]]
    if len(variables) < 3 or any(len(side.values) < len(table.rows) for side in sides):
        raise InvalidTableError("Each line of the cell covariates needs two labels and a number.")
    numbers = as_numbers(only_variables(table, variables[2:]))
    labels = (map(answers_of(side).__getitem__, side.column_index) for side in sides)
    cells = list(zip(*labels, strict=True))
    return {"names": numbers.columns, "values": listed(numbers.dense()), "cells": cells}
