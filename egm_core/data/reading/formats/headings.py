"""From a grid to a frame: which lines are headings, and what they call the columns."""

import re
from itertools import compress, pairwise

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.reading import names as known
from egm_core.data.reading.formats import survey_headings
from egm_core.data.reading.formats.grid import Grid, filled_right
from egm_core.data.reading.formats.refusals import in_doubt
from egm_core.data.reading.frame import SAMPLE_LINES, Column, Frame, identify, key_of
from egm_core.data.reading.hints import hints_for
from egm_core.data.reading.schema import ROLES, ReadOptions, listed
from egm_core.data.reading.words import BLANK, MISSING, NUMBER, TEXT, is_missing, is_number
from egm_core.schema.errors import UnreadableFileError

_MOST_HEADINGS = 30
_MOST_LEVELS = 6
_LISTS = {"contests", "edges", "long", "pairs"}
_STATISTIC = re.compile(
    r"% (within .*|of Total)|Expected Count|(Std\. |Standardized |Adjusted )?Residual"
)
_PIVOT = re.compile(
    r"(row|column) labels|(count|counta|sum) (of|-) .+|(zeilen|spalten)beschriftungen"
    r"|(anzahl|summe) von .+|étiquettes de \w+|etiquetas de \w+",
    re.I,
)


def framed(grid: Grid, options: ReadOptions) -> Frame:
    _skip_statistics(grid)
    grid.trim()
    levels = 0
    names = []
    if options.header is not False:
        levels = _align_ftable(grid)
        _align_short_header(grid)
        names = _Headings(grid).names(options)
    grid.make_rectangular()
    body = _Headings(grid)
    commented = options.header is not False and body.names_in_comment()
    if grid.comments:
        grid.note_skipped(grid.comments, "comments")
    header = bool(commented) or body.has_header(options)
    start = int(header and not commented)
    if len(grid.codes) == start:
        raise UnreadableFileError(
            "The file has one line, and a table needs counts below its header."
        )
    numbers = [str(k + 1) for k in range(grid.codes.shape[1])]
    names = commented or (header and names) or numbers
    return Frame(
        grid.columns(names, start),
        grid.numbers[start:],
        grid.source | {"header": header},
        grid.notes,
        named=header,
        levels=levels or _merged_levels(grid, start),
        is_merged=grid.is_merged,
        is_pivot=any(map(_PIVOT.fullmatch, [*grid.titles, names[0]])),
    )


def _merged_levels(grid: Grid, start: int) -> int:
    """The number of columns of labels, where cells are merged and some labels are numbers.

    Otherwise 0, since labels that are text show themselves. `start` is the first line of the data.
    """
    if not grid.is_merged:
        return 0
    columns = grid.columns([""] * grid.codes.shape[1], start)
    for depth in range(2, min(_MOST_LEVELS, len(columns) - 2) + 1):
        *outer, inner = levels = columns[:depth]
        if identify(outer) or not (outer[-1].holds_text or _comes_in_runs(outer[-1])):
            return 0
        if identify(levels):
            are_counts = not any(column.holds_text for column in columns[depth:])
            has_numbers = not all(column.holds_text for column in levels)
            return depth if are_counts and has_numbers and _holds_inner_labels(inner) else 0
    return 0


def _comes_in_runs(column: Column) -> bool:
    """As merged cells do: most lines repeat the one above."""
    return 2 * int(np.count_nonzero(np.diff(column.cells))) <= len(column.cells)


def _holds_inner_labels(column: Column) -> bool:
    """Numbers do if they recur or ascend, as years and codes do and counts do not."""
    numbers = [label for label in column.coded[0] if is_number(label)]
    recur = 3 * len(numbers) <= 2 * int((column.kinds() == NUMBER).sum())
    return column.holds_text or recur or _ascending(numbers)


def _skip_statistics(grid: Grid) -> None:
    """Below each line of counts, an SPSS crosstab may have percentages and residuals."""
    starts = grid.codes[:, :_MOST_LEVELS]
    if "Count" in (grid.words.texts[code] for code in starts[:_MOST_HEADINGS].flat):
        codes = [k for k, text in enumerate(grid.words.texts) if _STATISTIC.fullmatch(text)]
        grid.skip(np.flatnonzero(np.isin(starts[:, 1:], codes).any(axis=1)).tolist(), "not counts")


def _align_ftable(grid: Grid) -> int:
    """R's ftable leaves repeated labels out. Gives the number of its row variables, or 0."""
    if grid.source.get("delimiter") != " " or len(grid.codes) < 4:
        return 0
    columns = int(grid.widths[0]) - 1
    levels = int(grid.widths[1])
    widths = grid.widths[2:]
    width = columns + levels
    if widths[0] != width or widths.max() > width or widths.min() <= columns:
        return 0
    grid.codes[1, levels:width] = grid.codes[0, 1 : columns + 1]
    for k in np.flatnonzero(widths < width) + 2:
        grid.codes[k, :width] = np.roll(grid.codes[k, :width], width - grid.widths[k])
    grid.widths[:] = width
    grid.keep(slice(1, None))
    return levels


