"""A label and a row of counts on each line."""

from egm_core.data.reading import names
from egm_core.data.reading.layouts import (
    cases,
    outline,
    periods,
    row_labels,
    skipping,
    strangers,
    totals,
)
from egm_core.data.reading.layouts.blanks import blank_count
from egm_core.data.reading.layouts.lists import refuse_bad_counts
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.summaries.lines import Lines
from egm_core.data.reading.words import TEXT
from egm_core.data.table import Table


def read_wide(roles: Roles) -> Table:
    periods.settle_id(roles)
    row_labels.settle(roles, "wide")
    frame = roles.frame
    options = roles.options
    levels = roles["id"]
    is_pivot = frame.is_pivot or any(map(names.PIVOT_TOTAL.fullmatch, _last_labels(roles)))
    if len(levels) > 1 and options.totals != "keep":
        roles.skip_lines(outline.total_lines(levels), "is a total", "total_dropped")
    cases.refuse_transposed(roles, ("case_weight", "group"))
    texts = [c for c in roles.free if c.holds_text and row_labels.holds_words(c)]
    strangers.refuse_text(roles, {c: c.text(int((c.kinds() == TEXT).argmax())) for c in texts})
    totals.drop_from_matrix(roles, roles.lenient_numbers(roles.free), of_cases=False)
    skipping.skip_incomplete(roles)
    columns = roles.free
    counts = roles.numbers(columns, blank=blank_count(roles, columns, is_pivot=is_pivot))
    if columns:
        strangers.check_counts(roles, Lines.of(counts.copy()))
    refuse_bad_counts(roles, columns, counts)
    in_periods = periods.rows_of_lines(roles) if roles["time"] else None
    rows = in_periods.rows if in_periods else row_labels.labels_of(roles)
    headings = [column.name for column in columns] if frame.named or frame.typed else None
    # Without labels, the rows of a square table are named for its columns.
    table = Table.from_counts(counts.T, rows if levels or frame.row_numbers else None, headings)
    table = in_periods.on(table) if in_periods else table
    if table.times and options.transpose:
        return periods.transposed_in_periods(table, table.times)
    return cases.with_case_data(roles, table)


def _last_labels(roles: Roles) -> list[str]:
    return [roles.frame.columns[-1].name, *(column.text(-1) for column in roles["id"])]
