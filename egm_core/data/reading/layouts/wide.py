"""A label and a row of counts on each line."""

import numpy as np

from egm_core.data import checks
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts import cases, outline, periods, row_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.totals import without_totals
from egm_core.data.reading.words import BLANK
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

_YEARS = 1800, 2100


def read_wide(roles: Roles) -> Table:
    periods.settle_id(roles)
    row_labels.settle(roles, "wide")
    frame = roles.frame
    options = roles.options
    levels = roles["id"]
    pivot = frame.is_pivot or any(map(names.PIVOT_TOTAL.fullmatch, _last_labels(roles)))
    if len(levels) > 1 and options.totals != "keep":
        roles.skip_lines(outline.total_lines(levels), "is a total", "total_dropped")
    if levels and not options.layout:
        _check_for_annotations(roles)
    cases.refuse_transposed(roles, ("case_weight", "group"))
    cases.check_for_weights(roles)
    columns = roles.free
    blank = options.blank or ("zero" if pivot else "missing")
    if pivot and not options.blank and any((column.kinds() == BLANK).any() for column in columns):
        message = "This is a pivot table, so its empty cells are zeros. `blank` chooses."
        roles.note("blanks_are_zero", message)
    roles.chosen["blank"] = blank
    counts = roles.numbers(columns, blank=0 if blank == "zero" else np.nan).T
    in_periods = periods.rows_of_lines(roles) if roles["time"] else None
    rows = in_periods.rows if in_periods else row_labels.labels_of(roles)
    headings = [column.name for column in columns] if frame.named or frame.typed else None
    # Without labels, the rows of a square table are named for its columns.
    table = Table.from_counts(counts, rows if levels or frame.row_numbers else None, headings)
    labels = table.rows
    if in_periods:
        table = periods.without_totals_in_periods(table, in_periods, roles)
    else:
        table = without_totals(table, roles)
    if table.times and options.transpose:
        return periods.transposed_in_periods(table, table.times)
    return cases.with_case_data(roles, table, checks.positions(labels, table.rows))


def _last_labels(roles: Roles) -> list[str]:
    return [roles.frame.columns[-1].name, *(column.text(-1) for column in roles["id"])]


def _check_for_annotations(roles: Roles) -> None:
    """Numbers that describe a row would otherwise be fitted as its counts."""
    if doubtful := [column for column in roles.free if _describes_rows(column)]:
        raise UnreadableFileError(
            f"{roles.show(doubtful)} may describe the rows, and not hold counts. Give it the role "
            "`ignore`, `covariates` or `id`, or set `layout` to 'wide' if it does."
        )


def _describes_rows(column: Column) -> bool:
    if names.PLACE.fullmatch(column.key):
        return bool((np.floor(column.values) < column.values).any())
    if column.key == "year":
        return bool(((column.values >= _YEARS[0]) & (column.values <= _YEARS[1])).all())
    return column.key.endswith("id") and column.key != "id" and row_labels.numbers_the_lines(column)
