"""Answers: a case on each line, or one case's answer to one variable."""

import math
import re
from itertools import combinations

import numpy as np

from egm_core.arrays import Indices
from egm_core.data import checks, records
from egm_core.data.periods import PeriodRows
from egm_core.data.reading import names
from egm_core.data.reading.frame import SAMPLE_LINES, Column, first_seen, identify, joined
from egm_core.data.reading.layouts import (
    answers,
    periods,
    recoding,
    row_labels,
    skipping,
    strangers,
    totals,
)
from egm_core.data.reading.layouts.answer_order import in_answer_order
from egm_core.data.reading.layouts.cases import refuse_transposed, with_case_data
from egm_core.data.reading.layouts.list_roles import count_column
from egm_core.data.reading.layouts.lists import check_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.timing import times_of_lines
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

_FEWEST_LISTED = 8  # Fewer cases may all differ in two variables by chance.
_VALUE = re.compile("value|score|rating|points|result|outcome")
_MOST_LISTED = 30  # A list of answers has fewer columns.
_EARLY_LINES = 200  # Two columns with few values must repeat a pair within these.
_NO_CHANCE = 9  # If so many repeats of a pair were to be expected, none is no chance.
_SET_ROLES = "Give the case the role `row`, the variable `column` and the answer `answer`"


def _listed_by_name(roles: Roles) -> list[Column]:
    """The case, the variable and the answer."""
    variable = roles["column"] or roles.named(names.VARIABLE)[:1]
    answer = (
        roles["answer"] or roles.named(names.ANSWER) or roles.named(_VALUE) * bool(roles.expected)
    )
    if not (variable and answer) or variable[0].is_unique:
        return []
    others = [
        column for column in roles.free if column not in variable + answer and not column.is_unique
    ]
    named = [
        column
        for column in others
        if names.ID.fullmatch(column.name) or names.CASE.fullmatch(column.key)
    ]
    case = roles["row"] or named[:1] or (others if len(others) == 1 else [])
    # Cases on a line each may have variables of these names, but they would not tell them apart.
    alone = len(answer) == 1 and case and (named or identify(case + variable + roles["time"]))
    return [case[0], variable[0], answer[0]] if alone else []


def are_listed_by_name(roles: Roles) -> bool:
    found = _listed_by_name(roles)
    return bool(found) and not count_column(roles) and identify(found[:2] + roles["time"])


def _settle_list(roles: Roles) -> bool:
    """Whether each line holds one answer."""
    given = [roles[role] for role in ("row", "column", "answer")]
    free = roles.free
    if all(given) or roles["id"] or roles.hints.is_by_case:
        return all(given)
    found = _listed_by_name(roles)
    if not found and any(given):
        if not (given[0] and given[1] and len(free) == 1):
            raise UnreadableFileError(f"{_SET_ROLES}.")
        found = free * 3
    if roles.options.layout == "records" and not (roles.expected or any(given)):
        return False
    if not found and (pair := _crossed_pair(roles)):
        is_plain = names.ID.fullmatch(pair[0].name) or (
            roles.hints.has_scores and pair[0].distinct > pair[1].distinct
        )
        if roles.expected and pair == free[:-1] and is_plain:
            found = free
        elif not roles.options.layout:
            raise _case_and_question(roles, pair)
    for role, column in zip(("row", "column", "answer"), found, strict=False):
        roles.assign(role, *(roles[role] or [column]))
    return bool(found)


def _crossed_pair(roles: Roles) -> list[Column]:
    """Two columns of which each pair of values occurs once, though each value recurs. Or none."""
    free = roles.free
    lines = len(roles.frame.lines)
    if not 3 <= len(free) <= _MOST_LISTED or lines < _FEWEST_LISTED:
        return []
    if roles["count"] or count_column(roles):
        return []
    sides = [column for column in free if not column.is_unique]
    early = {
        column: len(np.unique(column.cells[:_EARLY_LINES])) for column in sides + roles["time"]
    }
    for pair in map(list, combinations(sides, 2)):
        if math.prod(map(early.__getitem__, pair + roles["time"])) < min(lines, _EARLY_LINES):
            continue
        if not identify(pair + roles["time"], SAMPLE_LINES):
            continue
        chances = [_chance_alike(column) for column in pair + roles["time"]]
        repeats = lines * (lines - 1) / 2 * np.prod(chances)
        is_full = 4 * lines >= 3 * pair[0].distinct * pair[1].distinct
        is_bare = roles.expected and pair == free[:-1]
        is_likely = is_full or 2 * repeats > _NO_CHANCE or names.ID.fullmatch(pair[0].name)
        if ((is_bare and is_likely) or repeats > _NO_CHANCE) and identify(pair + roles["time"]):
            return pair
    return []


