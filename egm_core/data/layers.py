"""Tables with the same rows and columns, such as countries or years, as the layers of one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from egm_core.data import checks
from egm_core.data.checks import Labels, positions
from egm_core.data.table import Form, Table
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, TableTooLargeError, quoted

_PLACE = ("table", "layers")


def check_layers(count: int, n_rows: int, n_columns: int) -> None:
    if count > limits.MAX_LAYERS or count * n_rows * n_columns > limits.MAX_LAYERED_CELLS:
        raise TableTooLargeError(
            f"{count:,} layers of {n_rows:,} by {n_columns:,} are too many. The limits are "
            f"{limits.MAX_LAYERS:,} layers and {limits.MAX_LAYERED_CELLS:,} cells in all. Merge "
            "some layers, rows or columns.",
            _PLACE,
        )


def layered(named: Iterable[tuple[object, Table]]) -> Table:
    """Matched by label. Pairs are drawn one at a time, and no further once past the limits."""
    tables: dict[str, Table] = {}
    rows: Labels = ()
    columns: Labels = ()
    for given, table in named:
        if (name := checks.numbered([given], _PLACE)[0][0]) in tables:
            raise InvalidTableError(f"Two layers are called {name!r}. Rename one.", _PLACE)
        tables[name] = table
        rows = checks.numbered(table.rows, _PLACE, rows)[0]
        columns = checks.numbered(table.columns, _PLACE, columns)[0]
        check_layers(len(tables), len(rows), len(columns))
    if not tables:
        raise InvalidTableError("There are no layers, so there is nothing to fit.", _PLACE)
    _check_covariates(tables)
    layers = {name: _aligned(name, table, rows, columns) for name, table in tables.items()}
    _check_shared(layers)
    totals = np.zeros((len(rows), len(columns)))
    for layer in layers.values():
        totals[layer.row_index, layer.column_index] += np.nan_to_num(layer.values)
    i, j = (index.astype(np.int32) for index in totals.nonzero())
    listed = all(table.form == "cells" for table in tables.values())
    form: Form = "cells" if listed else "matrix"
    return Table(rows, columns, i, j, totals[i, j], form=form, layers=layers)


def _aligned(name: str, table: Table, rows: Labels, columns: Labels) -> Table:
    place = (*_PLACE, name)
    if table.weighted_cases:
        message = f"Layer {name!r} has case weights, which layers do not take. Leave them out."
        raise InvalidTableError(message, place)
    if table.times or (table.meetings and table.meetings.times):
        message = f"Layer {name!r} has times, which layers do not take. Fit each layer alone."
        raise InvalidTableError(message, place)
    points = table.row_covariates or table.column_covariates
    of_rows = points or table.groups or table.case_weights is not None
    if table.layers or table.column_blocks or of_rows or table.form not in ("matrix", "cells"):
        raise InvalidTableError(
            f"Layer {name!r} must be a plain table of counts, with no layers, blocks, weights, "
            "groups, or covariates of its rows or columns. Give it as a matrix or a list of cells.",
            place,
        )
    for side, labels in (("rows", rows), ("columns", columns)):
        present = set(getattr(table, side))
        # A list may leave a line out, as it does any other cells.
        if table.form == "matrix" and (
            lacking := [label for label in labels if label not in present]
        ):
            raise InvalidTableError(
                f"Layer {name!r} lacks the {side} {quoted(lacking)}, which another layer has. Make "
                "the labels agree, or add those with missing counts.",
                (*place, side),
            )
    i = positions(table.rows, rows).astype(np.int32)[table.row_index]
    j = positions(table.columns, columns).astype(np.int32)[table.column_index]
    aligned = Table(rows, columns, i, j, table.values, table.absent, table.form)
    return replace(aligned, cell_covariates=table.cell_covariates, repeats=table.repeats)


def _check_shared(layers: dict[str, Table]) -> None:
    """A list may leave lines out, but layers that no label links have nothing to compare."""
    used = {name: layer for name, layer in layers.items() if len(layer.values)}
    if len(used) < 2 or all(layer.form == "matrix" for layer in used.values()):
        return
    names = list(used)
    tables = list(used.values())
    for k, side in enumerate(("rows", "columns")):
        has = np.zeros((len(tables), tables[0].shape[k]), dtype=bool)
        for marks, layer in zip(has, tables, strict=True):
            marks[(layer.row_index, layer.column_index)[k]] = True
        parts = connected_components((links := csr_array(has)) @ links.T, directed=False)[1]
        if other := int((parts != parts[0]).argmax()):
            labels = np.array(getattr(tables[0], side), dtype=object)
            raise InvalidTableError(
                f"Layer {names[other]!r} shares no label of its {side} with layer {names[0]!r}: it "
                f"has {quoted(list(labels[has[other]]))}, and that has "
                f"{quoted(list(labels[has[0]]))}. Make the labels agree, or fit each layer alone.",
                (*_PLACE, names[other], side),
            )


def _check_covariates(tables: dict[str, Table]) -> None:
    names = {
        name: set(table.cell_covariates.names if table.cell_covariates else ())
        for name, table in tables.items()
    }
    every = set[str]().union(*names.values())
    for name, given in names.items():
        if lacking := sorted(every - given):
            raise InvalidTableError(
                f"Layer {name!r} lacks the cell covariates {quoted(lacking)}, which another layer "
                "has. Give every layer the same ones.",
                (*_PLACE, name, "cell_covariates"),
            )


def with_layers_of(table: Table, layers: Iterable[tuple[object, Table]]) -> Table:
    """The layers put together afresh, with the covariates that the table has for them all."""
    kept = ("row_covariates", "column_covariates", "cell_covariates")
    whole = layered(layers)
    if whole.shape != table.shape:
        raise ValueError("its layers have another shape")
    carried = {name: getattr(table, name) for name in ("rows", "columns", *kept)}
    return replace(whole, **carried)
