"""From a table and the model's per-label fields to cells, still in the table's order."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import Covariates, Table
from egm_core.data.checks import Labels
from egm_core.data.row_data import with_mean_one
from egm_core.model import restrictions
from egm_core.model.cells import Cells, Lines, Places
from egm_core.model.line_fields import LineFields
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.restrictions import Fixed
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, Place, TableTooLargeError, quoted
from egm_core.schema.specification import LayerOffsets, Offsets

_T = TypeVar("_T")


class Partition(NamedTuple):
    """One side's lines, divided into blocks."""

    names: Labels  # Sorted, so that the table's order has no influence.
    numbers: Indices  # Each line's block, as a position among the names.


_Fields = tuple[LineFields, LineFields]
_Partitions = tuple[Partition | None, Partition | None]


class Gathered(NamedTuple):
    """A task as arrays over all of its table's lines. Each pair is the rows' and the columns'."""

    table: Table  # Made square, if the model needs that.
    fields: _Fields
    cells: Cells
    partitions: _Partitions
    offsets: Points
    free_diagonal: Floats  # By row: the count that is fitted exactly, else NaN.
    covariates: tuple[Covariates | None, Covariates | None]
    fixed: tuple[Fixed, Fixed]

    @property
    def labels(self) -> tuple[Labels, Labels]:
        return self.table.rows, self.table.columns


def gather(task: Task) -> Gathered:
    """Check each of the model's fields against the table, and turn its labels into positions."""
    model = restrictions.with_ties_applied(task.model)
    table = matched(task.table, model.needs_square)
    fields = task.line_fields or (
        LineFields.plain(table.rows, table.owners),
        LineFields.plain(table.columns),
    )
    partitions = _partitions(task, table, fields)
    cells, free_diagonal = _cells(task, table, _lines(table, partitions))
    offsets = Points(*(_offsets(task, fields[side], side) for side in SIDES))
    covariates = restrictions.covariates_for(table, model)
    fixed = (
        restrictions.fixed_values(model, table, "rows", partitions[COLUMNS] is not None),
        restrictions.fixed_values(model, table, "columns", partitions[ROWS] is not None),
    )
    return Gathered(table, fields, cells, partitions, offsets, free_diagonal, covariates, fixed)


def _lines(table: Table, partitions: _Partitions) -> list[Lines]:
    """The rows and the columns, with nothing set aside yet."""
    n_blocks = [len(partition.names) if partition else 1 for partition in partitions]
    n_effects = len(table.rows) * n_blocks[COLUMNS] + len(table.columns) * n_blocks[ROWS]
    if n_effects > limits.MAX_BLOCK_EFFECTS:
        raise TableTooLargeError(
            f"These blocks make {n_effects:,} effects, past the limit of "
            f"{limits.MAX_BLOCK_EFFECTS:,}. Use fewer blocks.",
            ("table",),
        )
    return [
        Lines(
            blocks=partition.numbers if partition else np.zeros(size, dtype=np.int32),
            live=np.ones((size, n_blocks[1 - side]), dtype=bool),
            keys=np.zeros(size, int),
        )
        for side, size, partition in zip(SIDES, table.shape, partitions, strict=True)
    ]


def _cells(task: Task, table: Table, lines: list[Lines]) -> tuple[Cells, Floats]:
    """The cells, and `free_diagonal`. A diagonal that is free or excluded is missing from them."""
    places = Places(table.row_index, table.column_index)
    values = table.values
    free_diagonal = np.full(len(table.rows), np.nan)
    if task.model.diagonal != "include":
        on_diagonal = places.rows == places.columns
        if task.model.diagonal == "free":
            free_diagonal[:] = table.background
            free_diagonal[places.rows[on_diagonal]] = values[on_diagonal]
        every_row = np.arange(len(table.rows), dtype=np.int32)
        places = Places(*(np.append(index[~on_diagonal], every_row) for index in places))
        values = np.append(values[~on_diagonal], np.full(len(every_row), np.nan))
    if table.case_weights is not None:
        weights = with_mean_one(table.case_weights)
        lines[ROWS] = lines[ROWS]._replace(weights=weights)
        values = values * weights[places.rows]
    positive = values > 0
    counted = slice(None) if positive.all() else positive  # A slice makes no copy.
    full = table.absent == "zero"
    cells = Cells(
        rows=lines[ROWS],
        columns=lines[COLUMNS],
        counted=places.only(counted),
        counts=values[counted],
        listed=places.only(np.isnan(values) if full else values == 0),
        full=full,
        weight=0.5 if task.symmetric else 1.0,
    )
    return cells, free_diagonal


