"""Counts and answers with the role `time`: a row for each label at each of its times."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Indices
from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.data.periods import PeriodRows
from egm_core.data.reading import names
from egm_core.data.reading.frame import first_seen, identify, joined
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.timing import times_in
from egm_core.data.table import Table
from egm_core.data.times import Times
from egm_core.schema.errors import UnreadableFileError


def rows_in_periods(
    labels: Labels, label_of_line: Indices, times: Times
) -> tuple[PeriodRows, Indices]:
    """In the order that they first appear. Also each line's row."""
    firsts, row_of_line = first_seen(label_of_line * np.int64(len(times.labels)) + times.of_lines)
    owners = [labels[k] for k in label_of_line[firsts].tolist()]
    return PeriodRows.of(owners, times.only(firsts)), row_of_line


def settle_id(roles: Roles) -> None:
    """Where a line is one row at one time, give the role `id` to what says whose it is."""
    if not roles["time"] or roles["id"]:
        return
    first = roles.free[:1]
    is_label = first and (first[0].holds_text or names.ID.fullmatch(first[0].name))
    if not (is_label and identify(first + roles["time"])):
        raise UnreadableFileError(
            "With `time`, each line must say whose it is. Give that column the role `id`, or in a "
            "list set the roles `row`, `column`, and `count` or `answer`."
        )
    roles.assign("id", *first)


def rows_of_lines(roles: Roles) -> PeriodRows:
    """A row for each line, by its `id` and its `time`."""
    if (blank := np.all([column.blanks for column in roles["id"]], axis=0)).any():
        raise roles.fault(roles["id"][0], int(blank.argmax()), "is no label. Fill it in")
    rows, row_of_line = rows_in_periods(*joined(roles["id"]), times_in(roles, roles["time"][0]))
    if (repeats := row_of_line != np.arange(len(row_of_line))).any():
        line = int(repeats.argmax())
        label = rows.rows[row_of_line[line]][:100]
        raise roles.doubt(
            f"{roles.frame.place(line)} is a second line for {label!r}. Remove one, or "
            "give the role `id` to the columns that tell them apart.",
            roles["id"] + roles["time"],
            line=line,
        )
    return rows


def transposed_in_periods(lines: Table, times: Times) -> Table:
    """Each period transposed. A column becomes a row in the periods in which it has a value.

    `times` are those of the rows of `lines`.
    """
    counts = lines.dense()
    i, j = np.nonzero(~np.isnan(counts))
    rows, row_index = rows_in_periods(lines.columns, j, times.only(i))
    columns, column_of_line = checks.numbered(lines.owners or (), ("table",))
    table = Table(rows.rows, columns, row_index, column_of_line[i], counts[i, j], "missing")
    if len(i) == len(rows.rows) * len(columns):
        table = replace(table.only(table.values != 0), absent="zero")
    return rows.on(table)
