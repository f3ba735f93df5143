"""The program that calls a native parser, in a process of its own. `isolated.py` runs it.

It imports nothing of egm's, so that it starts at once. A request comes in as a pickle, and an
answer goes out as one: "read" and what was read, "fields" or "bytes" for a limit that the file is
past, or "damaged" and the parser's words.
"""

import io
import pickle
import sys
import tempfile
import warnings
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

_NUMBER_BYTES = 8


class _PastLimitError(Exception):
    """Its argument is "fields" or "bytes"."""


def _check(size: int, most: int, unit: str) -> None:
    if size > most:
        raise _PastLimitError(unit)


def _workbook(data: bytes, suffix: str) -> Any:
    import python_calamine as calamine

    with suppress(calamine.CalamineError):
        return calamine.load_workbook(io.BytesIO(data))
    # Given bytes, it tries each format in turn. Only a file's name makes it say what is wrong.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"book.{suffix}")
        path.write_bytes(data)
        try:
            return calamine.load_workbook(path)
        except calamine.CalamineError as error:
            if "limit exceeded" in str(error):
                raise _PastLimitError("fields") from None
            raise


def sheets(data: bytes, most_fields: int, most_bytes: int, suffix: str) -> list[dict[str, Any]]:
    """Each worksheet's rows that are not empty, by their numbers from 1, and its merged cells."""
    import python_calamine as calamine

    book = _workbook(data, suffix)
    found = []
    n_fields = 0
    n_bytes = 0
    for about in book.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        try:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            merged = []
        top, left = sheet.start or (0, 0)
        n_fields += (top + sheet.height) * sheet.width
        _check(n_fields, most_fields, "fields")
        rows = []
        # These begin at the sheet's first row, but at its first column that is in use.
        lines: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for number, row in enumerate(lines, 1):
            if row.count("") < len(row):
                cells = [x.value if isinstance(x, calamine.CellError) else x for x in row]
                n_bytes += sum(len(cell) for cell in cells if isinstance(cell, str))
                _check(n_bytes, most_bytes, "bytes")
                rows.append((number, cells))
        is_visible = about.visible == calamine.SheetVisibleEnum.Visible
        found.append(
            {
                "name": about.name,
                "is_visible": is_visible,
                "rows": rows,
                "first_column": left,
                "merged": merged,
            }
        )
    return found


def variables(
    data: bytes, most_fields: int, most_bytes: int, suffix: str, encoding: str | None
) -> list[dict[str, Any]]:
    """Each variable's distinct values, each case's position among them, and what describes it."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{suffix}")
    options: dict[str, Any] = {"output_format": "dict", "disable_datetime_conversion": True}
    if suffix != "por":
        options |= {"encoding": encoding, "user_missing": True}
    about = read(io.BytesIO(data), metadataonly=True, **options)[1]
    width = max(1, len(about.column_names))
    most_rows = {
        "fields": most_fields // width,
        "bytes": most_bytes // (width * _NUMBER_BYTES),
    }
    for unit, most in most_rows.items():
        _check(about.number_rows or 0, most, unit)
    # A file need not say how many cases it has.
    columns, about = read(io.BytesIO(data), row_limit=min(most_rows.values()) + 1, **options)
    found = []
    n_bytes = 0
    for name in list(columns):
        values = columns.pop(name)
        for unit, most in most_rows.items():
            _check(len(values), most, unit)
        positions: dict[Any, int] = defaultdict(count().__next__)
        codes = array("i", map(positions.__getitem__, values))
        n_bytes += sum(len(value) for value in positions if isinstance(value, str))
        _check(n_bytes, most_bytes, "bytes")
        label_set = about.variable_to_label.get(name)
        found.append(
            {
                "name": str(name),
                "values": list(positions),
                "codes": codes,
                "is_text": about.readstat_variable_types[name] == "string",
                "display": about.original_variable_types.get(name) or "",
                "labels": about.variable_value_labels.get(name, {}),
                "lacks_labels": bool(label_set) and label_set not in about.value_labels,
                "missing": [(x["lo"], x["hi"]) for x in about.missing_ranges.get(name, ())],
            }
        )
    return found


def _restrain(memory_bytes: int, seconds: int) -> None:
    """As far as the system allows: Windows has no such limits, and macOS none on memory."""
    with suppress(ImportError):
        import resource

        wanted = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_CPU: seconds,
            resource.RLIMIT_AS: memory_bytes,
        }
        for kind, most in wanted.items():
            with suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def _main() -> None:
    parser, arguments, memory_bytes, seconds = pickle.load(sys.stdin.buffer)
    _restrain(memory_bytes, seconds)
    warnings.simplefilter("ignore")
    answer: tuple[str, Any]
    try:
        answer = "read", globals()[parser](*arguments)
    except _PastLimitError as error:
        answer = str(error), None
    except (ImportError, MemoryError):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        answer = "damaged", str(error)[:200]
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
