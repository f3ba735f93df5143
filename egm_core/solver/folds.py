"""Cross-validation's folds: a part of the data to fit, and the loss on the rest.

Every effect comes from the training part alone. The folds depend on the labels and not on the
model, so any two models of a table compare.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.kernels.base import Kernel
from egm_core.kernels.observed import misfit, observed_cells
from egm_core.model.cells import Cells, Places
from egm_core.model.likelihoods import Poisson
from egm_core.model.parameters import Parameters
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.schema import limits

UNSEEN_COUNT = 0.5  # What is expected where the training part has no count: Jeffreys's prior.
_WORST = 1e100  # A deviance that overflowed can still be added up and reported.
# With fewer cells, in all or in a typical line, too little is left to place the points by.
FEWEST_CELLS, _FEWEST_IN_A_LINE = 100, 6


class _Part(NamedTuple):
    cells: Cells
    share: float = 1.0  # Of each cell's rate.

    def predictor(self, whole: Predictor) -> Predictor:
        return whole.replacing(whole.offsets, whole.offsets.scaled(self.share))


class Fold(NamedTuple):
    whole: Problem
    training: Problem
    test: _Part
    folds: int

    def loss(self, kernel: Kernel, theta: Floats, monitor: Monitor) -> float:
        """The test part's deviance, from the same perfect fit whatever the likelihood."""
        cells, likelihood = self.whole.cells, self.whole.likelihood
        judged = replace(
            _parameters(kernel, theta, cells), predictor=self.test.predictor(self.whole.predictor)
        )
        found = misfit(self.test.cells, likelihood, judged, monitor.crew)
        loss = found.deviance
        if likelihood.dispersion:
            loss += 2 * (
                cells.weight * Poisson().saturated(self.test.cells.counts) - found.saturated
            )
        if cells.empty_groups:  # That a group has no count at all is not known to a fold.
            unseen = np.log([UNSEEN_COUNT * min(1, kernel.unit) / (self.folds - 1)])
            loss += cells.empty_groups * likelihood.misfit(unseen, None)[0]
        return max(loss, 0) if loss < _WORST else _WORST


def spares_cells(problem: Problem) -> bool:
    """Whether to hold out whole cells. The parts of a split count share that cell's own noise.

    A single answer is a count of 1, so splitting holds it out whole.
    """
    cells = problem.cells
    if not problem.likelihood.splits(cells.counts):
        return True
    enough = max(FEWEST_CELLS, _FEWEST_IN_A_LINE * max(cells.shape))
    return bool(enough <= cells.n_observed <= limits.MAX_LISTED_CELLS and cells.counts.max() > 1)


def made(whole: Problem, count: int, seed: int, whole_cells: bool) -> Iterator[Fold]:
    """Of a solved problem. One that leaves nothing to fit is passed over."""
    random = np.random.default_rng([seed, count])
    predictor = None
    for training, test in (_by_cell if whole_cells else _by_unit)(whole, count, random):
        if len(training.cells.counts):
            predictor = predictor or training.predictor(whole.predictor)
            cells = _without_empty_groups(training.cells, predictor)
            yield Fold(whole, Problem(cells, predictor, whole.likelihood), test, count)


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
        test, hidden = counted_fold == fold, zero_fold == fold
        test &= ~_would_empty(problem, cells.counts * ~test)
        training = part(~test, ~hidden)
        if cells.full:  # Tiles with gaps are far quicker than a list.
            gaps = Places(
                *map(
                    np.concatenate,
                    zip(cells.listed, cells.counted.only(test), zeros.only(hidden), strict=True),
                )
            )
            gaps = gaps.only(np.argsort(gaps.rows, kind="stable"))
            training = _Part(replace(training.cells, listed=gaps, full=True))
        yield training, part(test, hidden)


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
    placed |= any(term.places_rows for term in predictor.terms)
    emptied: Mask = (sums(j, kept, m) == 0)[j] | ((sums(i, kept, n) == 0)[i] & (not placed))
    return emptied


def _with_counts(cells: Cells, counts: Floats) -> Cells:
    listed, positive = cells.listed, counts > 0
    if not cells.full:
        listed = Places(*map(np.append, listed, cells.counted.only(~positive)))
        listed = listed.only(np.argsort(listed.rows, kind="stable"))
    counted = cells.counted.only(positive)
    return replace(cells, counted=counted, counts=counts[positive], listed=listed)
