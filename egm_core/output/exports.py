"""A result as CSV, xlsx or NumPy arrays. A label is text in all of them, never a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic_core import to_json

from egm_core.analysis.result import Result
from egm_core.output import readable
from egm_core.output.listings import (
    Listing,
    Value,
    diagonal_listings,
    facts,
    history_listings,
    listing_of_fit,
)

_MOST_SHEET_ROWS = 1_048_575
_FIRST_SHEET_YEAR = 1901  # Excel has no dates before 1900, and miscounts that year's.
_RUNS = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_IN_A_TITLE = re.compile(rf"[\\/*?:\[\]]|{_NOT_XML.pattern}")


class Dialect(NamedTuple):
    decimal: Literal["point", "comma"] = "point"
    delimiter: Literal[",", ";"] | None = None  # By default, a semicolon beside decimal commas.


PLAIN = Dialect()


def as_csv(listings: Iterable[Listing], dialect: Dialect = PLAIN) -> bytes:
    """One table, whose first column says which listing each line is from."""
    listings = list(listings)
    headings = list(dict.fromkeys(name for listing in listings for name in listing.columns))

    def lines() -> Iterator[list[Value]]:
        yield ["part", "label", *headings]
        for listing in listings:
            for label, *values in listing.lines():
                by_heading = dict(zip(listing.columns, values, strict=True))
                yield [listing.title, label, *map(by_heading.get, headings)]

    # Without the mark, Excel does not read UTF-8.
    return csv_text(lines(), dialect).encode("utf-8-sig")


def csv_text(lines: Iterable[Iterable[Value]], dialect: Dialect = PLAIN) -> str:
    text = io.StringIO()
    comma = dialect.decimal == "comma"
    writer = csv.writer(text, delimiter=dialect.delimiter or ",;"[comma])
    for line in lines:
        fields = map(_inert, line)
        writer.writerow(map(_with_comma, fields) if comma else fields)
    return text.getvalue()


def one_as_csv(listing: Listing) -> bytes:
    """With its title over its labels."""
    lines: list[list[Value]] = [[listing.title, *listing.columns], *listing.lines()]
    return csv_text(lines).encode()


def _inert(value: Value) -> Value:
    """CSV cannot mark a field as text, so a spreadsheet needs an apostrophe not to run it."""
    runs = isinstance(value, str) and _RUNS.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if runs else value


def _with_comma(value: Value) -> Value:
    return str(value).replace(".", ",") if isinstance(value, float) else value


def result_csv(result: Result, dialect: Dialect = PLAIN) -> bytes:
    """What was asked comes first, and no label is listed twice."""
    listings = [*readable.asked(result), *readable.of_labels(result, whole=True)]
    return as_csv([*listings, *history_listings(result), listing_of_fit(result)], dialect)


def _sheets(result: Result) -> Iterator[Listing]:
    """A workbook has room for the points too, where the family says them over in its own terms."""
    yield from readable.asked(result)
    family = result.model.family.replace("_", " ")
    for listing in readable.of_family(result):
        yield listing._replace(title=f"{family} {listing.title}")
    yield from readable.of_points(result)
    yield from diagonal_listings(result)
    yield from history_listings(result)


def result_xlsx(result: Result) -> bytes:
    names, values = zip(*facts(result), strict=True)
    notes = Listing(
        "notes",
        [note.code for note in result.notes],
        {"message": [note.message for note in result.notes]},
    )
    return as_xlsx([Listing("fit", list(names), {"value": list(values)}), *_sheets(result), notes])


def as_xlsx(listings: Iterable[Listing], of_labels: str = "label") -> bytes:
    """A sheet for each listing. `of_labels` is the heading of its first column."""
    from openpyxl import Workbook  # It is slow to import.
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)

    def cell(sheet: Any, value: Value) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, _NOT_XML.sub("\ufffd", value))
        text.data_type = "s"
        return text

    for listing in map(_with_sheet_dates, listings):
        for k, line in enumerate(listing.lines()):
            if k % _MOST_SHEET_ROWS == 0:
                sheet = book.create_sheet(_NOT_IN_A_TITLE.sub(" ", listing.title)[:28])
                sheet.column_dimensions["A"].width = 28
                if "time" in listing.columns:  # A date that does not fit is shown as ####.
                    sheet.column_dimensions["B"].width = 20
                sheet.freeze_panes = "B2"
                sheet.append([cell(sheet, heading) for heading in (of_labels, *listing.columns)])
            sheet.append([cell(sheet, value) for value in line])
    book.save(file := io.BytesIO())
    return file.getvalue()


def _with_sheet_dates(listing: Listing) -> Listing:
    """Times that a spreadsheet cannot hold make their whole column ISO text, which still sorts."""
    times = listing.columns.get("time")
    if not (times and isinstance(times[0], date)):
        return listing
    has_zone = isinstance(times[0], datetime) and times[0].tzinfo
    if not has_zone and min(times).year >= _FIRST_SHEET_YEAR:
        return listing
    return listing._replace(columns=listing.columns | {"time": [t.isoformat() for t in times]})


def result_npz(result: Result) -> bytes:
    """Arrays under their paths in the JSON, with NaN for null. `summary` holds the rest as JSON."""
    arrays: dict[str, Any] = {}

    def without_arrays(value: Any, path: str) -> Any:
        if isinstance(value, dict) and not path.endswith(("block_effects", "variable", "block")):
            kept = {name: without_arrays(part, f"{path}.{name}") for name, part in value.items()}
            return {name: part for name, part in kept.items() if f"{path}.{name}"[1:] not in arrays}
        if isinstance(value, dict) and path.endswith("block_effects"):
            arrays[path[1:]] = np.array(list(value.values()), dtype=float).T
            arrays[f"{path[1:]}_blocks"] = np.array(list(value))
        elif isinstance(value, list) and value and not isinstance(value[0], dict):
            arrays[path[1:]] = _array(value)
        return value

    document = result.model_dump(mode="json")
    settings = {name: document.pop(name) for name in ("model", "options")}
    summary = to_json(settings | without_arrays(document, "")).decode()
    np.savez_compressed(
        file := io.BytesIO(), allow_pickle=False, summary=np.array(summary), **arrays
    )
    return file.getvalue()


def _array(values: list[Any]) -> np.ndarray:
    """Null and short entries are filled out with NaN."""
    if isinstance(values[0], str):
        return np.array(values)
    try:
        return np.array(values, dtype=float)
    except ValueError:
        parts = [np.array(value, dtype=float) for value in values if value is not None]
        array = np.full((len(values), *max(part.shape for part in parts)), np.nan)
        for k, part in zip(
            (k for k, value in enumerate(values) if value is not None), parts, strict=True
        ):
            array[k, : len(part)] = part
        return array
