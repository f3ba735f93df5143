"""Which columns label the rows of a wide table or of records."""

from itertools import takewhile

import numpy as np

from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, identify, joined
from egm_core.data.reading.layouts import outline
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK, TEXT
from egm_core.schema.errors import UnreadableFileError

_LARGEST_CODE = 10  # Answers are seldom coded with larger numbers.
_YEARS = 1800, 2100
_LEAST_CODE = 1_000
_CODES_SPAN = 20  # The largest over the least, which may have lost a leading zero.
_FEWEST_SERIAL = 12  # Fewer counts may be all of a range of numbers by chance.
_FEWEST_IN_A_RUN = 5  # Fewer counts in a frame may go up by one by chance.


def has_fractions(values: np.ndarray, *, but_halves: bool = False) -> bool:
    fractions = np.abs(np.modf(values)[0])
    return bool(((fractions > 0) & ~(but_halves & (fractions == 0.5))).any())


def is_whole(column: Column) -> bool:
    """Whether it holds whole numbers, but for gaps and a few words."""
    return not (column.holds_text or has_fractions(column.values))


def numbers_the_lines(column: Column) -> bool:
    """As R, pandas and databases do: it is named so, or its values are 1, 2, 3 or the like."""
    if column.holds_text or not column.is_unique:
        return False
    if names.ID.fullmatch(column.name):
        return True
    values = column.values
    is_in_order = (
        len(values) >= _FEWEST_IN_A_RUN and values[0] <= 1 and (np.diff(values) == 1).all()
    )
    is_a_range = len(values) >= _FEWEST_SERIAL and np.ptp(values) == len(values) - 1
    return bool(is_in_order or is_a_range) and is_whole(column)


def holds_years(column: Column) -> bool:
    values = column.values
    return bool(((values >= _YEARS[0]) & (values <= _YEARS[1])).all())


def holds_codes(column: Column) -> bool:
    """Long whole numbers of about one length, as postcodes, keys and a clock's readings are."""
    values = column.values
    is_long = len(values) >= _FEWEST_IN_A_RUN and values.min() >= _LEAST_CODE
    return bool(is_long and values.max() < _CODES_SPAN * values.min()) and is_whole(column)


def levels_in(roles: Roles) -> list[Column]:
    """The first columns, where the source or their totals show that they label the rows."""
    frame = roles.frame
    free = roles.free
    if frame.levels:
        known = [column for column in frame.columns[: frame.levels] if column in free]
        return known if not frame.typed or (known and identify(known)) else []
    texts = list(takewhile(lambda column: column.holds_text, free))
    if not 2 <= len(texts) < len(free) or texts[0].is_unique or not identify(texts):
        return []
    shown = frame.is_pivot or frame.is_merged or not any(column.name for column in texts)
    return texts if shown or outline.total_lines(texts).any() else []


def _by_name_or_text(roles: Roles) -> list[Column]:
    """What both layouts would take for the labels."""
    if roles["id"] or roles.options.row_labels is False or not (free := roles.free):
        return roles["id"]
    if levels := levels_in(roles):
        return levels
    if roles.options.row_labels:
        return free[:1]
    texts = [column for column in free if column.holds_text]
    different = [c for c in texts if c.is_unique and not _is_like_others(roles, c)]
    if different[:1] == free[:1]:
        return free[:1]
    labels = [column for column in different if not column.blanks.any()]
    if numbers_the_lines(free[0]) and (free[0].name or not roles.frame.typed):
        # Numbers label the lines well enough, unless names follow them.
        return labels if texts == labels == free[1:2] and len(free) > 3 else free[:1]
    named = [column for column in labels if column.name and names.ID.fullmatch(column.name)]
    if len(named) == 1:
        return named
    alone = len(texts) == 1 and len(free) > 2 and len(roles.frame.lines) > 1
    if alone and labels and not evenly_spaced(free[0]):
        return labels
    # Among counts of words, "id" and "name" are words.
    if roles.expected == "records" or roles.options.layout == "records" or texts:
        return [
            column for column in free if names.PERSON.fullmatch(column.name) and column.is_unique
        ][:1]
    return []


