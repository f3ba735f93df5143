"""Recognise totals and subtotals, which would otherwise be fitted as categories."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Mask
from egm_core.data.reading import names
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

_ROUNDED = 1e-3  # The relative error of a line named as a total, whose parts may be rounded.
_EXACT = 1e-9  # That of any other line, which has only its sum to show for it.
_VOCABULARY = 50  # Among more labels than this, "total" in the middle is only a word.
_MOST_SUBTOTALS = 2_000
_NO_COINCIDENCE = 1e-6  # A line that is less likely than this to add up by chance is a total.


def without_totals(table: Table, roles: Roles) -> Table:
    form = table.form
    if roles.options.totals != "keep":
        for side in ("row", "column"):
            table = _without_total(_without_subtotals(table, side, roles), side, roles).transposed()
    return replace(table, form=form)


def _without_rows(table: Table, dropped: Mask) -> Table:
    table = table.only(~dropped[table.row_index])
    index = (np.cumsum(~dropped, dtype=np.int32) - 1)[table.row_index]
    return replace(table, rows=tuple(compress(table.rows, ~dropped)), row_index=index)


def _is_total(label: str) -> bool:
    return label == "All" or bool(names.TOTAL.fullmatch(label))


def _without_subtotals(table: Table, side: str, roles: Roles) -> Table:
    """Such as "Town Total", which sums the lines next to it, and "Total:young"."""
    rows = table.rows
    marks = [
        k
        for k, label in enumerate(rows)
        if (" " in label or ":" in label) and names.ANY_TOTAL.fullmatch(label)
    ]
    marks = sorted(
        {*marks, *(k for k, label in enumerate(rows) if len(label) < 20 and _is_total(label))}
    )
    if all(_is_total(rows[k]) for k in marks) or len(marks) > _MOST_SUBTOTALS:
        return table
    counts = sparse.csr_array(
        (np.nan_to_num(table.values), (table.row_index, table.column_index)), table.shape
    )
    dropped = np.zeros(len(rows), dtype=bool)
    edges = [-1, *marks, len(rows)]
    for before, k, after in zip(edges, marks, edges[2:], strict=False):
        outer, _, inner = rows[k].partition(":")
        groups = [list(range(before + 1, k)), list(range(k + 1, after))]
        if inner and _is_total(outer):
            groups = [
                [i for i, label in enumerate(rows) if i != k and label.partition(":")[2] == inner]
            ]
        stated = counts[[k]].toarray()[0]
        sums: list[Floats] = [np.ravel(counts[group].sum(axis=0)) for group in groups if group]
        dropped[k] = not _is_total(rows[k]) and any(np.allclose(stated, s, _ROUNDED) for s in sums)
    for label in list(compress(rows, dropped))[:20]:
        roles.note("total_dropped", f"The {side} {label!r} is a subtotal.")
    return _without_rows(table, dropped)


def _without_total(table: Table, side: str, roles: Roles) -> Table:
    """Without the row that sums the others. `side` is what the user calls the rows."""
    rows = table.rows
    forced = roles.options.totals == "drop"
    if len(rows) < 2:
        return table
    found = [k for k, label in enumerate(rows) if len(label) < 20 and _is_total(label)]
    named = [k for k in found if rows[k] != "All"]
    for k in reversed(found[-10:] or [len(rows) - 1]):
        adds_up = _adds_up(table, k, _ROUNDED if k in named else _EXACT)
        # pandas calls its margins "All", and some sheets leave the label out.
        if (forced and k in named) or (adds_up and (forced or found or not rows[k])):
            roles.note("total_dropped", f"The {side} {rows[k]!r} is a total.")
            table = _without_rows(table, np.arange(len(rows)) == k)
            return _without_total(table, side, roles) if len(named) > 1 and not forced else table
    inside = len(rows) > _VOCABULARY and not {0, len(rows) - 1} & set(named)
    if named and not (inside or roles.hints.has_words):
        raise UnreadableFileError(
            f"The {side} {rows[named[-1]]!r} is named like a total, but is not the sum of the "
            "others. Set `totals` to 'drop' or 'keep'."
        )
    if adds_up and len(rows) > 2 and _is_no_coincidence(table, len(rows) - 1):
        roles.note(
            "total_dropped",
            f"The {side} {rows[-1]!r} is the sum of the others, and so a total. If it is not, set "
            "`totals` to 'keep'.",
        )
        return _without_rows(table, np.arange(len(rows)) == len(rows) - 1)
    if adds_up and len(rows) > 2:
        roles.note(
            "possible_total",
            f"The {side} {rows[-1]!r} is the sum of the others, and was kept. If it is a total, "
            "set `totals` to 'drop'.",
        )
    return table


def _is_no_coincidence(table: Table, row: int) -> bool:
    """Whether a row that adds up has too many counts, or too large, to do so by chance.

    A Poisson count hits a given value n with a chance of at most about 1 / sqrt(2 pi n). Counts of
    1 are left out, since a row of ones adds up wherever the others share out the columns.
    """
    sums = table.values[(table.row_index == row) & (table.values > 1)]
    return bool(-np.log(2 * np.pi * sums).sum() / 2 < np.log(_NO_COINCIDENCE))


def _adds_up(table: Table, row: int, tolerance: float) -> bool:
    """Whether the row is the sum of the others, to within a relative tolerance."""
    inside = table.row_index == row
    values = np.where(np.isnan(table.values), 0, table.values)
    totals, others = (
        np.bincount(table.column_index[part], values[part], len(table.columns))
        for part in (inside, ~inside)
    )
    # A grand total is often left blank.
    stated = np.ones(len(totals), dtype=bool)
    stated[table.column_index[inside & np.isnan(table.values)]] = False
    return bool(totals.any() and (np.abs(totals - others) <= tolerance * others)[stated].all())
