"""Categorical records, as one block of indicator columns for each variable."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices, grouped, places_in
from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.data.table import Covariates, Table
from egm_core.data.text_covariates import number_term, side_by_side, text_term
from egm_core.schema.errors import InvalidTableError, quoted

Coded = tuple[Labels, Indices]  # A variable's answers, and each row's among them; -1 for none.

_MOST_LOOKED_UP = 1_000  # Whole answers up to this are counted, which is quicker than sorting.
_TRUTHS = {"true": 1.0, "false": 0.0}


def from_records(
    records: Iterable[Sequence[Any]],
    rows: Iterable[object] | None = None,
    columns: Iterable[object] | None = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
) -> Table:
    """From one answer for each row and variable. None, NaN and "" are unanswered.

    `categories` lists a variable's possible answers in order. Otherwise those given are sorted.
    """
    lines = [list(line) for line in records]
    place = ("table", "records")
    if not (lines and lines[0]):
        raise InvalidTableError("There are no records, so there is nothing to fit.", place)
    row_labels = checks.one_label_each(rows, len(lines), "rows")
    checks.check_rectangular(lines, row_labels, place)
    variables = checks.one_label_each(columns, len(lines[0]), "columns")
    categories = categories or {}
    if unknown := [name for name in categories if name not in variables]:
        raise InvalidTableError(f"There is no variable {quoted(unknown)}.", ("table", "categories"))
    coded = [
        _coded(name, answers, categories.get(name))
        for name, answers in zip(variables, zip(*lines, strict=True), strict=True)
    ]
    ordered = tuple(name for name in variables if name in categories)
    return replace(indicators(row_labels, variables, coded), ordered_variables=ordered)


def with_categories(table: Table, categories: Mapping[str, Sequence[Any]]) -> Table:
    """Records with the possible answers that `from_records` would have been given."""
    variables, block = checks.numbered(table.column_blocks or (), ("table",))
    lines = np.full((len(table.rows), len(variables)), None)
    lines[table.row_index, block[table.column_index]] = np.array(answers_of(table))[
        table.column_index
    ]
    answers = answers_by_variable(table)
    stated = {variable: answers[variable] for variable in table.ordered_variables}
    declared = from_records(lines.tolist(), table.rows, variables, {**stated, **categories})
    return declared.with_row_data_of(table)


def reordered(table: Table, variables: Sequence[str], order: Mapping[str, str]) -> Table:
    """Records in which these variables have the keys of `order` for answers, under its values."""
    answers = answers_by_variable(table)
    block = checks.positions(table.column_blocks or (), answers)
    codes = np.concatenate(
        [
            checks.positions(given, order if name in variables else given)
            for name, given in answers.items()
        ]
    )
    names = [
        tuple(order.values() if name in variables else given) for name, given in answers.items()
    ]
    j = table.column_index
    result = in_blocks(table.rows, tuple(answers), names, table.row_index, block[j], codes[j])
    return replace(result.with_row_data_of(table), ordered_variables=tuple(variables))


def as_records(table: Table) -> Table:
    """A table of numbers, read as answers. One that has blocks is taken as it is."""
    if table.column_blocks is not None:
        return table
    coded = [coded_numbers(answers) for answers in table.dense().T]
    return indicators(table.rows, table.columns, coded).with_row_data_of(table)


def answers_of(table: Table) -> Labels:
    """Each column's label, without its variable."""
    pairs = zip(table.columns, table.column_blocks or (), strict=True)
    return tuple(label[len(variable) + 1 :] for label, variable in pairs)


def answers_by_variable(table: Table) -> dict[str, list[str]]:
    answers: dict[str, list[str]] = {}
    for variable, answer in zip(table.column_blocks or (), answers_of(table), strict=True):
        answers.setdefault(variable, []).append(answer)
    return answers


