"""What each line of a task's table stands for: one of the user's labels, in one layer."""

from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Indices, Mask, sums
from egm_core.data.checks import Labels, positions


def line_name(category: str, layer: str) -> str:
    """What messages and results call a category's line in one layer."""
    return f"{category} ({layer})"


class LineFields(NamedTuple):
    """Of the rows or the columns. Each array has an entry for each line."""

    categories: Labels  # The labels that the user knows.
    layers: Labels  # Empty if the table has none.
    category: Indices
    layer: Indices
    point: Indices  # Lines with the same number have one point in the map.
    owners: Labels = ()  # Of lines in periods: the label that each has in all of them.

    @classmethod
    def plain(cls, labels: Labels, owners: Labels | None = None) -> Self:
        """Each line is a category of its own."""
        lines = np.arange(len(labels))
        return cls(labels, (), lines, np.zeros(len(labels), dtype=int), lines, owners or ())

    @classmethod
    def stacked(cls, categories: Labels, layers: Labels, *, share_points: bool) -> Self:
        """Every category in the first layer, then every one in the second, and so on."""
        lines = np.arange(len(layers) * len(categories))
        layer, category = np.divmod(lines, len(categories))
        return cls(categories, layers, category, layer, category if share_points else lines)

    @property
    def n_layers(self) -> int:
        return max(len(self.layers), 1)

    @property
    def shares_points(self) -> bool:
        """Whether a category has one point, whatever the layer."""
        return np.array_equal(self.point, self.category)

    def name(self, category: str, layer: int) -> str:
        """What its line in this layer is called."""
        return line_name(category, self.layers[layer]) if self.layers else category

    def names(self) -> Labels:
        pairs = zip(self.category.tolist(), self.layer.tolist(), strict=True)
        return tuple(self.name(self.categories[category], layer) for category, layer in pairs)

    def lines_at(self, category: Indices, layer: Indices | int) -> Indices:
        """The line of each category in each layer. It is -1 where either is."""
        table = np.full((self.n_layers + 1, len(self.categories) + 1), -1)
        table[self.layer, self.category] = np.arange(len(self.category))
        return np.asarray(table[layer, category])

    def is_of(self, category: str) -> Mask:
        """The lines that stand for this label."""
        is_named = self.category == positions([category], self.categories)[0]
        return np.asarray(
            is_named | (positions(self.owners, [category]) == 0 if self.owners else False)
        )

    def sharing(self, has_point: Mask) -> Mask:
        """The lines that have a point, once each has lent its own to those that share it."""
        return sums(self.point, has_point, len(self.point))[self.point] > 0
