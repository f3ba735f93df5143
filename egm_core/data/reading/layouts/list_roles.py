"""Whether a frame is a list of cells, and which columns hold its labels and its counts."""

import math
from typing import Any

import numpy as np

from egm_core.data import checks
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, codes_of, identify
from egm_core.data.reading.layouts import row_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK
from egm_core.schema.errors import UnreadableFileError, marked

_MOST_BESIDE_ENDS = 8  # Among more numbers, "from" and "to" are words of a wide table.
_FEWEST_CROSSED = 8  # Fewer cases may all differ by chance.
_MANY_TIMES = 2  # On average, for the lines of a pair.
_CLOCK = 1e8  # Seconds since 1970.
_LEAST_KEY = 1e5  # Weights of edges are seldom all so large, and within one order of magnitude.
_SET_ROLES = "Set the roles `row`, `column` and `count`"


def count_column(roles: Roles) -> Column | None:
    """The one that is named like counts. Beside other letters, n is a letter or a compass point."""
    if roles["count"]:
        return roles["count"][0]
    letters = sum(len(column.key) == 1 and not column.holds_text for column in roles.free) > 1
    named = [column for column in roles.named(names.COUNT) if not (letters and column.key == "n")]
    return named[0] if len(named) == 1 and not named[0].holds_text else None


def _is_indexed(roles: Roles) -> bool:
    """Whether a frame's index has a label for each line, and so is neither side of a list."""
    first = roles.frame.columns[0]
    return roles.frame.levels == 1 and first in roles.free[:1] and first.is_unique


def _candidates(roles: Roles) -> list[Column]:
    """For the labels and the count."""
    free = roles.free
    if _is_indexed(roles) and len(free) + len(roles["count"]) > 2:
        return free[1:]
    if len(free) + len(roles["count"]) > 3 and row_labels.numbers_the_lines(free[0]):
        repeated = sum(not column.is_unique for column in free[1:3]) == 2
        if repeated and (not free[0].name or count_column(roles) or _named_ends(roles)):
            return free[1:]
    return free


def _named_ends(roles: Roles) -> list[Column]:
    """The one pair of columns named as two ends are, such as "from" and "to". Otherwise none."""
    sides = (*names.ENDS, *names.VERDICTS, *names.ORDERED * (roles.expected == "edges"))
    found = [
        (a, b)
        for a, b, stem in roles.pairs(sides)
        if names.NODE.fullmatch(stem) and a in roles.free and b in roles.free
    ]
    found = [pair for pair in found if pair[0].holds_text] or found
    return list(found[0]) if len(found) == 1 else []


def _is_mostly_blank(column: Column) -> bool:
    """As flags and footnotes are."""
    return bool(2 * column.blanks.sum() > len(column.cells))


def _as_list(roles: Roles, sides: list[Column], count: Column | None) -> dict[str, Any]:
    """The remedy that gives these roles."""
    columns = dict(zip(("row", "column"), sides, strict=False)) | {"count": count}
    return {role: roles.name_of(column) for role, column in columns.items() if column}


def _label_columns(columns: list[Column]) -> list[Column]:
    """Those of text, without any that only repeats a constant or annotates each line."""
    texts = [column for column in columns if column.holds_text]
    varied = [column for column in texts if not (column.is_constant or _is_mostly_blank(column))]
    repeated = [column for column in varied if not column.is_unique]
    return next((group for group in (repeated, varied) if len(group) > 1), texts)


