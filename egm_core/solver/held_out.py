"""Cross-validation: fit part of the data, and take the deviance of the rest.

Where the likelihood allows it, counts are split unit by unit, which holds out single answers or
contests. Otherwise cells are held out whole. Every effect comes from the training part alone, and
the folds depend on the labels and not on the model, so any two models of a table compare.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.observed import misfit, observed_cells
from egm_core.model.cells import Cells, Places
from egm_core.model.parameters import Parameters
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.solver.choice import method_for
from egm_core.solver.method import Method
from egm_core.solver.runs import Effort, Run

# It stands in for no penalty, since part of a table can lack a maximum that the whole has.
_LEAST_PENALTY = 1e-3
# A fold starts at the whole table's fit, and its loss is far noisier than this leaves it.
_SMOOTHING, _EFFORT = 0.01, Effort(1e-6, 60)
UNSEEN_COUNT = 0.5  # What is expected where the training part has no count: Jeffreys's prior.
_WORST = 1e100  # A deviance that overflowed can still be added up and reported.


class _Part(NamedTuple):
    cells: Cells
    share: float = 1.0  # Of each cell's rate.

    def predictor(self, whole: Predictor) -> Predictor:
        return whole.replacing(whole.offsets, whole.offsets.scaled(self.share))


def held_out(
    method: Method[Any], theta: Floats, penalties: Sequence[float], folds: int, seed: int
) -> Floats:
    """The deviance of each fold under each penalty in turn, (penalties, folds)."""
    whole, monitor = method.kernel.problem, method.monitor
    random, deviances = np.random.default_rng([seed, folds]), np.zeros((len(penalties), folds))
    split = _by_unit if whole.likelihood.splits(whole.cells.counts) else _by_cell
    for fold, (training, test) in enumerate(split(whole, folds, random)):
        if not len(training.cells.counts):
            continue
        predictor = training.predictor(whole.predictor)
        problem = Problem(
            _without_empty_groups(training.cells, predictor), predictor, whole.likelihood
        )
        trainer, run = method_for(problem, monitor, method.max_iterations), Run(theta)
        for k, penalty in enumerate(penalties):
            stage = Stage(max(penalty, _LEAST_PENALTY * min(1, method.kernel.unit)), _SMOOTHING)
            trainer.minimise([run], stage, _EFFORT)
            learnt = _parameters(trainer.kernel, run.theta, whole.cells)
            judged = replace(learnt, predictor=test.predictor(whole.predictor))
            deviances[k, fold] = misfit(test.cells, whole.likelihood, judged, monitor.crew).deviance
    # That a group has no count at all is not known to a fold, so it too gets a small one.
    unseen = np.log([UNSEEN_COUNT * min(1, method.kernel.unit) / (folds - 1)])
    deviances += whole.cells.empty_groups * whole.likelihood.misfit(unseen, None)[0]
    return np.clip(np.nan_to_num(deviances, nan=np.inf), 0, _WORST)


def _without_empty_groups(cells: Cells, predictor: Predictor) -> Cells:
    """Those whose own effect, in one block of the other side, would be minus infinity."""
    effects, rows, columns = predictor.effects, cells.rows.live, cells.columns.live
    if effects.profiled:
        rows = rows & (cells.totals > 0)
    if effects.copies > 1:
        columns = columns & (cells.transposed.totals > 0)
    return cells.with_live(rows, columns)


def _parameters(kernel: Kernel, theta: Floats, whole: Cells) -> Parameters:
    """With a small expected count in each group that had none to be fitted to."""
    points, cells = kernel.layout.view(theta[None]), kernel.cells
    profiled = kernel.profiled_effects(points) if kernel.predictor.effects.profiled else None
    found = Parameters.of(kernel.predictor, points.at(0), profiled)
    views = (whole, cells), (whole.transposed, cells.transposed)
    unseen = [before.rows.live & ~after.rows.live for before, after in views]
    for side in SIDES:
        found.effects[side][unseen[side]] = 0
    for side in (COLUMNS, ROWS):
        if unseen[side].any():
            rates = np.zeros(unseen[side].shape)
            for part in observed_cells(whole, replace(found)):
                places = Places(part.j, part.i) if side else Places(part.i, part.j)
                rates += views[side][0].by_group(places, np.exp(part.logs))
            factors = ratio(np.array(UNSEEN_COUNT * min(1, kernel.unit)), rates, 1.0)
            found.effects[side][unseen[side]] = np.log(factors[unseen[side]])
    return found


def _by_unit(
    problem: Problem, folds: int, random: np.random.Generator
) -> Iterator[tuple[_Part, _Part]]:
    cells = problem.cells
    order, back = _by_label(cells, cells.counted)
    left = cells.counts.astype(np.int64)
    for fold in range(folds):
        left -= (test := random.binomial(left[order], 1 / (folds - fold))[back])
        test[_would_empty(problem, cells.counts - test)] = 0
        yield (
            _Part(_with_counts(cells, cells.counts - test), 1 - 1 / folds),
            _Part(_with_counts(cells, test * 1.0), 1 / folds),
        )


def _by_cell(
    problem: Problem, folds: int, random: np.random.Generator
) -> Iterator[tuple[_Part, _Part]]:
    cells, zeros = problem.cells, problem.cells.listed
    if cells.full:
        observed = cells.observed(slice(0, cells.shape[0]))
        observed[cells.counted] = False
        zeros = Places(*(index.astype(np.int32) for index in np.nonzero(observed)))
    counted_fold, zero_fold = (
        random.integers(folds, size=len(places.rows))[_by_label(cells, places)[1]]
        for places in (cells.counted, zeros)
    )

    def part(own: Mask, empty: Mask) -> _Part:
        counted, counts = cells.counted.only(own), cells.counts[own]
        return _Part(
            replace(cells, counted=counted, counts=counts, listed=zeros.only(empty), full=False)
        )

    for fold in range(folds):
        test = counted_fold == fold
        test &= ~_would_empty(problem, cells.counts * ~test)
        yield part(~test, zero_fold != fold), part(test, zero_fold == fold)


def _by_label(cells: Cells, places: Places) -> tuple[Indices, Indices]:
    """The places in the order of their labels, and where in it is the draw that each follows.

    That is its own, or in a symmetric table its mirror image's.
    """
    keys = cells.rows.keys[places.rows] + cells.columns.keys[places.columns]
    order, back = np.argsort(keys, kind="stable"), np.empty(len(keys), dtype=np.intp)
    back[order] = np.arange(len(keys))
    return order, back if cells.weight == 1 else np.minimum(back, back[np.lexsort(places)])


def _would_empty(problem: Problem, kept: Floats) -> Mask:
    """The counted cells of the rows and columns that would have nothing left to be fitted on."""
    predictor, (i, j), (n, m) = problem.predictor, problem.cells.counted, problem.cells.shape
    # A row that its covariates place needs no count of its own.
    placed = predictor.effects.profiled and predictor.map.restrictions[ROWS].basis is not None
    emptied: Mask = (sums(j, kept, m) == 0)[j] | ((sums(i, kept, n) == 0)[i] & (not placed))
    return emptied


def _with_counts(cells: Cells, counts: Floats) -> Cells:
    listed, positive = cells.listed, counts > 0
    if not cells.full:
        listed = Places(*map(np.append, listed, cells.counted.only(~positive)))
        listed = listed.only(np.argsort(listed.rows, kind="stable"))
    counted = cells.counted.only(positive)
    return replace(cells, counted=counted, counts=counts[positive], listed=listed)
