"""JSON Lines, an array of objects, and BIOM 1."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np
from pydantic_core import from_json
from scipy import sparse

from egm_core.data.reading.annotated import Annotated, Side
from egm_core.data.reading.formats.grid import Grid, Line
from egm_core.data.reading.formats.nested import holds_the_table, left_out
from egm_core.data.reading.formats.text import Text, without_preamble
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.schema import listed
from egm_core.data.reading.words import tidy
from egm_core.data.records import text_of
from egm_core.schema.errors import UnreadableFileError, quoted

_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')


def is_json(text: str) -> bool:
    return bool(_OPENING.match(without_preamble(text[:100_000])[1]))


def read_json(decoded: Text) -> Frame | Annotated:
    comments, text = without_preamble(decoded.text)
    text = text.rstrip().removesuffix("```")
    source = {"format": "json", "encoding": decoded.encoding}
    lines = (line for line in enumerate(text.split("\n"), len(comments) + 1) if line[1].strip())
    objects: Iterable[tuple[int, Any]] = ((k, _parsed(line, k)) for k, line in lines)
    if not re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        document = _parsed(text, len(comments) + 1)
        if isinstance(document, dict) and "matrix_type" in document:
            return _biom(document, source | {"format": "biom"})
        objects = enumerate(document if isinstance(document, list) else [document], 1)
    names: dict[str, None] = {}
    nested: dict[str, None] = {}
    grid = Grid.of(_lines(objects, names, nested), source, decoded.notes)
    if len(names) < 2 or not len(grid.codes):
        inside = f" {quoted(list(nested))} holds lists or objects, which are not read." * bool(
            nested
        )
        raise UnreadableFileError(
            f"The JSON holds no table.{inside} Write one object for each line, with a value for "
            "each column."
        )
    grid.codes = np.pad(grid.codes, ((0, 0), (0, len(names) - grid.codes.shape[1])))
    columns = grid.columns(list(map(tidy, names)), 0)
    # A key that is null on some lines and nested on the others is no column.
    columns = [column for column in columns if column.name not in nested or column.cells.any()]
    return Frame(columns, grid.numbers, source, grid.notes + left_out(list(nested)))


def _parsed(text: str, first: int) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" at line ")
        number = first + int(place.partition(" ")[0] or 1) - 1
        raise UnreadableFileError(f"Line {number} is not valid JSON: {cause}.") from None


def _lines(
    objects: Iterable[tuple[int, Any]], names: dict[str, None], nested: dict[str, None]
) -> Iterator[Line]:
    """`names` gathers the keys, and `nested` those of lists and objects, which are no fields."""
    opened = None
    for number, record in objects:
        if not isinstance(record, dict):
            raise UnreadableFileError(f"Record {number} of the JSON is not an object.")
        if not (names or nested):
            opened = _opened_key(record)
        if opened is not None:
            record = _flattened(record, opened, number)
        if not record.keys() <= names.keys():
            for key, value in record.items():
                (nested if isinstance(value, dict | list) else names)[key] = None
        fields = [record.get(name) for name in names]
        for k, value in enumerate(fields):
            if type(value) is not str:
                fields[k] = text_of(value)
                if isinstance(value, dict | list):
                    nested |= {key: None for key in record if record[key] is value}
        yield number, cast(list[str], fields)


def _opened_key(first: dict[str, Any]) -> str | None:
    """Of the object that holds the table, as py-irt's responses do, going by the first record."""
    objects = [key for key, value in first.items() if isinstance(value, dict)]
    n_plain = sum(not isinstance(value, dict | list) for value in first.values())
    return next((key for key in objects if holds_the_table(key, n_plain, len(objects))), None)


def _flattened(record: dict[str, Any], key: str, number: int) -> dict[str, Any]:
    """With the keys of one of its objects in that one's place."""
    inner = record.pop(key, None) or {}
    if not isinstance(inner, dict):
        raise UnreadableFileError(
            f"In record {number} of the JSON, {key[:100]!r} is not an object, as it is in the "
            "first. Correct it."
        )
    if shared := sorted(record.keys() & inner.keys()):
        raise UnreadableFileError(
            f"Record {number} of the JSON has {quoted(shared)} both inside {key[:100]!r} and "
            "outside. Rename one."
        )
    return record | inner


def _lineage(entry: dict[str, Any]) -> str:
    """BIOM's taxonomy is a list of ranks, or one text."""
    about = entry.get("metadata")
    taxonomy = about.get("taxonomy") if isinstance(about, dict) else None
    return ";".join(text_of(rank).strip() for rank in listed(taxonomy))


def _biom(document: dict[str, Any], source: dict[str, Any]) -> Annotated:
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        rows, columns = (
            [str(entry["id"]) for entry in document[side]] for side in ("rows", "columns")
        )
        counts: Any = np.array(document["data"], dtype=float)
        if document["matrix_type"] == "sparse":
            i, j, values = counts.reshape(len(counts), 3).T
            if not ((counts[..., :2] % 1 == 0) & (counts[..., :2] < 2**31)).all():
                raise ValueError
            counts = sparse.coo_array(
                (values, (i.astype(int), j.astype(int))), (len(rows), len(columns))
            )
        lineages = list(map(_lineage, document["rows"]))
        return Annotated(counts, Side(rows), Side(columns), source, [], lineages * any(lineages))
    raise UnreadableFileError(
        "The BIOM file is damaged: it needs rows and columns with ids, and data that fit them."
    )