def _chance_alike(column: Column) -> float:
    """That two of its lines have the same value."""
    times = np.bincount(column.coded[1]).astype(float)
    return float(times @ (times - 1) / (len(column.cells) * (len(column.cells) - 1)))


def _case_and_question(roles: Roles, pair: list[Column]) -> UnreadableFileError:
    """An answer varies within both a case and a question. Cases are usually the more numerous."""
    others = [column for column in roles.free if column not in pair and not column.is_unique]
    varying = [
        column
        for column in others
        if all(len(joined([side, column])[0]) > side.distinct for side in pair)
    ]
    more, fewer = roles.names_of(sorted(pair, key=lambda column: -column.distinct))
    listed = [
        {"row": case, "column": variable, "answer": answer}
        for case, variable in ((more, fewer), (fewer, more))
        for answer in roles.names_of(sorted(varying, key=lambda column: column.distinct)[:3])
    ]
    by_both = [{"id": roles.names_of(pair)}]
    return roles.doubt(
        f"Each line is one combination of {roles.show(pair)}. {_SET_ROLES}. If each line is one "
        "case, give both the role `id`, or set `layout` to 'records'.",
        pair + varying,
        *(listed + by_both if len(varying) < 3 else by_both + listed),
        {"layout": "records"},
    )


def read_records(roles: Roles) -> Table:
    table = _read_list(roles) if _settle_list(roles) else _read_cases(roles)
    return in_answer_order(roles, table)


def _read_cases(roles: Roles) -> Table:
    if roles["row"] or roles["column"] or roles["answer"]:
        raise UnreadableFileError(f"{_SET_ROLES}, and leave `id` out.")
    if roles["time"] and roles["count"]:
        raise UnreadableFileError("With `time`, each line is one case. Leave `count` out.")
    periods.settle_id(roles)
    row_labels.settle(roles, "records")
    if roles.hints.has_answers or not (roles.hints.is_by_case or roles.options.layout):
        strangers.skip_names(roles, count_column(roles))
    refuse_transposed(roles, ("case_weight", "group", "covariates"))
    recoding.recode(roles, roles.free)
    totals.drop_from_matrix(roles, answers.values_for_sums(roles, roles.free), of_cases=True)
    skipping.skip_incomplete(roles)
    _check_for_counts(roles)
    if not (columns := roles.free):
        message = "The records have labels and no variables. Set `row_labels` to false."
        raise roles.doubt(message, roles["id"], {"row_labels": False})
    in_periods = periods.rows_of_lines(roles) if roles["time"] else None
    rows = in_periods.rows if in_periods else row_labels.labels_of(roles)
    if roles["count"]:
        rows = _repeated(roles, rows)
    headings = (
        [column.name for column in columns] if roles.frame.named or roles.frame.typed else None
    )
    variables = checks.one_label_each(headings, len(columns), "columns")
    checks.check_size(len(rows), len(columns), len(rows) * len(columns))
    variables, coded = recoding.with_boxes(roles, variables, answers.answers_in(roles, columns))
    if roles.options.transpose:
        return _transposed(rows, variables, coded, in_periods)
    table = records.indicators(rows, variables, coded)
    return with_case_data(roles, in_periods.on(table) if in_periods else table)


