"""Columns that are unlike their neighbours, and so are not counts, answers or scores."""

from collections.abc import Container, Mapping, Sequence
from itertools import compress, groupby

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import records
from egm_core.data.reading import names
from egm_core.data.reading.frame import SAMPLE_LINES, Column
from egm_core.data.reading.layouts import lineages, row_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.summaries import Lines, fractions_among_whole
from egm_core.schema import limits

MOST_CODES = 12  # A scale seldom has more values, or larger ones.
_FAR = 3  # Times what is usual among the neighbours.
_FEWEST_DIFFERENT = 6  # Fewer answers may nearly all differ by chance.
_FEWEST_NAMED = 12  # And fewer lines may all differ.
_YEARS = 1800, 2100
_FRACTIONS = "holds fractions, as a `case_weight` does and the other columns do not"


def _usual(amounts: Sequence[float]) -> float:
    """The lower median, so that up to half of the columns may be strangers."""
    return sorted(amounts)[(len(amounts) - 1) // 2]


def _question(roles: Roles, reasons: Mapping[Column, str], layout: str, data: str) -> None:
    """Refuse them all at once. A user who has set the layout is only told."""
    if not reasons:
        return
    columns = [column for column in roles.frame.columns if column in reasons]
    told = " ".join(
        f"{roles.show([c for c in columns if reasons[c] == reason], 30)} {reason}."
        for reason in dict.fromkeys(reasons.values())
    )
    if roles.options.layout:
        roles.note("odd_columns", f"{told} That was read as {data}, because `layout` is set.")
        return
    called = roles.names_of(columns)
    remedies: list[dict[str, object]] = [{"ignore": called}, {"covariates": called}]
    if list(reasons.values()) == [_FRACTIONS]:
        remedies.append({"case_weight": called[0]})
    remedies.append({"layout": layout})
    raise roles.doubt(
        f"{told} Give each that does not hold {data} the role `ignore`, `covariates` or "
        f"`id`. If any does, set `layout` to {layout!r}.",
        columns,
        *remedies,
    )


def check_counts(roles: Roles, by_column: Lines) -> None:
    """`by_column` has the values of the free columns of a wide table."""
    columns = roles.free
    reasons = dict.fromkeys(_apart_from_counts(roles), "stands apart from the counts")
    tops = by_column.values.max(axis=1)
    large = (tops >= _YEARS[0] / 2).sum()
    for column, top in zip(columns, tops, strict=True):
        may_be_years = _YEARS[0] <= top <= _YEARS[1] and (column.values >= _YEARS[0]).all()
        if may_be_years and (column.key == "year" or large == 1 < len(column.cells) - 2):
            reasons[column] = "holds years"
    if roles["id"] and len(columns) > 2:
        numbering = [c for c in columns if c.name and c.key != "id" and _is_serial(c)]
        reasons |= dict.fromkeys(numbering * (len(numbering) < 3), "numbers the lines")
    odd = list(compress(columns, fractions_among_whole(by_column)))
    reasons |= dict.fromkeys(odd, _FRACTIONS)
    placed = [c for c in roles.named(names.PLACE) if row_labels.has_fractions(c.values)]
    _question(roles, reasons | dict.fromkeys(placed, "holds coordinates"), "wide", "counts")


def _is_serial(column: Column) -> bool:
    """Among counts of words, "name" and "case" are words."""
    is_word = names.ID.fullmatch(column.name) and not column.key.endswith("id")
    return not is_word and row_labels.numbers_the_lines(column)


def _apart_from_counts(roles: Roles) -> list[Column]:
    """Text parts the numbers into runs, of which the longest holds the counts."""
    free = set(roles.free)
    labels = roles["id"] + roles["time"]
    columns = [c for c in roles.frame.columns if c in free or (c.holds_text and c not in labels)]
    runs = [list(run) for is_free, run in groupby(columns, free.__contains__) if is_free]
    counts = max(runs, key=len, default=[])
    if len(counts) > 2 and lineages.are_lineages([column.name for column in counts]):
        last = max(k for k, column in enumerate(counts) if lineages.is_lineage(column.name))
        counts = counts[: last + 1]
    stems = {column.stem for column in counts}  # Sample12 goes with Sample1, wherever it stands.
    return [column for column in roles.free if column.stem not in stems]


def skip_names(roles: Roles, count: Column | None) -> None:
    """Among answers that recur, a column whose values all differ names the lines.

    `count` is one that may say how many cases each stands for.
    """
    free = [column for column in roles.free if column is not count]
    lines = len(roles.frame.lines)
    if lines < _FEWEST_NAMED or roles.options.row_labels is False:
        return
    different = [c for c in free if c.is_unique and (c.holds_text or row_labels.is_whole(c))]
    if not different or (roles.options.layout and roles["id"]):
        return
    numbers = [len(np.unique(column.cells[:SAMPLE_LINES])) for column in free]
    if 2 * min(numbers) > min(lines, SAMPLE_LINES):
        return
    if not (roles["id"] or roles["time"]):
        roles.assign("id", different.pop(0))
        roles.note("columns_chosen", f"{roles.show(roles['id'])} gives the row labels.")
    if not roles.options.layout:
        roles.skip([column for column in different if column.holds_text])


def check_lengths(roles: Roles, coded: Mapping[Column, records.Coded]) -> None:
    """An answer becomes part of a label."""
    if wordy := [
        column
        for column, (texts, _) in coded.items()
        if len(column.name) + 1 + max(map(len, texts), default=0) > limits.MAX_LABEL_LENGTH
    ]:
        raise roles.doubt(
            f"{roles.show(wordy, 30)} holds text that, with its name, is longer than "
            f"{limits.MAX_LABEL_LENGTH:,} characters. Give it the role `ignore`.",
            wordy,
            {"ignore": roles.names_of(wordy)},
        )


def check_answers(
    roles: Roles, coded: Mapping[Column, records.Coded], numeric: Sequence[Column]
) -> None:
    """A column whose range or number of values is far from its neighbours' is not one of them."""
    answered = {column: own for column, own in coded.items() if own[0]}
    values = {c: np.array(answered[c][0], dtype=float) for c in numeric if c in answered}
    but_halves = not roles.hints.has_answers  # Those may be ties.
    odd = [c for c, own in values.items() if row_labels.has_fractions(own, but_halves=but_halves)]
    reasons = {}
    if roles.hints.has_answers and len(answered) > 1:
        reasons = _with_many_values(answered, values) | _with_large_values(roles, values)
    # With no family, these may be measurements that are to tell classes apart.
    if (2 if roles.hints.has_answers else 4) * len(odd) <= len(answered):
        reasons |= dict.fromkeys(odd, _FRACTIONS)
    _question(roles, reasons, "records", "scores" if roles.hints.has_scores else "answers")


def _with_many_values(
    answered: Mapping[Column, records.Coded], numeric: Container[Column]
) -> dict[Column, str]:
    """Words may be more than numbers, as countries are, unless nearly each is given once."""
    usual = _usual([len(texts) for texts, _ in answered.values()])
    found = []
    for column, (texts, which) in answered.items():
        most = max(MOST_CODES, _FAR * usual) * (1 if column in numeric else 2)
        nearly_all = max(_FEWEST_DIFFERENT, 2 * usual + 1, 0.75 * (which >= 0).sum())
        if len(texts) > most or len(texts) >= nearly_all:
            found.append(column)
    return dict.fromkeys(found, "has many more values than the other columns")


def _with_large_values(roles: Roles, values: Mapping[Column, Floats]) -> dict[Column, str]:
    """`values` are each one's distinct numbers, in order. One large answer may be only a code."""
    top = _usual([float(own[-1]) for own in values.values()] or [0])
    found = []
    for column, own in values.items():
        size = own[-1] if roles.hints.has_scores else own[len(own) // 2]
        is_above_all = own[0] > 2 * max(top, 2) and (roles.hints.has_scores or len(own) > 1)
        if size > max(MOST_CODES, (_FAR + roles.hints.has_scores) * top) or is_above_all:
            found.append(column)
    return dict.fromkeys(found, "holds much larger numbers than the other columns")
