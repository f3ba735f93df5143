"""A square table as one row for each pair, whose two cells share an effect.

Cell (i, j) goes to its pair's row and to column i, so a column's effect is how far its category
outweighs the other one. That is Bradley and Terry's model, and it is quasi-symmetry too.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from egm_core.arrays import Floats, Indices, sums
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.data.meetings import FIRST_WINS, SECOND_WINS, Meetings
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Lines, View
from egm_core.kernels.observed import Observed
from egm_core.model.design import Design
from egm_core.model.points import COLUMNS
from egm_core.model.task import Outcomes, Task
from egm_core.schema.errors import InvalidTableError
from egm_core.schema.specification import Specification


class SetView(View):
    """Each row is a set of the user's categories. The result has only the categories."""

    has_map = False

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        return (Lines.of(design.columns),) * 2

    def shown(self, estimates: Estimates) -> Estimates:
        """In the user's own table, a category's effect is its row's, beside one for each pair."""
        own = estimates.columns._replace(block_names=None)
        columns = own._replace(effects=0 * own.effects)
        return estimates._replace(rows=own, columns=columns, main_effect=0.0)

    def unshown(self, estimates: Estimates) -> Estimates:
        unknown = Placement((), np.zeros((0, 0)), np.zeros((0, 1)), np.zeros(0, dtype=int))
        return estimates._replace(rows=unknown, columns=estimates.rows)

    def predicted(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        """The first one's share of what passes between the two."""
        effects, parts = fit.columns.effects[:, 0], fit.parts[COLUMNS]
        return np.where(parts[i] == parts[j], expit(effects[i] - effects[j]), np.nan)


class PairView(SetView):
    """The sets are pairs, and their cells are those of the user's square table."""

    def cell_labels(self, design: Design) -> tuple[Labels, Labels]:
        return design.columns.labels, design.columns.labels

    def cells(self, design: Design, part: Observed) -> Observed:
        both = design.task.table.column_index.reshape(-1, 2).sum(axis=1)
        return part._replace(i=part.j, j=both[part.i] - part.j)


def pairs_of(square: Table) -> Table:
    """Only the pairs that have a count. The diagonal is left out."""
    n, off = len(square.rows), square.only(square.row_index != square.column_index)
    i, j = off.row_index.astype(np.int64), off.column_index.astype(np.int64)
    keys, which = np.unique(np.minimum(i, j) * n + np.maximum(i, j), return_inverse=True)
    values = np.full((len(keys), 2), square.background)
    values[which, (i > j).astype(int)] = off.values
    met = np.nansum(values, axis=1) > 0
    if not met.any():
        raise InvalidTableError(
            "Every count off the diagonal is zero or missing, so there is nothing to fit.",
            ("table",),
        )
    members = np.column_stack(np.divmod(keys[met], n)).astype(np.int32)
    # A pair's label sorts by its members' labels, so that the table's order has no influence.
    ranks = np.sort(np.argsort(sorted(range(n), key=square.rows.__getitem__))[members], axis=1)
    labels = tuple(map(str, (ranks[:, 0] * n + ranks[:, 1]).tolist()))
    pairs = np.repeat(np.arange(len(members), dtype=np.int32), 2)
    return Table(labels, square.rows, pairs, members.ravel(), values[met].ravel(), "missing")


def outcomes_of(meetings: Meetings, pairs: Table) -> Outcomes:
    """Where each contest is in the table of pairs, whoever was named first."""
    chosen, kinds = meetings.outcomes_in_order(pairs.columns)
    first = meetings.first[chosen]
    second = meetings.second[chosen]
    n = np.int64(len(pairs.columns))
    keys = pairs.column_index[::2] * n + pairs.column_index[1::2]
    rows = keys.searchsorted(np.minimum(first, second) * n + np.maximum(first, second))
    halves = (
        np.where(kinds == SECOND_WINS, second, first),
        np.where(kinds == FIRST_WINS, first, second),
    )
    return Outcomes(meetings.outcomes[chosen, kinds], rows, np.array(halves))


def task_for(sets: Table, noun: str, *, effects: bool = True) -> Task:
    """Each row is a pair or a set, and its effect is minimised out."""
    table = replace(sets, column_blocks=("all",) * len(sets.columns))
    model = Specification(dimensions=0, column_effects=effects)
    return Task(table, model, (None, noun), ("poisson", "multinomial"))


def strengths(fit: Fit) -> Floats:
    """The columns' effects, with sum zero in each part that can be compared."""
    kept, parts = fit.design.columns.kept, fit.design.problem.parts[COLUMNS]
    effects = fit.columns.effects[:, 0].copy()
    size = parts.max() + 1
    effects[kept] -= sums(parts, effects[kept], size)[parts] / sums(parts, None, size)[parts]
    return effects
