"""JSON Lines, an array of objects, and BIOM 1."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic_core import from_json
from scipy import sparse

from egm_core.data.reading.annotated import Annotated, Side
from egm_core.data.reading.formats.grid import Grid, Line
from egm_core.data.reading.formats.text import Text, without_preamble
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.words import tidy
from egm_core.data.records import text_of
from egm_core.schema.errors import UnreadableFileError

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
    grid = Grid.of(_lines(objects, names), source, decoded.notes)
    if len(names) < 2 or not len(grid.codes):
        raise UnreadableFileError(
            "The JSON holds no table. Write one object for each line, with a value for each column."
        )
    grid.codes = np.pad(grid.codes, ((0, 0), (0, len(names) - grid.codes.shape[1])))
    return Frame(grid.columns(list(map(tidy, names)), 0), grid.numbers, source, grid.notes)


def _parsed(text: str, first: int) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" at line ")
        number = first + int(place.partition(" ")[0] or 1) - 1
        raise UnreadableFileError(f"Line {number} is not valid JSON: {cause}.") from None


def _lines(objects: Iterable[tuple[int, Any]], names: dict[str, None]) -> Iterator[Line]:
    """`names` gathers the keys. Lists and objects, such as a conversation, are no fields."""
    for number, record in objects:
        if not isinstance(record, dict):
            raise UnreadableFileError(f"Record {number} of the JSON is not an object.")
        if not record.keys() <= names.keys():
            names |= {
                key: None for key, value in record.items() if not isinstance(value, dict | list)
            }
        values = map(record.get, names)
        yield number, [value if type(value) is str else text_of(value) for value in values]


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
        return Annotated(counts, Side(rows), Side(columns), source)
    raise UnreadableFileError(
        "The BIOM file is damaged: it needs rows and columns with ids, and data that fit them."
    )
