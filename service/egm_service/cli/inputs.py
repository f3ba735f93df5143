"""The files that `egm fit` and `egm compare` are given."""

import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from egm_core import Reading, ReadOptions, Result, Table, read_table
from egm_core.data.reading.formats.unpacking import bytes_at, zipped
from egm_core.notebook import saving, source
from egm_core.notebook.splitting import covariate_fields
from egm_service.cli import fields
from egm_worker.requests import UploadedTable

if TYPE_CHECKING:
    from egm_service.client import Client, Upload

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
        self._upload: Upload | None = None
        self._names_family = bool(values["family"])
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

    @property
    def is_split(self) -> bool:
        """By `--by`, or as the table that it was appended to is."""
        return bool(self.options.by or (self._upload and self._upload.parts))

    @cached_property
    def read(self) -> tuple[Table, Reading]:
        if self._upload:
            table, reading = self._upload.source.table, self.reading
        else:
            table, reading = read_table(self.data, self.options, most_bytes=_MOST_BYTES)
        form = UploadedTable.model_validate({"id": "", **self.covariates})
        return form.build(lambda _: table), reading

    def sent_by(self, client: "Client", append_to: str | None) -> "Upload":
        roles = dict(self.options)
        name = None if append_to else self.name
        if append_to and not self._names_family:  # The earlier table's stands.
            del roles["family"]
        self._upload = client.upload(self.data, filename=name, append_to=append_to, **roles)
        assert self._upload.reading
        self.reading = self._upload.reading
        return self._upload

    def archived_with(self, result: Result) -> bytes:
        """As a fit's `save` writes it."""
        roles = self.options.model_dump(exclude_defaults=True)
        return saving.archived(source.Source(self.read[0], self.reading, roles), [result])

    def _covariates(self, data: bytes, side: str) -> dict[str, Any]:
        covariates, notes = covariate_fields(data, f"{side}_covariates", self.options)
        for note in notes:
            click.echo(note.message, err=True)
        return covariates
