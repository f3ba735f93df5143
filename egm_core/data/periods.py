"""Tables of several periods, as one that has a row for each label in each of its periods."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import checks, records
from egm_core.data.checks import Labels
from egm_core.data.table import Absent, Table
from egm_core.data.time_scale import times_from
from egm_core.data.times import Time, Times
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, TableTooLargeError, quoted

_PLACE = ("table", "periods")

_Cells = tuple[Indices, Indices, Floats]  # Their rows, their columns and their values.


def label_at(label: str, time: Time) -> str:
    return f"{label} ({time})"


class PeriodRows(NamedTuple):
    """The fields of a table that tell its rows' owners and times."""

    rows: Labels
    owners: Labels
    times: Times

    @classmethod
    def of(cls, owners: Sequence[str], times: Times) -> Self:
        """From each row's owner and time."""
        checks.check_size(len(owners), 0, 0)
        labels = map(times.labels.__getitem__, times.of_lines.tolist())
        return cls(
            checks.unique_labels(map(label_at, owners, labels), "rows"), tuple(owners), times
        )

    def on(self, table: Table) -> Table:
        return replace(table, rows=self.rows, owners=self.owners, times=self.times)


def stacked(named: Iterable[tuple[Any, Table]]) -> Table:
    """From (time, table). Pairs are drawn one at a time, and no further once past the limits."""
    keys = []
    tables = []
    height = 0
    stored = 0
    for key, table in named:
        _check_plain(str(key), table)
        keys.append(key)
        tables.append(table)
        height += len(table.rows)
        stored += len(table.values)
        checks.check_size(height, len(table.columns), stored)
        if len(tables) > limits.MAX_PERIODS:
            message = f"There are more than {limits.MAX_PERIODS:,} periods. Merge some of them."
            raise TableTooLargeError(message, _PLACE)
    if not tables:
        raise InvalidTableError("There are no periods, so there is nothing to fit.", _PLACE)
    times = _times_of(keys)
    order = np.argsort(times.of_lines)
    periods = {str(keys[k]): tables[k] for k in order}
    owners = [label for table in periods.values() for label in table.rows]
    heights = [len(table.rows) for table in periods.values()]
    rows = PeriodRows.of(owners, times.only(np.repeat(order, heights)))
    has_records = any(table.form == "records" for table in tables)
    return rows.on((_of_records if has_records else _of_counts)(rows.rows, periods))


def _check_plain(name: str, table: Table) -> None:
    place = (*_PLACE, name)
    if table.layers or table.times or table.meetings or table.form == "choices":
        raise InvalidTableError(
            f"Period {name!r} must be counts or answers, with no layers or times of its own. Fit "
            "each layer alone, and give contests, rankings and choices `times`.",
            place,
        )
    covariates = table.row_covariates or table.column_covariates or table.cell_covariates
    has_blocks = table.column_blocks and table.form != "records"
    if covariates or has_blocks or table.groups or table.case_weights is not None:
        raise InvalidTableError(
            f"Period {name!r} must be plain counts or answers, with no blocks, covariates, weights "
            "or groups. Leave them out. Covariates of the columns or the cells go on the whole.",
            place,
        )


def _times_of(keys: list[Any]) -> Times:
    try:
        times = times_from(keys, _PLACE)
    except InvalidTableError as error:  # A period is found by its key, and not by its position.
        position = error.faults[0][0][len(_PLACE) :] or (0,)
        raise InvalidTableError(str(error), (*_PLACE, str(keys[int(position[0])]))) from None
    if len(times.labels) < len(keys):
        time = times.labels[np.bincount(times.of_lines).argmax()]
        raise InvalidTableError(f"Two periods have the time {time!r}. Join them into one.", _PLACE)
    return times


def _first_rows(tables: Iterable[Table]) -> list[int]:
    """Of each period, in the whole."""
    return list(accumulate((len(table.rows) for table in tables), initial=0))[:-1]


