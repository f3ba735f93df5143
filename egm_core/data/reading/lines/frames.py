"""Copies of frames: some of one's lines, or two one under the other.

Reading changes a frame in place, so whatever is kept is read only through a copy.
"""

import copy
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from egm_core.arrays import Indices
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.words import Words


def _words_with(like: Words, texts: list[str], values: np.ndarray, kinds: np.ndarray) -> Words:
    """Without parsing the texts again."""
    words = copy.copy(like)
    words.texts = texts
    words.values = values
    words.kinds = kinds
    return words


def copied(frame: Frame) -> Frame:
    """It shares the cells, which reading replaces and never writes to."""

    @cache
    def own(words: Words) -> Words:
        return _words_with(words, words.texts, words.values, words.kinds.copy())

    return replace(
        frame,
        columns=[replace(one, words=one.words and own(one.words)) for one in frame.columns],
        notes=list(frame.notes),
        row_numbers=frame.row_numbers and replace(frame.row_numbers),
    )


def taken(frame: Frame, lines: Indices | slice = slice(None)) -> Frame:
    """With only the words that these lines use, so that reading it costs no more than they do."""
    columns = [replace(column, cells=column.cells[lines]) for column in frame.columns]
    sharing = defaultdict(list)
    for column in columns:
        if column.words:
            sharing[column.words].append(column)
    for words, users in sharing.items():
        _drop_unused(words, users)
    numbers = frame.row_numbers
    return replace(
        frame,
        columns=columns,
        lines=frame.lines[lines],
        notes=list(frame.notes),
        row_numbers=numbers and replace(numbers, cells=numbers.cells[lines]),
    )


def _drop_unused(words: Words, users: list[Column]) -> None:
    """Give these columns words of their own. The empty one stays first."""
    if len(users) * len(users[0].cells) < len(words.texts):
        used = np.unique(np.concatenate([[0], *(column.cells for column in users)]))
        codes = [used.searchsorted(column.cells).astype(np.int32) for column in users]
    else:
        is_used = np.arange(len(words.texts)) == 0
        for column in users:
            is_used[column.cells] = True
        used = np.flatnonzero(is_used)
        places = np.cumsum(is_used, dtype=np.int32) - 1
        codes = [column.cells if is_used.all() else places[column.cells] for column in users]
    texts = [words.texts[k] for k in used.tolist()]
    fewer = _words_with(words, texts, words.values[:, used], words.kinds[used])
    for column, cells in zip(users, codes, strict=True):
        column.words = fewer
        column.change(cells)


def empty_column(name: str, n_lines: int) -> Column:
    return Column.of(name, [], np.full(n_lines, -1))


def emptied(frame: Frame, positions: Collection[int]) -> Frame:
    """With nothing in those columns. They stay, because options may name columns by number."""
    columns = [
        empty_column(column.name, len(frame.lines)) if k in positions else column
        for k, column in enumerate(frame.columns)
    ]
    return replace(frame, columns=columns)


def stacked(above: Frame, below: Frame, *, decimal_comma: bool) -> Frame:
    """Of frames with the same columns. Each line keeps its number in its own file.

    Numbers that come to stand among text are written with that text's decimal mark.
    """
    merged = cache(_merged)

    def both(upper: Column, lower: Column) -> Column:
        if not (upper.words or lower.words):
            return replace(upper, cells=np.concatenate([upper.cells, lower.cells]))
        upper, lower = (_as_words(column, decimal_comma) for column in (upper, lower))
        words, places = merged(upper.words, lower.words)
        return replace(
            upper,
            cells=np.concatenate([upper.cells, places[lower.cells]]),
            words=words,
            typed_as_text=upper.typed_as_text or (above.typed and lower.typed_as_text),
        )

    numbers = None
    if above.row_numbers and below.row_numbers:
        numbers = both(above.row_numbers, below.row_numbers)
    return replace(
        above,
        columns=list(map(both, above.columns, below.columns)),
        lines=np.concatenate([above.lines, below.lines]),
        notes=[*above.notes, *(note for note in below.notes if note not in above.notes)],
        row_numbers=numbers,
    )


def _as_words(column: Column, decimal_comma: bool) -> Column:
    if column.words:
        return column
    texts, which = column.coded
    mark = "," if decimal_comma else "."
    written = Column.of(column.name, [text.replace(".", mark) for text in texts], which)
    return replace(written, typed_as_text=False)


def _merged(first: Words, second: Words) -> tuple[Words, Indices]:
    """The first's words, and after them the second's new ones. Also where each of those is."""
    positions = {text: k for k, text in enumerate(first.texts)}
    found = [positions.setdefault(text, len(positions)) for text in second.texts]
    places = np.array(found, dtype=np.int32)
    is_new = places >= len(first.texts)
    values = np.hstack([first.values, second.values[:, is_new]])
    kinds = np.concatenate([first.kinds, second.kinds[is_new]])
    return _words_with(first, list(positions), values, kinds), places