def is_list(roles: Roles) -> bool:
    """Whether each line holds a cell: two labels, and perhaps a count.

    It does if two columns can be the labels, and the header names them as ends, or what was asked
    for leaves them no other use, or their labels repeat as those of a long table do. Refuses what
    may as well be a list as something else.
    """
    free = _candidates(roles)
    count = count_column(roles)
    others = [column for column in free if column is not count]
    texts = _label_columns(others)
    numeric = [column for column in others if not column.holds_text]
    index_labels_rows = _is_indexed(roles) and not (texts and (count or roles.expected))
    if count and not (roles["count"] or roles.expected or _named_ends(roles)):
        _check_for_coded_sides(roles, others, count)
    if len(others) < 2 or index_labels_rows:
        return False
    if (ends := _named_ends(roles)) and _are_ends_of_list(roles, ends, free, numeric, count):
        _check_for_layers(roles, ends, count or next(iter(roles.named(names.AMOUNT)), None))
        return True
    if roles.expected == "edges":
        has_repeated_numbers = not (texts or free[0].is_unique)
        return len(others) == 2 or len(texts) > 1 or has_repeated_numbers
    two_beside_given_count = roles["count"] and len(others) == 2
    only_two_labels = roles.expected and len(free) == len(texts) == 2
    if two_beside_given_count or only_two_labels:
        return True
    number_is_third_and_last = len(free) == 3 and not free[2].holds_text
    if number_is_third_and_last and _is_plainly_long(roles, free, count):
        return True
    has_coded_side = len(numeric) <= 2 and len(texts) < 2 and (texts or len(others) == 2)
    if count and has_coded_side:
        sides = _by_content(others)
        return not any(side.is_unique for side in sides) and identify(sides)
    return _is_crossed(roles, texts, numeric, count)


def _are_ends_of_list(
    roles: Roles,
    ends: list[Column],
    free: list[Column],
    numeric: list[Column],
    count: Column | None,
) -> bool:
    """Whether columns named like "from" and "to" hold labels, and the other columns suit a list."""
    are_text = ends[0].holds_text
    has_row_labels = free[0].holds_text and free[0] not in ends
    hold_labels = are_text or (len(numeric) <= _MOST_BESIDE_ENDS and not has_row_labels)
    has_amounts = count or roles.named(names.AMOUNT)
    are_bare_numbers = not are_text and len(free) <= 2
    return bool(hold_labels and (has_amounts or are_bare_numbers or roles.expected))


def find_layers(roles: Roles) -> None:
    """A column called layer is one, in a list that has its counts and nothing else beside it."""
    options = roles.options
    named = [column for column in roles.free if column.key == "layer"]
    suits = roles.hints.may_have_layers and options.layout in (None, "long")
    others = [column for column in _candidates(roles) if column not in named]
    plain = len(others) + len(roles["count"]) == 3 and not (roles["row"] or roles["column"])
    if suits and plain and len(named) == 1 and not (roles["layer"] or roles["id"]):
        roles.assign("layer", *named * (count_column(roles) is not None))


def _check_for_layers(roles: Roles, ends: list[Column], count: Column | None) -> None:
    """The edges of a network add up over time, but the layers of a table may not."""
    further = [
        column for column in roles.free if column not in (*ends, count) and not column.is_unique
    ]
    further = [column for column in further if not column.is_constant]
    if count and further and roles.expected != "edges" and not identify(ends):
        raise _more_sides(roles, count, ends + further)


def _check_for_coded_sides(roles: Roles, others: list[Column], count: Column) -> None:
    """Refuse counts by three variables or more, of which some are coded in numbers."""
    sides = [column for column in others if not (column.is_unique or column.is_constant)]
    n_cells = math.prod(column.distinct for column in sides)
    is_crossed = len(sides) > 2 and n_cells <= 2 * len(count.cells) and identify(sides)
    if is_crossed and not all(column.holds_text for column in sides):
        raise _more_sides(roles, count, sides)


def _more_sides(roles: Roles, count: Column, sides: list[Column]) -> UnreadableFileError:
    return roles.doubt(
        f"{roles.show([count])} holds counts by {roles.show(sides)}, but a table has two sides. "
        f"{_SET_ROLES}, and the others are added up, unless they have the role `layer`; several "
        "columns can make one label. If each line is one case, set `layout` to 'records'.",
        [*sides, count],
        _as_list(roles, sides, count),
        _as_list(roles, sides, count) | {"layer": roles.names_of(sides[2:])},
        {"layout": "records", "count": roles.name_of(count)},
    )


