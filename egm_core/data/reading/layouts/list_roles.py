"""Which columns of a list hold its labels and its counts."""

from typing import Any

import numpy as np

from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, codes_of, identify
from egm_core.data.reading.layouts import row_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.schema.errors import UnreadableFileError

MOST_BESIDE_ENDS = 8  # Among more numbers, "from" and "to" are words of a wide table.
FEWEST_CROSSED = 8  # Fewer cases may all differ by chance.
_MANY_TIMES = 2  # On average, for the lines of a pair.
_CLOCK = 1e8  # Seconds since 1970.
_LEAST_KEY = 1e5  # Weights of edges are seldom all so large, and within one order of magnitude.
SET_ROLES = "Set the roles `row`, `column` and `count`"


def count_column(roles: Roles) -> Column | None:
    """The one that is named like counts. Beside other letters, n is a letter or a compass point."""
    if roles["count"]:
        return roles["count"][0]
    letters = sum(len(column.key) == 1 and not column.holds_text for column in roles.free) > 1
    named = [column for column in roles.named(names.COUNT) if not (letters and column.key == "n")]
    return named[0] if len(named) == 1 and not named[0].holds_text else None


def is_indexed(roles: Roles) -> bool:
    """Whether a frame's index has a label for each line, and so is neither side of a list."""
    first = roles.frame.columns[0]
    return roles.frame.levels == 1 and first in roles.free[:1] and first.is_unique


def candidate_columns(roles: Roles) -> list[Column]:
    """For the labels and the count."""
    free = roles.free
    if is_indexed(roles) and len(free) + len(roles["count"]) > 2:
        return free[1:]
    if len(free) + len(roles["count"]) > 3 and row_labels.numbers_the_lines(free[0]):
        repeated = sum(not column.is_unique for column in free[1:3]) == 2
        if repeated and (not free[0].name or count_column(roles) or named_ends(roles)):
            return free[1:]
    return free


def named_ends(roles: Roles) -> list[Column]:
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


def as_list(roles: Roles, sides: list[Column], count: Column | None) -> dict[str, Any]:
    """The remedy that gives these roles."""
    columns = dict(zip(("row", "column"), sides, strict=False)) | {"count": count}
    return {role: roles.name_of(column) for role, column in columns.items() if column}


def label_columns(columns: list[Column]) -> list[Column]:
    """Those of text, without any that only repeats a constant or annotates each line."""
    texts = [column for column in columns if column.holds_text]
    varied = [column for column in texts if not (column.is_constant or _is_mostly_blank(column))]
    repeated = [column for column in varied if not column.is_unique]
    return next((group for group in (repeated, varied) if len(group) > 1), texts)


def find_layers(roles: Roles) -> None:
    """A column called layer is one, in a list that has its counts and nothing else beside it."""
    options = roles.options
    named = [column for column in roles.free if column.key == "layer"]
    suits = roles.hints.may_have_layers and options.layout in (None, "long")
    others = [column for column in candidate_columns(roles) if column not in named]
    plain = len(others) + len(roles["count"]) == 3 and not (roles["row"] or roles["column"])
    if suits and plain and len(named) == 1 and not (roles["layer"] or roles["id"]):
        roles.assign("layer", *named * (count_column(roles) is not None))


def may_be_counts(column: Column) -> bool:
    is_label = row_labels.holds_years(column) or row_labels.holds_codes(column)
    return row_labels.is_whole(column) and not is_label


def likeliest_counts(columns: list[Column]) -> list[Column]:
    return sorted(columns[:MOST_BESIDE_ENDS], key=may_be_counts, reverse=True)


def pairs_recur(labels: list[Column]) -> bool:
    """Whether their combinations come many times."""
    return bool(len(labels[0].cells) >= _MANY_TIMES * (codes_of(labels).max() + 1))


def sides_by_content(columns: list[Column]) -> list[Column]:
    """The two that are likeliest to hold labels."""
    texts = label_columns(columns)
    plain = [
        column for column in columns if not (column.is_constant or names.TIME.fullmatch(column.key))
    ]
    return next((group for group in (texts, plain) if len(group) > 1), columns)[:2]


def settle(roles: Roles) -> None:
    """Give the roles `row`, `column` and `count`, where the options have not."""
    given = roles["row"] + roles["column"]
    free = candidate_columns(roles)
    layout = roles.options.layout
    if roles["row"] and roles["column"] and layout != "long":
        return  # With no count, each line counts once.
    count = None if layout == "pairs" else count_column(roles)
    others = [column for column in free if column is not count]
    if given:
        sides = sides_by_content(others)
        if len(label_columns(others) or others) > 1 and not (roles["row"] and roles["column"]):
            raise UnreadableFileError(f"{SET_ROLES}: one of row and column is not enough here.")
    else:
        in_order = len(others) == 3 and not (
            count or others[2].holds_text or roles.expected == "edges"
        )
        sides = named_ends(roles) or (others[:2] if in_order else sides_by_content(others))
        if not named_ends(roles) and len(label_columns(others)) > 2 and not identify(sides):
            raise roles.doubt(
                f"Any two of {roles.show(label_columns(others))} may be the labels. {SET_ROLES}.",
                label_columns(others),
                as_list(roles, sides, count),
            )
    for role in ("row", "column"):
        if not roles[role] and not sides:
            raise UnreadableFileError(f"A list has two labels on each line. {SET_ROLES}.")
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
        once = {**as_list(roles, sides, None), "layout": "pairs"}
        counted = [as_list(roles, sides, column) for column in likeliest_counts(found)]
        raise roles.doubt(
            f"The counts may be in {roles.show(found)}. {SET_ROLES}, or only `row` and `column` "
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
    remedies = [{**as_list(roles, sides, None), "ignore": [name]}, {"count": name}]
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
    if len(number.cells) < FEWEST_CROSSED or roles.expected == "edges":
        return None
    if roles.options.layout and not (number.is_unique and row_labels.is_whole(number)):
        return None
    further = [column for column in roles.free if column is not number and not column.is_unique]
    if pairs_recur(sides + roles["layer"] + roles["time"] + further):
        return f"The same pairs of {roles.show(sides)} recur on many lines"
    return None
