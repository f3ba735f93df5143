"""The one way in: from any file or frame to a table, and an account of how it was read."""

import os
import re
from pathlib import Path
from typing import Any

from egm_core.data.layers import layered
from egm_core.data.reading.annotated import Annotated, read_annotated
from egm_core.data.reading.formats import unpacking
from egm_core.data.reading.formats.arrow import read_parquet
from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.formats.hdf5 import read_hdf5
from egm_core.data.reading.formats.headings import framed
from egm_core.data.reading.formats.json_text import is_json, read_json
from egm_core.data.reading.formats.matrix_header import is_matrix_market
from egm_core.data.reading.formats.matrix_market import read_matrix_market
from egm_core.data.reading.formats.objects import read_object
from egm_core.data.reading.formats.packed import is_packed, read_packed
from egm_core.data.reading.formats.text import decode, read_text
from egm_core.data.reading.formats.workbook import read_workbook
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.layouts.choosing import read_frame
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.spellings import similar_labels
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.table import Covariates, Table
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, UnreadableFileError, quoted
from egm_core.schema.validation import validated

_ABOUT = re.compile(r"(.*/)?(readme|licen[cs]e|citation)[^/]*", re.I)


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
    try:
        opened = _opened(data, settled, most_bytes)
        if isinstance(opened, list):
            return _read_sheets(opened, settled)
        if settled.sheets_as_layers:
            raise UnreadableFileError(
                "Only a workbook has sheets. Leave `sheets_as_layers` out, and give a list's "
                "column of layers the role `layer`."
            )
        if isinstance(opened, Frame):
            return read_frame(opened, settled)
        if isinstance(opened, bytes):
            return read_packed(opened, settled)
        return read_annotated(opened, settled)
    except InvalidTableError as error:
        error.faults = []  # Its path is into a JSON request, and there is none.
        raise


def _read_sheets(grids: list[Grid], options: ReadOptions) -> tuple[Table, Reading]:
    """The reading is the first sheet's, with the notes of all."""
    sheets = {}
    for grid in grids:
        try:
            sheets[grid.source["sheet"]] = read_frame(framed(grid, options), options)
        except InvalidTableError as error:
            raise type(error)(f"In sheet {grid.source['sheet']!r}: {error}") from None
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
    frame = _opened(data, options, unpacking.MOST_BYTES)
    if not isinstance(frame, Frame) or len(frame.columns) <= n_labels:
        needed = "a label" if n_labels == 1 else "two labels"
        raise UnreadableFileError(f"Each line of the covariates needs {needed} and a value.")
    labels = [
        list(map(column.text, range(len(frame.lines)))) for column in frame.columns[:n_labels]
    ]
    return labels, covariates_in(Roles(frame, options), frame.columns[n_labels:]), frame.notes


def read_columns(data: Any, options: ReadOptions) -> Frame:
    """A file or a frame that is a list, before any column has a role."""
    frame = _opened(data, options, unpacking.MOST_BYTES)
    if not (isinstance(frame, Frame) and len(frame.lines) and frame.columns):
        raise UnreadableFileError(
            "There are no lines to read. Give a file or a frame with columns."
        )
    return frame


def _opened(
    data: Any, options: ReadOptions, most_bytes: int
) -> Frame | Annotated | bytes | list[Grid]:
    """The format is told from the content, and never from a name. A packed table stays bytes."""
    if isinstance(data, str | os.PathLike):
        data = unpacking.bytes_at(Path(data), most_bytes)
    if not isinstance(data, bytes | bytearray | memoryview):
        return read_object(data, options)
    data = unpacking.gunzipped(bytes(data), most_bytes)
    others: dict[str, bytes] = {}
    files = unpacking.members(data, most_bytes)
    if files and is_packed(files):
        return bytes(data)
    if files is not None and "xl/workbook.xml" not in files:
        data, others = _table_among(files, most_bytes)
        files = unpacking.members(data, most_bytes)
    if files and "xl/workbook.xml" in files:
        grids = read_workbook(data, files, options.sheet, every=bool(options.sheets_as_layers))
        return grids if options.sheets_as_layers else framed(grids[0], options)
    if data.startswith(b"\x89HDF\r\n\x1a\n"):
        return read_hdf5(data, options, most_bytes)
    if data.startswith(b"PAR1") and b"\0" in data[:1_000]:
        return read_parquet(data, most_bytes)
    if is_matrix_market(data):
        return read_matrix_market(data, others, options)
    text = decode(data, options.encoding)
    return read_json(text) if is_json(text.text) else framed(read_text(text, options), options)


def _table_among(files: dict[str, bytes], most_bytes: int) -> tuple[bytes, dict[str, bytes]]:
    """An archive's one table, and its other files."""
    plain = {}
    size = 0
    for name, packed in files.items():
        plain[name] = unpacking.gunzipped(packed, most_bytes)
        unpacking.check_bytes(size := size + len(plain[name]), most_bytes)
    tables = [name for name in plain if is_matrix_market(plain[name])]
    tables = tables or [name for name in plain if not _ABOUT.fullmatch(name)]
    if len(tables) != 1:
        raise UnreadableFileError(
            "An archive or a folder must hold one table, or one Matrix Market file and its labels, "
            f"but this has {quoted(tables) or 'nothing'}. If it is a spreadsheet, save it as xlsx "
            "or CSV."
        )
    return plain.pop(tables[0]), plain
