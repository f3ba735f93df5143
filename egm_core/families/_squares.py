"""What quasi-symmetry and the Shepard-Luce model share: a square fit and its parts."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.families import _pairs
from egm_core.fitted.fit import Solution
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.specification import Specification

TOO_LARGE = Note(
    code="matrix_left_out",
    message=f"The details hold a full matrix only up to {limits.MAX_SQUARE_REPORT:,} categories.",
)


def task_for(
    square: Table, model: Specification | None, noun: str, *, tied_effects: bool = False
) -> Task:
    """Without a model of the points, each pair has its own effect and the diagonal is exact."""
    if model:
        return Task(square, model, (noun, noun))
    task = _pairs.task_for(_pairs.pairs_of(square), noun, effects=not tied_effects)
    return replace(task, exact=np.nan_to_num(_diagonal(square)))


def _diagonal(square: Table) -> Floats:
    on, counts = (
        square.row_index == square.column_index,
        np.full(len(square.rows), square.background),
    )
    counts[square.row_index[on]] = square.values[on]
    return counts


def asymmetry(solution: Solution) -> Floats:
    """d, where log(rate_ij / rate_ji) = d_i - d_j."""
    if solution.design.task.internal_rows:
        return _pairs.strengths(solution)
    gaps = (solution.parameters.rows.effects - solution.parameters.columns.effects)[:, 0]
    return gaps - (np.nanmean(gaps) if np.isfinite(gaps).any() else 0)


def log_diagonal(square: Table, solution: Solution) -> Floats:
    if solution.design.task.internal_rows:
        with np.errstate(divide="ignore"):
            return np.log(solution.design.task.exact + 0 * _diagonal(square))
    every = np.arange(len(square.rows))
    return solution.parameters.log_rates_at(every, every)


def log_symmetric(square: Table, solution: Solution) -> Floats | None:
    """The mean of each cell's log rate and its mirror image's. None if the table is too large."""
    if len(square.rows) > limits.MAX_SQUARE_REPORT:
        return None
    if not solution.design.task.internal_rows:
        logs = solution.parameters.log_rates()
        return (logs + logs.T) / 2
    pairs, unseen = solution.design.task.table, np.isnan(square.dense())
    i, j = pairs.column_index.reshape(-1, 2).T
    logs = np.where(unseen & unseen.T, np.nan, -np.inf)
    both = solution.parameters.log_rates_at(pairs.row_index, pairs.column_index)
    logs[i, j] = logs[j, i] = both.reshape(-1, 2).mean(axis=1)
    np.fill_diagonal(logs, log_diagonal(square, solution))
    return logs