def _is_plainly_long(roles: Roles, free: list[Column], count: Column | None) -> bool:
    """Whether three columns, of which the last holds numbers, are row, column and count."""
    first, second, last = free
    if count not in (None, last) or names.PERSON.fullmatch(last.name):
        return False
    lines = len(first.cells)
    if roles.frame.typed and not (count or (first.holds_text and identify([first, second]))):
        return False
    if second.holds_text:
        apart = not set(first.coded[0]) & set(second.coded[0])
        return not (first.distinct == lines > 2 * second.distinct and apart)
    # With numeric codes on the second side, a long table shows itself by repeating its labels.
    return 3 * first.distinct <= 2 * lines and second.distinct < lines


def _is_crossed(
    roles: Roles, texts: list[Column], numeric: list[Column], count: Column | None
) -> bool:
    """Whether each line is one combination of some labels, with numbers beside it."""
    if len(texts) < 2 or any(column.is_unique for column in texts):
        return False
    first = roles.free[0]
    varied = [
        column
        for column in numeric
        if not (_is_constant_above_total(column) or row_labels.numbers_the_lines(column))
    ]
    if count and (len(texts + varied) == 2 or identify(texts[:2])):
        return True
    if count:
        raise _more_sides(roles, count, texts + varied)
    if row_labels.levels_in(roles) and len(varied) > 1:
        return False
    has_ids = first.is_unique and (
        first.holds_text or (first.name and names.ID.fullmatch(first.name))
    )
    if has_ids:
        return False
    _check_for_matches(roles, texts, varied)
    if measure := _lone_measure(texts, varied):
        if len(texts + varied) > 3:
            _check_for_crossing(roles, [c for c in texts + varied if c is not measure], measure)
        elif not roles.expected and _recur(texts):
            return True  # Reading it as a list asks what the number is.
    if any(column.blanks.any() for column in texts):
        return False
    lines = len(roles.frame.lines)
    combinations = math.prod(column.distinct for column in texts)
    many = lines >= _FEWEST_CROSSED and (len(texts) == 2 or 2 * lines > combinations)
    if not (varied and identify(texts) and (many or 4 * lines > 3 * combinations)):
        return False
    if len(texts) == 2 and len(varied) == 1:
        return not names.PERSON.fullmatch(varied[0].name)
    wide = [{"id": roles.names_of(texts)}] * (len(varied) > 1)
    lists = [_as_list(roles, texts, column) for column in _likeliest_counts(varied)]
    raise roles.doubt(
        f"Each line is one combination of {roles.show(texts)}, with numbers in "
        f"{roles.show(varied)}. {_SET_ROLES} for a long table, `id` once for each column of "
        "labels for a wide one, or `layout` to 'records' if each line is one case.",
        texts + varied,
        *(wide + lists if sum(map(_may_be_counts, varied)) != 1 else lists + wide),
        {"layout": "records"},
    )


def _check_for_matches(roles: Roles, texts: list[Column], numeric: list[Column]) -> None:
    """Refuse two columns of the same names that never meet themselves, beside two numbers."""
    if roles.expected or len(texts) != 2 or len(numeric) != 2 or identify(texts):
        return
    (first_names, first), (second_names, second) = (column.coded for column in texts)
    shared = set(first_names) & set(second_names)
    if len(first) < _FEWEST_CROSSED or 2 * len(shared) <= len(first_names):
        return
    if (checks.positions(first_names, second_names)[first] == second).any():
        return
    sides = ("first", "second", "first_score", "second_score")
    as_matches = dict(zip(sides, roles.names_of(texts + numeric), strict=True))
    raise roles.doubt(
        f"Each line pairs two of the same names, in {roles.show(texts)}. If those played for the "
        f"scores in {roles.show(numeric)}, give the four {marked(sides)}. {_SET_ROLES} for a long "
        "table, or `layout` to 'records' if each line is one case.",
        texts + numeric,
        as_matches,
        *(_as_list(roles, texts, column) for column in numeric),
        {"layout": "records"},
    )


