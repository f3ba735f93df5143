"""A frame and how it is to be read, and the two as bytes.

After MAGIC comes gzip data: a line of JSON, and then the arrays that it lists, end to end.
"""

import gzip
import io
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_json

from egm_core.data.checks import check_unicode
from egm_core.data.reading.formats.packed import check_format
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.formats.unpacking import gunzipped
from egm_core.data.reading.frame import Column, Frame, check_fields
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.reading.words import BLANK, MISSING, Words
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, UnreadableFileError

MAGIC = b"\x93egm lines\n"

_FORMAT = 1
_QUICKEST = 1  # Of gzip's levels. Codes repeat so much that the others gain little.
_FLAGS = ("named", "typed", "levels", "is_pivot", "is_merged")


class Lines(NamedTuple):
    """A file's lines before any was read, and the choices that read them in the same way again."""

    frame: Frame
    options: ReadOptions  # As given, and with every column's role.
    # With `by`: further options for each part, which it could not tell from its own lines.
    conventions: dict[str, Any]


class _Words(BaseModel):
    texts: list[str]
    missing: list[int]  # Such as NA, in a format that has no nulls of its own.


class _Column(BaseModel):
    name: str
    words: int | None  # A position among the header's.
    typed_as_text: bool
    is_float: bool  # Whole numbers are stored as such, whatever their type was.
    stored_as: Literal["|u1", "<u2", "<u4", "<u8", "<i8", "<f8"]


class _Stated(BaseModel):
    defaults: dict[str, Any]
    aliases: dict[str, dict[str, str]]
    orders: dict[str, dict[str, str]]


class _Header(BaseModel):
    format: int
    options: dict[str, Any]
    conventions: dict[str, Any]
    source: dict[str, Any]
    notes: list[Note]
    named: bool
    typed: bool
    levels: int
    is_pivot: bool
    is_merged: bool
    stated: _Stated | None
    n_lines: int
    words: list[_Words]
    has_row_numbers: bool
    # The steps between the lines' numbers, then any row numbers, then the frame's own.
    columns: list[_Column]


def pack_lines(lines: Lines) -> bytes:
    """The same lines give the same bytes."""
    frame = lines.frame
    steps = Column("", np.diff(frame.lines, prepend=0))
    columns = [steps, *filter(None, [frame.row_numbers]), *frame.columns]
    distinct = dict.fromkeys(column.words for column in columns if column.words)
    for texts in ([column.name for column in columns], *(words.texts for words in distinct)):
        check_unicode(texts)
    positions: dict[Words | None, int] = {words: k for k, words in enumerate(distinct)}
    arrays = [_narrowed(column.cells) for column in columns]
    stated = None
    if isinstance(frame, StatedFrame):
        stated = {name: getattr(frame, name) for name in _Stated.model_fields}
    header = {
        "format": _FORMAT,
        "options": lines.options.model_dump(exclude_defaults=True),
        "conventions": lines.conventions,
        "source": frame.source,
        "notes": frame.notes,
        **{flag: getattr(frame, flag) for flag in _FLAGS},
        "stated": stated,
        "n_lines": len(frame.lines),
        "words": [
            {"texts": words.texts, "missing": np.flatnonzero(words.kinds == MISSING).tolist()}
            for words in distinct
        ],
        "has_row_numbers": bool(frame.row_numbers),
        "columns": [
            {
                "name": column.name,
                "words": positions.get(column.words),
                "typed_as_text": bool(column.typed_as_text),
                "is_float": column.cells.dtype.kind == "f",
                "stored_as": array.dtype.str,
            }
            for column, array in zip(columns, arrays, strict=True)
        ],
    }
    packed = io.BytesIO()
    packed.write(MAGIC)
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=_QUICKEST, mtime=0) as file:
        file.write(to_json(header) + b"\n")
        for array in arrays:
            file.write(array.tobytes())
    return packed.getvalue()


def _narrowed(cells: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them."""
    is_whole = cells.dtype.kind != "f" or bool((np.floor(cells) == cells).all())
    if is_whole and cells.min(initial=0) >= 0 and (most := cells.max(initial=0)) < 2**32:
        return cells.astype(np.min_scalar_type(int(most)).newbyteorder("<"))
    return cells.astype(f"<{cells.dtype.kind}8")


def unpack_lines(data: bytes, most_bytes: int | None = None) -> Lines:
    """They may come from a client, and then have `most_bytes`. Nothing is taken on trust."""
    body = data.removeprefix(MAGIC)
    try:
        file = io.BytesIO(gunzipped(body, most_bytes) if most_bytes else gzip.decompress(body))
        header = _Header.model_validate_json(file.readline())
        check_format(header.format)
        check_fields(header.n_lines * (len(header.columns) - 1 - header.has_row_numbers))
        steps, *columns = _columns(header, file)
        numbers = columns.pop(0) if header.has_row_numbers else None
        Reading.model_validate(header.source | {"layout": "wide"})
        frame = Frame(
            columns,
            np.cumsum(steps.cells, dtype=np.int64),
            header.source,
            header.notes,
            row_numbers=numbers,
            **{flag: getattr(header, flag) for flag in _FLAGS},
        )
        if header.stated:
            ReadOptions(**header.stated.defaults)
            frame = StatedFrame.of(frame, **dict(header.stated))
        return Lines(frame, ReadOptions(**header.options), header.conventions)
    except EgmError:
        raise
    except (ValueError, LookupError, OverflowError) as error:
        message = f"The packed lines are damaged: {str(error)[:200]}. Send them again."
        raise UnreadableFileError(message) from None


def _columns(header: _Header, file: io.BytesIO) -> Iterator[Column]:
    every_words = list(map(_parsed, header.words))
    for column in header.columns:
        size = header.n_lines * np.dtype(column.stored_as).itemsize
        stored = np.frombuffer(file.read(size), column.stored_as)
        if len(stored) != header.n_lines:
            raise ValueError("a column is cut short")
        if column.words is not None:
            words = every_words[column.words]
            if not ((stored >= 0) & (stored < len(words.texts))).all():
                raise ValueError("a column has a word that is not listed")
            yield Column(column.name, stored.astype(np.int32), words, column.typed_as_text)
        elif column.is_float or stored.itemsize < 8:
            yield Column(column.name, stored.astype(float if column.is_float else np.int64))
        else:
            yield Column(column.name, stored)


def _parsed(stored: _Words) -> Words:
    if stored.texts[0] or len(set(stored.texts)) < len(stored.texts):
        raise ValueError("its words are not distinct, with the empty one first")
    words = Words(stored.texts, has_nulls=True)
    words.kinds[stored.missing] = MISSING
    words.kinds[0] = BLANK
    return words
