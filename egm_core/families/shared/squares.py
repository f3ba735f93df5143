"""What quasi-symmetry and the Shepard-Luce model share: a square fit and its parts."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices, grouped
from egm_core.data import Table
from egm_core.families.shared.pairs import (
    PairView,
    centred_category_effects,
    find_pairs,
    members_of,
    pairs_of,
    task_for_sets,
)
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import ExactCells, View
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.specification import Specification

MATRIX_LEFT_OUT = Note(
    code="matrix_left_out",
    message=f"The details hold a full matrix only up to {limits.MAX_SQUARE_REPORT:,} categories.",
)


class SquareView(View):
    """A square table whose association follows a tied map."""

    def __init__(self, square: Table, task: Task) -> None:
        self.square = square
        self.task = task

    def log_rates(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        """Of the square table's cells (i[k], j[k])."""
        return fit.log_rates_at(i, j)

    def asymmetry(self, fit: Fit) -> Floats:
        """d, (n_categories,) with sum zero, where log(rate_ij / rate_ji) = d_i - d_j."""
        gaps = (fit.rows.effects - fit.columns.effects)[:, 0]
        return gaps - (np.nanmean(gaps) if np.isfinite(gaps).any() else 0)

    def log_diagonal(self, fit: Fit) -> Floats:
        """The log rates on the diagonal, (n_categories,)."""
        categories = np.arange(len(self.square.rows))
        return self.log_rates(fit, categories, categories)

    def log_symmetric(self, fit: Fit) -> Floats | None:
        """The mean of each log rate and its mirror image. None if the table is too large."""
        if len(self.square.rows) > limits.MAX_SQUARE_REPORT:
            return None
        log_rates = self._every_log_rate(fit)
        return (log_rates + log_rates.T) / 2

    def _every_log_rate(self, fit: Fit) -> Floats:
        """(n_categories, n_categories)."""
        return fit.log_rates()


class FreePairsView(PairView, SquareView):
    """A square table in which each pair has its own effect, and the diagonal is exact."""

    def log_rates(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        """A pair with no count has a rate of 0, unless both of its cells are missing."""
        pairs = find_pairs(self.task.table, i, j)
        exact_rates = np.where(i == j, fit.design.task.exact[i], 0.0)
        exact_rates[np.isnan(self.square.at(i, j)) & np.isnan(self.square.at(j, i))] = np.nan
        with np.errstate(divide="ignore"):
            exact_logs = np.log(exact_rates)
        return np.where(pairs >= 0, fit.log_rates_at(pairs.clip(0), i), exact_logs)

    @property
    def unlisted_value(self) -> float | None:
        return 0.0 if self.square.absent == "zero" else None

    def exact_cells(self, fit: Fit) -> ExactCells:
        """Those that the table stores, and their mirror images."""
        square = self.square
        size = np.int64(len(square.rows))
        stored = square.row_index * size + square.column_index
        mirrored = square.column_index * size + square.row_index
        keys = np.append(stored, mirrored)
        i, j = np.divmod(keys[grouped(keys)[0]], size)
        return ExactCells(i, j, fit.design.problem.likelihood.means(self.log_rates(fit, i, j)))

    def asymmetry(self, fit: Fit) -> Floats:
        return centred_category_effects(fit)

    def log_diagonal(self, fit: Fit) -> Floats:
        categories = np.arange(len(self.square.rows))
        with np.errstate(divide="ignore"):
            logs = np.log(fit.design.task.exact)
        return np.where(np.isnan(self.square.at(categories, categories)), np.nan, logs)

    def _every_log_rate(self, fit: Fit) -> Floats:
        pairs = self.task.table
        missing = np.isnan(self.square.dense())
        log_rates = np.where(missing & missing.T, np.nan, -np.inf)
        partners = members_of(pairs)[:, ::-1].ravel()
        fitted = fit.log_rates_at(pairs.row_index, pairs.column_index)
        log_rates[pairs.column_index, partners] = fitted
        np.fill_diagonal(log_rates, self.log_diagonal(fit))
        return log_rates


def with_map(square: Table, model: Specification, noun: str) -> SquareView:
    """`model` ties the rows' points to the columns'. `noun` is what a category is called."""
    return SquareView(square, Task(square, model, nouns=(noun, noun)))


def with_free_pairs(square: Table, noun: str, *, tied_effects: bool = False) -> FreePairsView:
    """With `tied_effects`, a pair's two cells have the same rate."""
    task = task_for_sets(pairs_of(square), noun, column_effects=not tied_effects)
    categories = np.arange(len(square.rows))
    diagonal = np.nan_to_num(square.at(categories, categories))
    return FreePairsView(square, replace(task, exact=diagonal))