def _may_be_counts(column: Column) -> bool:
    is_label = row_labels.holds_years(column) or row_labels.holds_codes(column)
    return row_labels.is_whole(column) and not is_label


def _likeliest_counts(columns: list[Column]) -> list[Column]:
    return sorted(columns[:_MOST_BESIDE_ENDS], key=_may_be_counts, reverse=True)


def _is_constant_above_total(column: Column) -> bool:
    """A last line that is a total leaves it blank."""
    ends_blank = len(column.cells) > _FEWEST_CROSSED and not column.text(-1)
    return column.is_constant or bool(ends_blank and (column.cells[:-1] == column.cells[0]).all())


def _lone_measure(texts: list[Column], numeric: list[Column]) -> Column | None:
    """The one column of numbers that has far more values than any of the others."""
    if not numeric or len(numeric) > _MOST_BESIDE_ENDS or len(numeric[0].cells) < _FEWEST_CROSSED:
        return None
    *others, most = sorted(texts + numeric, key=lambda column: column.distinct)
    is_far = most.distinct > max(2 * others[-1].distinct, _FEWEST_CROSSED)
    return most if is_far and most in numeric else None


def _check_for_crossing(roles: Roles, labels: list[Column], count: Column) -> None:
    """Refuse a list that has a line for most combinations of some of its labels."""
    full = [column for column in labels if (column.kinds()[:-1] != BLANK).all()]  # But for a total.
    full.sort(key=lambda column: -column.distinct)
    for sides in (full[:k] for k in range(2, len(full) + 1)):
        if math.prod(column.distinct for column in sides) > 2 * len(count.cells):
            return
        if identify(sides):
            two = [column for column in labels if column in sides[:2]]
            raise _more_sides(roles, count, two + [c for c in labels if c not in two])


def _recur(labels: list[Column]) -> bool:
    """Whether their combinations come many times."""
    return bool(len(labels[0].cells) >= _MANY_TIMES * (codes_of(labels).max() + 1))


def _by_content(columns: list[Column]) -> list[Column]:
    """The two that are likeliest to hold labels."""
    texts = _label_columns(columns)
    plain = [
        column for column in columns if not (column.is_constant or names.TIME.fullmatch(column.key))
    ]
    return next((group for group in (texts, plain) if len(group) > 1), columns)[:2]


def settle(roles: Roles) -> None:
    """Give the roles `row`, `column` and `count`, where the options have not."""
    given = roles["row"] + roles["column"]
    free = _candidates(roles)
    layout = roles.options.layout
    if roles["row"] and roles["column"] and layout != "long":
        return  # With no count, each line counts once.
    count = None if layout == "pairs" else count_column(roles)
    others = [column for column in free if column is not count]
    if given:
        sides = _by_content(others)
        if len(_label_columns(others) or others) > 1 and not (roles["row"] and roles["column"]):
            raise UnreadableFileError(f"{_SET_ROLES}: one of row and column is not enough here.")
    else:
        in_order = len(others) == 3 and not (
            count or others[2].holds_text or roles.expected == "edges"
        )
        sides = _named_ends(roles) or (others[:2] if in_order else _by_content(others))
        if not _named_ends(roles) and len(_label_columns(others)) > 2 and not identify(sides):
            raise roles.doubt(
                f"Any two of {roles.show(_label_columns(others))} may be the labels. {_SET_ROLES}.",
                _label_columns(others),
                _as_list(roles, sides, count),
            )
    for role in ("row", "column"):
        if not roles[role] and not sides:
            raise UnreadableFileError(f"A list has two labels on each line. {_SET_ROLES}.")
        roles.assign(role, *(roles[role] or [sides.pop(0)]))
    if layout != "pairs" and (count := count or _only_amount(roles, free)):
        roles.assign("count", count)
    parts = {"rows": roles["row"], "columns": roles["column"], "counts": roles["count"]}
    if [column for columns in parts.values() for column in columns] != free and not given:
        told = (
            f"{roles.show(columns)} gives the {part}" for part, columns in parts.items() if columns
        )
        roles.note("columns_chosen", f"{', '.join(told)}.")