def _steps(column: Column) -> np.ndarray:
    """From each whole number to the next. Words, such as a total's label, are passed over."""
    values = column.values[column.kinds() != TEXT]
    whole = np.isfinite(values).all() and (np.floor(values) == values).all()
    return np.diff(values) if whole else np.array([np.nan])


def evenly_spaced(column: Column) -> bool:
    """As years and codes are, and counts are not."""
    steps = _steps(column)
    return len(steps) > 1 and bool((steps == steps[0]).all()) and steps[0] != 0


def leaves_answers(roles: Roles) -> bool:
    """Whether the columns beside the labels are answers, and not counts with an annotation."""
    labels = _by_name_or_text(roles) or roles.free[:1]
    rest = [column for column in roles.free if column not in labels]
    texts = [column for column in rest if column.holds_text]
    numeric = [column for column in rest if not column.holds_text]
    if roles.frame.typed and labels and labels[0].holds_text and not labels[0].is_unique:
        texts = texts if len(labels) > 1 else labels + texts
    if not texts:
        return False
    counts = len(numeric) > 1 and all(holds_words(c) or c.is_unique for c in texts)
    if counts and (roles.expected or all(map(_says_nothing, texts))) and _by_name_or_text(roles):
        roles.assign("id", *_by_name_or_text(roles))
        roles.skip(texts)
        return False
    if _look_like_counts(numeric, len(texts)):
        return False
    if 2 * len(texts) < len(numeric):
        roles.note(
            "read_as_records",
            f"{roles.show(texts)} holds text, so each line was read as a case and its numbers as "
            "answers. If they are counts, give it the role `ignore`.",
        )
    return True


def holds_words(column: Column) -> bool:
    """A column of dashes may be one of zeros."""
    return any(map(str.isalnum, "".join(column.coded[0][:10])))


def _says_nothing(column: Column) -> bool:
    """As a variable, that is: all of its lines agree, or none do."""
    return len(column.cells) > 3 and (column.is_constant or column.is_unique)


def _look_like_counts(columns: list[Column], n_texts: int) -> bool:
    """Whether they are most of the columns, and hold whole numbers beyond a scale's codes."""
    values = [c.values for c in columns if not (has_fractions(c.values) or (c.values < 0).any())]
    n_measures = len(columns) - len(values)
    if len(values) < max(n_texts, 2) or (n_measures and len(values) < max(n_measures, 3)):
        return False
    if len(values) == max(n_texts, 2):
        return all((own > _LARGEST_CODE).any() for own in values)
    if len(values) > 2 * n_texts and len(values[0]) < _FEWEST_SERIAL:
        return True  # The lines are too few to show a scale.
    n_large = sum((own > (1 if 0 in own else _LARGEST_CODE)).any() for own in values)
    return bool(2 * n_large >= len(values))


def settle(roles: Roles, layout: str) -> None:
    """Give the role of id, if any column has it."""
    if roles["id"]:
        return
    labels = _by_name_or_text(roles)
    free = roles.free
    if not labels and free and roles.options.row_labels is None:
        first = _labels_counts if layout == "wide" else _labels_cases
        labels = free[:1] if first(roles, free[0]) else []
    roles.assign("id", *labels)
    if labels and labels[0] is not free[0]:
        roles.note("columns_chosen", f"{roles.show(labels)} gives the row labels.")
        roles.skip(free[:1] if numbers_the_lines(free[0]) else [])


