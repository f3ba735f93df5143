"""Cross-validation: fit part of the data, and take the deviance of the rest.

Whole counts are split unit by unit, which leaves Poisson counts Poisson and holds out single
answers or contests. Binary and fractional cells cannot be split, and are held out whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.kernels.base import Effort, Run, Stage
from egm_core.kernels.choice import method_for
from egm_core.kernels.swept.kernel import SweptProblem
from egm_core.model.cells import Cells, Places
from egm_core.solver.method import Method

# It stands in for no penalty, since part of a table can lack a maximum that the whole has.
_LEAST_PENALTY = 1e-3


def splits_counts(cells: Cells) -> bool:
    return not cells.binary and not (cells.counts % 1).any()


def held_out(
    method: Method[Any], theta: Floats, penalties: Sequence[float], folds: int, seed: int
) -> Floats:
    """The deviance of each fold under each penalty in turn, (penalties, folds).

    They mean nothing if time has run out.
    """
    layout, cells, budget = method.problem.layout, method.problem.cells, method.budget
    random, deviances = np.random.default_rng([seed, folds]), np.zeros((len(penalties), folds))
    # A row that its covariates place needs no count of its own.
    placed = layout.profiled and layout.structure.rows.basis is not None
    splits = (_by_unit if splits_counts(cells) else _by_cell)(cells, folds, random, placed)
    for fold, parts in enumerate(splits):
        if budget.timed_out:
            break
        if not all(len(part.counts) for part in parts):
            continue
        if layout.profiled:
            parts = tuple(part.with_live(part.totals > 0, part.columns.live) for part in parts)
        trainer, judge, run = (
            method_for(layout, parts[0], budget),
            SweptProblem(layout, parts[1], budget),
            Run(theta),
        )
        trainer.problem.preparatory = True
        for k, penalty in enumerate(penalties):
            stage = Stage(max(penalty, _LEAST_PENALTY * min(1, method.problem.unit)), 0.01)
            trainer.minimise([run], stage, Effort(1e-6, 60))
            if budget.timed_out:
                return deviances
            deviances[k, fold] = 2 * judge.evaluate(run.theta, Stage(0.0, 1e-7)).half_deviance
    return np.clip(np.nan_to_num(deviances, nan=np.inf), 0, 1e100)


def _by_unit(
    cells: Cells, folds: int, random: np.random.Generator, placed: bool
) -> Iterator[tuple[Cells, ...]]:
    left, twin = cells.counts.astype(np.int64), _twins(cells, cells.counted)
    for fold in range(folds):
        left -= (test := random.binomial(left, 1 / (folds - fold))[twin])
        test[_would_empty(cells, cells.counts - test, placed)] = 0
        yield (
            _with_counts(cells, cells.counts - test, 1 - 1 / folds),
            _with_counts(cells, test * 1.0, 1 / folds),
        )


def _by_cell(
    cells: Cells, folds: int, random: np.random.Generator, placed: bool
) -> Iterator[tuple[Cells, ...]]:
    zeros = cells.listed
    if cells.full:
        observed = cells.observed(slice(0, cells.shape[0]))
        observed[cells.counted] = False
        zeros = Places(*(index.astype(np.int32) for index in np.nonzero(observed)))
    counted_fold, zero_fold = (
        random.integers(folds, size=len(places.rows))[_twins(cells, places)]
        for places in (cells.counted, zeros)
    )
    for fold in range(folds):
        test = counted_fold == fold
        test &= ~_would_empty(cells, cells.counts * ~test, placed)
        yield tuple(
            replace(
                cells,
                counted=cells.counted.only(own),
                counts=cells.counts[own],
                listed=zeros.only(empty),
                full=False,
            )
            for own, empty in ((~test, zero_fold != fold), (test, zero_fold == fold))
        )


def _twins(cells: Cells, places: Places) -> Indices:
    """For each place, the one whose draw it follows: itself, or its mirror image."""
    own = np.arange(len(places.rows))
    return own if cells.weight == 1 else np.minimum(own, np.lexsort(places))


def _would_empty(cells: Cells, kept: Floats, placed: bool) -> Mask:
    """The counted cells of the rows and columns that would have nothing left to be fitted on."""
    flipped = cells.transposed
    columns = flipped.by_group(flipped.counted, kept).ravel()[flipped.groups(flipped.counted)]
    rows = cells.by_group(cells.counted, kept).sum(axis=1)[cells.counted.rows]
    emptied: Mask = (columns == 0) | ((rows == 0) & (not placed))
    return emptied


def _with_counts(cells: Cells, counts: Floats, share: float) -> Cells:
    listed, positive = cells.listed, counts > 0
    if not cells.full:
        listed = Places(*map(np.append, listed, cells.counted.only(~positive)))
        listed = listed.only(np.argsort(listed.rows, kind="stable"))
    rows = cells.rows._replace(offsets=cells.rows.offsets + np.log(share))
    return replace(
        cells,
        rows=rows,
        counted=cells.counted.only(positive),
        counts=counts[positive],
        listed=listed,
    )