def _offsets(task: Task, fields: LineFields, side: int) -> Floats:
    """One for each line of a side: zeros, if the model gives none."""
    name = restrictions.SIDES[side]
    offsets = np.zeros(len(fields.category))
    for layers, given, place in offsets_by_layer(task.model.offsets, fields.layers):
        if (stated := getattr(given, name)) is not None:
            as_given = getattr(task.table, name)
            by_category = np.array(per_label(stated, as_given, fields.categories, (*place, name)))
            offsets += by_category[fields.category] * np.isin(fields.layer, layers)
    return offsets


def offsets_by_layer(
    offsets: Offsets | None, layers: Labels, place: Place = ("model", "offsets")
) -> Iterator[tuple[list[int], LayerOffsets, Place]]:
    """Each set of offsets, with the layers in which it holds and its place in the request."""
    if offsets is None:
        return
    yield list(range(max(len(layers), 1))), offsets, place
    for name, of_layer in (offsets.layers or {}).items():
        if name not in layers:
            remedy = f"Its layers are {quoted(layers)}." if layers else "Leave `layers` out."
            raise InvalidModelError(
                f"The table has no layer {name!r}. {remedy}", (*place, "layers", name)
            )
        yield [layers.index(name)], of_layer, (*place, "layers", name)


def matched(table: Table, field: str | None) -> Table:
    """The table with the same labels on both sides, if the model has a `field` that needs that."""
    if field is None:
        return table
    if table.form == "cells" and set(table.rows).isdisjoint(table.columns):
        raise InvalidModelError(
            f"`{field}` needs a square table, but no label is both a row and a column. Make the "
            f"labels agree, or leave `{field}` out.",
            ("model", field),
        )
    return table.squared(f"`{field}`", ("model", field))


def _partitions(task: Task, table: Table, fields: _Fields) -> _Partitions:
    model = task.model
    if model.column_blocks is not None and table.column_blocks is not None:
        raise InvalidModelError(
            "This table has its own blocks. Leave `column_blocks` out.", ("model", "column_blocks")
        )

    def partition(side: str, other: str, names: Sequence[str] | None) -> Partition | None:
        if (given := getattr(model, f"{side}_blocks")) is not None:
            lines = fields[side == "column"]
            as_given = getattr(task.table, f"{side}s")
            by_category = per_label(given, as_given, lines.categories, ("model", f"{side}_blocks"))
            names = [by_category[category] for category in lines.category.tolist()]
        if names is None:
            return None
        if not getattr(model, f"{other}_effects") or model.tied_effects:
            raise InvalidModelError(
                f"Blocks of {side}s give each {other} its own effect in each block, so they need "
                f"{other}_effects on and untied.",
                ("model", "tied_effects" if model.tied_effects else f"{other}_effects"),
            )
        position = {name: k for k, name in enumerate(sorted(set(names)))}
        return Partition(tuple(position), np.array([position[n] for n in names], dtype=np.int32))

    return partition("row", "column", None), partition("column", "row", table.column_blocks)


def per_label(
    given: list[_T] | Mapping[str, _T], as_given: Labels, labels: Labels, place: Place
) -> list[_T]:
    """One value for each of `labels`, from a mapping or from a list in the order `as_given`."""
    side = "rows" if "row" in str(place[-1]) else "columns"
    if isinstance(given, list):
        if len(given) != len(as_given):
            raise InvalidModelError(
                f"The table has {len(as_given)} {side}, but the list has {len(given)} entries. "
                "Give one for each.",
                place,
            )
        given = dict(zip(as_given, given, strict=True))
    if unmatched := sorted(given.keys() ^ set(labels)):
        raise InvalidModelError(
            f"It must name each of the table's {side} and no others, but the two differ in "
            f"{quoted(unmatched)}.",
            place,
        )
    return [given[label] for label in labels]
