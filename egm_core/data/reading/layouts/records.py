"""Answers: a case on each line, or one case's answer to one variable."""

import re

import numpy as np

from egm_core.arrays import Indices
from egm_core.data import checks, records
from egm_core.data.periods import PeriodRows
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, first_seen, identify, joined
from egm_core.data.reading.layouts import answers, periods, row_labels
from egm_core.data.reading.layouts.answer_order import in_answer_order
from egm_core.data.reading.layouts.cases import check_for_weights, refuse_transposed, with_case_data
from egm_core.data.reading.layouts.list_roles import count_column
from egm_core.data.reading.layouts.lists import check_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.timing import times_of_lines
from egm_core.data.reading.words import NUMBER, TEXT
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

_FEWEST_LISTED = 8  # Fewer cases may all differ in two variables by chance.
_VALUE = re.compile("value|score|rating|points|result|outcome")
_SUM = re.compile(r"(raw|sum|total)?scores?|(grand)?(totals?|sums?)")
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
    if not found and roles.expected and len(free) == 3 and len(roles.frame.lines) >= _FEWEST_LISTED:
        if (
            count_column(roles)
            or any(column.is_unique for column in free[:2])
            or not identify(free[:2] + roles["time"])
        ):
            return False
        if not (roles.hints.has_scores or names.ID.fullmatch(free[0].name)):
            if roles.options.layout:
                return False
            raise UnreadableFileError(
                f"Each line is one combination of {roles.show(free[:2])}. {_SET_ROLES}, or "
                "set `layout` to 'records' if each line is one case."
            )
        found = free
    for role, column in zip(("row", "column", "answer"), found, strict=False):
        roles.assign(role, *(roles[role] or [column]))
    return bool(found)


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
    _skip_total_line(roles)
    refuse_transposed(roles, ("case_weight", "group", "covariates"))
    check_for_weights(roles)
    _check_for_counts(roles)
    _skip_sums(roles)
    if not (columns := roles.free):
        raise UnreadableFileError(
            "The records have labels and no variables. Set `row_labels` to false."
        )
    in_periods = periods.rows_of_lines(roles) if roles["time"] else None
    rows = in_periods.rows if in_periods else row_labels.labels_of(roles)
    if roles["count"]:
        rows = _repeated(roles, rows)
    headings = (
        [column.name for column in columns] if roles.frame.named or roles.frame.typed else None
    )
    variables = checks.one_label_each(headings, len(columns), "columns")
    checks.check_size(len(rows), len(columns), len(rows) * len(columns))
    coded = answers.answers_in(roles, columns)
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
    if roles["count"] or roles["id"]:
        raise UnreadableFileError(f"{_SET_ROLES}, and leave `count` and `id` out.")
    roles.skip(roles.free)
    sides = [roles["row"], roles["column"]][:: -1 if roles.options.transpose else 1]
    check_labels(roles, sides)
    (cases, i), (variables, k) = map(joined, sides)
    in_periods = None
    if times := times_of_lines(roles):
        in_periods, i = periods.rows_in_periods(cases, i, times)
        cases = in_periods.rows
    cells = i * np.int64(len(variables)) + k
    if not np.diff(np.sort(cells)).all():
        line = _first_repeat(first_seen(cells)[1])
        raise UnreadableFileError(
            f"{roles.frame.place(line)} gives a second answer of {cases[i[line]][:100]!r} to "
            f"{variables[k[line]][:100]!r}. Remove one, choose lines with `where`, or give the "
            "role `row` or `column` to the further column that tells them apart."
        )
    (coded,) = answers.answers_in(roles, roles["answer"])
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
    """Refuse or note a column that is named like counts, but was not given that role."""
    if roles["count"] or roles.options.layout or not (count := count_column(roles)):
        return
    doubt = (
        f"{roles.show([count])} may be the number of cases that a line stands for. If so, give it "
        "the role `count`"
    )
    others = [column for column in roles.free if column is not count]
    if roles.expected and others and (identify(others) or not roles["id"]):
        raise UnreadableFileError(f"{doubt}. If it is an answer, set `layout` to 'records'.")
    roles.note("read_as_records", f"{doubt}. It was read as an answer.")


def _skip_sums(roles: Roles) -> None:
    """A test's total score is not one of its items."""
    numeric = [column for column in roles.free if not column.holds_text]
    if roles.options.totals != "keep" and len(numeric) > 2:
        for column in set(roles.named(_SUM)) & set(numeric):
            others = np.nansum([other.values for other in numeric if other is not column], axis=0)
            if np.array_equal(column.values, others):
                roles.assign("ignore", column)
                roles.note("total_dropped", f"The column {roles.show([column])} is a total.")


def _skip_total_line(roles: Roles) -> None:
    """A last line that is named like a total, and is one, is no case."""
    choice = roles.options.totals
    first, *others = roles["id"] + roles.free or roles.frame.columns
    last = np.arange(len(first.cells)) == len(first.cells) - 1
    if choice == "keep" or len(last) < 3 or not names.TOTAL.fullmatch(first.text(-1)):
        return
    kinds = [column.kinds()[-1] for column in others]
    if choice is None:
        # "total" can be an answer too, as to a question about damage.
        if first.cells[-1] in first.cells[:-1] or TEXT in kinds:
            return
        stated = [column for column, kind in zip(others, kinds, strict=True) if kind == NUMBER]
        values = roles.numbers([column for column in stated if TEXT not in column.kinds()])
        if not np.allclose(values[:, -1], np.nansum(values[:, :-1], axis=1), rtol=1e-3):
            raise UnreadableFileError(
                f"{roles.frame.place(-1)} ({first.text(-1)!r}) is named like a total, but is not "
                "the sum of the others. Set `totals` to 'drop' or 'keep'."
            )
    roles.skip_lines(last, "is a total", "total_dropped")
