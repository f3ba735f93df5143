"""Files with one case on each line."""

import re

from egm_core.errors import UnreadableFileError
from egm_core.reading.grid import Grid
from egm_core.reading.numbers import Decimal, is_missing, is_number, parse_all
from egm_core.reading.schema import ReadOptions
from egm_core.tables import Table, from_records

_ID = re.compile(r"|#|no\.?|nr\.?|(.*[ _.])?id|case|person|respondent|subject|row|index|name", re.I)


def read_records(grid: Grid, options: ReadOptions) -> tuple[Table, bool, bool, Decimal | None]:
    header = options.header is not False
    lines, names = grid.lines[header:], grid.lines[0].fields if header else None
    columns: list[list[str | float | None]] = []
    texts = list(zip(*(line.fields for line in lines), strict=True))
    labelled = (
        _is_id(texts[0], names[0] if names else None)
        if options.row_labels is None
        else options.row_labels
    )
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


def _is_id(firsts: tuple[str, ...], name: str | None) -> bool:
    if len(set(firsts)) < len(firsts):
        return False
    counting = all(text.isdecimal() for text in firsts) and sorted(firsts, key=float) == list(
        firsts
    )
    return (
        counting
        or not all(map(is_number, firsts))
        or bool(name is not None and _ID.fullmatch(name))
    )
