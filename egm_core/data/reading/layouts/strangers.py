"""Columns that are unlike their neighbours, and so are not counts, answers or scores."""

from collections.abc import Container, Mapping, Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import records
from egm_core.data.reading import names
from egm_core.data.reading.frame import SAMPLE_LINES, Column
from egm_core.data.reading.layouts import lineages, row_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.timing import holds_dates
from egm_core.data.reading.summaries.derived import fractions_among_whole
from egm_core.data.reading.summaries.lines import Lines
from egm_core.schema import limits
from egm_core.schema.errors import UnreadableFileError

MOST_CODES = 12  # A scale seldom has more values, or larger ones.
_FAR = 3  # Times what is usual among the neighbours.
_VAST = 1_000  # Times all the other counts of any line.
_CORRELATED = 0.5
_FEWEST_DIFFERENT = 6  # Fewer answers may nearly all differ by chance.
_FEWEST_NAMED = 12  # And fewer lines may all differ.
_FEWEST_FOR_A_RANGE = 30  # Among fewer cases, none may have an item's lowest score.
_HIGHEST_SCORE = 5  # Partial credit seldom goes further beside items that are right or wrong.
_LARGER = "holds much larger numbers than the other columns"
_FRACTIONS = "holds fractions, as a `case_weight` does and the other columns do not"


def _usual(amounts: Sequence[float]) -> float:
    """The lower median, so that up to half of the columns may be strangers."""
    return sorted(amounts)[(len(amounts) - 1) // 2]


def _refusal(
    roles: Roles, reasons: Mapping[Column, str], advice: str, *further: dict[str, Any]
) -> UnreadableFileError:
    """Of them all at once. `advice` and the `further` remedies are for those that are data."""
    columns = [column for column in roles.frame.columns if column in reasons]
    called = roles.names_of(columns)
    return roles.doubt(
        f"{_told(roles, reasons)} Give each that is not data the role `ignore`, `covariates` or "
        f"`id`. {advice}",
        columns,
        *({"ignore": called}, {"covariates": called}, *further),
    )


def _told(roles: Roles, reasons: Mapping[Column, str]) -> str:
    sentences = []
    for reason in dict.fromkeys(reasons.values()):
        columns = [column for column in roles.frame.columns if reasons.get(column) == reason]
        lead = "Each of " if len(columns) > 1 else ""
        sentences.append(f"{lead}{roles.show(columns, 30)} {reason}.")
    return " ".join(sentences)


def _question(roles: Roles, reasons: Mapping[Column, str], layout: str, data: str) -> None:
    """A user who has set the layout is only told."""
    if reasons and roles.options.layout:
        message = f"{_told(roles, reasons)} That was read as {data}, because `layout` is set."
        roles.note("odd_columns", message)
    elif reasons:
        is_weight = list(reasons.values()) == [_FRACTIONS]
        weights = [{"case_weight": roles.name_of(column)} for column in reasons if is_weight]
        advice = f"If any holds {data}, set `layout` to {layout!r}."
        raise _refusal(roles, reasons, advice, *weights, {"layout": layout})


def refuse_text(roles: Roles, examples: Mapping[Column, str]) -> None:
    """Columns of text among counts or scores, each with one of its words."""
    if not 0 < len(examples) < len(roles.free):
        return
    reason = f"holds text, such as {next(iter(examples.values()))[:40]!r}, among numbers"
    reasons = dict.fromkeys(examples, reason)
    if not roles.hints.has_scores:
        advice = "If each line is one case's answers, set `layout` to 'records'."
        raise _refusal(roles, reasons, advice, {"layout": "records"})
    advice = "It may also be a `group`. If the answers are words, list them in `answer_order`."
    if skipped := [column for column in roles["ignore"] if column not in roles.given("ignore")]:
        advice += f" {roles.show(skipped, 30)} would not be read."
    raise _refusal(roles, reasons, advice, {"group": roles.names_of(list(examples))})


def check_counts(roles: Roles, by_column: Lines) -> None:
    """`by_column` has the values of the free columns of a wide table."""
    columns = roles.free
    reasons = dict.fromkeys(_apart_from_counts(roles), "stands apart from the counts")
    reasons |= _above_the_rest(columns, by_column)
    if roles["id"] and len(columns) > 2:
        numbering = [c for c in columns if c.name and c.key != "id" and _is_serial(c)]
        reasons |= dict.fromkeys(numbering * (len(numbering) < 3), "numbers the lines")
    reasons |= dict.fromkeys(compress(columns, fractions_among_whole(by_column)), _FRACTIONS)
    for column in roles.named(names.WHEN_OR_WHERE):
        if row_labels.holds_years(column) or row_labels.has_fractions(column.values):
            reasons[column] = "holds years or coordinates"
    _question(roles, reasons, "wide", "counts")


def _above_the_rest(columns: list[Column], by_column: Lines) -> dict[Column, str]:
    """Those whose least value is above all the others', if they are codes or those are a scale.

    Without either, they may be the counts of something common.
    """
    tops = by_column.values.max(axis=1)
    lows = by_column.values.min(axis=1, where=~by_column.gaps, initial=np.inf)
    is_above = (lows > _usual(tops.tolist())) & (lows < np.inf)
    others = tops[~is_above]
    n_lines = len(columns[0].cells)
    if n_lines < 3 or not is_above.any():
        return {}
    top = others.max()
    is_scale = top <= MOST_CODES and 2 * (others == top).sum() > max(len(others), 4)
    sizes = by_column.values.sum(axis=0, where=~is_above[:, None])
    found = {}
    for column, low in zip(compress(columns, is_above), lows[is_above], strict=True):
        if low > 2 * top and row_labels.holds_years(column):
            found[column] = "holds years"
        elif low > _FAR * top and len(others) > 2 and _is_no_count(column, sizes):
            found[column] = _LARGER
        elif is_scale and n_lines >= _FEWEST_NAMED and low > MOST_CODES:
            found[column] = "is off the others' scale. If those hold answers, set `family` too"
    return found


def _is_no_count(column: Column, sizes: Floats) -> bool:
    """Of large numbers. Counts would grow with the `sizes` of the lines, and be nearer to them."""
    values = column.values
    if values.min() > _VAST * sizes.max():
        return True
    if not row_labels.holds_codes(column):
        return False
    own, others = values - values.mean(), sizes - sizes.mean()
    return bool(own @ others <= _CORRELATED * np.linalg.norm(own) * np.linalg.norm(others))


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
    if len(answered) > 1:
        reasons = _with_many_values(answered, values) | _with_large_values(roles, values)
        dated = [column for column in answered if column.holds_text and holds_dates(column)]
        reasons |= dict.fromkeys(dated * (2 * len(dated) < len(answered)), "holds dates")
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
    """`values` are each one's distinct numbers, in order."""
    top = _usual([float(own[-1]) for own in values.values()] or [0])
    is_shared = 4 * sum(own[-1] == top for own in values.values()) >= 3 * len(values)
    found = []
    for column, own in values.items():
        is_above_all = own[0] > 2 * max(top, 2)
        if roles.hints.has_scores:
            shows_range = is_shared and len(column.cells) >= _FEWEST_FOR_A_RANGE
            is_above_all |= shows_range and own[-1] > own[0] >= top > 0
            is_far = is_above_all or own[-1] > max(_HIGHEST_SCORE, (_FAR + 1) * top)
        else:  # One large answer may be only a code.
            is_large = own[len(own) // 2] > max(MOST_CODES, _FAR * top)
            is_far = is_large or (is_above_all and len(own) > 1)
        if is_far:
            found.append(column)
    return dict.fromkeys(found, _LARGER)
