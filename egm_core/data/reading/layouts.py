"""Work out which fields are labels and which are counts."""

from itertools import pairwise

from egm_core.data import Table, from_contests
from egm_core.data.reading.cases import read_records
from egm_core.data.reading.columns import as_long, count_column, with_labels_first, without_remarks
from egm_core.data.reading.grid import SAMPLE_LINES, Grid, Line
from egm_core.data.reading.headings import with_one_header
from egm_core.data.reading.numbers import Decimal, is_number, is_text, parse_all
from egm_core.data.reading.schema import Layout, Reading, ReadOptions
from egm_core.data.reading.spellings import similar_labels
from egm_core.data.reading.totals import without_totals
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

# The table, whether it had a header and row labels, and its decimal mark.
_Parsed = tuple[Table, bool, bool, Decimal | None]


def read_grid(grid: Grid, options: ReadOptions) -> tuple[Table, Reading]:
    grid = grid._replace(lines=_rectangular(grid.lines, options))
    grid, layout = _settled(grid, options)
    notes = list(grid.notes)
    if layout == "wide":
        table, header, labelled, decimal = _wide(grid, options)
    elif layout == "records":
        table, header, labelled, decimal = read_records(grid, options, notes)
        notes += similar_labels(table.columns)
    else:
        table, header, labelled, decimal = _listed(grid, options, layout, notes)
        notes += similar_labels(table.rows, table.columns)
    if layout in ("wide", "long"):
        table, more = without_totals(table, options.totals)
        notes += more
    if options.layout is None:
        notes += _doubts(grid.lines, table, layout)
    return table, Reading(
        **grid.source,
        layout=layout,
        header=header,
        row_labels=labelled,
        decimal=decimal,
        notes=notes,
    )


def _settled(grid: Grid, options: ReadOptions) -> tuple[Grid, Layout]:
    """The layout, and the grid with one line of names and its columns in that layout's order."""
    asked = options.layout
    if options.header is False:
        return grid, asked or _layout(grid.lines)
    grid = with_one_header(grid)
    if asked != "records":
        grid = without_remarks(grid)
    if asked in (None, "long") and (long := as_long(grid, asked == "long")):
        return long, "long"
    layout = asked or _layout(grid.lines)
    movable = layout in ("wide", "records") and options.row_labels is None
    if movable and (moved := with_labels_first(grid)) is not grid:
        return moved, asked or ("records" if _text_columns(moved.lines) else "wide")
    return grid, layout


def _doubts(lines: list[Line], table: Table, layout: Layout) -> list[Note]:
    scores = {line.fields[-1].replace(",", ".") for line in lines[1:SAMPLE_LINES]}
    outcomes = scores <= {"0", "0.0", "0.5", "1", "1.0"} and not scores <= {"1", "1.0"}
    if layout == "long" and outcomes and set(table.rows) & set(table.columns):
        message = "If the numbers are outcomes of contests, set the option layout to 'contests'."
        return [Note(code="read_as_counts", message=message)]
    if layout == "records" and (count := count_column(lines)) is not None:
        message = (
            f"Each line was read as one case, and {lines[0].fields[count]!r} as an answer. If it "
            "holds counts, keep it and two columns of labels, and set the option layout to 'long'."
        )
        return [Note(code="read_as_records", message=message)]
    texts = _text_columns(lines)
    if layout == "records" and texts and 2 * len(texts) < len(lines[0].fields) - 1:
        names = quoted([lines[0].fields[k] for k in texts])
        message = (
            f"{names} holds text, so each line was read as a case and its numbers as answers. If "
            "they are counts, remove that column."
        )
        return [Note(code="read_as_records", message=message)]
    return []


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


def _text_columns(lines: list[Line]) -> list[int]:
    """Past the first, those that hold more text than numbers."""
    columns = list(zip(*(line.fields for line in lines[1:SAMPLE_LINES]), strict=True))
    return [
        k
        for k, own in enumerate(columns)
        if k and sum(map(is_text, own)) > max(sum(map(is_number, own)), 1)
    ]


