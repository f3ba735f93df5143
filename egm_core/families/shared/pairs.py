"""A square table as one row for each pair, whose two cells share an effect.

Cell (i, j) goes to its pair's row and to column i, so a column's effect is how far its category
outweighs the other one. That is Bradley and Terry's model, and it is quasi-symmetry too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Lines, View
from egm_core.kernels.observed import Observed
from egm_core.model.design import Design
from egm_core.model.points import COLUMNS
from egm_core.model.task import Task
from egm_core.schema.errors import InvalidTableError
from egm_core.schema.specification import Specification


class SetView(View):
    """Each row is a set of the user's categories. The result has only the categories."""

    has_map = False

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        categories = Lines.of(design.columns)
        return categories, categories

    def shown(self, estimates: Estimates) -> Estimates:
        """In the user's own table, a category's effect is its row's, beside one for each pair."""
        rows = estimates.columns._replace(block_names=None)
        columns = rows._replace(effects=0 * rows.effects)
        return estimates._replace(rows=rows, columns=columns, main_effect=0.0)

    def shown_at(
        self, fit: Fit, theta: Floats, column_weights: Callable[[], Floats]
    ) -> Estimates | None:
        if fit.kernel.predictor.further:  # Centring a skew moves the effects too.
            return None
        axis = fit.design.columns
        has_effect = axis.has_effect[:, 0]
        if not has_effect.any():
            return fit.shown
        fitted = fit.kernel.layout.columns.expand(theta[None])[0, 0, has_effect]
        centre = np.average(fitted, weights=column_weights()[has_effect])
        effects = np.full((len(axis.labels), 1), np.nan)
        effects[axis.kept[has_effect], 0] = fitted - centre
        return self.shown(fit.estimates._replace(columns=fit.columns._replace(effects=effects)))

    def unshown(self, estimates: Estimates) -> Estimates:
        return estimates._replace(rows=empty_placement(), columns=estimates.rows)


class PairView(SetView):
    """The sets are pairs, and their cells are those of the user's square table."""

    def cell_labels(self, design: Design) -> tuple[Labels, Labels]:
        return design.columns.labels, design.columns.labels

    def cells(self, design: Design, part: Observed) -> Observed:
        # The sum of a pair's two indices, less one of them, is the other.
        index_sums = members_of(design.task.table).sum(axis=1)
        return part._replace(i=part.j, j=index_sums[part.i] - part.j)

    def task_cells(self, design: Design, i: Indices, j: Indices) -> tuple[Indices, Indices]:
        return find_pairs(design.task.table, i, j), i


def empty_placement() -> Placement:
    """A side with no estimates: the rows that a family made up, which a result leaves out."""
    return Placement((), np.zeros((0, 0)), np.zeros((0, 1)), np.zeros(0, dtype=int))


def pair_keys(i: Indices, j: Indices, n_categories: int) -> Indices:
    """A number for each pair (i[k], j[k]), the same in either order."""
    return np.asarray(np.minimum(i, j) * np.int64(n_categories) + np.maximum(i, j))


def pairs_of(square: Table) -> Table:
    """The table of pairs: a row for each pair that has a count. The diagonal is left out.

    Each row stores two cells, the lower index first, and the rows are in order of `pair_keys`.
    """
    n_categories = len(square.rows)
    off_diagonal = square.only(square.row_index != square.column_index)
    i = off_diagonal.row_index.astype(np.int64)
    j = off_diagonal.column_index.astype(np.int64)
    keys, pair_of_cell = np.unique(pair_keys(i, j, n_categories), return_inverse=True)
    counts = np.full((len(keys), 2), square.background)
    counts[pair_of_cell, (i > j).astype(int)] = off_diagonal.values
    has_count = np.nansum(counts, axis=1) > 0
    if not has_count.any():
        raise InvalidTableError(
            "Every count off the diagonal is zero or missing, so there is nothing to fit.",
            ("table",),
        )
    members = np.column_stack(np.divmod(keys[has_count], n_categories)).astype(np.int32)
    return Table(
        rows=_pair_labels(members, square.rows),
        columns=square.rows,
        row_index=np.repeat(np.arange(len(members), dtype=np.int32), 2),
        column_index=members.ravel(),
        values=counts[has_count].ravel(),
        absent="missing",
    )


def _pair_labels(members: Indices, categories: Labels) -> Labels:
    """Made from the members' alphabetical ranks, so that the table's order has no influence."""
    ranks = np.argsort(sorted(range(len(categories)), key=categories.__getitem__))
    keys = pair_keys(ranks[members[:, 0]], ranks[members[:, 1]], len(categories))
    return tuple(map(str, keys.tolist()))


def members_of(pairs: Table) -> Indices:
    """The two categories of each row of a table of pairs, (n_pairs, 2)."""
    return pairs.column_index.reshape(-1, 2)


def find_pairs(pairs: Table, i: Indices, j: Indices) -> Indices:
    """The row of each pair (i[k], j[k]) in a table of pairs, or -1 if it has none."""
    first, second = members_of(pairs).T
    keys = pair_keys(first, second, len(pairs.columns))
    wanted = pair_keys(i, j, len(pairs.columns))
    rows = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[rows] == wanted, rows, -1)


def task_for_sets(sets: Table, noun: str, *, column_effects: bool = True) -> Task:
    """Each row is a pair or a set, and its effect is minimised out. `noun` names the columns."""
    table = replace(sets, column_blocks=("all",) * len(sets.columns))
    model = Specification(dimensions=0, column_effects=column_effects)
    return Task(table, model, nouns=(None, noun), samplings=("poisson", "multinomial"))


def centred(values: Floats, groups: Indices) -> Floats:
    """Each value less the mean of its group. The groups are numbered from 0."""
    n_groups = groups.max() + 1
    return values - sums(groups, values, n_groups)[groups] / sums(groups, None, n_groups)[groups]


def centred_category_effects(fit: Fit) -> Floats:
    """(n_categories,), with sum zero in each connected part of the table."""
    kept = fit.design.columns.kept
    effects = fit.shown.rows.effects[:, 0].copy()
    effects[kept] = centred(effects[kept], fit.design.problem.parts[COLUMNS])
    return effects