def _labels_counts(roles: Roles, first: Column) -> bool:
    """Whether the first column of a wide table holds labels. Refuses if it cannot tell."""
    frame = roles.frame
    kinds = first.kinds()
    if first.holds_text or 2 * (kinds == TEXT).sum() >= len(kinds):
        return True
    if frame.typed:
        return frame.named and len(kinds) >= _FEWEST_IN_A_RUN and bool((_steps(first) == 1).all())
    if (kinds == BLANK).all():
        raise UnreadableFileError(
            "The first column is empty. Fill in the row labels, or remove the column."
        )
    square = (
        roles.expected in ("edges", "contests")
        and len(roles.free) == len(kinds)
        and bool(first.name)
    )
    if (square or not frame.named) and (kinds != TEXT).all():
        return False
    matched = {column.name for column in roles.free[1:]} == set(first.coded[0])
    if frame.named and (not first.name or frame.is_pivot or matched or (_steps(first) == 1).all()):
        return True
    raise _labels_or_data(roles, first, "counts")


def _labels_or_data(roles: Roles, first: Column, data: str) -> UnreadableFileError:
    return roles.doubt(
        f"The first column may hold row labels or {data}. Set `row_labels` to true or false.",
        [first],
        *({"row_labels": choice} for choice in (first.is_unique, not first.is_unique)),
    )


def _labels_cases(roles: Roles, first: Column) -> bool:
    """Whether the first column of records holds labels."""
    if not first.is_unique:  # An id that repeats is then refused, and not taken for an answer.
        return bool(names.PERSON.fullmatch(first.name)) and 2 * first.distinct > len(first.cells)
    if roles.frame.typed:
        return False
    if _is_like_others(roles, first):
        counts_from_one = (_steps(first) == 1).all() and first.text(0) == "1"
        if counts_from_one or (first.distinct > _FEWEST_IN_A_RUN and not _recurs(roles, first)):
            raise _labels_or_data(roles, first, "answers")
        return False
    return bool((first.kinds() == TEXT).any() or (_steps(first) > 0).all())


def _is_like_others(roles: Roles, column: Column) -> bool:
    """Whether a few values that all differ may be answers, since other columns have them too."""
    is_records = roles.expected == "records" or roles.options.layout == "records"
    if not is_records or len(column.cells) >= _FEWEST_SERIAL or names.ID.fullmatch(column.name):
        return False
    others = [other for other in roles.free if other is not column]
    is_in_series = column.key != column.stem != "" and column.stem in {c.stem for c in others}
    is_of_their_kind = any(other.holds_text == column.holds_text for other in others)
    if is_in_series and is_of_their_kind and roles.frame.named:  # As q1 beside q2.
        return True
    if column.holds_text:
        return _recurs(roles, column)
    tops = [np.fmax.reduce(other.values) for other in others if not other.holds_text]
    top = np.fmax.reduce([0, *tops])
    is_number = TEXT not in column.kinds() and len(column.cells) <= _FEWEST_IN_A_RUN
    return bool(
        is_number and top > 1 and np.fmax.reduce(column.values) <= min(top + 2, _LARGEST_CODE)
    )


def _recurs(roles: Roles, column: Column) -> bool:
    """Whether another column has one of its values."""
    others = {label for other in roles.free if other is not column for label in other.coded[0]}
    return not others.isdisjoint(filter(None, column.coded[0]))


def labels_of(roles: Roles) -> Labels:
    levels = roles["id"]
    frame = roles.frame
    roles.chosen["row_labels"] = bool(levels)
    if not levels:
        numbered = frame.row_numbers and frame.row_numbers.is_unique
        given = frame.row_numbers.coded[0] if frame.row_numbers and numbered else None
        return checks.one_label_each(given, len(frame.lines), "rows")
    # SPSS gives the variable's name a column of its own.
    varied = [column for column in levels if column.name or not column.is_constant] or levels
    labels, which = joined(varied)
    if len(labels) < len(which):
        line = int((which != np.arange(len(which))).argmax())
        further = [c for c in roles.free if c.holds_text and identify([*levels, c])][:1]
        raise roles.doubt(
            f"{frame.place(line)} has a duplicate of the row label {labels[which[line]][:100]!r}. "
            "Rename it, or give the role `id` to the columns that tell the rows apart.",
            levels,
            *({"id": roles.names_of([*levels, column])} for column in further),
            line=line,
        )
    return checks.unique_labels(labels, "rows")
