"""Long tables, pairs and edges: two labels on each line, and perhaps a count."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, grouped
from egm_core.data import checks
from egm_core.data.cell_data import ListedCells
from egm_core.data.layers import check_layers, layered
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, joined
from egm_core.data.reading.layouts import list_roles, outline, periods, skipping, totals
from egm_core.data.reading.layouts.blanks import blank_count
from egm_core.data.reading.layouts.covariates import covariates_of
from egm_core.data.reading.layouts.modes import check_one_kind_of_node
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.timing import times_of_lines
from egm_core.data.repeats import added_up_notes
from egm_core.data.table import Table


def check_labels(roles: Roles, sides: list[list[Column]]) -> None:
    """Skip the lines of totals, and refuse any other that lacks a label."""
    if roles.options.totals != "keep":
        levels = [column for side in sides for column in side]
        summing = outline.total_lines(levels)
        if (bare := np.all([column.blanks for column in levels], axis=0)).any():
            summing |= bare & roles.frame.columns[0].matches(names.TOTAL)
        roles.skip_lines(summing, "is a total", "total_dropped")
    for side in sides:
        blank = np.all([column.blanks for column in side], axis=0)
        if blank.all():
            raise roles.doubt(
                f"Column {roles.show(side)} is empty, but each line needs two labels. Fill it in.",
                side,
            )
        if blank.any() and roles.options.blank != "missing":
            raise roles.doubt(
                f"{roles.frame.place(int(blank.argmax()))} has an empty label in column "
                f"{roles.show(side)}. Fill it in, or set `blank` to 'missing' to skip such lines.",
                side,
                {"blank": "missing"},
                line=int(blank.argmax()),
            )
        roles.skip_lines(blank, "lacks a label")


def _lone_nodes(roles: Roles) -> list[str]:
    """In an edge list, a line with only its first end declares a node."""
    start, *more, end = roles["row"] + roles["column"]
    alone = end.blanks & ~start.blanks
    if roles.expected != "edges" or more or not alone.any() or alone.all():
        return []
    alone &= ~start.matches(names.TOTAL)
    nodes = [start.text(int(k)) for k in np.flatnonzero(alone)]
    roles.skip_lines(alone, "names a node and no edge", "nodes_without_edges")
    return nodes


def read_list(roles: Roles) -> Table:
    list_roles.settle(roles)
    roles.skip(roles.free)
    options = roles.options
    nodes = [*roles.options.nodes, *_lone_nodes(roles)]
    sides = [roles["row"], roles["column"]][:: -1 if options.transpose and roles["time"] else 1]
    check_labels(roles, sides + [roles["layer"]] * bool(roles["layer"]))
    check_one_kind_of_node(roles)
    totals.drop_from_list(roles)
    skipping.skip_self_pairs(roles, *sides)
    (rows, i), (columns, j) = map(joined, sides)
    if options.two_mode and set(rows) & set(columns):  # User 1 is not film 1.
        rows, columns = (
            tuple(f"{roles.name_of(side[0])}:{label}" for label in labels)
            for side, labels in zip(sides, (rows, columns), strict=True)
        )
    rows = checks.unique_labels(rows, "rows")
    columns = checks.unique_labels(columns, "columns")
    in_periods = None
    if times := times_of_lines(roles):
        in_periods, i = periods.rows_in_periods(rows, i, times)
        rows = in_periods.rows
    counts = _counts(roles)
    table = Table(rows, columns, i, j, counts, options.absent or "zero", "cells")
    if not options.absent:
        table = replace(table, absent_is_stated=False)
    if roles["covariates"] and not options.absent and _lacks_only_its_diagonal(table):
        table = replace(table, absent="missing")
        message = "No line pairs a label with itself, so those cells are left out of the fit."
        roles.note("diagonal_missing", message)
    roles.chosen |= {"layout": "long" if roles["count"] else "pairs", "absent": table.absent}
    if table.absent == "missing":
        _note_repeats(roles, table)
    if roles["layer"]:
        return layered(_layers(roles, table))
    table = table.added_up(("table",))
    if in_periods:
        table = in_periods.on(table)
    if roles["covariates"]:
        covariates = covariates_of(roles, roles["covariates"])
        table = table.with_cell_covariates(*covariates, ListedCells(rows, columns, i, j))
    if options.two_mode:
        return replace(table, form="matrix")
    apart = set(rows).isdisjoint(columns) and options.two_mode is None
    if roles.expected == "edges" and apart and not nodes:
        message = "No node is at both ends of the edges, so this is a two-mode network."
        roles.note("read_as_two_mode", message)
    elif nodes or roles.expected == "edges":
        first, moved = checks.numbered(table.rows, ("table",), tuple(dict.fromkeys(nodes)))
        table = replace(table, rows=first, row_index=moved[table.row_index])
        return table.squared("A network", ("table",))
    return table


def _counts(roles: Roles) -> Floats:
    """One for each line. A cell that lacks a covariate stays, as missing: left out, it is zero."""
    counts = np.ones(len(roles.frame.lines))
    if columns := roles["count"]:
        counts = roles.numbers(columns, blank=blank_count(roles, columns))[0]
        refuse_bad_counts(roles, columns, counts[None])
    if (incomplete := skipping.incomplete_lines(roles)).any():
        message = (
            f"{incomplete.sum():,} of the cells lack a covariate, and are left out of the fit."
        )
        roles.note("incomplete_skipped", message)
    return np.where(incomplete, np.nan, counts)


def refuse_bad_counts(roles: Roles, columns: list[Column], counts: Floats) -> None:
    """`counts` is (columns, lines)."""
    if (bad := (counts < 0) | (counts == np.inf)).any():
        k, line = map(int, np.argwhere(bad)[0])
        cause = "is no count. Correct it, or list it in `missing` if it means that"
        remedies = [{"missing": [columns[k].text(line)]}]
        if len(columns) > 2 and bad.any(axis=1).sum() < len(columns) / 2:
            cause += ". If the column holds no counts, give it the role `ignore`"
            is_one_code = len(np.unique(counts[k, bad[k]])) == 1
            remedies.insert(int(is_one_code), {"ignore": [roles.name_of(columns[k])]})
        lead = "Counts cannot be negative or infinite. "
        raise roles.fault(columns[k], line, cause, *remedies, lead=lead)


def _note_repeats(roles: Roles, lines: Table) -> None:
    """Of a table that still has a cell for each line. Lines with no count are there to be added."""
    if not roles["count"]:
        return
    keys = lines.row_index * np.int64(len(lines.columns)) + lines.column_index
    if roles["layer"]:
        layer_names, layers = joined(roles["layer"])
        keys = keys * len(layer_names) + layers
    is_repeat = np.ones(len(keys), dtype=bool)
    is_repeat[grouped(keys)[0]] = False
    if is_repeat.any():
        example = f", first that in {lines.cell_name(int(is_repeat.argmax()))}"
        roles.notes += added_up_notes(int(is_repeat.sum()), example)


def _lacks_only_its_diagonal(lines: Table) -> bool:
    """As a list of trade flows does. A cell with no line has no covariates to be fitted by."""
    diagonal_columns = checks.positions(lines.rows, lines.columns)
    n, m = lines.shape
    if (diagonal_columns < 0).all() or len(lines.values) + n < n * m:
        return False
    listed = np.zeros((n, m), dtype=bool)
    np.put(listed, lines.row_index * np.int64(m) + lines.column_index, True)
    return bool((listed != (diagonal_columns[:, None] == np.arange(m))).all())


def _layers(roles: Roles, lines: Table) -> Iterator[tuple[str, Table]]:
    """From a table that still has a cell for each line."""
    names, which = joined(roles["layer"])
    check_layers(len(names), *lines.shape)
    covariates = roles["covariates"] and covariates_of(roles, roles["covariates"])
    for k, name in enumerate(names):
        own = np.flatnonzero(which == k)
        part = lines.only(own)
        table = part.added_up(("table",))
        if covariates:
            cells = ListedCells(part.rows, part.columns, part.row_index, part.column_index)
            values = covariates[1].take(own, axis=0)
            table = table.with_cell_covariates(covariates[0], values, cells)
        yield name, table