def _align_short_header(grid: Grid) -> None:
    """R's write.table leaves the corner cell out."""
    k = int((grid.widths == grid.width).argmax())
    width = grid.width
    short = k and grid.widths[k - 1] == width - 1 and grid.codes[k:, width - 1].any()
    if short and not _Headings(grid).holds_names(k):
        grid.codes[k - 1] = np.roll(grid.codes[k - 1], 1)
        grid.widths[k - 1] = width
        grid.skip(range(k - 1))


def _ascending(texts: list[str]) -> bool:
    """Numeric names, such as years or codes, come in order; counts seldom do."""
    whole = all(text.isdecimal() and len(text) < 20 for text in texts)
    return whole and all(int(a) < int(b) for a, b in pairwise(texts))


class _Headings:
    """The first lines, held against what the columns hold further down."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        sample = grid.codes[:SAMPLE_LINES]
        kinds = grid.words.kinds[sample[min(len(sample) // 2, _MOST_HEADINGS) :]]
        numbers, texts = ((kinds == kind).sum(axis=0) for kind in (NUMBER, TEXT))
        self.numeric = (numbers > 0) & (numbers >= texts)
        self.textual = texts > numbers
        self.busy = (kinds != BLANK).any(axis=0)

    def _is(self, line: int, kind: int) -> Mask:
        found: Mask = self.grid.words.kinds[self.grid.codes[line]] == kind
        return found

    def _recurs(self, line: int, *, anywhere: bool = False) -> Mask:
        """Which of its words come again below it: in their own column, or in any."""
        codes = self.grid.codes[line]
        below = self.grid.codes[line + 1 :]
        again = np.isin(codes, below) if anywhere else (below[:SAMPLE_LINES] == codes).any(axis=0)
        return again & self._is(line, TEXT)

    def holds_names(self, line: int) -> bool:
        if self._recurs(line).any():
            return False
        if self.numeric.any():
            return bool(2 * (self._is(line, TEXT) & self.numeric).sum() >= self.numeric.sum())
        return line + 1 < len(self.grid.codes) and bool(self._recurs(line + 1).any())

    def names(self, options: ReadOptions) -> list[str]:
        """Reduce the headings to one line, and give the names of the columns that are in use."""
        grid = self.grid
        if (questions := survey_headings.first_of_two(grid, options)) is not None:
            return list(compress(survey_headings.joined_names(grid, questions), grid.used))
        lines = range(min(len(grid.codes) - 1, _MOST_HEADINGS))
        k = next((k for k in lines if self._is_full(k)), 0)
        k = k if k and (self.holds_names(k) or self._holds_codes(k)) else 0
        names = grid.texts(k)
        top = k
        end = k + 1
        if k:  # "Total" often stands a line higher than the other names.
            for j, name in enumerate(grid.texts(k - 1)):
                if not names[j] and self.numeric[j]:
                    names[j] = name
                    grid.codes[k, j] = grid.codes[k - 1, j]
        while self._repeat(names) and top:
            top -= 1
            names = self._joined(filled_right(grid.texts(top)), names)
        last = end if options.header_lines else len(grid.codes) - 1
        while self._repeat(names) and end < last and self._is_level(end):
            names = self._joined(names, grid.texts(end))
            end = end + 1
        if end - top > 1 and end < len(grid.codes) and not grid.codes[end, self.numeric].any():
            # pandas names the row labels on a line of their own.
            names = [below or name for below, name in zip(grid.texts(end), names, strict=True)]
            end += 1
        kept = np.ones(len(grid.codes), dtype=bool)
        kept[top:k] = kept[k + 1 : end] = False
        grid.keep(kept)
        grid.skip(range(top), "titles or group names")
        if not options.header_lines:
            self._skip_descriptions(names, options)
        return list(compress(names, grid.used))

    def _is_full(self, line: int) -> bool:
        """Whether the line names each column in use, but for row labels and totals named above."""
        filled = self.grid.codes[line] > 0
        stub = np.arange(len(filled)) < filled.argmax()
        stub[1:] &= ~self.numeric[1:]
        return bool((filled | stub | ~self.busy | self._totals(line - 1)).all())

    def _totals(self, line: int) -> Mask:
        texts = self.grid.texts(line) if line >= 0 else [""]
        return np.array([bool(known.ANY_TOTAL.fullmatch(text)) for text in texts])

    def _holds_codes(self, line: int) -> bool:
        """Names that are numbers, below one heading for them all."""
        numbers = self.numeric & ~self._totals(line - 1) & self._is(line, NUMBER)
        names = list(compress(self.grid.texts(line), numbers))
        plain = _ascending(names) or not self.grid.codes[line, 0]
        return plain and len(names) > 1 >= int(np.count_nonzero(self.grid.codes[line - 1, numbers]))

    def _is_level(self, line: int) -> bool:
        """Whether the line is a further level of names, and not the first of the data."""
        return self.holds_names(line) or not self.grid.codes[line + 1, self.numeric].any()

    def _repeat(self, names: list[str]) -> bool:
        """Whether two columns of numbers have the same name."""
        over_numbers = list(compress(names, self.numeric))
        return len(set(over_numbers)) < len(over_numbers)

    def _joined(self, upper: list[str], lower: list[str]) -> list[str]:
        return [
            ":".join(filter(None, dict.fromkeys(levels))) if numeric else levels[1]
            for *levels, numeric in zip(upper, lower, self.numeric, strict=True)
        ]

    def _skip_descriptions(self, names: list[str], options: ReadOptions) -> None:
        """Below the names: a survey's questions and its import codes, or units."""
        grid = self.grid
        if len(grid.codes) < 4:
            return
        second = grid.texts(1)
        coded = [k for k in (1, 2) if grid.texts(k)[0].startswith('{"ImportId"')]
        again = sum(key_of(a) == key_of(b) != "" for a, b in zip(names, second, strict=True))
        is_qualtrics = coded or (again > 1 and known.QUALTRICS & set(map(key_of, names)))
        if is_qualtrics or survey_headings.has_wording(grid, options):
            grid.skip(range(1, max(coded, default=1) + 1), "the wording of the questions")
        elif (self._is(1, TEXT) & self.numeric)[1:].any() and not self._is(1, NUMBER).any():
            only_over_numbers = not (self.textual & (grid.codes[1] > 0)).any()
            if second[0].lower() in ("unit", "units") or only_over_numbers:
                grid.skip([1], "units")

    def names_in_comment(self) -> list[str] | None:
        """The last comment may name the columns, if the first line does not."""
        grid = self.grid
        delimiter = self.grid.source.get("delimiter")
        if not grid.comments or (self._is(0, TEXT) & self.numeric).any():
            return None
        comment = grid.comments[-1].lstrip("#%/ \t")
        names = [name.strip() for name in comment.split(None if delimiter == " " else delimiter)]
        keys = list(map(key_of, names))
        is_data = self._is(0, NUMBER).any() or self._recurs(0, anywhere=True).any()
        plain = delimiter == "\t" or any(known.pairs(keys, (*known.ENDS, *known.VERDICTS)))
        if len(names) != grid.codes.shape[1] or not (all(names) and is_data):
            return None
        if not (plain or (delimiter != " " and f"{delimiter} " not in comment)):
            return None
        grid.comments.pop()
        return names

    def has_header(self, options: ReadOptions) -> bool:
        if options.header is not None:
            return options.header
        if options.header_lines or self.grid.has_names:
            return True
        numbers = self._is(0, NUMBER)
        texts = self._is(0, TEXT)
        columns = [name for role in ROLES for name in listed(getattr(options, role))]
        by_name = not all(map(str.isdecimal, columns))
        unlike = (texts & self.numeric).any() or (numbers & self.textual).any()
        if by_name or unlike or not self.grid.codes[0, 0] or len(self.grid.codes) == 1:
            return True
        layouts: set[str | None] = {hints_for(options.family).expected, options.layout}
        layouts.discard(None)
        is_list = bool(layouts & _LISTS or options.row or options.winner or options.first)
        if (numbers | (self._is(0, MISSING) & self.numeric)).any():
            return self._numbers_are_names(is_list, layouts)
        return self._words_are_names(is_list)

    def _words_are_names(self, is_list: bool) -> bool:
        """Labels and answers come again further down, and names do not."""
        again = self._recurs(0, anywhere=is_list)
        keys = list(map(key_of, self.grid.texts(0)))
        if any(known.pairs(keys, (*known.ENDS, *known.VERDICTS))):
            return True
        if not again.any():  # Labels such as u17 may occur only once.
            starts = self.grid.texts(0)[:2] + self.grid.texts(1)[:2]
            coded = is_list and all(re.search(r"\d", text) for text in starts)
            coded = coded and [key[:1] for key in keys[:2]] != ["1", "2"]  # As 1st and 2nd are.
            return not coded or any(known.pairs(keys, known.ORDERED))
        # An outcome may be the name of a player's column.
        return any(map(known.OUTCOME.fullmatch, keys)) if is_list else not again.all()

    def _numbers_are_names(self, is_list: bool, layouts: set[str | None]) -> bool:
        grid = self.grid
        corner, *names = self.grid.texts(0)
        below = grid.codes[1:SAMPLE_LINES, 0]
        labelled = self._is(0, TEXT)[0]
        firsts = {grid.words.texts[code] for code in below.tolist()}
        if labelled and set(names) == firsts:
            return True
        is_long = len(names) == 2 and 3 * len(firsts) <= 2 * len(below)
        if (
            is_long
            or (is_list and len(names) < 4)
            or self._recurs(0).any()
            or self.textual[1:].any()
        ):
            return False
        named = known.ID.fullmatch(corner) or known.VARIABLE.fullmatch(key_of(corner))
        if labelled and (named or _ascending([name for name in names if not is_missing(name)])):
            return True
        if "records" in layouts and _ascending([corner, *names]):
            return True
        if layouts and len({corner, *names}) <= len(names):  # Names would not repeat.
            return False
        message = (
            f"Line {grid.numbers[0]} holds numbers, which may be column labels or counts. Set "
            "`header` to true or false."
        )
        raise in_doubt(message, "header", [True, False], line=int(grid.numbers[0]))
