"""The tables that the jackknife and the bootstrap refit."""

from dataclasses import replace

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, Indices
from egm_core.kernels.observed import joined, observed_cells
from egm_core.model.task import Task


class Samples:
    """Over a list of the observations: the fitted cells, and then the counts fitted exactly."""

    def __init__(self, fit: Restored) -> None:
        self._design = design = fit.design
        cells = joined(list(observed_cells(design, fit.parameters)))
        cells = cells.only(cells.i < cells.j) if design.task.symmetric else cells
        free = np.flatnonzero(~np.isnan(design.free_diagonal))
        self._i, self._j = np.append(cells.i, free), np.append(cells.j, free)
        exact = np.append(design.free_diagonal[free], design.task.exact)
        self.counts, self._means = np.append(cells.counts, exact), np.append(cells.fitted, exact)
        # A binary zero is an observation too.
        self.units = np.ones(len(self.counts)) if cells.binary else self.counts
        self.removable = np.flatnonzero(self.units)
        self._groups = self._fixed_groups(fit)

    def _fixed_groups(self, fit: Restored) -> Indices | None:
        rows, columns = fit.parameters.rows, fit.parameters.columns
        groups = {
            "poisson": None,
            "multinomial": np.zeros(len(self.counts), dtype=int),
            "rows": self._i * rows.effects.shape[1] + columns.blocks[self._j],
            "columns": self._j * columns.effects.shape[1] + rows.blocks[self._i],
        }[self._design.options.sampling or "poisson"]
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    def without_one(self, number: int) -> Task:
        counts, k = self.counts.copy(), self.removable[number]
        counts[k] = np.nan if self._design.task.binary else counts[k] - 1
        return self._task(counts)

    def simulated(self, random: np.random.Generator) -> Task:
        """From the fitted model, keeping the totals that the sampling fixed."""
        if self._design.task.binary:
            return self._task((random.random(len(self._means)) < self._means) * 1.0)
        if (groups := self._groups) is None:
            return self._task(random.poisson(self._means) * 1.0)
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        # Flush right, because the last chance of each row takes up its rounding error.
        slots = np.empty(len(groups), dtype=int)
        slots[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes), sizes)
        chances = np.zeros((len(sizes), sizes.max()))
        chances[groups, slots] = self._means + 1e-300
        chances /= chances.sum(axis=1, keepdims=True) * (1 + 1e-12)
        totals = np.rint(np.bincount(groups, self.counts)).astype(np.int64)
        return self._task(random.multinomial(totals, chances)[groups, slots] * 1.0)

    def _task(self, counts: Floats) -> Task:
        task, rows, columns = (
            self._design.task,
            self._design.rows.labels,
            self._design.columns.labels,
        )
        table, (values, exact) = task.table, np.split(counts, [len(self._i)])
        i, j = self._i, self._j
        if task.symmetric:
            i, j, values = np.append(i, j), np.append(j, i), np.tile(values, 2)
        # The model's lists are in the order of the table as given, before it was made square.
        position = {label: k for k, label in enumerate(dict.fromkeys((*table.columns, *columns)))}
        j = np.array([position[label] for label in columns])[j]
        if table.absent == "zero":
            gaps, kept = table.only(np.isnan(table.values)), values != 0
            i, j = np.append(i[kept], gaps.row_index), np.append(j[kept], gaps.column_index)
            values = np.append(values[kept], gaps.values)
        elif task.internal_rows:  # Their families rely on each pair's two cells being together.
            keys = table.row_index * np.int64(len(columns)) + table.column_index
            order, whole = np.argsort(keys), 0 * table.values
            whole[order[np.searchsorted(keys, i * len(columns) + j, sorter=order)]] = values
            i, j, values = table.row_index, table.column_index, whole
        table = replace(
            table, rows=rows, columns=tuple(position), row_index=i, column_index=j, values=values
        )
        model = task.model.model_copy(update={"dimensions": self._design.structure.dimensions})
        return replace(task, table=table, model=model, exact=exact)
