"""From bytes to text, and from delimited text to a grid of fields."""

import codecs
import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from egm_core.data.reading.formats.delimited import fields_in
from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import is_number
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError

_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 1_000_000
_CLEARLY_MORE_NUMBERS = 0.3  # As a share of the fields.
_PREAMBLE = re.compile(r"(?:(?:(?:[#%]+[^\S\n]|##|//|```).*|[#%]| *)\n)*+")
_EDGE_DATA = re.compile(r" \{(?:(?:'[^{}\n]*)?'weight': ([^,{}\n]+)|'|(?=\}))[^{}\n]*\}$", re.M)


class Text(NamedTuple):
    text: str
    encoding: str
    notes: list[Note]


def decode(data: bytes, encoding: str | None) -> Text:
    from bs4.dammit import UnicodeDammit  # It is slow to import.

    if len(data) < 4:  # At most a byte order mark.
        data = b"\n"
    allowed = [encoding] if encoding else ["utf-8", "cp1252"]
    decoded = UnicodeDammit(data, user_encodings=allowed)
    text = decoded.unicode_markup or ""
    used = codecs.lookup(decoded.original_encoding or "ascii")
    # Past the byte order mark and the list, it would guess or replace characters.
    meant = [codecs.lookup(name) for name in (decoded.detector.sniffed_encoding, *allowed) if name]
    if used not in meant or decoded.contains_replacement_characters or "\0" in text:
        raise UnreadableFileError(
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}, nor in a "
            "binary format that can be read. Set `encoding`, or save it as CSV or xlsx."
        )
    notes = []
    if not encoding and used.name == "cp1252":
        shown = re.search(r'[^\n\r\t,;"]{0,20}[^\0-\x7f][^\n\r\t,;"]{0,20}', text)
        message = (
            f"The file is not UTF-8, and was read as Windows-1252. If {shown and shown[0]!r} is "
            "misspelt, set `encoding`."
        )
        notes.append(Note(code="encoding_assumed", message=message))
    if "\r" in text:  # Looking for one character is many times quicker than replacing two.
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\x1a")  # DOS ends a file so.
    name = re.sub("-[bl]e$", "", used.name) if decoded.detector.sniffed_encoding else used.name
    return Text(text, name.replace("-", "_"), notes)


def without_preamble(text: str) -> tuple[list[str], str]:
    """The comments and empty lines that open it, and the rest."""
    end = match.end() if (match := _PREAMBLE.match(text)) else 0
    return text[:end].split("\n")[:-1], text[end:]


def read_text(decoded: Text, options: ReadOptions) -> Grid:
    text = decoded.text
    delimiter = options.delimiter
    if hint := re.match(r'"?sep=([^"\n])"?(?=\n)', text):  # Excel's.
        text = text[hint.end() :]
        delimiter = delimiter or hint[1]
    comments, text = without_preamble(text)
    if _EDGE_DATA.search(
        text[: text.find("\n") + 1 or None]
    ):  # As networkx writes an edge's attributes.
        text = _EDGE_DATA.sub(lambda data: f" {data[1] or 1}", text)
    delimiter = delimiter or _delimiter(_first_lines(text))
    if delimiter == " ":
        text = text.replace("\t", " ")
    source = {"format": "text", "encoding": decoded.encoding, "delimiter": delimiter}
    grid = Grid.of_fields(fields_in(text, delimiter, len(comments)), source, decoded.notes)
    grid.comments = [comment for comment in comments if comment.strip()]
    return grid


def _first_lines(text: str) -> str:
    """Without the empty ones."""
    lines = (found[0].strip(" ") for found in re.finditer(".+", text[:_SAMPLE_CHARACTERS]))
    return "\n".join(islice(filter(str.strip, lines), _SAMPLE_LINES))


def _delimiter(sample: str) -> str:
    """The one that splits the most lines alike, and then the one that leaves the most numbers."""
    scores = {mark: _score(sample, mark) if mark in sample else (0, 0) for mark in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    alike, numbers = scores[best]
    spaced = _score(sample.replace("\t", " "), " ")
    # Spaces also occur inside labels, so they must do much better.
    if spaced[0] > (1 if spaced[1] == 1 else 2) * alike or (
        spaced[0] >= alike and spaced[1] > numbers + _CLEARLY_MORE_NUMBERS
    ):
        return " "
    return best if alike else ","


def _score(sample: str, mark: str) -> tuple[int, float]:
    lines: list[list[str]] = []
    filled = (line.strip(" ") for line in sample.split("\n"))
    with suppress(csv.Error):
        lines.extend(csv.reader(filled, delimiter=mark, skipinitialspace=True))
    if not (widths := Counter(len(line) for line in lines if len(line) > 1)):
        return 0, 0
    width, alike = widths.most_common(1)[0]
    fields = list(chain.from_iterable(line[:20] for line in lines if len(line) == width))
    return alike, sum(is_number(field.strip()) for field in fields) / len(fields)
