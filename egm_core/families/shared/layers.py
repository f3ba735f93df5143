"""A layered table as one that has the layers along its diagonal, and the way back.

Row i of layer k is row k * n_rows + i of that stacked table, and so it is with the columns.
"""

from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Indices, listed
from egm_core.data import CellData, Table
from egm_core.data.checks import Labels, positions
from egm_core.data.layers import check_layers
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.translation import Lines, View
from egm_core.model.design import Design
from egm_core.model.gathering import matched, offsets_by_layer, per_label
from egm_core.model.likelihoods import of_counts
from egm_core.model.line_fields import LineFields, line_name
from egm_core.model.task import Task
from egm_core.model.terms.across import across_layers
from egm_core.model.terms.offsets import as_matrix
from egm_core.schema.errors import InvalidModelError, InvalidTableError, Place
from egm_core.schema.specification import LayerAssociation, LayerOffsets, Offsets, Specification

# The model's fields that must keep their defaults.
_NOT_WITH_LAYERS = (
    "row_effects",
    "column_effects",
    "fixed_coordinates",
    "fixed_effects",
)


class Layering(NamedTuple):
    """The shape of a layered table."""

    names: Labels
    labels: tuple[Labels, Labels]  # The rows and the columns of one layer.

    @classmethod
    def of(cls, task: Task) -> "Layering":
        """For a task from `task_for`."""
        assert task.line_fields
        rows, columns = task.line_fields
        return cls(rows.layers, (rows.categories, columns.categories))


