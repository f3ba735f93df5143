"""Rows of answers: whether they can be weighted, and which the fit finds most probable."""

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.data import Table, checks
from egm_core.data.row_data import weights_on_counts
from egm_core.fitted.fit import Fit
from egm_core.kernels.observed import joined

_EQUAL_LOG_RATES = 1e-9  # Log rates that differ by less are equal but for rounding.


def check_weighted_answers(table: Table) -> None:
    """Refuse case weights, unless each row is one case: it has one answer in a block, or none."""
    if table.case_weights is None:
        return
    if table.column_blocks is None:
        raise weights_on_counts()
    names, blocks = checks.numbered(table.column_blocks, ("table",))
    answers = table.only(table.values > 0)
    groups = answers.row_index * np.int64(len(names)) + blocks[answers.column_index]
    if (answers.values != 1).any() or not np.diff(np.sort(groups)).all():
        raise weights_on_counts()


def most_probable(fit: Fit) -> tuple[Indices, Indices, Floats]:
    """For each cell that has a count: its column, its block's most probable one, and its count.

    Where two tie for the highest rate, the counted one wins. A count has its case's weight.
    """
    blocks = fit.columns.blocks
    n_rows, n_blocks = fit.rows.effects.shape
    # A group is one row's cells in one block.
    highest_logs = np.full(n_rows * n_blocks, -np.inf)
    best_columns = np.zeros(n_rows * n_blocks, dtype=int)
    counted_parts = []
    for part in fit.observed():
        groups = part.i * n_blocks + blocks[part.j]
        np.maximum.at(highest_logs, groups, part.logs)
        leading = part.logs == highest_logs[groups]
        best_columns[groups[leading]] = part.j[leading]
        counted_parts.append(part.only(part.counts > 0))
    counted = joined(counted_parts)
    groups = counted.i * n_blocks + blocks[counted.j]
    is_best = counted.logs >= highest_logs[groups] - _EQUAL_LOG_RATES
    counts = counted.counts * fit.case_weights[counted.i]
    return counted.j, np.where(is_best, counted.j, best_columns[groups]), counts


def shares_correct(fit: Fit) -> tuple[float, dict[str, float | None]]:
    """The share of the counts that are in their most probable column: overall, and by block."""
    given, predicted, counts = most_probable(fit)
    correct = counts * (given == predicted)
    by_block: dict[str, float | None] = {}
    if names := fit.columns.block_names:
        blocks = fit.columns.blocks
        n_correct = sums(blocks[given], correct, len(names))
        n_answers = sums(blocks[given], counts, len(names))
        for block in dict.fromkeys(blocks.tolist()):  # In the table's order; the names are sorted.
            share = float(n_correct[block] / n_answers[block]) if n_answers[block] else None
            by_block[names[block]] = share
    return float(correct.sum() / counts.sum()), by_block