def _only_amount(roles: Roles, candidates: list[Column]) -> Column | None:
    """The one column left that can hold the counts, if any. Refuses a choice of several."""
    left = list(filter(set(roles.free).__contains__, candidates))
    sides = roles["row"] + roles["column"]
    named = [
        column for column in left if names.AMOUNT.fullmatch(column.key) and not column.holds_text
    ]
    numeric = [column for column in left if not column.holds_text and not column.blanks.all()]
    if len(candidates) > 3 or roles.expected == "edges":
        numeric = [
            column
            for column in numeric
            if not (names.TIME.fullmatch(column.key) or names.ID.fullmatch(column.name))
        ]
    may_be_counts = len(numeric) == 1 and identify(sides)
    numbering = [c for c in numeric if row_labels.numbers_the_lines(c) and not may_be_counts]
    numeric = [column for column in numeric if column not in numbering]
    found = named or [column for column in numeric if not column.is_constant] or numeric
    if len(found) > 1:
        once = {**_as_list(roles, sides, None), "layout": "pairs"}
        counted = [_as_list(roles, sides, column) for column in _likeliest_counts(found)]
        raise roles.doubt(
            f"The counts may be in {roles.show(found)}. {_SET_ROLES}, or only `row` and `column` "
            "if each line counts once.",
            found,
            *counted,
            once,
        )
    if found and not named:
        _check_for_measure(roles, found[0])
    if not found and roles.options.layout == "long":
        if len(left) == 1 and not (numbering or left[0].is_unique) and identify(sides):
            return left[0]
        roles.note("read_as_pairs", "No column holds counts, so each line was counted once.")
    return found[0] if found else None


def _check_for_measure(roles: Roles, number: Column) -> None:
    """Refuse the one number beside the labels, where it may as well be an age, a date or a key."""
    sides = roles["row"] + roles["column"]
    if not (reason := _why_no_count(roles, number, sides)):
        return
    name = roles.name_of(number)
    remedies = [{**_as_list(roles, sides, None), "ignore": [name]}, {"count": name}]
    advice = ""
    if _may_be_outcomes(number, sides):
        players = dict(zip(("first", "second"), roles.names_of(sides), strict=False))
        remedies.insert(0, players | {"outcome": name, "layout": "contests"})
        advice = " If it says who won, set `layout` to 'contests', and give it the role `outcome`."
    raise roles.doubt(
        f"{reason}, so {roles.show([number])} may not hold counts. Give it the role `count` to add "
        f"it up, or `ignore` to count each line once.{advice}",
        [number],
        *remedies,
    )


def _may_be_outcomes(number: Column, sides: list[Column]) -> bool:
    are_shares = np.isin(number.values, (0, 0.5, 1)).all()
    return bool(are_shares) and not set(sides[0].coded[0]).isdisjoint(sides[-1].coded[0])


def _why_no_count(roles: Roles, number: Column, sides: list[Column]) -> str | None:
    if number.is_constant:
        return None
    if roles.expected == "edges" or not roles.frame.named:
        is_key = number.values.min() >= _LEAST_KEY and row_labels.holds_codes(number)
        if is_key or row_labels.holds_years(number) or number.values.min() > _CLOCK:
            return "The numbers look like dates or keys"
    is_asked = roles.expected or roles.options.layout
    if not is_asked and 0.5 in number.values and _may_be_outcomes(number, sides):
        return "The numbers look like the results of contests"
    if len(number.cells) < _FEWEST_CROSSED or roles.expected == "edges":
        return None
    if roles.options.layout and not (number.is_unique and row_labels.is_whole(number)):
        return None
    further = [column for column in roles.free if column is not number and not column.is_unique]
    if _recur(sides + roles["layer"] + roles["time"] + further):
        return f"The same pairs of {roles.show(sides)} recur on many lines"
    return None
