"""Files with one case on each line."""

import math
import re
from collections import Counter

from egm_core.data import Table, from_records
from egm_core.data.reading.grid import Grid, Line
from egm_core.data.reading.numbers import Decimal, is_missing, is_number, is_text, parse, parse_all
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.totals import TOTAL
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

ID = re.compile(r"|#|no\.?|nr\.?|(.*[ _.])?id|case|person|respondent|subject|row|index|name", re.I)
_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")


def read_records(
    grid: Grid, options: ReadOptions, notes: list[Note]
) -> tuple[Table, bool, bool, Decimal | None]:
    header = options.header is not False
    lines, names = grid.lines[header:], grid.lines[0].fields if header else None
    lines = _without_total(lines, options, notes)
    columns: list[list[str | float | None]] = []
    texts = list(zip(*(line.fields for line in lines), strict=True))
    labelled = (
        _is_id(texts[0], names[0] if names else None)
        if options.row_labels is None
        else options.row_labels
    )
    for k in range(labelled, len(texts)):
        texts[k] = _answers(texts[k], repr(names[k]) if names else f"Column {k + 1}", notes)
    numeric = [all(is_number(text) or is_missing(text) for text in set(own)) for own in texts]
    numbers = (
        text
        for own, kept in list(zip(texts, numeric, strict=True))[labelled:]
        if kept
        for text in own
    )

    def place(text: str) -> str:
        return f"Line {next(line.number for line in lines if text in line.fields[labelled:])}"

    values, decimal = parse_all(numbers, options.decimal, grid.source.get("delimiter"), place)
    for own, is_numeric in list(zip(texts, numeric, strict=True))[labelled:]:
        columns.append(
            [values[text] if is_numeric else None if is_missing(text) else text for text in own]
        )
    if not columns:
        raise UnreadableFileError(
            "The records have labels and no variables. Set row_labels to false."
        )
    table = from_records(
        zip(*columns, strict=True), texts[0] if labelled else None, names and names[labelled:]
    )
    return table, header, labelled, decimal if values else None


def _answers(texts: tuple[str, ...], name: str, notes: list[Note]) -> tuple[str, ...]:
    """A variable's fields, with a spreadsheet's errors as unanswered."""
    times = Counter(texts)
    if errors := [text for text in times if _ERROR.fullmatch(text)]:
        message = f"{name} holds {quoted(errors)}, which was read as unanswered."
        notes.append(Note(code="errors_unanswered", message=message))
        texts = tuple("" if text in errors else text for text in texts)
    words = [text for text in times if is_text(text) and text not in errors]
    numbers = sum(n for text, n in times.items() if is_number(text))
    if 0 < 5 * sum(times[text] for text in words) <= numbers:
        message = (
            f"{name} holds numbers and also {quoted([text[:40] for text in words])}, which was "
            "read as an answer. Empty the cell if it means unanswered."
        )
        notes.append(Note(code="text_among_numbers", message=message))
    return texts


def _without_total(lines: list[Line], options: ReadOptions, notes: list[Note]) -> list[Line]:
    *cases, (number, (label, *fields)) = lines
    if options.totals == "keep" or len(cases) < 2 or not TOTAL.fullmatch(label):
        return lines
    firsts, *columns = zip(*(line.fields for line in cases), strict=True)
    if options.totals is None:
        # "total" can be an answer too, as to a question about damage.
        if label in firsts or any(map(is_text, fields)):
            return lines
        stated = [pair for pair in zip(fields, columns, strict=True) if is_number(pair[0])]
        if not all(_adds_up(*pair) for pair in stated):
            raise UnreadableFileError(
                f"Line {number} ({label!r}) is named like a total, but is not the sum of the "
                "others. Set the option totals to 'drop' or 'keep'."
            )
    notes.append(Note(code="total_dropped", message=f"Line {number} ({label!r}) is a total."))
    return cases


def _adds_up(total: str, texts: tuple[str, ...]) -> bool:
    marks: tuple[Decimal, ...] = ("point", "comma")
    for mark in marks:
        stated, *values = (parse(text, mark) for text in (total, *texts))
        own = sum(value for value in values if value and not math.isnan(value))
        if stated is not None and math.isclose(stated, own, rel_tol=1e-3):
            return True
    return False


def _is_id(firsts: tuple[str, ...], name: str | None) -> bool:
    if len(set(firsts)) < len(firsts):
        return False
    counting = all(text.isdecimal() for text in firsts) and sorted(firsts, key=float) == list(
        firsts
    )
    return (
        counting or not all(map(is_number, firsts)) or bool(name is not None and ID.fullmatch(name))
    )
