"""The labels of one side of a table, and which of them are fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import Covariates
from egm_core.data.checks import Labels
from egm_core.model.gathering import Partition
from egm_core.model.line_fields import LineFields
from egm_core.model.restrictions import standardised


class Regression(NamedTuple):
    solver: Floats  # (covariates, kept): from centred values to their slopes.
    means: Floats
    spreads: Floats


@dataclass(frozen=True)
class Axis:
    """The rows or the columns: all that are reported, and those that are fitted."""

    noun: str | None  # None if the family made these lines up.
    labels: Labels
    fields: LineFields  # Over `labels`.
    partition: Partition | None
    covariates: Covariates | None
    independent: Mask | None  # The covariates that add to those before them.
    # Positions in `labels` of the fitted ones. They are sorted by block and label, so that the
    # order of the table has no influence on the starts, the rounding or the signs.
    kept: Indices
    # Over `kept`. A tie keeps a label for its other side's sake, with half of it undetermined.
    has_point: Mask
    has_effect: Mask  # (kept, the other side's blocks)

    def names(self, chosen: Mask | Indices) -> list[str]:
        """The labels of some of the kept, in the table's order."""
        return [self.labels[k] for k in np.sort(self.kept[chosen])]

    @cached_property
    def categories(self) -> Indices:
        """Each kept line's category."""
        return self.fields.category[self.kept]

    @cached_property
    def layers(self) -> Indices:
        """Each kept line's layer."""
        return self.fields.layer[self.kept]

    @property
    def n_placed_categories(self) -> int:
        """How many of the user's labels have a point."""
        return int(np.count_nonzero(np.bincount(self.categories[self.has_point])))

    def placed_lines(self, category: str) -> Mask:
        """The kept lines that stand for this label and have a point."""
        return self.fields.is_of(category)[self.kept] & self.has_point

    @cached_property
    def kept_labels(self) -> list[str]:
        return [self.labels[k] for k in self.kept.tolist()]

    @cached_property
    def positions(self) -> Indices:
        """Each label's position among the kept, or -1."""
        positions = np.full(len(self.labels), -1)
        positions[self.kept] = np.arange(len(self.kept))
        return positions

    @cached_property
    def regression(self) -> Regression:
        """On the covariates, if it has any. Errors need it for each move of the points."""
        assert self.covariates
        used = self.independent
        standard, means, lengths = standardised(self.covariates.values[self.kept])
        solver = np.zeros((len(means), len(self.kept)))
        solver[used] = np.linalg.pinv(standard[:, used]) / lengths[used, None]
        return Regression(solver, means, lengths / max(len(self.kept) - 1, 1) ** 0.5)

    def only(self, chosen: Indices) -> Self:
        """Of a plain table that had just these of the kept lines, in this order."""
        labels = tuple(self.labels[k] for k in self.kept[chosen].tolist())
        return replace(
            self,
            labels=labels,
            fields=LineFields.plain(labels),
            kept=np.arange(len(labels)),
            has_point=self.has_point[chosen],
            has_effect=self.has_effect[chosen],
        )
