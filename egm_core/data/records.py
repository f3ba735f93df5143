"""Categorical records, as one block of indicator columns for each variable."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.data.table import Table
from egm_core.schema.errors import InvalidTableError, quoted

Coded = tuple[Labels, Indices]  # A variable's answers, and each row's among them; -1 for none.


def from_records(
    records: Iterable[Sequence[Any]],
    rows: Iterable[object] | None = None,
    columns: Iterable[object] | None = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
) -> Table:
    """From one answer for each row and variable. None, NaN and "" are unanswered.

    `categories` lists a variable's possible answers in order. Otherwise those given are sorted.
    """
    lines, place = [list(line) for line in records], ("table", "records")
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
    return _indicators(row_labels, variables, coded)


def as_records(table: Table) -> Table:
    """A table of numbers, read as answers. One that has blocks is taken as it is."""
    if table.column_blocks is not None:
        return table
    coded = [_coded_numbers(answers) for answers in table.dense().T]
    return replace(
        _indicators(table.rows, table.columns, coded), row_covariates=table.row_covariates
    )


def answers_of(table: Table) -> Labels:
    """Each column's label, without its variable."""
    pairs = zip(table.columns, table.column_blocks or (), strict=True)
    return tuple(label[len(variable) + 1 :] for label, variable in pairs)


def as_numbers(table: Table) -> Table:
    """Records whose answers are numbers, as a matrix of them. Other tables are that already."""
    if table.form != "records":
        return table
    variables, block = checks.numbered(table.column_blocks or (), ("table",))
    used, numbers = set(table.column_index.tolist()), np.zeros(len(table.columns))
    for j, answer in enumerate(answers_of(table)):
        if (number := {"true": 1.0, "false": 0.0}.get(answer, _number(answer))) is not None:
            numbers[j] = number
        elif j in used:
            row = table.rows[table.row_index[table.column_index == j][0]]
            raise InvalidTableError(
                f"{variables[block[j]]!r} must hold numbers, but row {row!r} has {answer!r}. "
                "Correct it, or leave the variable out.",
                ("table",),
            )
    given = table.column_index
    return Table(table.rows, variables, table.row_index, block[given], numbers[given], "missing")


def as_pairs(table: Table) -> Table:
    """Records of two variables, as the number of times that each pair of answers occurs."""
    answers, first = answers_of(table), (table.column_blocks or ("",))[0]
    second = np.array([variable != first for variable in table.column_blocks or ()], dtype=int)
    pairs = np.full((len(table.rows), 2), -1)
    pairs[table.row_index, second[table.column_index]] = table.column_index
    if (blank := (pairs < 0).any(axis=1)).any():
        raise InvalidTableError(
            f"Row {table.rows[blank.argmax()]!r} lacks one of its two labels. Fill it in.",
            ("table",),
        )
    return Table.from_cells((answers[i], answers[j], 1) for i, j in pairs.tolist())


def _text(answer: Any) -> str:
    if isinstance(answer, bool | np.bool_):
        return str(answer).lower()
    if isinstance(answer, float | np.floating):
        return "" if np.isnan(answer) else repr(float(answer)).removesuffix(".0")
    return "" if answer is None else str(answer)


def _number(text: str) -> float | None:
    try:
        return number if np.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _coded(variable: str, answers: Sequence[Any], declared: Sequence[Any] | None) -> Coded:
    texts = [answer if type(answer) is str else _text(answer) for answer in answers]
    given = sorted(set(texts) - {""})
    if None not in map(_number, given):
        given.sort(key=float)
    names = tuple(given if declared is None else dict.fromkeys(map(_text, declared)))
    if undeclared := sorted(set(given) - set(names)):
        raise InvalidTableError(
            f"Variable {variable!r} has the answer {quoted(undeclared)}, which is not among its "
            "categories. Add it to them, or correct the records.",
            ("table", "categories", variable),
        )
    position = {name: k for k, name in enumerate(names)} | {"": -1}
    return names, np.array([position[text] for text in texts], dtype=np.int32)


def _coded_numbers(answers: Floats) -> Coded:
    numbers = np.unique(answers[~np.isnan(answers)])
    codes = np.where(np.isnan(answers), -1, np.searchsorted(numbers, answers))
    return tuple(map(_text, numbers)), codes.astype(np.int32)


def _indicators(rows: Labels, variables: Labels, coded: list[Coded]) -> Table:
    # A variable that nobody answered keeps one empty column, and so its place in the result.
    pairs = [
        (variable, answer)
        for variable, (names, _) in zip(variables, coded, strict=True)
        for answer in names or ("",)
    ]
    codes = np.column_stack([codes for _, codes in coded])
    checks.check_size(len(rows), len(pairs), codes.size)
    firsts = np.cumsum([0, *(len(names) or 1 for names, _ in coded)])
    i, k = np.nonzero(codes >= 0)
    return Table(
        rows,
        checks.unique_labels((f"{variable}:{answer}" for variable, answer in pairs), "columns"),
        i.astype(np.int32),
        (firsts[k] + codes[i, k]).astype(np.int32),
        np.ones(len(i)),
        form="records",
        column_blocks=tuple(variable for variable, _ in pairs),
    )


def only_variables(table: Table, variables: Container[str]) -> Table:
    blocks, covariates = table.column_blocks or (), table.column_covariates
    kept = np.array([variable in variables for variable in blocks])
    table = table.only(kept[table.column_index])
    return replace(
        table,
        columns=tuple(compress(table.columns, kept)),
        column_blocks=tuple(compress(blocks, kept)),
        column_index=(np.cumsum(kept, dtype=np.int32) - 1)[table.column_index],
        column_covariates=covariates and covariates._replace(values=covariates.values[kept]),
    )
