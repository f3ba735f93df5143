"""A survey's second line of headings: the parts of its questions, or their wording."""

import re

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.reading.formats.grid import Grid, filled_right
from egm_core.data.reading.frame import SAMPLE_LINES
from egm_core.data.reading.hints import hints_for
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import NUMBER, TEXT
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError

_NO_PART = re.compile(r"(open-ended )?response", re.I)  # SurveyMonkey's, under a plain question.
_LINES_AN_ANSWER = 4  # A closed question has at least so many cases for each of its answers.
_FEWEST_CLOSED = 2
_FEWEST_CASES = 10  # Among fewer, a case's answers may all be its own by chance.
_DIGITS = re.compile(r"\d+")
_MOST_TITLES = 5


def first_of_two(grid: Grid, options: ReadOptions) -> int | None:
    """The line of questions, if the one below it names their parts. Titles may be above it."""
    if options.header_lines:
        return 0 if options.header_lines == 2 else None
    lines = range(min(len(grid.codes) - 2, _MOST_TITLES + 1))
    return next((line for line in lines if _has_parts_below(grid, line, options)), None)


def _has_parts_below(grid: Grid, line: int, options: ReadOptions) -> bool:
    """Whether the next line says "Response", or fills this one's gaps and has no case's id."""
    first, second = grid.codes[line : line + 2]
    below = grid.codes[line + 2 : SAMPLE_LINES]
    in_use = below.any(axis=0)
    gaps = (first == 0) & in_use
    if not second[gaps].all() or NUMBER in grid.words.kinds[first]:
        return False
    is_new = _is_new(grid, line + 1)
    unparted = (second == 0) | (second == first)  # A name may be merged down.
    lacks_id = bool((unparted & below.all(axis=0)).any())
    n_responses = sum(bool(_NO_PART.fullmatch(grid.words.texts[code])) for code in second[is_new])
    if n_responses and (lacks_id or not line):
        return True
    if not (lacks_id and gaps.any()) or line:
        return False
    if TEXT in grid.words.kinds[below[:, gaps]]:
        return True
    # Over numbers, names that all differ need nothing of the groups' above them.
    parts = second[in_use][1:]
    return _expects_answers(options) and not (parts.all() and len(np.unique(parts)) == len(parts))


def joined_names(grid: Grid, line: int) -> list[str]:
    """Such as 'Rate these:Staff', for every column. The questions' `line` stays, as the first."""
    grid.skip(range(line), "titles or group names")
    if len(grid.codes) < 2:
        raise UnreadableFileError("The file has one line. Leave `header_lines` out.")
    parts = ["" if _NO_PART.fullmatch(text) else text for text in grid.texts(1)]
    questions = grid.texts(0)
    spread = filled_right(questions)
    names = [
        ":".join(filter(None, dict.fromkeys((above if part else question, part))))
        for question, above, part in zip(questions, spread, parts, strict=True)
    ]
    message = (
        f"Line {grid.numbers[1]} was read as a second line of names. If it is data, set "
        "`header_lines` to 1."
    )
    grid.notes.append(Note(code="two_header_lines", message=message))
    # A name that only the second line gives must keep its column in use.
    grid.codes[0] = np.where(grid.codes[0] > 0, grid.codes[0], grid.codes[1])
    grid.widths[0] = max(grid.widths[:2])
    grid.keep(np.arange(len(grid.codes)) != 1)
    grid.has_names = True
    return names


def has_wording(grid: Grid, options: ReadOptions) -> bool:
    """Whether the second line has words of its own over every closed question, as no case has.

    A line is a case if any of its words comes again, or its label is like the others, as p1 is.
    """
    second = grid.codes[1]
    below = grid.codes[2:SAMPLE_LINES]
    if not _expects_answers(options) or len(below) < _FEWEST_CASES:
        return False
    if NUMBER in grid.words.kinds[second] or np.isin(second[second > 0], below).any():
        return False
    labels = [_DIGITS.sub("0", grid.words.texts[code]) for code in grid.codes[1:100, 0].tolist()]
    if labels[0] and labels[0] in labels[1:]:
        return False
    n_answers = 1 + np.count_nonzero(np.diff(np.sort(below, axis=0), axis=0), axis=0)
    words = second[(_LINES_AN_ANSWER * n_answers <= len(below)) & below.any(axis=0)]
    # One word for them all, such as "absent", is a case's.
    is_varied = len(np.unique(words)) >= _FEWEST_CLOSED
    return is_varied and bool((grid.words.kinds[words] == TEXT).all())


def _expects_answers(options: ReadOptions) -> bool:
    return "records" in (hints_for(options.family).expected, options.layout)


def _is_new(grid: Grid, line: int) -> Mask:
    """The columns in which the line has text that does not come again."""
    codes = grid.codes[line]
    recurs = (grid.codes[line + 1 : SAMPLE_LINES] == codes).any(axis=0)
    found: Mask = (grid.words.kinds[codes] == TEXT) & ~recurs
    return found
