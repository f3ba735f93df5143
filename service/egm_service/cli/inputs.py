"""The files that `egm fit` and `egm compare` are given."""

import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from egm_core import Reading, ReadOptions, Result, Table, read_table
from egm_core.arrays import listed
from egm_core.data.reading.formats.unpacking import bytes_at, zipped
from egm_core.data.reading.reader import read_covariates
from egm_core.notebook import saving, source
from egm_service.cli import fields
from egm_worker.requests import UploadedTable

_FILE = click.File("rb")
_MOST_BYTES = 2_000_000_000

OPTIONS = [
    click.Argument(["file"], type=click.Path(exists=True, allow_dash=True, path_type=Path)),
    *(
        option
        for option in fields.options_for([ReadOptions], repeated=True)
        if option.name not in ("family", "two_mode")
    ),
    click.Option(
        ["--row-names"], type=_FILE, help="A Matrix Market file's row labels, one to a line."
    ),
    click.Option(["--column-names"], type=_FILE, help="Its column labels."),
    click.Option(
        ["--row-covariates"],
        type=_FILE,
        help="A label and the covariates of each row, one to a line.",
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
    reading: Reading  # Here or by the service, once one of them has read it.

    def __init__(self, values: dict[str, Any], *, family: str) -> None:
        path: Path = values["file"]
        piped = str(path) == "-"
        self.name = "<stdin>" if piped else path.name or str(path)
        self.data = sys.stdin.buffer.read() if piped else bytes_at(path, _MOST_BYTES)
        self.options: ReadOptions = fields.validated_from(
            ReadOptions, fields.given([ReadOptions], values) | {"family": family}
        )
        names = {
            f"{side}s.txt": opened.read()
            for side in ("row", "column")
            if (opened := values[f"{side}_names"])
        }
        if names:
            self.data = zipped({"matrix": self.data, **names})
        self.covariates = {
            f"{side}_covariates": self._covariates(opened.read(), side)
            for side in ("row", "column", "cell")
            if (opened := values[f"{side}_covariates"])
        }

    @cached_property
    def read(self) -> tuple[Table, Reading]:
        table, reading = read_table(self.data, self.options, most_bytes=_MOST_BYTES)
        return UploadedTable.model_validate({"id": "", **self.covariates}).build(
            lambda _: table
        ), reading

    def archived_with(self, result: Result) -> bytes:
        """As a fit's `save` writes it."""
        roles = self.options.model_dump(exclude_defaults=True)
        return saving.archived(source.Source(self.read[0], self.reading, roles), [result])

    def _covariates(self, data: bytes, side: str) -> dict[str, Any]:
        labels, covariates, notes = read_covariates(data, 1 + (side == "cell"), self.options)
        for note in notes:
            click.echo(note.message, err=True)
        whose: dict[str, Any] = {"labels": labels[0], "variables": list(covariates.variables)}
        if side == "cell":
            whose = {"cells": list(zip(*labels, strict=True))}
        return {"names": list(covariates.names), "values": listed(covariates.values), **whose}
