"""The contests, rankings or choices of a list that has case weights, one by one.

The table's counts are weighted sums, and no longer show how much they vary. These do.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data.row_data import WEIGHTS_PLACE, checked_weights, with_mean_one
from egm_core.schema.errors import InvalidTableError


class WeightedCases(NamedTuple):
    """A case has an entry for each cell that it adds to, as a ranking has for each of its choices.

    Of contests, a cell is one of `Meetings.outcomes`. In a task, it is one of the task's table.
    """

    weights: Floats  # (cases,), with a mean of 1.
    frequencies: Floats  # (cases,): how many alike each stands for.
    owners: Indices  # (entries,): the case.
    rows: Indices  # (entries,)
    columns: Indices  # (entries,)
    shares: Floats  # (entries,): what one such case adds to the cell, before its weight.

    def counted(self) -> Self:
        """Without the cases and the entries that add nothing."""
        is_counted = self.weights * self.frequencies > 0
        numbers = np.cumsum(is_counted) - 1
        kept = is_counted[self.owners] & (self.shares > 0)
        return self._replace(
            weights=self.weights[is_counted],
            frequencies=self.frequencies[is_counted],
            owners=numbers[self.owners[kept]],
            rows=self.rows[kept],
            columns=self.columns[kept],
            shares=self.shares[kept],
        )

    @property
    def design_effect(self) -> float:
        """Kish's: about what the weights multiply a variance by."""
        return float(np.average(self.weights, weights=self.frequencies * self.weights))

    @property
    def effective_size(self) -> float:
        """How many cases of equal weight would say as much."""
        return float(self.frequencies.sum()) / self.design_effect


def scaled_weights(given: Iterable[Any], frequencies: Floats, noun: str) -> Floats:
    """Checked, and with a mean of 1. `noun` is what a case is, such as "contest"."""
    is_a_list = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
    listed = list(given) if is_a_list else None
    if listed is None or len(listed) != len(frequencies):
        raise InvalidTableError(
            f"`case_weights` needs a list of {len(frequencies):,} numbers: one for each {noun}, "
            "in their order.",
            WEIGHTS_PLACE,
        )
    weights = checked_weights(listed, lambda case: f"{noun} {case + 1:,}")
    return with_mean_one(weights, frequencies)
