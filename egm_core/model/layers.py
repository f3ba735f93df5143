"""Layers are fitted as one table that has them along its diagonal, and is missing elsewhere.

So each has its own effects, gaps and diagonal, and a term says what they have in common.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.data.checks import Labels
from egm_core.model.cells import Cells
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.schema.errors import InvalidTableError, quoted
from egm_core.schema.specification import LayerAssociation

_PRIOR_SHARE = 0.25  # Of the mean count, at most a half: added to each count before its log.


def line_name(label: str, layer: str) -> str:
    """The label of a category's row or column in one layer."""
    return f"{label} ({layer})"


class Layering(NamedTuple):
    """Of a task whose table has every row of the first layer, then of the second, and so on."""

    names: Labels
    labels: tuple[Labels, Labels]  # The rows and the columns of one layer.
    association: LayerAssociation
    pattern: bool = False  # Whether the association is free in each cell, and no map.

    def lines_called(self, label: str) -> list[str]:
        """A category's line in each layer."""
        return [line_name(label, name) for name in self.names]


@dataclass(frozen=True, eq=False)
class Strata:
    """Where a problem's lines stand among the layers. Each pair is the rows' and the columns'.

    A category is a row or a column, whatever its layer.
    """

    layering: Layering
    layers: tuple[Indices, Indices]  # Each line's layer.
    owners: tuple[Indices, Indices]  # Each line's category, among those that are `present`.
    present: tuple[Indices, Indices]  # Positions among the layering's labels.
    shares: Floats  # Each layer's, of the total count.

    @classmethod
    def of(cls, layering: Layering, kept: tuple[Indices, Indices], totals: Floats) -> Self:
        """Of the `kept` among the task's lines. `totals` has the count in each of its rows."""
        n_layers = len(layering.names)
        row_layers, column_layers = (kept[side] // len(layering.labels[side]) for side in SIDES)
        if empty := [layering.names[k] for k in np.setdiff1d(np.arange(n_layers), row_layers)]:
            raise InvalidTableError(
                f"Layer {quoted(empty)} has no counts to fit. Leave it out.",
                ("table", "layers", empty[0]),
            )
        present_rows, row_owners = _categories(kept[ROWS], layering.labels[ROWS])
        present_columns, column_owners = _categories(kept[COLUMNS], layering.labels[COLUMNS])
        return cls(
            layering,
            layers=(row_layers, column_layers),
            owners=(row_owners, column_owners),
            present=(present_rows, present_columns),
            shares=totals.reshape(n_layers, -1).sum(axis=1) / totals.sum(),
        )

    @property
    def count(self) -> int:
        """How many layers there are."""
        return len(self.shares)

    @property
    def shape(self) -> tuple[int, int]:
        """How many categories of rows are present, and how many of columns."""
        return len(self.present[0]), len(self.present[1])

    def categories(self, side: int) -> Floats:
        """(lines, categories) indicators."""
        return np.eye(self.shape[side])[self.owners[side]]

    @cached_property
    def members(self) -> Floats:
        """(rows, layers) indicators."""
        return np.eye(self.count)[self.layers[0]]

    @cached_property
    def first_rows(self) -> Indices:
        """One row of each layer."""
        return np.unique(self.layers[0], return_index=True)[1]

    @cached_property
    def parts(self) -> list[tuple[Indices, Indices]]:
        """Each layer's rows and columns."""
        rows, columns = self.layers
        return [
            (np.flatnonzero(rows == k), np.flatnonzero(columns == k)) for k in range(self.count)
        ]

    def sharing_points(self, side: int, has_point: Mask) -> Mask:
        """The lines that have a point, once those of a category share theirs, if they do."""
        if self.layering.association == "separate":
            return has_point
        return sums(self.owners[side], has_point, self.shape[side])[self.owners[side]] > 0

    def pooled(self, weights: Points) -> Points:
        """Each category's weight, from the lines'."""
        return Points(*map(sums, self.owners, weights, self.shape))

    def tables(self, cells: Cells) -> Floats:
        """The counts, (layers, rows, columns). NaN is not observed."""
        every_row = slice(0, cells.shape[0])
        i, j = cells.observed_places(every_row)
        places = self.layers[ROWS][i], self.owners[ROWS][i], self.owners[COLUMNS][j]
        tables = np.full((self.count, *self.shape), np.nan)
        tables[places] = cells.observed_counts(every_row)
        return tables

    def log_ratios(self, cells: Cells) -> tuple[Floats, Points]:
        """Of the counts to independence in each layer, and the weights that double-centred them.

        They are (layers, rows, columns), and rough: they serve for a start.
        """
        tables = self.tables(cells)
        counts = np.nan_to_num(tables)
        expected = ~np.isnan(tables) * 1.0
        for axis in (1, 2, 1, 2):  # Two rounds of iterative proportional fitting.
            expected *= ratio(counts.sum(axis, keepdims=True), expected.sum(axis, keepdims=True))
        prior = min(0.5, _PRIOR_SHARE * cells.total / len(cells.counts))
        logs = np.log((counts + prior) / (expected + prior))
        row_totals = counts.sum(axis=(0, 2)) + prior
        column_totals = counts.sum(axis=(0, 1)) + prior
        weights = Points(row_totals / row_totals.sum(), column_totals / column_totals.sum())
        logs -= (weights.rows @ logs)[:, None]
        return logs - (logs @ weights.columns)[..., None], weights


def _categories(lines: Indices, labels: Labels) -> tuple[Indices, Indices]:
    """The labels that these lines have, as positions, and each line's number among those."""
    positions = lines % len(labels)
    # In the order of their labels, so that the table's order has no influence.
    present = np.array(sorted(set(positions.tolist()), key=labels.__getitem__))
    numbers = np.zeros(len(labels), dtype=int)
    numbers[present] = np.arange(len(present))
    return present, numbers[positions]
