"""The tables that the jackknife and the bootstrap refit."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data.checks import positions
from egm_core.fitted.fit import Fit
from egm_core.kernels.observed import joined
from egm_core.model.task import Task


class Samples:
    """Over a list of the observations: the fitted cells, and then the counts fitted exactly."""

    def __init__(self, fit: Fit) -> None:
        self._design = design = fit.design
        cells = joined(list(fit.observed()))
        cells = cells.only(cells.i < cells.j) if design.task.symmetric else cells
        free = np.flatnonzero(~np.isnan(design.free_diagonal))
        self._i, self._j = np.append(cells.i, free), np.append(cells.j, free)
        exact = np.append(design.free_diagonal[free], design.task.exact)
        self._likelihood = likelihood = design.problem.likelihood
        self.counts = np.append(cells.counts, exact)
        self._means = np.append(likelihood.means(cells.logs), exact)
        self.units = likelihood.units(self.counts)
        self.removable = np.flatnonzero(self.units)
        self._groups = self._fixed_groups(fit)

    def _fixed_groups(self, fit: Fit) -> Indices | None:
        rows, columns = fit.estimates.sides
        groups = {
            "poisson": None,
            "multinomial": np.zeros(len(self.counts), dtype=int),
            "rows": self._i * rows.effects.shape[1] + columns.blocks[self._j],
            "columns": self._j * columns.effects.shape[1] + rows.blocks[self._i],
        }[self._design.options.sampling or "poisson"]
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    def without_one(self, number: int) -> Task:
        counts, k = self.counts.copy(), self.removable[number]
        counts[k] = self._likelihood.without_one(counts[k])
        return self._task(counts)

    def simulated(self, random: np.random.Generator) -> Task:
        """From the fitted model, keeping the totals that the sampling fixed."""
        return self._task(self._likelihood.simulate(self._means, self.counts, self._groups, random))

    def _task(self, counts: Floats) -> Task:
        design, task, table = self._design, self._design.task, self._design.task.table
        (i, j), (values, exact) = (self._i, self._j), np.split(counts, [len(self._i)])
        if task.symmetric:
            i, j, values = np.append(i, j), np.append(j, i), np.tile(values, 2)
        # The model's lists are in the order of the table as given, before it was made square.
        columns = tuple(dict.fromkeys((*table.columns, *design.columns.labels)))
        j = positions(design.columns.labels, columns)[j]
        if table.absent == "zero":
            gaps, kept = table.only(np.isnan(table.values)), values != 0
            i, j = np.append(i[kept], gaps.row_index), np.append(j[kept], gaps.column_index)
            values = np.append(values[kept], gaps.values)
            table = replace(
                table, rows=design.rows.labels, columns=columns, row_index=i, column_index=j
            )
        else:  # Every observed cell is stored, and a family may rely on their order.
            keys = table.row_index * np.int64(len(columns)) + table.column_index
            order, whole = np.argsort(keys), table.values.copy()
            whole[order[np.searchsorted(keys, i * len(columns) + j, sorter=order)]] = values
            values = whole
        dimensions = design.problem.predictor.map.dimensions
        model = task.model.model_copy(update={"dimensions": dimensions})
        return replace(task, table=replace(table, values=values), model=model, exact=exact)
