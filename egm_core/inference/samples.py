"""The tables that the jackknife and the bootstrap refit."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data.checks import positions
from egm_core.fitted.adequacy import half_ties
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import Simulator, dispersions
from egm_core.kernels.observed import joined, observed_cells
from egm_core.model.design import Design
from egm_core.model.task import Task
from egm_core.schema.uncertainty import Noise


class WeightedSamples:
    """Of weighted cases. Only their weights change, for those may depend on their answers."""

    def __init__(self, design: Design) -> None:
        assert design.task.table.case_weights is not None
        self._design = design
        self._weights = design.task.table.case_weights
        self.units = np.ones(len(design.rows.kept))
        self.unit_dispersions = self.units

    def without_one(self, number: int) -> Task:
        weights = self._weights.copy()
        weights[self._design.rows.kept[number]] = 0
        return self._task(weights)

    def simulated(self, random: np.random.Generator) -> Task:
        """As many cases as there are, drawn with replacement."""
        cases = np.flatnonzero(self._weights)
        times = np.bincount(random.choice(cases, len(cases)), minlength=len(self._weights))
        return self._task(self._weights * times)

    def _task(self, weights: Floats) -> Task:
        task = self._design.task
        dimensions = self._design.problem.predictor.map.dimensions
        model = task.model.model_copy(update={"dimensions": dimensions})
        return replace(task, table=replace(task.table, case_weights=weights), model=model)


class Samples:
    """Over a list of the observations: the fitted cells, and then the counts fitted exactly."""

    def __init__(self, fit: Fit, noise: Noise) -> None:
        self._fit = fit
        self._design = design = fit.design
        self._simulator = Simulator(design.problem.likelihood, noise)
        cells = joined(list(fit.observed()))
        cells = cells.only(cells.i < cells.j) if design.task.symmetric else cells
        free = np.flatnonzero(~np.isnan(design.free_diagonal))
        self._i = np.append(cells.i, free)
        self._j = np.append(cells.j, free)
        exact = np.append(design.free_diagonal[free], design.task.exact)
        self._likelihood = likelihood = design.problem.likelihood
        self.counts = np.append(cells.counts, exact)
        self._means = np.append(likelihood.means(cells.logs), exact)
        ties = np.append(design.task.ties_in(self._i), np.zeros(len(design.task.exact)))
        self._removable = np.flatnonzero(units := likelihood.units(self.counts - ties / 2))
        self._tied = np.unique(self._i[np.flatnonzero(ties)])  # The rows that have a tie to remove.
        units = np.append(units[self._removable], design.task.ties_in(self._tied))
        # What each of the jackknife's replicates stands for.
        self.units = np.ones(len(design.rows.kept)) if fit.estimator.by_row else units
        self.unit_dispersions = self._unit_dispersions(noise)
        self._groups = self._fixed_groups(fit)

    def _unit_dispersions(self, noise: Noise) -> Floats:
        """For each of the jackknife's replicates, over what leaving a unit out shows by itself."""
        if self._fit.estimator.by_row or not noise.df:
            return np.ones(len(self.units))
        found = np.full(len(self.units), noise.factor)
        means = self._means[self._removable]
        found[: len(means)] = dispersions(noise, self._likelihood, means)
        found /= half_ties(self._fit).factor
        return found

    def _fixed_groups(self, fit: Fit) -> Indices | None:
        rows, columns = fit.estimates.sides
        groups = {
            "poisson": None,
            "multinomial": np.zeros(len(self.counts), dtype=int),
            "rows": self._i * rows.effects.shape[1] + columns.blocks[self._j],
            "columns": self._j * columns.effects.shape[1] + rows.blocks[self._i],
        }["rows" if fit.estimator.by_row else self._design.options.sampling or "poisson"]
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    def without_one(self, number: int) -> Task:
        counts = self.counts.copy()
        if self._fit.estimator.by_row:
            counts[self._i == self._design.rows.kept[number]] = 0
        elif number >= len(self._removable):
            counts[np.flatnonzero(self._i == self._tied[number - len(self._removable)])] -= 0.5
        else:
            counts[self._removable[number]] = self._likelihood.without_one(
                counts[self._removable[number]]
            )
        return self._task(counts)

    def simulated(self, random: np.random.Generator) -> Task:
        """From the fitted model with the counts' own noise, keeping the totals that were fixed."""
        means = self._of_new_rows(random) if self._fit.law else self._means
        return self._task(self._simulator.draw(means, self.counts, self._groups, random))

    def _of_new_rows(self, random: np.random.Generator) -> Floats:
        """The rates of rows drawn from their law. Posterior means would be too close together."""
        fit = self._fit
        law = self._fit.law
        assert law
        drawn = replace(fit.parameters, slots=fit.parameters.slots.copy())
        x = drawn.coordinates.rows
        x[...] = law.drawn(fit.design.problem.background, x.shape[1], random).T
        return self._likelihood.means(joined(list(observed_cells(fit.design.cells, drawn))).logs)

    def _task(self, counts: Floats) -> Task:
        design = self._design
        task = design.task
        table = task.table
        i = self._i
        j = self._j
        values, exact = np.split(counts, [len(self._i)])
        if task.symmetric:
            i = np.append(self._i, self._j)
            j = np.append(self._j, self._i)
            values = np.tile(values, 2)
        # The model's lists are in the order of the table as given, before it was made square.
        columns = tuple(dict.fromkeys((*table.columns, *design.columns.labels)))
        j = positions(design.columns.labels, columns)[j]
        if table.absent == "zero":
            gaps = table.only(np.isnan(table.values))
            kept = values != 0
            i = np.append(i[kept], gaps.row_index)
            j = np.append(j[kept], gaps.column_index)
            values = np.append(values[kept], gaps.values)
            table = replace(
                table, rows=design.rows.labels, columns=columns, row_index=i, column_index=j
            )
        else:  # Every observed cell is stored, and a family may rely on their order.
            keys = table.row_index * np.int64(len(columns)) + table.column_index
            order = np.argsort(keys)
            whole = table.values.copy()
            whole[order[np.searchsorted(keys, i * len(columns) + j, sorter=order)]] = values
            values = whole
        dimensions = design.problem.predictor.map.dimensions
        model = task.model.model_copy(update={"dimensions": dimensions})
        return replace(task, table=replace(table, values=values), model=model, exact=exact)
