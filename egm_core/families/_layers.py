"""A layered table as one that has the layers along its diagonal, and the way back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices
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

_NOT_WITH_LAYERS = (
    *("row_effects", "column_effects", "row_blocks", "column_blocks"),
    *("fixed_coordinates", "fixed_effects", "offsets"),
)


class Stacked(View):
    """Each layer has its own points, so the result has the task's lines, as 'label (layer)'."""

    def __init__(self, layering: Layering) -> None:
        self.layering = layering

    def asked(self, cells: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
        if any(len(cell) != 3 for cell in cells):
            message = "The fit has layers, so give each cell as a row, a column and a layer."
            raise InvalidModelError(message, ("cells",))
        return [(line_name(row, layer), line_name(column, layer)) for row, column, layer in cells]

    def cell_lines(self, design: Design) -> tuple[Lines, Lines]:
        return View.lines(self, design)

    def cell_names(
        self, design: Design, i: Indices, j: Indices
    ) -> dict[str, tuple[Labels, Indices]]:
        rows, columns = self.layering.labels
        own = {"row": (rows, i % len(rows)), "column": (columns, j % len(columns))}
        return own | {"layer": (self.layering.names, i // len(rows))}

    @property
    def why_not_placed(self) -> str:
        return "A layered fit places no new rows or columns. Ask for cells, or fit again with them."

    def unshown(self, estimates: Estimates) -> Estimates:
        rows, columns = map(self._by_layer, estimates.sides, self.layering.labels)
        return estimates._replace(rows=rows, columns=columns)

    def _by_layer(self, own: Placement, labels: Labels) -> Placement:
        """From a fit with or without layers. Those that it lacks have no effects yet."""
        if set(labels).isdisjoint(own.labels):
            return own
        names, size = self.layering.names, len(own.labels)
        known = np.column_stack([own.effects, np.full(size, np.nan)])
        effects = known[:, positions(names, own.effect_names or ())].T.reshape(-1, 1)
        points, blocks = np.tile(own.coordinates, (len(names), 1)), np.zeros(len(effects), int)
        return Placement(_lines(own.labels, names), points, effects, blocks)


class Pooled(Stacked):
    """Each category has one point, and an effect in each layer."""

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        rows, columns = (
            Lines(own.noun, labels, np.unique(own.kept % len(labels)))
            for own, labels in zip(super().lines(design), self.layering.labels, strict=True)
        )
        return rows, columns

    def shown(self, estimates: Estimates) -> Estimates:
        rows, columns = map(self._by_category, estimates.sides, self.layering.labels)
        return estimates._replace(rows=rows, columns=columns)

    def _by_category(self, own: Placement, labels: Labels) -> Placement:
        names, size = self.layering.names, len(labels)
        points = np.fmax.reduce(own.coordinates.reshape(len(names), size, -1))  # It skips NaN.
        effects = own.effects.reshape(len(names), size).T
        return Placement(labels, points, effects, own.blocks[:size], effect_names=names)


def view_of(task: Task) -> Stacked:
    assert task.layering
    return (Stacked if task.layering.association == "separate" else Pooled)(task.layering)


def task_for(table: Table, model: Specification, association: LayerAssociation) -> Task:
    assert table.layers
    _refuse_the_rest(table, model)
    square, names = matched(table, model.needs_square), tuple(table.layers)
    (n, m), moved = square.shape, positions(table.columns, square.columns)
    check_layers(len(names), n, m)
    rows, columns = _lines(square.rows, names), _lines(square.columns, names)
    counts = np.empty((len(names), n, m))
    for own, layer in zip(counts, table.layers.values(), strict=True):
        own[...] = layer.background
        own[layer.row_index, moved[layer.column_index]] = layer.values
    k, i, j = (index.astype(np.int32) for index in np.nonzero(~np.isnan(counts)))
    stacked = Table(rows, columns, k * n + i, k * m + j, counts[k, i, j], "missing", "cells")
    if parts := list(_covariates(table, (n, m), moved)):
        places = map(np.concatenate, zip(*(part[1:] for part in parts), strict=True))
        stacked = replace(stacked, cell_covariates=CellData(parts[0][0], rows, columns, *places))
    layering = Layering(names, (square.rows, square.columns), association)
    return Task(stacked, model, likelihood=of_counts(model), layering=layering)


def _lines(labels: Labels, names: Labels) -> Labels:
    lines = tuple(line_name(label, name) for name in names for label in labels)
    if len(set(lines)) < len(lines):
        raise InvalidTableError(
            "Written as 'label (layer)', two lines have the same name. Rename the layers without "
            "parentheses.",
            ("table", "layers"),
        )
    return lines


def _covariates(
    table: Table, shape: tuple[int, int], moved: Indices
) -> Iterator[tuple[Labels, Indices, Indices, Floats]]:
    """Each layer's own, or else those that the table has for them all."""
    names: Labels = ()
    for k, layer in enumerate((table.layers or {}).values()):
        if layer.cell_covariates and table.cell_covariates:
            raise InvalidTableError(
                "The table has cell covariates, and so do its layers. Give them all in the layers.",
                ("table", "cell_covariates"),
            )
        holder = layer if layer.cell_covariates else table
        if data := holder.cell_covariates:
            names, (i, j) = names or data.names, data.among(holder.rows, holder.columns)
            inside = (i >= 0) & (j >= 0)
            values = data.values[inside][:, positions(names, data.names)]
            yield names, k * shape[0] + i[inside], k * shape[1] + moved[j[inside]], values


def _refuse_the_rest(table: Table, model: Specification) -> None:
    for name in _NOT_WITH_LAYERS:
        if getattr(model, name) != Specification.model_fields[name].default:
            raise InvalidModelError(
                "Each layer has its own row and column effects, with no blocks, offsets or fixed "
                f"values. Leave {name} out.",
                ("model", name),
            )
    for name in ("row_covariates", "column_covariates"):
        if getattr(table, name):
            message = f"The points of a layered table follow no covariates. Leave {name} out."
            raise InvalidModelError(message, ("table", name))
