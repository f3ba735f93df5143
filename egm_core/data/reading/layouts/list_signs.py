"""Whether each line of a frame holds a cell, and what may as well be a list as something else."""

import math
import re

from egm_core.data import checks
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, identify
from egm_core.data.reading.layouts import row_labels
from egm_core.data.reading.layouts.list_roles import (
    FEWEST_CROSSED,
    MOST_BESIDE_ENDS,
    SET_ROLES,
    as_list,
    candidate_columns,
    count_column,
    is_indexed,
    label_columns,
    likeliest_counts,
    may_be_counts,
    named_ends,
    pairs_recur,
    sides_by_content,
)
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK
from egm_core.schema.errors import UnreadableFileError, marked

_LINES_FOR_UNITS = 50
_WITH_A_UNIT = re.compile(r"[A-Z]{0,3}[$€£¥₹] ?\d[\d., ]*|\d[\d.,]*( ?[%$€£¥₹]| [A-Za-z]{1,6})")


def is_list(roles: Roles) -> bool:
    """Whether each line holds a cell: two labels, and perhaps a count.

    It does if two columns can be the labels, and the header names them as ends, or what was asked
    for leaves them no other use, or their labels repeat as those of a long table do. Refuses what
    may as well be a list as something else.
    """
    free = candidate_columns(roles)
    count = count_column(roles)
    if len(free) == 3 and not count:
        _check_for_units(roles, free[:2], free[2])
    others = [column for column in free if column is not count]
    texts = label_columns(others)
    numeric = [column for column in others if not column.holds_text]
    index_labels_rows = is_indexed(roles) and not (texts and (count or roles.expected))
    if count and not (roles["count"] or roles.expected or named_ends(roles)):
        _check_for_coded_sides(roles, others, count)
    if len(others) < 2 or index_labels_rows:
        return False
    if (ends := named_ends(roles)) and _are_ends_of_list(roles, ends, free, numeric, count):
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
        sides = sides_by_content(others)
        return not any(side.is_unique for side in sides) and identify(sides)
    return _is_crossed(roles, texts, numeric, count)


def _check_for_units(roles: Roles, sides: list[Column], amounts: Column) -> None:
    """Refuse a long table whose amounts are text, such as $1,200 or 5 kg."""
    texts = map(amounts.text, range(min(len(amounts.cells), _LINES_FOR_UNITS)))
    have_units = [bool(_WITH_A_UNIT.fullmatch(text)) for text in texts]
    if 2 * sum(have_units) <= len(have_units) or any(side.is_unique for side in sides):
        return
    if identify(sides):
        raise roles.doubt(
            f"{roles.show([amounts])} holds amounts with a unit or a currency sign. Save them as "
            "plain numbers, or give it the role `ignore` to count each line once. If each line is "
            "one case, set `layout` to 'records'.",
            [amounts],
            as_list(roles, sides, None) | {"ignore": [roles.name_of(amounts)]},
            {"layout": "records"},
            line=have_units.index(True),
        )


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
    hold_labels = are_text or (len(numeric) <= MOST_BESIDE_ENDS and not has_row_labels)
    has_amounts = count or roles.named(names.AMOUNT)
    are_bare_numbers = not are_text and len(free) <= 2
    return bool(hold_labels and (has_amounts or are_bare_numbers or roles.expected))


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
        f"{SET_ROLES}, and the others are added up, unless they have the role `layer`; several "
        "columns can make one label. If each line is one case, set `layout` to 'records'.",
        [*sides, count],
        as_list(roles, sides, count),
        as_list(roles, sides, count) | {"layer": roles.names_of(sides[2:])},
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
        elif not roles.expected and pairs_recur(texts):
            return True  # Reading it as a list asks what the number is.
    if any(column.blanks.any() for column in texts):
        return False
    lines = len(roles.frame.lines)
    combinations = math.prod(column.distinct for column in texts)
    many = lines >= FEWEST_CROSSED and (len(texts) == 2 or 2 * lines > combinations)
    if not (varied and identify(texts) and (many or 4 * lines > 3 * combinations)):
        return False
    if len(texts) == 2 and len(varied) == 1:
        return not names.PERSON.fullmatch(varied[0].name)
    wide = [{"id": roles.names_of(texts)}] * (len(varied) > 1)
    lists = [as_list(roles, texts, column) for column in likeliest_counts(varied)]
    raise roles.doubt(
        f"Each line is one combination of {roles.show(texts)}, with numbers in "
        f"{roles.show(varied)}. {SET_ROLES} for a long table, `id` once for each column of "
        "labels for a wide one, or `layout` to 'records' if each line is one case.",
        texts + varied,
        *(wide + lists if sum(map(may_be_counts, varied)) != 1 else lists + wide),
        {"layout": "records"},
    )


def _check_for_matches(roles: Roles, texts: list[Column], numeric: list[Column]) -> None:
    """Refuse two columns of the same names that never meet themselves, beside two numbers."""
    if roles.expected or len(texts) != 2 or len(numeric) != 2 or identify(texts):
        return
    (first_names, first), (second_names, second) = (column.coded for column in texts)
    shared = set(first_names) & set(second_names)
    if len(first) < FEWEST_CROSSED or 2 * len(shared) <= len(first_names):
        return
    if (checks.positions(first_names, second_names)[first] == second).any():
        return
    sides = ("first", "second", "first_score", "second_score")
    as_matches = dict(zip(sides, roles.names_of(texts + numeric), strict=True))
    raise roles.doubt(
        f"Each line pairs two of the same names, in {roles.show(texts)}. If those played for the "
        f"scores in {roles.show(numeric)}, give the four {marked(sides)}. {SET_ROLES} for a long "
        "table, or `layout` to 'records' if each line is one case.",
        texts + numeric,
        as_matches,
        *(as_list(roles, texts, column) for column in numeric),
        {"layout": "records"},
    )


def _is_constant_above_total(column: Column) -> bool:
    """A last line that is a total leaves it blank."""
    ends_blank = len(column.cells) > FEWEST_CROSSED and not column.text(-1)
    return column.is_constant or bool(ends_blank and (column.cells[:-1] == column.cells[0]).all())


def _lone_measure(texts: list[Column], numeric: list[Column]) -> Column | None:
    """The one column of numbers that has far more values than any of the others."""
    if not numeric or len(numeric) > MOST_BESIDE_ENDS or len(numeric[0].cells) < FEWEST_CROSSED:
        return None
    *others, most = sorted(texts + numeric, key=lambda column: column.distinct)
    is_far = most.distinct > max(2 * others[-1].distinct, FEWEST_CROSSED)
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
