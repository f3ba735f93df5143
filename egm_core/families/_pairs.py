"""A square table as one row for each pair, whose two cells share an effect.

Cell (i, j) goes to its pair's row and to column i, so a column's effect is how far its category
outweighs the other one. That is Bradley and Terry's model, and it is quasi-symmetry too.
"""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, sums
from egm_core.data import Table
from egm_core.fitted.fit import Solution
from egm_core.model.task import Task
from egm_core.schema.errors import InvalidTableError
from egm_core.schema.specification import Specification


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


def task_for(sets: Table, noun: str, *, effects: bool = True) -> Task:
    """Each row is a pair or a set, and its effect is minimised out."""
    table = replace(sets, column_blocks=("all",) * len(sets.columns))
    model = Specification(dimensions=0, column_effects=effects)
    return Task(table, model, ("pair", noun), ("poisson", "multinomial"), internal_rows=True)


def strengths(solution: Solution) -> Floats:
    """The columns' effects, with sum zero in each part that can be compared."""
    kept, parts = solution.design.columns.kept, solution.parts[1]
    effects = solution.parameters.columns.effects[:, 0].copy()
    size = parts.max() + 1
    effects[kept] -= sums(parts, effects[kept], size)[parts] / sums(parts, None, size)[parts]
    return effects
