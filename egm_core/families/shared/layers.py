"""A layered table as one that has the layers along its diagonal, and the way back.

Row i of layer k is row k * n_rows + i of that stacked table, and so it is with the columns.
"""

from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Indices
from egm_core.data import CellData, Table
from egm_core.data.checks import Labels, positions
from egm_core.data.layers import check_layers
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.translation import Lines, View
from egm_core.model.design import Design
from egm_core.model.gathering import matched
from egm_core.model.layers import Layering, line_name
from egm_core.model.likelihoods import of_counts
from egm_core.model.task import Task
from egm_core.schema.errors import InvalidModelError, InvalidTableError
from egm_core.schema.specification import LayerAssociation, Specification

# The model's fields that must keep their defaults.
_NOT_WITH_LAYERS = (
    "row_effects",
    "column_effects",
    "row_blocks",
    "column_blocks",
    "fixed_coordinates",
    "fixed_effects",
    "offsets",
)


class StackedView(View):
    """Each layer has its own points, so the result has the task's lines, as 'label (layer)'."""

    def __init__(self, layering: Layering) -> None:
        self.layering = layering

    def asked(self, cells: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
        if any(len(cell) != 3 for cell in cells):
            message = "The fit has layers, so give each cell as a row, a column and a layer."
            raise InvalidModelError(message, ("cells",))
        return [(line_name(row, layer), line_name(column, layer)) for row, column, layer in cells]

    def cell_lines(self, design: Design) -> tuple[Lines, Lines]:
        """The stacked table's, even where the result pools them."""
        return View.lines(self, design)

    def cell_names(
        self, design: Design, i: Indices, j: Indices
    ) -> dict[str, tuple[Labels, Indices]]:
        rows, columns = self.layering.labels
        return {
            "row": (rows, i % len(rows)),
            "column": (columns, j % len(columns)),
            "layer": (self.layering.names, i // len(rows)),
        }

    @property
    def why_not_placed(self) -> str:
        return "A layered fit places no new rows or columns. Ask for cells, or fit again with them."

    def unshown(self, estimates: Estimates) -> Estimates:
        rows, columns = map(self._by_layer, estimates.sides, self.layering.labels)
        return estimates._replace(rows=rows, columns=columns)

    def _by_layer(self, side: Placement, categories: Labels) -> Placement:
        """From a fit with or without layers. Layers that it lacks have no effects yet."""
        if set(categories).isdisjoint(side.labels):  # It is by layer already.
            return side
        layers = self.layering.names
        # A layer that is not found has position -1, and so gets the last column.
        padded = np.column_stack([side.effects, np.full(len(side.labels), np.nan)])
        effects = padded[:, positions(layers, side.effect_names or ())].T.reshape(-1, 1)
        return Placement(
            labels=_stacked_labels(side.labels, layers),
            coordinates=np.tile(side.coordinates, (len(layers), 1)),
            effects=effects,
            blocks=np.zeros(len(effects), int),
        )


class PooledView(StackedView):
    """Each category has one point, and an effect in each layer."""

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        rows, columns = (
            Lines(stacked.noun, categories, np.unique(stacked.kept % len(categories)))
            for stacked, categories in zip(super().lines(design), self.layering.labels, strict=True)
        )
        return rows, columns

    def shown(self, estimates: Estimates) -> Estimates:
        rows, columns = map(self._by_category, estimates.sides, self.layering.labels)
        return estimates._replace(rows=rows, columns=columns)

    def _by_category(self, side: Placement, categories: Labels) -> Placement:
        layers = self.layering.names
        shape = (len(layers), len(categories))
        # A category's point is the same in every layer that has it, and fmax skips the others' NaN.
        points = np.fmax.reduce(side.coordinates.reshape(*shape, -1))
        effects = side.effects.reshape(shape).T
        blocks = side.blocks[: len(categories)]
        return Placement(categories, points, effects, blocks, effect_names=layers)


def view_of(task: Task) -> StackedView:
    """For a task from `task_for`."""
    assert task.layering
    if task.layering.association == "separate":
        return StackedView(task.layering)
    return PooledView(task.layering)


def task_for(table: Table, model: Specification, association: LayerAssociation) -> Task:
    """The task of a table that has layers. Cells between two layers are missing."""
    assert table.layers
    _refuse_unsupported(table, model)
    # If the model needs a square table, this puts the columns in the rows' order.
    aligned = matched(table, model.needs_square)
    column_positions = positions(table.columns, aligned.columns)
    layering = Layering(tuple(table.layers), (aligned.rows, aligned.columns), association)
    n_layers = len(table.layers)
    n_rows, n_columns = aligned.shape
    check_layers(n_layers, n_rows, n_columns)
    rows = _stacked_labels(aligned.rows, layering.names)
    columns = _stacked_labels(aligned.columns, layering.names)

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
    return Task(stacked, model, likelihood=of_counts(model), layering=layering)


def _stacked_labels(categories: Labels, layers: Labels) -> Labels:
    labels = tuple(line_name(category, layer) for layer in layers for category in categories)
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
        row_parts.append(k * n_rows + i[inside])
        column_parts.append(k * n_columns + column_positions[j[inside]])
        value_parts.append(covariates.values[inside][:, positions(names, covariates.names)])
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
                "Each layer has its own row and column effects, with no blocks, offsets or fixed "
                f"values. Leave `{name}` out.",
                ("model", name),
            )
    for name in ("row_covariates", "column_covariates"):
        if getattr(table, name):
            message = f"The points of a layered table follow no covariates. Leave `{name}` out."
            raise InvalidModelError(message, ("table", name))