def as_numbers(table: Table) -> Table:
    """Records whose answers are numbers, as a matrix of them. Other tables are that already.

    Words in a stated order count as 0, 1, ...
    """
    if table.form != "records":
        return table
    variables, block = checks.numbered(table.column_blocks or (), ("table",))
    used = set(np.flatnonzero(np.bincount(table.column_index)).tolist())
    numbers = np.zeros(len(table.columns))
    ranked = {
        variable: given
        for variable, given in answers_by_variable(table).items()
        if variable in table.ordered_variables and all(score_of(x) is None for x in given)
    }
    for j, answer in enumerate(answers_of(table)):
        if order := ranked.get(variables[block[j]]):
            numbers[j] = order.index(answer)
        elif (number := score_of(answer)) is not None:
            numbers[j] = number
        elif j in used:
            row = table.rows[table.row_index[table.column_index == j][0]]
            raise InvalidTableError(
                f"{variables[block[j]]!r} must hold numbers, but row {row!r} has {answer!r}. "
                "Correct it, or leave the variable out.",
                ("table",),
            )
    given = table.column_index
    scores = Table(table.rows, variables, table.row_index, block[given], numbers[given], "missing")
    return scores.with_row_data_of(table)


def text_variables(table: Table) -> dict[str, list[str]]:
    """Those whose answers are words that recur, with those answers."""
    return {
        variable: given
        for variable, given in answers_by_variable(table).items()
        if 2 * len(given) <= len(table.rows) and all(x and score_of(x) is None for x in given)
    }


def as_covariates(table: Table, texts: Mapping[str, Sequence[str]]) -> Covariates:
    """Records as numbers. Each of `texts` gives an indicator for every answer but its first."""
    variables = dict.fromkeys(table.column_blocks or ())
    if not variables:
        return Covariates((), np.empty((len(table.rows), 0)))
    terms = []
    numeric = variables.keys() - texts.keys()
    numbers = iter(as_numbers(only_variables(table, numeric)).dense().T if numeric else ())
    for variable in variables:
        if variable in texts:
            block = with_categories(only_variables(table, {variable}), {variable: texts[variable]})
            codes = np.full(len(table.rows), -1)
            codes[block.row_index] = block.column_index
            terms.append(text_term(variable, texts[variable], codes))
        else:
            terms.append(number_term(variable, next(numbers)))
    return Covariates(*side_by_side(terms))


def as_pairs(table: Table) -> Table:
    """Records of two variables, as the number of times that each pair of answers occurs."""
    answers = answers_of(table)
    first = (table.column_blocks or ("",))[0]
    second = np.array([variable != first for variable in table.column_blocks or ()], dtype=int)
    pairs = np.full((len(table.rows), 2), -1)
    pairs[table.row_index, second[table.column_index]] = table.column_index
    if (blank := (pairs < 0).any(axis=1)).any():
        raise InvalidTableError(
            f"Row {table.rows[blank.argmax()]!r} lacks one of its two labels. Fill it in.",
            ("table",),
        )
    return Table.from_cells((answers[i], answers[j], 1) for i, j in pairs.tolist())


def text_of(answer: Any) -> str:
    """An answer as a label: 2.0 is "2", and what is unanswered is ""."""
    if isinstance(answer, (float, np.floating)):
        return "" if math.isnan(answer) else repr(float(answer)).removesuffix(".0")
    if isinstance(answer, bool | np.bool_):
        return str(answer).lower()
    if isinstance(answer, datetime):
        return answer.isoformat(" ").removesuffix(" 00:00:00")
    return "" if answer is None or isinstance(answer, dict | list) else str(answer)


def score_of(text: str) -> float | None:
    """The number that an answer stands for, if any. True is 1, and false is 0."""
    number = _number(text)
    return _TRUTHS.get(text.lower()) if number is None else number


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def in_order(texts: Iterable[str]) -> list[str]:
    """The distinct answers: by size if all are numbers, and otherwise by the alphabet."""
    given = sorted(set(texts) - {""})
    return given if None in map(_number, given) else sorted(given, key=float)


def recoded(texts: Sequence[str], codes: Indices) -> Coded:
    """With only the answers that are given, in order."""
    firsts, which = grouped(codes)
    given = [texts[k] if k >= 0 else "" for k in codes[firsts].tolist()]
    names = tuple(in_order(given))
    return names, checks.positions(given, names).astype(np.int32)[which]


