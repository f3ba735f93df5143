"""Layers are fitted as one table that has them along its diagonal, and is missing elsewhere.

So each has its own effects, gaps and diagonal, and a term says what they have in common.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.data.checks import Labels
from egm_core.model.axis import Axis
from egm_core.model.cells import Cells
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.schema.errors import InvalidTableError, quoted

_PRIOR_SHARE = 0.25  # Of the mean count, at most a half: added to each count before its log.


@dataclass(frozen=True, eq=False)
class Strata:
    """Where a problem's lines stand among the layers. Each pair is the rows' and the columns'.

    A category is a row or a column, whatever its layer.
    """

    names: Labels  # Of the layers.
    labels: tuple[Labels, Labels]  # Of all the categories.
    layers: tuple[Indices, Indices]  # Each line's layer.
    owners: tuple[Indices, Indices]  # Each line's category, among those that are `present`.
    present: tuple[Indices, Indices]  # Positions among the `labels`.
    shares: Floats  # Each layer's, of the total count.

    @classmethod
    def of(cls, plan: Plan) -> Self:
        rows, columns = plan.axes
        names = rows.fields.layers
        if empty := [names[k] for k in np.setdiff1d(np.arange(len(names)), rows.layers)]:
            raise InvalidTableError(
                f"Layer {quoted(empty)} has no counts to fit. Leave it out.",
                ("table", "layers", empty[0]),
            )
        present_rows, row_owners = _categories(rows)
        present_columns, column_owners = _categories(columns)
        return cls(
            names,
            labels=(rows.fields.categories, columns.fields.categories),
            layers=(rows.layers, columns.layers),
            owners=(row_owners, column_owners),
            present=(present_rows, present_columns),
            shares=plan.layer_totals / plan.layer_totals.sum(),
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


def _categories(axis: Axis) -> tuple[Indices, Indices]:
    """The categories that the kept lines have, and each line's number among those."""
    labels = axis.fields.categories
    positions = axis.categories
    # In the order of their labels, so that the table's order has no influence.
    present = np.array(sorted(set(positions.tolist()), key=labels.__getitem__))
    numbers = np.zeros(len(labels), dtype=int)
    numbers[present] = np.arange(len(present))
    return present, numbers[positions]
