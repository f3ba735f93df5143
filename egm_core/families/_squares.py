"""What quasi-symmetry and the Shepard-Luce model share: a square fit and its parts."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import Table
from egm_core.families import _pairs
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import View
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.specification import Specification

TOO_LARGE = Note(
    code="matrix_left_out",
    message=f"The details hold a full matrix only up to {limits.MAX_SQUARE_REPORT:,} categories.",
)


class Mapped(View):
    """A square table whose association follows a tied map."""

    def __init__(self, square: Table, task: Task) -> None:
        self.square, self.task = square, task

    def log_rates(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        return fit.log_rates_at(i, j)

    def asymmetry(self, fit: Fit) -> Floats:
        """d, where log(rate_ij / rate_ji) = d_i - d_j."""
        gaps = (fit.rows.effects - fit.columns.effects)[:, 0]
        return gaps - (np.nanmean(gaps) if np.isfinite(gaps).any() else 0)

    def log_diagonal(self, fit: Fit) -> Floats:
        return self.log_rates(fit, *[np.arange(len(self.square.rows))] * 2)

    def log_symmetric(self, fit: Fit) -> Floats | None:
        """The mean of each log rate and its mirror image. None if the table is too large."""
        if len(self.square.rows) > limits.MAX_SQUARE_REPORT:
            return None
        logs = self._every_log_rate(fit)
        return (logs + logs.T) / 2

    def _every_log_rate(self, fit: Fit) -> Floats:
        return fit.log_rates()


class Paired(_pairs.PairView, Mapped):
    """One in which each pair has its own effect, and the diagonal is exact."""

    def log_rates(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        """A pair with no count has a rate of 0, unless both of its cells are missing."""
        n, members = np.int64(len(self.square.rows)), self.task.table.column_index
        keys, wanted = members[::2] * n + members[1::2], np.minimum(i, j) * n + np.maximum(i, j)
        pairs = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        counts = np.fmax(self.square.at(i, j), self.square.at(j, i))
        with np.errstate(divide="ignore"):
            own = np.log(np.where(i == j, fit.design.task.exact[i], 0) + 0 * counts)
        return np.where(keys[pairs] == wanted, fit.log_rates_at(pairs, i), own)

    def predicted(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        return fit.design.problem.likelihood.means(self.log_rates(fit, i, j))

    def asymmetry(self, fit: Fit) -> Floats:
        return _pairs.strengths(fit)

    def _every_log_rate(self, fit: Fit) -> Floats:
        pairs, unseen = self.task.table, np.isnan(self.square.dense())
        logs, members = np.where(unseen & unseen.T, np.nan, -np.inf), pairs.column_index
        others = members.reshape(-1, 2)[:, ::-1].ravel()
        logs[members, others] = fit.log_rates_at(pairs.row_index, members)
        np.fill_diagonal(logs, self.log_diagonal(fit))
        return logs


def view_of(
    square: Table, model: Specification | None, noun: str, *, tied_effects: bool = False
) -> Mapped:
    """With a model of the points, or else by pairs."""
    if model:
        return Mapped(square, Task(square, model, (noun, noun)))
    task = _pairs.task_for(_pairs.pairs_of(square), noun, effects=not tied_effects)
    diagonal = square.at(*[np.arange(len(square.rows))] * 2)
    return Paired(square, replace(task, exact=np.nan_to_num(diagonal)))
