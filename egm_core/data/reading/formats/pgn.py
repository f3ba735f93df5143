"""Chess games in Portable Game Notation. Their tags are read, and their moves are not."""

import re
from collections.abc import Iterator

import numpy as np

from egm_core.data.reading.formats.grid import Grid, Line
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.formats.text import Text
from egm_core.data.reading.schema import ReadOptions
from egm_core.schema.errors import UnreadableFileError, quoted

_SAMPLE_CHARACTERS = 10_000
_TAG = r'\[ *+(?P<name>\w++) ++"(?P<value>(?:\\.|[^"\\\n]|"(?! *+\]))*+)" *+\]'
_START = re.compile(rf"(?:\s++|[%;].*+|\{{[^{{}}]*+\}})*+{_TAG}")
_PASSED_OVER = r"\{[^{}]*+\}|[;\[].*+|^%.*+"  # Comments, which may hold anything, and broken tags.
_MOVES = r"(?P<moves>[^\s\[{;][^\[{;\n]*+)"
_TOKEN = re.compile(f"{_TAG}|{_PASSED_OVER}|{_MOVES}", re.M)
_NEEDED = ("White", "Black", "Result")
_UNKNOWN = {"?", "-", "*"}
_DATE = re.compile(r"(\d{4})[./-](\d\d|\?\?)[./-](\d\d|\?\?)")


def is_pgn(text: str) -> bool:
    return bool(_START.match(text[:_SAMPLE_CHARACTERS]))


def read_pgn(decoded: Text, options: ReadOptions) -> StatedFrame:
    """A line for each game, and a column for each tag."""
    names = dict.fromkeys(_NEEDED)
    source = {"format": "pgn", "encoding": decoded.encoding}
    grid = Grid.of(_lines(decoded.text, names), source, decoded.notes)
    grid.codes = np.pad(grid.codes, ((0, 0), (0, len(names) - grid.codes.shape[1])))
    defaults = {"layout": "contests", "first": "White", "second": "Black", "outcome": "Result"}
    is_said = options.layout not in (None, "contests") or options.row or options.winner
    columns = grid.columns(list(names), 0)
    return StatedFrame(
        columns, grid.numbers, source, grid.notes, defaults={} if is_said else defaults
    )


def _lines(text: str, names: dict[str, None]) -> Iterator[Line]:
    """`names` gathers the tags."""
    for number, tags in _games(text):
        if lacking := [name for name in _NEEDED if name not in tags]:
            raise UnreadableFileError(
                f"The PGN game on line {number} has no tag {quoted(lacking)}. Add it, or remove "
                "the game."
            )
        names |= dict.fromkeys(tags)
        yield number, [_field(name, tags.get(name, "")) for name in names]


def _games(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each one's first line, and its tags. It ends with its moves, or where a tag comes again."""
    tags: dict[str, str] = {}
    number = 1
    position = 0
    has_moves = False
    for token in _TOKEN.finditer(text):
        if not (name := token["name"]):
            has_moves = has_moves or bool(token["moves"])
            continue
        if tags and (has_moves or name in tags):
            yield number, tags
            tags = {}
        if not tags:
            number += text.count("\n", position, token.start())
            position = token.start()
        tags[name] = token["value"]
        has_moves = False
    if tags:
        yield number, tags


def _field(name: str, value: str) -> str:
    """A date whose day or month is unknown is the first of those that it may be."""
    if value in _UNKNOWN:
        return ""
    if name.endswith("Date"):
        date = _DATE.fullmatch(value)
        return "-".join(date.groups()).replace("??", "01") if date else value.strip("?.")
    return re.sub(r'\\(["\\])', r"\1", value) if "\\" in value else value