def _transposed(
    variables: checks.Labels,
    cases: checks.Labels,
    coded: list[records.Coded],
    lines: PeriodRows | None,
) -> Table:
    """From a file with a variable on each line, so that `coded` goes case by case.

    With `time`, `lines` has each line's variable and time.
    """
    texts, among = checks.numbered(
        (text for given, _ in coded for text in (*given, "")), ("table",)
    )
    ends = np.cumsum([len(given) + 1 for given, _ in coded])
    codes = [
        among[end - len(given) - 1 : end][which]
        for end, (given, which) in zip(ends, coded, strict=True)
    ]
    i, k = np.indices((len(cases), len(variables))).reshape(2, -1)
    if not lines:
        return records.from_answers(cases, variables, i, k, (texts, np.ravel(codes)))
    given = np.ravel(codes) != texts.index("")  # A case is absent from a period with no answer.
    rows, i = periods.rows_in_periods(cases, i[given], lines.times.only(k[given]))
    variables, k = checks.numbered((lines.owners[line] for line in k[given]), ("table",))
    return rows.on(
        records.from_answers(rows.rows, variables, i, k, (texts, np.ravel(codes)[given]))
    )


def _read_list(roles: Roles) -> Table:
    if roles["count"] or roles["id"] or roles.options.ticked:
        raise UnreadableFileError(f"{_SET_ROLES}, and leave `count`, `id` and `ticked` out.")
    roles.skip(roles.free)
    sides = [roles["row"], roles["column"]][:: -1 if roles.options.transpose else 1]
    check_labels(roles, sides)
    skipping.skip_incomplete(roles)
    recoding.recode(roles, roles["answer"])
    totals.drop_from_answers(roles, answers.values_for_sums(roles, roles["answer"]))
    (cases, i), (variables, k) = map(joined, sides)
    in_periods = None
    if times := times_of_lines(roles):
        in_periods, i = periods.rows_in_periods(cases, i, times)
        cases = in_periods.rows
    cells = i * np.int64(len(variables)) + k
    if not np.diff(np.sort(cells)).all():
        line = _first_repeat(first_seen(cells)[1])
        raise roles.doubt(
            f"{roles.frame.place(line)} gives a second answer of {cases[i[line]][:100]!r} to "
            f"{variables[k[line]][:100]!r}. Remove one, choose lines with `where`, or give the "
            "role `row` or `column` to the further column that tells them apart.",
            roles["row"] + roles["column"],
            line=line,
        )
    (coded,) = answers.answers_in(roles, roles["answer"]).values()
    table = records.from_answers(checks.unique_labels(cases, "rows"), variables, i, k, coded)
    return with_case_data(roles, in_periods.on(table) if in_periods else table, i)


def _first_repeat(which: Indices) -> int:
    return int((which != np.arange(len(which))).argmax())


def _repeated(roles: Roles, rows: checks.Labels) -> checks.Labels:
    """Repeat each line for as many cases as it stands for, and label those."""
    times = roles.numbers(roles["count"])[0]
    if (bad := ~((times >= 0) & (np.floor(times) == times) & np.isfinite(times))).any():
        raise roles.fault(roles["count"][0], int(bad.argmax()), "is not a whole number of cases")
    if not (cases := int(np.minimum(times, 2**53).sum())):
        raise UnreadableFileError("Every line stands for no case, so there is nothing to fit.")
    checks.check_size(cases, len(roles.free), cases * len(roles.frame.columns))
    roles.frame.keep(np.repeat(np.arange(len(times)), times.astype(int)))
    if not roles["id"]:
        return checks.one_label_each(None, cases, "rows")
    numbered = (f"{row}:{k + 1}" for row, n in zip(rows, times, strict=True) for k in range(int(n)))
    return checks.unique_labels(numbered, "rows")


def _check_for_counts(roles: Roles) -> None:
    """Refuse a column that is named like counts, but was not given that role."""
    if roles["count"] or roles.options.layout or not (count := count_column(roles)):
        return
    others = [column for column in roles.free if column is not count]
    if others and (identify(others) or not roles["id"]):
        raise roles.doubt(
            f"{roles.show([count])} may be the number of cases that a line stands for. If so, give "
            "it the role `count`. If it is an answer, set `layout` to 'records'.",
            [count],
            *({"count": roles.name_of(count)}, {"layout": "records"}),
        )
