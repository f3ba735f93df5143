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
from egm_core.model.points import Points
from egm_core.schema.errors import InvalidTableError, quoted
from egm_core.schema.specification import LayerAssociation

_PRIOR_SHARE = 0.25  # Of the mean count, at most a half: added to each count before its log.


def line_name(label: str, layer: str) -> str:
    return f"{label} ({layer})"


class Layering(NamedTuple):
    """Of a task whose table has every row of the first layer, then of the second, and so on."""

    names: Labels
    labels: tuple[Labels, Labels]  # The rows and the columns of one layer.
    association: LayerAssociation
    pattern: bool = False  # Whether the association is free in each cell, and no map.

    def lines_called(self, label: str) -> list[str]:
        return [line_name(label, name) for name in self.names]


@dataclass(frozen=True, eq=False)
class Strata:
    """Over a problem's lines. A category is a row or a column, whatever its layer."""

    layering: Layering
    layers: tuple[Indices, Indices]
    owners: tuple[Indices, Indices]  # Each line's category, among those that are `present`.
    present: tuple[Indices, Indices]  # Positions among the layering's labels.
    shares: Floats  # Each layer's, of the total count.

    @classmethod
    def of(cls, layering: Layering, kept: tuple[Indices, Indices], totals: Floats) -> Self:
        """`totals` has each of the task's rows' counts."""
        sizes = [len(labels) for labels in layering.labels]
        count = len(layering.names)
        layers = kept[0] // sizes[0], kept[1] // sizes[1]
        if empty := [layering.names[k] for k in np.setdiff1d(np.arange(count), layers[0])]:
            raise InvalidTableError(
                f"Layer {quoted(empty)} has no counts to fit. Leave it out.",
                ("table", "layers", empty[0]),
            )
        present = []
        owners = []
        for lines, labels in zip(kept, layering.labels, strict=True):
            # In the order of their labels, so that the table's order has no influence.
            own = np.array(sorted(set((lines % len(labels)).tolist()), key=labels.__getitem__))
            numbers = np.zeros(len(labels), dtype=int)
            numbers[own] = np.arange(len(own))
            present.append(own)
            owners.append(numbers[lines % len(labels)])
        shares = totals.reshape(count, -1).sum(axis=1) / totals.sum()
        return cls(layering, layers, (owners[0], owners[1]), (present[0], present[1]), shares)

    @property
    def count(self) -> int:
        return len(self.shares)

    @property
    def shape(self) -> tuple[int, int]:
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
        every = slice(0, cells.shape[0])
        tables = np.full((self.count, *self.shape), np.nan)
        i, j = cells.observed_places(every)
        tables[self.layers[0][i], self.owners[0][i], self.owners[1][j]] = cells.observed_counts(
            every
        )
        return tables

    def log_ratios(self, cells: Cells) -> tuple[Floats, Points]:
        """Of each layer's counts to independence, double-centred, and the weights that did it."""
        tables = self.tables(cells)
        seen = ~np.isnan(tables)
        counts = np.nan_to_num(tables)
        expected = seen * 1.0
        for axis in (1, 2, 1, 2):
            expected *= ratio(*(own.sum(axis, keepdims=True) for own in (counts, expected)))
        prior = min(0.5, _PRIOR_SHARE * cells.total / len(cells.counts))
        logs = np.log((counts + prior) / (expected + prior))
        r, c = (counts.sum(axis=(0, axis)) + prior for axis in (2, 1))
        r = r / r.sum()
        c = c / c.sum()
        logs -= (r @ logs)[:, None]
        return logs - (logs @ c)[..., None], Points(r, c)
