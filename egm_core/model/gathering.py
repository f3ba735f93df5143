"""From a table and the model's per-label fields to cells, still in the table's order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.model.cells import Cells, Lines, Places
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, Place, TableTooLargeError, quoted

_T = TypeVar("_T")


class Partition(NamedTuple):
    names: Labels  # Sorted, so that the table's order has no influence.
    numbers: Indices


class Gathered(NamedTuple):
    table: Table  # Made square, if the model needs that.
    cells: Cells
    partitions: tuple[Partition | None, Partition | None]
    offsets: Points
    free_diagonal: Floats  # By row: the count that is fitted exactly, else NaN.


def gather(task: Task) -> Gathered:
    given, model = task.table, task.model
    table = matched(given, model.needs_square)
    partitions = _partitions(task, table)
    n_blocks = [len(partition.names) if partition else 1 for partition in partitions]
    effects = len(table.rows) * n_blocks[1] + len(table.columns) * n_blocks[0]
    if effects > limits.MAX_BLOCK_EFFECTS:
        raise TableTooLargeError(
            f"These blocks make {effects:,} effects, past the limit of "
            f"{limits.MAX_BLOCK_EFFECTS:,}. Use fewer blocks.",
            ("table",),
        )

    def lines(k: int) -> Lines:
        size, partition = table.shape[k], partitions[k]
        blocks = partition.numbers if partition else np.zeros(size, dtype=np.int32)
        return Lines(blocks, np.ones((size, n_blocks[1 - k]), dtype=bool), np.zeros(size, int))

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
        lines(ROWS),
        lines(COLUMNS),
        places.only(counted),
        values[counted],
        places.only(np.isnan(values) if full else values == 0),
        full,
        0.5 if task.symmetric else 1.0,
    )
    offsets = Points(np.zeros(len(table.rows)), np.zeros(len(table.columns)))
    for values, side in zip(offsets, ("rows", "columns"), strict=True):
        if (own := getattr(model.offsets, side, None)) is not None:
            labels = getattr(given, side), getattr(table, side)
            values[:] = per_label(own, *labels, ("model", "offsets", side))
    return Gathered(table, cells, partitions, offsets, free_diagonal)


def matched(table: Table, field: str | None) -> Table:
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
            names = per_label(given, *labels, ("model", f"{side}_blocks"))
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