class StackedView(View):
    """Each layer has its own points, so the result has the task's lines, as 'label (layer)'."""

    def __init__(self, layering: Layering) -> None:
        self.layering = layering

    def cell_names(
        self, design: Design, i: Indices, j: Indices
    ) -> dict[str, tuple[Labels, Indices]]:
        rows, columns = self.layering.labels
        return {
            "row": (rows, i % len(rows)),
            "column": (columns, j % len(columns)),
            "layer": (self.layering.names, i // len(rows)),
        }

    def unshown(self, estimates: Estimates) -> Estimates:
        rows, columns = estimates.sides
        return estimates._replace(
            rows=self._by_layer(rows, columns, self.layering.labels[0]),
            columns=self._by_layer(columns, rows, self.layering.labels[1]),
        )

    def _by_layer(self, side: Placement, other: Placement, categories: Labels) -> Placement:
        """From a fit with or without layers. Layers that it lacks have no effects yet."""
        if set(categories).isdisjoint(side.labels):  # It is by layer already.
            return side
        layers = self.layering.names
        # A name that is not found has position -1, and so gets the last column.
        padded = np.column_stack([side.effects, np.full(len(side.labels), np.nan)])
        effects = padded[:, positions(self._effect_names(other), side.effect_names or ())]
        by_layer = effects.reshape(len(side.labels), len(layers), -1).swapaxes(0, 1)
        return Placement(
            labels=_line_names(LineFields.stacked(side.labels, layers, share_points=True)),
            coordinates=np.tile(side.coordinates, (len(layers), 1)),
            effects=np.concatenate(by_layer),
            blocks=np.tile(side.blocks, len(layers)),
            block_names=side.block_names,
        )

    def _effect_names(self, other: Placement) -> Labels:
        """A category has an effect in each layer, or in each of the other side's blocks there."""
        if not other.block_names:
            return self.layering.names
        pairs = product(self.layering.names, other.block_names)
        return tuple(line_name(block, layer) for layer, block in pairs)


class PooledView(StackedView):
    """Each category has one point, and effects in each layer."""

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        rows, columns = (
            Lines(axis.noun or "", axis.fields.categories, np.unique(axis.categories))
            for axis in (design.rows, design.columns)
        )
        return rows, columns

    def shown(self, estimates: Estimates) -> Estimates:
        rows, columns = estimates.sides
        return estimates._replace(
            rows=self._by_category(rows, columns, self.layering.labels[0]),
            columns=self._by_category(columns, rows, self.layering.labels[1]),
        )

    def _by_category(self, side: Placement, other: Placement, categories: Labels) -> Placement:
        shape = (len(self.layering.names), len(categories))
        return Placement(
            labels=categories,
            # A point is the same in every layer that has it, and fmax skips the others' NaN.
            coordinates=np.fmax.reduce(side.coordinates.reshape(*shape, -1)),
            effects=np.hstack(list(side.effects.reshape(*shape, -1))),
            blocks=side.blocks[: len(categories)],
            block_names=side.block_names,
            effect_names=self._effect_names(other),
        )


def view_of(task: Task) -> StackedView:
    """For a task from `task_for`."""
    assert task.line_fields
    kind = PooledView if task.line_fields[0].shares_points else StackedView
    return kind(Layering.of(task))


def task_for(table: Table, model: Specification, association: LayerAssociation) -> Task:
    """The task of a table that has layers. Cells between two layers are missing."""
    assert table.layers
    _refuse_unsupported(table, model)
    # If the model needs a square table, this puts the columns in the rows' order.
    aligned = matched(table, model.needs_square)
    column_positions = positions(table.columns, aligned.columns)
    n_layers = len(table.layers)
    n_rows, n_columns = aligned.shape
    check_layers(n_layers, n_rows, n_columns)
    row_fields, column_fields = (
        LineFields.stacked(labels, tuple(table.layers), share_points=association != "separate")
        for labels in (aligned.rows, aligned.columns)
    )
    rows = _line_names(row_fields)
    columns = _line_names(column_fields)

    counts = np.empty((n_layers, n_rows, n_columns))
    for layer_counts, layer in zip(counts, table.layers.values(), strict=True):
        layer_counts[...] = layer.background
        layer_counts[layer.row_index, column_positions[layer.column_index]] = layer.values
    k, i, j = (index.astype(np.int32) for index in np.nonzero(~np.isnan(counts)))
    stacked = Table(
        rows=rows,
        columns=columns,
        row_index=k * n_rows + i,
        column_index=k * n_columns + j,
        values=counts[k, i, j],
        absent="missing",
        form="cells",
        cell_covariates=_stacked_covariates(table, rows, columns, column_positions),
    )
    return Task(
        stacked,
        _by_category(model, table, aligned),
        likelihood=of_counts(model),
        adapt_map=partial(across_layers, association),
        line_fields=(row_fields, column_fields),
    )


def _by_category(model: Specification, table: Table, aligned: Table) -> Specification:
    """The model, with what it lists in the order of the `table` put in that of `aligned`."""
    changes: dict[str, Any] = {}
    for side, field in (("rows", "row_blocks"), ("columns", "column_blocks")):
        if (blocks := getattr(model, field)) is not None:
            changes[field] = _keyed(blocks, getattr(table, side), ("model", field))
    if model.offsets:
        layers = tuple(table.layers or ())
        for_all, *by_layer = (
            _aligned_offsets(given, table, aligned, place)
            for _, given, place in offsets_by_layer(model.offsets, layers)
        )
        named = dict(zip(model.offsets.layers or (), by_layer, strict=True))
        changes["offsets"] = Offsets.model_construct(**dict(for_all), layers=named)
    return model.model_copy(update=changes)


def _keyed(given: Any, labels: Labels, place: Place) -> Any:
    """By label, if it is a list in the order of these."""
    if not isinstance(given, list):
        return given
    return dict(zip(labels, per_label(given, labels, labels, place), strict=True))


def _aligned_offsets(
    given: LayerOffsets, table: Table, aligned: Table, place: Place
) -> LayerOffsets:
    cells = given.cells
    if cells is not None:
        matrix = np.full(aligned.shape, np.nan)
        lines = positions(table.rows, aligned.rows), positions(table.columns, aligned.columns)
        matrix[np.ix_(*lines)] = as_matrix(cells, table.shape, (*place, "cells"))
        cells = listed(matrix)
    return LayerOffsets.model_construct(
        rows=_keyed(given.rows, table.rows, (*place, "rows")),
        columns=_keyed(given.columns, table.columns, (*place, "columns")),
        cells=cells,
    )


def _line_names(fields: LineFields) -> Labels:
    labels = fields.names()
    if len(set(labels)) < len(labels):
        raise InvalidTableError(
            "Written as 'label (layer)', two lines have the same name. Rename the layers without "
            "parentheses.",
            ("table", "layers"),
        )
    return labels


def _stacked_covariates(
    table: Table, rows: Labels, columns: Labels, column_positions: Indices
) -> CellData | None:
    """Each layer's own cell covariates, or else those that the table has for them all.

    `rows` and `columns` are the stacked table's. `column_positions` has the place of each of the
    table's columns within a layer of that.
    """
    assert table.layers
    n_rows = len(rows) // len(table.layers)
    n_columns = len(columns) // len(table.layers)
    names: Labels = ()
    row_parts = []
    column_parts = []
    value_parts = []
    for k, layer in enumerate(table.layers.values()):
        if layer.cell_covariates and table.cell_covariates:
            raise InvalidTableError(
                "The table has cell covariates, and so do its layers. Give them all in the layers.",
                ("table", "cell_covariates"),
            )
        holder = layer if layer.cell_covariates else table
        covariates = holder.cell_covariates
        if not covariates:
            continue
        names = names or covariates.names
        i, j = covariates.among(holder.rows, holder.columns)
        inside = (i >= 0) & (j >= 0)
        chosen = slice(None) if inside.all() else inside
        row_parts.append(k * n_rows + i[chosen])
        column_parts.append(k * n_columns + column_positions[j[chosen]])
        value_parts.append(covariates.values[chosen].take(positions(names, covariates.names), 1))
    if not value_parts:
        return None
    return CellData(
        names=names,
        rows=rows,
        columns=columns,
        row_index=np.concatenate(row_parts),
        column_index=np.concatenate(column_parts),
        values=np.concatenate(value_parts),
    )


def _refuse_unsupported(table: Table, model: Specification) -> None:
    for name in _NOT_WITH_LAYERS:
        if getattr(model, name) != Specification.model_fields[name].default:
            raise InvalidModelError(
                "Each layer has its own row and column effects, and nothing is fixed. "
                f"Leave `{name}` out.",
                ("model", name),
            )
    for name in ("row_covariates", "column_covariates"):
        if getattr(table, name):
            message = f"The points of a layered table follow no covariates. Leave `{name}` out."
            raise InvalidModelError(message, ("table", name))