def _coded(variable: str, answers: Sequence[Any], declared: Sequence[Any] | None) -> Coded:
    """Among the declared categories, or without them among the answers given."""
    texts = [answer if type(answer) is str else text_of(answer) for answer in answers]
    given = in_order(texts)
    names = tuple(given if declared is None else dict.fromkeys(map(text_of, declared)))
    if undeclared := sorted(set(given) - set(names)):
        raise InvalidTableError(
            f"Variable {variable!r} has the answer {quoted(undeclared)}, which is not among its "
            "categories. Add it to them, or correct the records.",
            ("table", "categories", variable),
        )
    position = {name: k for k, name in enumerate(names)} | {"": -1}
    return names, np.array([position[text] for text in texts], dtype=np.int32)


def coded_numbers(answers: Floats) -> Coded:
    """Among the distinct numbers, from the smallest. NaN is unanswered."""
    if len(answers) and (np.rint(answers.clip(0, _MOST_LOOKED_UP)) == answers).all():
        whole = answers.astype(np.intp)
        is_given = np.bincount(whole) > 0
        codes = (np.cumsum(is_given, dtype=np.int32) - 1).take(whole)
        return tuple(map(str, np.flatnonzero(is_given).tolist())), codes
    numbers = np.unique(answers[~np.isnan(answers)])
    codes = np.where(np.isnan(answers), -1, np.searchsorted(numbers, answers))
    return tuple(map(text_of, numbers.tolist())), codes.astype(np.int32)


def indicators(rows: Labels, variables: Labels, coded: list[Coded]) -> Table:
    """From every row's answer to each variable, which `coded` has variable by variable."""
    checks.check_size(len(rows), len(variables), len(rows) * len(variables))
    codes = np.column_stack([codes for _, codes in coded])
    is_given = codes >= 0
    i, k = places_in(is_given)
    return in_blocks(rows, variables, [names for names, _ in coded], i, k, codes[is_given])


def from_answers(rows: Labels, variables: Labels, i: Indices, k: Indices, answers: Coded) -> Table:
    """From a list in which row i[n] gives the nth of the answers to variable k[n]."""
    order = np.argsort(k, kind="stable")
    texts, codes = answers
    parts = np.split(codes[order], np.cumsum(np.bincount(k))[:-1])
    coded = [recoded(texts, part) for part in parts]
    codes = np.concatenate([codes for _, codes in coded])
    given = order[codes >= 0]
    return in_blocks(
        rows, variables, [answers for answers, _ in coded], i[given], k[given], codes[codes >= 0]
    )


def in_blocks(
    rows: Labels, variables: Labels, names: list[Labels], i: Indices, k: Indices, codes: Indices
) -> Table:
    """Row i[n] gives variable k[n] the answer names[k[n]][codes[n]]."""
    # A variable that nobody answered keeps one empty column, and so its place in the result.
    firsts = np.cumsum([0, *(len(answers) or 1 for answers in names)])
    checks.check_size(len(rows), int(firsts[-1]), len(i))
    pairs = [
        (variable, answer)
        for variable, answers in zip(variables, names, strict=True)
        for answer in answers or ("",)
    ]
    return Table(
        rows,
        checks.unique_labels((f"{variable}:{answer}" for variable, answer in pairs), "columns"),
        i.astype(np.int32, copy=False),
        np.add(firsts.astype(np.int32).take(k), codes, dtype=np.int32),
        np.ones(len(i)),
        form="records",
        column_blocks=tuple(variable for variable, _ in pairs),
    )


def only_variables(table: Table, variables: Container[str]) -> Table:
    """Records with the blocks of these variables alone, and all of their rows."""
    blocks = table.column_blocks or ()
    covariates = table.column_covariates
    kept = np.array([variable in variables for variable in blocks])
    table = table.only(kept[table.column_index])
    return replace(
        table,
        columns=tuple(compress(table.columns, kept)),
        column_blocks=tuple(compress(blocks, kept)),
        ordered_variables=tuple(name for name in table.ordered_variables if name in variables),
        column_index=(np.cumsum(kept, dtype=np.int32) - 1)[table.column_index],
        column_covariates=covariates and covariates._replace(values=covariates.values[kept]),
    )
