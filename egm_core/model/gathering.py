"""From a table and the model's per-label fields to cells, still in the table's order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.model.cells import Cells, Lines, Places
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, Place, TableTooLargeError, quoted
from egm_core.schema.specification import Offsets

_T = TypeVar("_T")


class Partition(NamedTuple):
    names: Labels  # Sorted, so that the table's order has no influence.
    numbers: Indices


class Gathered(NamedTuple):
    table: Table  # Made square, if the model needs that.
    cells: Cells
    partitions: tuple[Partition | None, Partition | None]
    free_diagonal: Floats  # By row: the count that is fitted exactly, else NaN.


def gather(task: Task) -> Gathered:
    given, model = task.table, task.model
    table = _matched(given, model.needs_square)
    partitions = _partitions(task, table)
    n_blocks = [len(partition.names) if partition else 1 for partition in partitions]
    effects = len(table.rows) * n_blocks[1] + len(table.columns) * n_blocks[0]
    if effects > limits.MAX_BLOCK_EFFECTS:
        raise TableTooLargeError(
            f"These blocks make {effects:,} effects, past the limit of "
            f"{limits.MAX_BLOCK_EFFECTS:,}. Use fewer blocks.",
            ("table",),
        )
    offsets = model.offsets or Offsets()

    def lines(k: int, side: str) -> Lines:
        labels, partition = getattr(table, side), partitions[k]
        values = np.zeros(len(labels))
        if (own := getattr(offsets, side)) is not None:
            values[:] = _per_label(own, getattr(given, side), labels, ("model", "offsets", side))
        blocks = partition.numbers if partition else np.zeros(len(labels), dtype=np.int32)
        return Lines(blocks, np.ones((len(labels), n_blocks[1 - k]), dtype=bool), values)

    places, values = Places(table.row_index, table.column_index), table.values
    free_diagonal, full = np.full(len(table.rows), np.nan), table.absent == "zero"
    if model.diagonal != "include":
        on, every = places.rows == places.columns, np.arange(len(table.rows), dtype=np.int32)
        if model.diagonal == "free":
            free_diagonal[:] = table.background
            free_diagonal[places.rows[on]] = values[on]
        places = Places(*(np.append(index[~on], every) for index in places))
        values = np.append(values[~on], np.full(len(every), np.nan))
    positive = values > 0
    counted = slice(None) if positive.all() else positive
    cells = Cells(
        lines(0, "rows"),
        lines(1, "columns"),
        places.only(counted),
        values[counted],
        places.only(np.isnan(values) if full else values == 0),
        full,
        _cell_offsets(offsets.cells, given, table),
        task.binary,
        0.5 if task.symmetric else 1.0,
    )
    return Gathered(table, cells, partitions, free_diagonal)


def _matched(table: Table, field: str | None) -> Table:
    if field is None:
        return table
    if table.form == "cells" and set(table.rows).isdisjoint(table.columns):
        raise InvalidModelError(
            f"{field} needs a square table, but no label is both a row and a column. "
            f"Make the labels agree, or leave {field} out.",
            ("model", field),
        )
    return table.squared(field, ("model", field))


def _partitions(task: Task, table: Table) -> tuple[Partition | None, Partition | None]:
    model = task.model
    if model.column_blocks is not None and table.column_blocks is not None:
        raise InvalidModelError(
            "This table has its own blocks. Leave column_blocks out.", ("model", "column_blocks")
        )

    def partition(side: str, other: str, names: Sequence[str] | None) -> Partition | None:
        if (given := getattr(model, f"{side}_blocks")) is not None:
            labels = getattr(task.table, f"{side}s"), getattr(table, f"{side}s")
            names = _per_label(given, *labels, ("model", f"{side}_blocks"))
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


def _per_label(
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


def _cell_offsets(
    given: list[list[float | None]] | None, before: Table, table: Table
) -> Floats | None:
    if given is None:
        return None
    n_rows, n_columns = before.shape
    if len(given) != n_rows or any(len(row) != n_columns for row in given):
        raise InvalidModelError(
            f"Cell offsets must have the table's shape, {n_rows} by {n_columns}.",
            ("model", "offsets", "cells"),
        )
    position = {label: k for k, label in enumerate(table.columns)}
    offsets = np.full(table.shape, np.nan)
    offsets[:n_rows, [position[label] for label in before.columns]] = np.array(given, dtype=float)
    return offsets