def _of_counts(rows: Labels, periods: dict[str, Table]) -> Table:
    """It leaves out either the zeros or the missing cells, whichever are more."""
    tables = list(periods.values())
    columns, among = checks.numbered(chain.from_iterable(t.columns for t in tables), _PLACE)
    places = np.split(among, np.cumsum([len(table.columns) for table in tables])[:-1])
    zeros = sum(_unlisted_zeros(table, len(columns)) for table in tables)
    stored = sum(len(table.values) for table in tables)
    gaps = len(rows) * len(columns) - stored - zeros
    absent: Absent = "missing" if zeros < gaps else "zero"
    if all(table.absent == "missing" for table in tables):
        absent = "missing"
    checks.check_size(len(rows), len(columns), stored + min(zeros, gaps))
    if absent == "zero":
        checks.check_grid(len(rows), len(columns))
    parts = [
        (i + first_row, j, values)
        for table, own, first_row in zip(tables, places, _first_rows(tables), strict=True)
        for i, j, values in _cells(table, own, len(columns), absent)
    ]
    i, j, values = map(np.concatenate, zip(*parts, strict=True))
    return Table(
        rows,
        columns,
        i.astype(np.int32),
        j.astype(np.int32),
        values,
        absent,
        "cells" if all(table.form == "cells" for table in tables) else "matrix",
        absent_is_stated=any(table.absent_is_stated for table in tables),
        repeats=sum(table.repeats for table in tables),
    )


def _unlisted_zeros(table: Table, width: int) -> int:
    """How many a period has, among the `width` columns of the whole."""
    if table.absent == "missing":
        return 0
    asked = width if table.form == "cells" else len(table.columns)
    return len(table.rows) * asked - len(table.values)


def _cells(table: Table, places: Indices, width: int, absent: Absent) -> list[_Cells]:
    """Those of a period that the whole must store. `places` are those of its columns there."""
    listed = table.row_index, places[table.column_index], table.values
    is_zero: Mask = np.full(width, table.absent == "zero" and table.form == "cells")
    is_zero[places] = table.absent == "zero"
    # The columns in which a cell that is not listed differs from the whole's background.
    differing = np.flatnonzero(is_zero if absent == "missing" else ~is_zero)
    is_unlisted = np.ones((len(table.rows), len(differing)), dtype=bool)
    is_among = np.isin(listed[1], differing)
    is_unlisted[listed[0][is_among], differing.searchsorted(listed[1][is_among])] = False
    i, k = np.nonzero(is_unlisted)
    return [listed, (i, differing[k], np.full(len(i), 0.0 if absent == "missing" else np.nan))]


def _of_records(rows: Labels, periods: dict[str, Table]) -> Table:
    if counts := [name for name, table in periods.items() if table.form != "records"]:
        raise InvalidTableError(
            f"Period {counts[0]!r} holds counts, and another holds records. Give all in one form.",
            (*_PLACE, counts[0]),
        )
    categories, ordered = _pooled_categories(periods)
    places = {
        (variable, answer): (block, code)
        for block, (variable, answers) in enumerate(categories.items())
        for code, answer in enumerate(answers)
    }
    parts = []
    for table, first_row in zip(periods.values(), _first_rows(periods.values()), strict=True):
        pairs = zip(table.column_blocks or (), records.answers_of(table), strict=True)
        # The empty column of a variable that nobody answered has no place, and no cell.
        of_columns = np.array([places.get(pair, (-1, -1)) for pair in pairs])
        parts.append((table.row_index + first_row, *of_columns[table.column_index].T))
    i, blocks, codes = map(np.concatenate, zip(*parts, strict=True))
    whole = records.in_blocks(rows, tuple(categories), list(categories.values()), i, blocks, codes)
    return replace(whole, ordered_variables=ordered)


def _pooled_categories(periods: dict[str, Table]) -> tuple[dict[str, Labels], Labels]:
    """Each variable's answers over all periods, and the variables whose order is stated."""
    answers = {name: records.answers_by_variable(table) for name, table in periods.items()}
    given: dict[str, set[str]] = {}
    stated: dict[str, list[str]] = {}
    for name, table in periods.items():
        for variable, own in answers[name].items():
            given.setdefault(variable, set()).update(own)
        for variable in table.ordered_variables:
            stated[variable] = max(stated.get(variable, []), answers[name][variable], key=len)
    for name, table in periods.items():
        for variable in filter(stated.__contains__, answers[name]):
            own = list(filter(None, answers[name][variable]))
            known = [answer for answer in stated[variable] if answer in own]
            if len(known) < len(own) or (variable in table.ordered_variables and known != own):
                raise InvalidTableError(
                    f"In period {name!r}, {variable!r} has the answers {quoted(own)}, and another "
                    f"period lists {quoted(stated[variable])}. Give all the same `categories`.",
                    (*_PLACE, name),
                )
    categories = {
        variable: tuple(stated.get(variable) or records.in_order(texts))
        for variable, texts in given.items()
    }
    return categories, tuple(variable for variable in categories if variable in stated)
