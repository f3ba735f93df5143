"""Tell a file's format from its content, never from its name, and open it."""

import os
import re
from pathlib import Path
from typing import Any

from egm_core.data.reading.annotated import Annotated
from egm_core.data.reading.formats import unpacking
from egm_core.data.reading.formats.arrow import read_parquet
from egm_core.data.reading.formats.foreign import refuse_foreign
from egm_core.data.reading.formats.graph_files import graph_kind, read_graph_file
from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.formats.hdf5 import read_hdf5
from egm_core.data.reading.formats.headings import framed
from egm_core.data.reading.formats.json_text import is_json, read_json
from egm_core.data.reading.formats.konect import is_konect, read_konect
from egm_core.data.reading.formats.matrix_header import is_matrix_market
from egm_core.data.reading.formats.matrix_market import read_matrix_market
from egm_core.data.reading.formats.objects import read_object
from egm_core.data.reading.formats.other_workbooks import read_other_workbook, workbook_kind
from egm_core.data.reading.formats.packed import is_packed
from egm_core.data.reading.formats.pajek import is_pajek, read_pajek
from egm_core.data.reading.formats.pgn import is_pgn, read_pgn
from egm_core.data.reading.formats.preflib import is_preflib, read_preflib
from egm_core.data.reading.formats.refusals import offering_sheets
from egm_core.data.reading.formats.stat_packages import package_suffix, read_package
from egm_core.data.reading.formats.text import Text, decode, read_text
from egm_core.data.reading.formats.xlsx import read_xlsx
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.schema import ReadOptions
from egm_core.schema.errors import UnreadableFileError, quoted

# A table that egm packed stays bytes, and sheets that are to be layers stay grids.
Opened = Frame | Annotated | bytes | list[Grid]

_ABOUT = re.compile(r"(.*/)?(readme|licen[cs]e|citation)[^/]*", re.I)
_KONECT_EDGES = re.compile(r"(.*/)?out\.[^/]+")
_XLSX_PART = "xl/workbook.xml"


def open_data(data: Any, options: ReadOptions, most_bytes: int) -> Opened:
    """From a file's bytes, a path, or an object such as a frame."""
    if isinstance(data, str | os.PathLike):
        data = unpacking.bytes_at(Path(data), most_bytes)
    if not isinstance(data, bytes | bytearray | memoryview):
        return read_object(data, options)
    data = unpacking.decompressed(bytes(data), most_bytes)
    others: dict[str, bytes] = {}
    parts = unpacking.members(data, most_bytes)
    if parts and is_packed(parts):
        return bytes(data)
    if parts is not None and _XLSX_PART not in parts and not workbook_kind(data, parts):
        data, others = _table_among(parts, most_bytes)
        parts = unpacking.members(data, most_bytes)
    if grids := _sheets_in(data, parts or {}, options, most_bytes):
        with offering_sheets(grids[0].source):
            return grids if options.sheets_as_layers else framed(grids[0], options)
    if data.startswith(b"\x89HDF\r\n\x1a\n"):
        return read_hdf5(data, options, most_bytes)
    if data.startswith(b"PAR1") and b"\0" in data[:1_000]:
        return read_parquet(data, most_bytes)
    if suffix := package_suffix(data):
        return read_package(suffix, data, options, most_bytes)
    if is_matrix_market(data):
        return read_matrix_market(data, others, options)
    refuse_foreign(data)
    return _open_text(decode(data, options.encoding), options)


def _sheets_in(
    data: bytes, parts: dict[str, bytes], options: ReadOptions, most_bytes: int
) -> list[Grid]:
    """Those that are to be read, or none if it is no workbook."""
    if _XLSX_PART in parts:
        return read_xlsx(data, parts, options)
    kind = workbook_kind(data, parts)
    return read_other_workbook(kind, data, parts, options, most_bytes) if kind else []


def _open_text(decoded: Text, options: ReadOptions) -> Frame | Annotated:
    text = decoded.text
    if is_json(text):
        return read_json(decoded)
    if is_pgn(text):
        return read_pgn(decoded, options)
    if is_preflib(text):
        return read_preflib(decoded, options)
    if is_konect(text):
        return read_konect(decoded, options)
    if is_pajek(text):
        return read_pajek(decoded).annotated(options, by_default_two_mode=True)
    if kind := graph_kind(text):
        network = read_graph_file(kind, decoded, options.count)
        return network.annotated(options, by_default_two_mode=True)
    return framed(read_text(decoded, options), options)


def _table_among(files: dict[str, bytes], most_bytes: int) -> tuple[bytes, dict[str, bytes]]:
    """An archive's one table, and its other files."""
    plain = {}
    size = 0
    for name, packed in files.items():
        plain[name] = unpacking.decompressed(packed, most_bytes)
        unpacking.check_bytes(size := size + len(plain[name]), most_bytes)
    tables = [name for name in plain if is_matrix_market(plain[name])]
    tables = tables or [
        name for name in plain if _KONECT_EDGES.fullmatch(name) and plain[name].startswith(b"%")
    ]
    tables = tables or [name for name in plain if not _ABOUT.fullmatch(name)]
    if len(tables) != 1:
        raise UnreadableFileError(
            "An archive or a folder must hold one table, or one Matrix Market file and its labels, "
            f"but this has {quoted(tables) or 'nothing'}. If it is a spreadsheet, save it as xlsx "
            "or CSV."
        )
    return plain.pop(tables[0]), plain