def _layout(lines: list[Line]) -> Layout:
    texts, width = _text_columns(lines), len(lines[0].fields)
    if width - 1 in texts or not (width == 3 or _is_numbered_long(lines)):
        return "records" if texts else "wide"
    rows, columns = ([line.fields[k] for line in lines[1:]] for k in (-3, -2))
    if width - 2 in texts:
        one_each = len(set(rows)) == len(rows) > 2 * len(set(columns)) and not set(rows) & set(
            columns
        )
        return "records" if one_each else "long"
    # With numeric codes on the second side, a long table shows itself by repeating its labels.
    repeats = 3 * len(set(rows)) <= 2 * len(rows) and len(set(columns)) < len(columns)
    return "long" if repeats else "records" if texts else "wide"


def _is_numbered_long(lines: list[Line]) -> bool:
    """R and pandas write a line number, under an empty name, before the three fields."""
    return len(lines[0].fields) == 4 and not lines[0].fields[0] and _ascending(lines[1:])


def _ascending(lines: list[Line]) -> bool:
    firsts = [line.fields[0] for line in lines]
    whole = all(text.isdecimal() and len(text) < 20 for text in firsts)
    return whole and all(int(a) < int(b) for a, b in pairwise(firsts))


def _listed(grid: Grid, options: ReadOptions, layout: Layout, notes: list[Note]) -> _Parsed:
    """Two labels on each line, and perhaps a number."""
    lines, width = grid.lines, len(grid.lines[0].fields)
    if layout == "pairs" or (layout == "contests" and width == 2):
        header = options.header is not False
        if width != 2:
            raise UnreadableFileError(
                f"Pairs have two fields, but line {lines[0].number} has {width}."
            )
        lines, values, decimal = (
            [Line(number, [*fields, "1"]) for number, fields in lines[header:]],
            {"1": 1.0},
            None,
        )
    elif width == 3 or _is_numbered_long(lines):
        header = is_text(lines[0].fields[-1]) if options.header is None else options.header
        lines = lines[header:]

        def place(text: str) -> str:
            return f"Line {next(line.number for line in lines if line.fields[-1] == text)}"

        texts = (line.fields[-1] for line in lines)
        values, decimal = parse_all(texts, options.decimal, grid.source.get("delimiter"), place)
    else:
        raise UnreadableFileError(
            f"A {layout} table has two labels and a number on each line, but line "
            f"{lines[0].number} has {width} fields."
        )
    cells, totals = [], []
    for number, (*_, row, column, text) in lines:
        if row and column:
            cells.append((row, column, values[text]))
        elif (row or column).lower().startswith(("total", "grand total", "sum")):
            totals.append(f"line {number}")
        else:
            k = -2 if row else -3
            own = k + (width == 2)  # The count of a pair is not in the file.
            name = repr(grid.lines[0].fields[own]) if header else width + own + 1
            raise UnreadableFileError(
                f"Line {number} has an empty label in column {name}. Fill it in."
                if any(line.fields[k] for line in lines)
                else f"Column {name} is empty, but each line needs two labels. Fill it in."
            )
    if totals:
        notes.append(Note(code="total_dropped", message=f"Skipped as totals: {quoted(totals)}."))
    table = (
        from_contests(cells)
        if layout == "contests"
        else Table.from_cells(cells, options.absent or "zero")
    )
    return table, header, True, decimal


def _wide(grid: Grid, options: ReadOptions) -> _Parsed:
    header = _has_header(grid.lines) if options.header is None else options.header
    lines = grid.lines[header:]
    names = grid.lines[0].fields if header else None
    labelled = _has_row_labels(lines, names) if options.row_labels is None else options.row_labels

    def place(text: str) -> str:
        line = next(line for line in lines if text in line.fields[labelled:])
        k = line.fields.index(text, labelled)
        row = f" (row {line.fields[0]!r})" if labelled else ""
        return f"Line {line.number}{row}, column {repr(names[k]) if names else k + 1}"

    texts = (text for line in lines for text in line.fields[labelled:])
    values, decimal = parse_all(texts, options.decimal, grid.source.get("delimiter"), place)
    table = Table.from_counts(
        [[values[text] for text in line.fields[labelled:]] for line in lines],
        [line.fields[0] for line in lines] if labelled else None,
        names[labelled:] if names else None,
    )
    return table, header, labelled, decimal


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
    if not any(firsts):
        raise UnreadableFileError(
            "The first column is empty. Fill in the row labels, or remove the column."
        )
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
