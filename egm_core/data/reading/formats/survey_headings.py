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


def has_two_lines(grid: Grid, options: ReadOptions) -> bool:
    """Whether the second line names the parts of the first line's questions.

    It does if it has no case's id, and says "Response" or fills the gaps of the first.
    """
    if options.header_lines or len(grid.codes) < 3:
        return options.header_lines == 2
    first, second = grid.codes[:2]
    ids = grid.codes[2:SAMPLE_LINES, grid.used.argmax()]
    if second[grid.used.argmax()] or not (first[grid.used.argmax()] and ids.all()):
        return False
    is_new = _is_new(grid)
    says_response = np.array([bool(_NO_PART.fullmatch(text)) for text in grid.texts(1)])
    if (says_response & is_new).any():
        return True
    gaps = (first == 0) & grid.codes[2:].any(axis=0)
    # Over counts, the gaps are those of a table's groups, whose names are not needed.
    over_answers = _expects_answers(options) or (_kinds_below(grid)[:, gaps] == TEXT).any()
    return bool(gaps.any() and second[gaps].all() and over_answers)


def joined_names(grid: Grid) -> list[str]:
    """Such as 'Rate these:Staff', for every column. The second line is removed."""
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
    """Whether the second line has words of its own over every closed question, as no case has."""
    if not _expects_answers(options) or NUMBER in grid.words.kinds[grid.codes[1]]:
        return False
    below = np.sort(grid.codes[2:SAMPLE_LINES], axis=0)
    n_answers = 1 + np.count_nonzero(np.diff(below, axis=0), axis=0)
    is_closed = (_LINES_AN_ANSWER * n_answers <= len(below)) & below.any(axis=0)
    words = grid.codes[1, is_closed]
    # One word for them all, such as "absent", is a case's.
    return len(set(words.tolist())) >= _FEWEST_CLOSED and bool(_is_new(grid)[is_closed].all())


def _expects_answers(options: ReadOptions) -> bool:
    return "records" in (hints_for(options.family).expected, options.layout)


def _kinds_below(grid: Grid) -> np.ndarray:
    return np.asarray(grid.words.kinds[grid.codes[2:SAMPLE_LINES]])


def _is_new(grid: Grid) -> Mask:
    """The columns in which the second line has text that does not come again."""
    second = grid.codes[1]
    recurs = (grid.codes[2:SAMPLE_LINES] == second).any(axis=0)
    found: Mask = (grid.words.kinds[second] == TEXT) & ~recurs
    return found
