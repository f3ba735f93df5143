"""What is known of the rows beside their answers, and sets each one's law: groups, covariates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.data import Covariates, Table
from egm_core.data.checks import Labels, positions
from egm_core.data.row_data import GROUPS_PLACE
from egm_core.model import restrictions
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, Place, TableTooLargeError, quoted

_FEWEST_IN_A_GROUP = 2  # One case shows no spread.


@dataclass(frozen=True, eq=False)
class Background:
    """Of some rows. The rest describes the whole sample, and is the same for any part of it."""

    groups: Indices  # (rows,)
    lines: Indices  # (rows,): each one's line of `values`.
    values: Floats  # (any, names). Parts of a sample share them, since they may be large.

    labels: Labels  # Of the groups, sorted. Empty if all the rows are one population.
    sizes: Indices  # (groups,): how many cases each has.
    shares: Floats  # (groups,): of the cases' total weight.
    named: Covariates  # The covariates' names, with no values.
    centre: Floats  # (names,): their weighted means.
    spreads: Floats  # (names,): their weighted standard deviations.
    independent: Mask  # (names,): those that add to the groups and to the names before them.
    # (names, independent): it leads to covariates of unit covariance within the groups.
    whitening: Floats

    @classmethod
    def of(cls, table: Table) -> Self | None:
        """Of all the table's rows, if it has groups or covariates. Those with answers count."""
        if not (table.groups or table.row_covariates):
            return None
        n_rows = len(table.rows)
        weights = np.ones(n_rows) if table.case_weights is None else table.case_weights
        weights = weights * (sums(table.row_index, table.values > 0, n_rows) > 0)
        weights = ratio(weights, np.array(weights.sum()))
        labels = tuple(sorted(set(table.groups or ())))
        groups = positions(table.groups, labels) if table.groups else np.zeros(n_rows, dtype=int)
        sizes = sums(groups, weights > 0, max(len(labels), 1)).astype(int)
        if labels:
            _check_groups(labels, sizes)
        given = table.row_covariates or Covariates((), np.zeros((n_rows, 0)))
        _check_size(len(given.names))
        centre = weights @ given.values
        independent, whitening = _whitening(given.values, groups, weights)
        return cls(
            groups,
            np.arange(n_rows),
            given.values,
            labels=labels,
            sizes=sizes,
            shares=sums(groups, weights, len(sizes)),
            named=given._replace(values=given.values[:0]),
            centre=centre,
            spreads=np.sqrt(weights @ (given.values - centre) ** 2),
            independent=independent,
            whitening=whitening,
        )

    @cached_property
    def covariates(self) -> Floats:
        """(rows, names), less the `centre`."""
        covariates = self.values[self.lines]
        covariates -= self.centre
        return covariates

    def of_rows(self, rows: Indices | slice) -> Self:
        return replace(self, groups=self.groups[rows], lines=self.lines[rows])

    def of_new_rows(self, table: Table, place: Place) -> Self:
        """They must have the sample's covariates, and be of its groups."""
        return replace(
            self,
            groups=self._new_groups(table, (*place, "groups")),
            lines=np.arange(len(table.rows)),
            values=self._new_covariates(table, (*place, "row_covariates")),
        )

    @cached_property
    def kinds(self) -> tuple[Self, Indices]:
        """One row of each distinct group and covariates, and each row's position among those."""
        mix = np.random.default_rng(0).random(self.whitening.shape[1])
        values = (self.values @ (self.whitening @ mix))[self.lines]
        _, firsts, kinds = np.unique(
            self.groups + 1j * values, return_index=True, return_inverse=True
        )
        return self.of_rows(firsts), kinds

    def _new_groups(self, table: Table, place: Place) -> Indices:
        if not self.labels:
            return np.zeros(len(table.rows), dtype=int)
        known = f"The fit has the groups {quoted(self.labels)}"
        if not table.groups:
            raise InvalidTableError(f"{known}. Give each new row's in `groups`.", place)
        groups = positions(table.groups, self.labels)
        if (groups < 0).any():
            row = int(groups.argmin())
            message = f"{known}, but row {table.rows[row]!r} is of {table.groups[row]!r}."
            raise InvalidTableError(f"{message} Give it one of those.", (*place, row))
        return groups

    def _new_covariates(self, table: Table, place: Place) -> Floats:
        given = table.row_covariates or Covariates((), np.zeros((len(table.rows), 0)))
        columns = positions(self.named.names, given.names)
        if lacking := [
            self.named.names[k] for k in np.flatnonzero(self.independent & (columns < 0))
        ]:
            message = f"The rows' law follows covariates. Give {quoted(lacking)} for the new rows."
            raise InvalidTableError(message, place)
        padded = np.column_stack([given.values, np.zeros(len(table.rows))])
        return np.where(self.independent, padded[:, columns], self.centre)


def _check_groups(labels: Labels, sizes: Indices) -> None:
    if len(labels) > limits.MAX_GROUPS:
        raise TableTooLargeError(
            f"There are {len(labels):,} groups, past the limit of {limits.MAX_GROUPS:,}. Merge "
            "some, or if they are numbers on a scale, give them as a covariate.",
            GROUPS_PLACE,
        )
    if small := [labels[k] for k in np.flatnonzero(sizes < _FEWEST_IN_A_GROUP)]:
        raise InvalidTableError(
            f"A group needs {_FEWEST_IN_A_GROUP} rows that have answers and a weight, to show its "
            f"spread, and {quoted(small)} has fewer. Merge it with another, or leave its rows out.",
            GROUPS_PLACE,
        )


def _check_size(n_covariates: int) -> None:
    if n_covariates > limits.MAX_LAW_COVARIATES:
        raise TableTooLargeError(
            f"A latent regression may have {limits.MAX_LAW_COVARIATES} covariates, and this has "
            f"{n_covariates}. Leave some out, or give their first principal components.",
            ("table", "row_covariates"),
        )


def _whitening(values: Floats, groups: Indices, weights: Floats) -> tuple[Mask, Floats]:
    """Which covariates are independent, and `Background.whitening`. The weights sum to 1."""
    counted = np.flatnonzero(weights)
    values = values[counted]
    groups = groups[counted]
    weights = weights[counted]
    n_names = values.shape[1]
    if not n_names:
        return np.zeros(0, dtype=bool), np.zeros((0, 0))
    standard, _, lengths = restrictions.standardised(values)
    rounding = ratio(restrictions.rounding_of(values) * len(values) ** 0.5, lengths)
    totals = sums(groups, weights, groups.max() + 1)
    means = [ratio(sums(groups, weights * column, len(totals)), totals) for column in standard.T]
    within = (standard - np.array(means).T[groups]) * np.sqrt(weights * len(weights))[:, None]
    # The triangular factor has the columns' lengths and angles, and is far smaller.
    factor = np.asarray(np.linalg.qr(within, mode="r"))
    none = np.zeros((len(factor), 0))
    basis, independent = restrictions.independent_of(
        factor, none, rounding, np.zeros(n_names, bool)
    )
    whitening = np.zeros((n_names, independent.sum()))
    whitening[independent] = np.linalg.inv(basis.T @ factor[:, independent])
    return independent, ratio(whitening, lengths[:, None]) * len(values) ** 0.5
