"""The one way in: from any file or frame to a table, and an account of how it was read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from egm_core.data.layers import layered
from egm_core.data.reading.annotated import read_annotated
from egm_core.data.reading.formats import unpacking
from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.formats.headings import framed
from egm_core.data.reading.formats.opening import Opened, open_data
from egm_core.data.reading.formats.packed import read_packed
from egm_core.data.reading.formats.refusals import offering_sheets
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.layouts.choosing import read_frame
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.spellings import similar_labels
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.table import Covariates, Table
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, UnreadableFileError
from egm_core.schema.validation import validated

__all__ = ["open_data", "read_columns", "read_covariates", "read_opened", "read_table"]


def read_table(
    data: Any,
    options: ReadOptions | None = None,
    *,
    most_bytes: int = unpacking.MOST_BYTES,
    **choices: Any,
) -> tuple[Table, Reading]:
    """Read a file's bytes, the path of a file or a folder, a frame, AnnData or a graph.

    `choices` are fields of `ReadOptions`, such as `row="eye"`, and override those of `options`.
    """
    given = {name: getattr(options, name) for name in ReadOptions.model_fields} if options else {}
    settled: ReadOptions = validated(ReadOptions, given | choices)
    with _without_paths():
        opened = open_data(data, settled, most_bytes)
    return read_opened(opened, settled)


def read_opened(opened: Opened, options: ReadOptions) -> tuple[Table, Reading]:
    """From what `open_data` gives."""
    if options.by:
        raise UnreadableFileError(
            "`by` makes a table for each part, and this takes one table. Use `fit_each`, or "
            "choose one part with `where`."
        )
    with _without_paths():
        if isinstance(opened, list):
            return _read_sheets(opened, options)
        if options.sheets_as_layers:
            raise UnreadableFileError(
                "Only a workbook has sheets. Leave `sheets_as_layers` out, and give a list's "
                "column of layers the role `layer`."
            )
        if isinstance(opened, StatedFrame):
            table, reading = read_frame(opened, opened.completed(options))
            return opened.in_stated_order(table), reading
        if isinstance(opened, Frame):
            with offering_sheets(opened.source):
                return read_frame(opened, options)
        if isinstance(opened, bytes):
            return read_packed(opened, options)
        return read_annotated(opened, options)


@contextmanager
def _without_paths() -> Iterator[None]:
    try:
        yield
    except InvalidTableError as error:
        error.faults = []  # Its path is into a JSON request, and there is none.
        raise


def _read_sheets(grids: list[Grid], options: ReadOptions) -> tuple[Table, Reading]:
    """The reading is the first sheet's, with the notes of all."""
    sheets = {}
    for grid in grids:
        try:
            sheets[grid.source["sheet"]] = read_frame(framed(grid, options), options)
        except (InvalidTableError, UnreadableFileError) as error:
            error.args = (f"In sheet {grid.source['sheet']!r}: {error}",)
            raise
    notes = [
        Note(code=note.code, message=f"In sheet {name!r}: {note.message}")
        for name, (_, reading) in sheets.items()
        for note in reading.notes
    ]
    notes += similar_labels(tuple(sheets))
    first = next(iter(sheets.values()))[1].model_copy(update={"sheet": None, "notes": notes})
    return layered((name, table) for name, (table, _) in sheets.items()), first


def read_covariates(
    data: bytes, n_labels: int, beside: ReadOptions
) -> tuple[list[list[str]], Covariates, list[Note]]:
    """A file whose first columns hold labels. Gives those, the covariates, and what to know."""
    options = ReadOptions(header=True, encoding=beside.encoding, decimal=beside.decimal)
    frame = open_data(data, options, unpacking.MOST_BYTES)
    if not isinstance(frame, Frame) or len(frame.columns) <= n_labels:
        needed = "a label" if n_labels == 1 else "two labels"
        raise UnreadableFileError(f"Each line of the covariates needs {needed} and a value.")
    labels = [
        list(map(column.text, range(len(frame.lines)))) for column in frame.columns[:n_labels]
    ]
    return labels, covariates_in(Roles(frame, options), frame.columns[n_labels:]), frame.notes


def read_columns(data: Any, options: ReadOptions, most_bytes: int = unpacking.MOST_BYTES) -> Frame:
    """A file or a frame that is a list, before any column has a role."""
    frame = open_data(data, options, most_bytes)
    if not (isinstance(frame, Frame) and len(frame.lines) and frame.columns):
        raise UnreadableFileError(
            "There are no lines to read. Give a file or a frame with columns."
        )
    return frame
