"""Work out which fields are labels and which are counts."""

from itertools import pairwise
from typing import Literal, NamedTuple

from egm_core.errors import InvalidTableError, UnreadableFileError
from egm_core.reading.grid import Grid, Line, read_grid
from egm_core.reading.numbers import Decimal, is_number, is_text, parse_all
from egm_core.reading.schema import Reading, ReadOptions
from egm_core.reading.totals import without_totals
from egm_core.table import Table, check_size


class _Parsed(NamedTuple):
    table: Table
    header: bool
    row_labels: bool
    decimal: Decimal


def read_table(data: bytes, options: ReadOptions | None = None) -> tuple[Table, Reading]:
    """The table in a CSV file's bytes, and how the file was read."""
    options = options or ReadOptions()
    grid = read_grid(data)
    grid = grid._replace(lines=_rectangular(grid.lines, options))
    layout = options.layout or _layout(grid.lines)
    try:
        parsed = (_wide if layout == "wide" else _long)(grid, options)
    except InvalidTableError as error:
        error.place = ()  # Its path is into a JSON request, and there is none.
        raise
    table, notes = without_totals(parsed.table, options.totals)
    return table, Reading(
        encoding=grid.encoding,
        delimiter=grid.delimiter,
        layout=layout,
        header=parsed.header,
        row_labels=parsed.row_labels,
        decimal=parsed.decimal,
        notes=grid.notes + notes,
    )


def _rectangular(lines: list[Line], options: ReadOptions) -> list[Line]:
    first, *rest = lines
    if not rest and options.header is not False:
        raise UnreadableFileError(
            "The file has one line, and a table needs counts below its header."
        )
    # R's write.table leaves the corner cell out.
    short = rest and all(len(line.fields) == len(first.fields) + 1 for line in rest)
    if short and options.header is not False:
        first = Line(first.number, ["", *first.fields])
    for line in rest:
        if len(line.fields) != len(first.fields):
            raise UnreadableFileError(
                f"The table is ragged: line {line.number} ({line.fields[0][:40]!r}) has "
                f"{len(line.fields)} fields, but line {first.number} has {len(first.fields)}. "
                "Give every line the same number, with an empty field for a missing count."
            )
    return [first, *rest]


def _layout(lines: list[Line]) -> Literal["wide", "long"]:
    if not (len(lines[0].fields) == 3 or _is_numbered_long(lines)):
        return "wide"
    rows, columns = ([line.fields[k] for line in lines[1:]] for k in (-3, -2))
    if 2 * sum(map(is_text, columns)) > len(columns):
        return "long"
    # With numeric codes on the second side, a long table shows itself by repeating its labels.
    repeats = 3 * len(set(rows)) <= 2 * len(rows) and len(set(columns)) < len(columns)
    return "long" if repeats and not is_number(lines[0].fields[-3]) else "wide"


def _is_numbered_long(lines: list[Line]) -> bool:
    """R and pandas write a line number, under an empty name, before the three fields."""
    return len(lines[0].fields) == 4 and not lines[0].fields[0] and _ascending(lines[1:])


def _ascending(lines: list[Line]) -> bool:
    firsts = [line.fields[0] for line in lines]
    whole = all(text.isdecimal() and len(text) < 20 for text in firsts)
    return whole and all(int(a) < int(b) for a, b in pairwise(firsts))


def _long(grid: Grid, options: ReadOptions) -> _Parsed:
    lines = grid.lines
    if not (len(lines[0].fields) == 3 or _is_numbered_long(lines)):
        raise UnreadableFileError(
            "A long table has a row label, a column label and a count on each line, but line "
            f"{lines[0].number} has {len(lines[0].fields)} fields."
        )
    header = is_text(lines[0].fields[-1]) if options.header is None else options.header
    lines = lines[header:]

    def place(text: str) -> str:
        return f"Line {next(line.number for line in lines if line.fields[-1] == text)}"

    texts = (line.fields[-1] for line in lines)
    values, decimal = parse_all(texts, options.decimal, grid.delimiter, place)
    for line in lines:
        if not all(line.fields[-3:-1]) and not line.fields[-3].lower().startswith("total"):
            raise UnreadableFileError(f"Line {line.number} has an empty label. Fill it in.")
    cells = [(row, column, values[text]) for _, (*_, row, column, text) in lines if column]
    return _Parsed(Table.from_cells(cells), header, True, decimal)


def _wide(grid: Grid, options: ReadOptions) -> _Parsed:
    header = _has_header(grid.lines) if options.header is None else options.header
    lines = grid.lines[header:]
    names = grid.lines[0].fields if header else None
    labelled = _has_row_labels(lines, names) if options.row_labels is None else options.row_labels
    check_size(len(lines), len(lines[0].fields) - labelled)

    def place(text: str) -> str:
        line = next(line for line in lines if text in line.fields[labelled:])
        k = line.fields.index(text, labelled)
        row = f" (row {line.fields[0]!r})" if labelled else ""
        return f"Line {line.number}{row}, column {repr(names[k]) if names else k + 1}"

    texts = (text for line in lines for text in line.fields[labelled:])
    values, decimal = parse_all(texts, options.decimal, grid.delimiter, place)
    table = Table.from_counts(
        [[values[text] for text in line.fields[labelled:]] for line in lines],
        [line.fields[0] for line in lines] if labelled else None,
        names[labelled:] if names else None,
    )
    return _Parsed(table, header, labelled, decimal)


def _has_header(lines: list[Line]) -> bool:
    corner, *names = lines[0].fields
    if not all(map(is_number, names)) or not corner:
        return True
    # Numeric names, such as years or codes, come in order; counts seldom do.
    in_order = _ascending([Line(0, [name]) for name in names])
    if not is_number(corner) and (in_order or set(names) == {line.fields[0] for line in lines[1:]}):
        return True
    raise UnreadableFileError(
        f"Line {lines[0].number} holds numbers, which may be column labels or counts. "
        "Set the option header to true or false."
    )


def _has_row_labels(lines: list[Line], names: list[str] | None) -> bool:
    firsts = [line.fields[0] for line in lines]
    if 2 * sum(map(is_text, firsts)) >= len(firsts):
        return True
    if names is None and all(map(is_number, firsts)):
        return False
    numbered = [line for line in lines if not is_text(line.fields[0])]
    consecutive = _ascending(numbered) and (
        int(numbered[-1].fields[0]) - int(numbered[0].fields[0]) < len(numbered)
    )
    if names and (not names[0] or consecutive or set(names[1:]) == set(firsts)):
        return True
    raise UnreadableFileError(
        "The first column holds numbers, which may be row labels or counts. "
        "Set the option row_labels to true or false."
    )
