"""Cross-validation's folds: a part of the data to fit, and the rest to predict.

The folds depend on the labels and not on the model, so any two models of a table compare.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask
from egm_core.model.cells import Cells, Places
from egm_core.model.design import Design
from egm_core.model.problem import Problem
from egm_core.model.weighted_cases import among_counted, shares_of_cases
from egm_core.schema import limits

# With fewer cells, too little is left to place the points by once some are hidden.
FEWEST_CELLS = 100
_FEWEST_IN_A_LINE = 6  # Likewise, in a typical line.


class Fold(NamedTuple):
    training: Cells
    test: Cells
    # Of each cell's rate. Both are 1 if cells are held out whole.
    training_share: float = 1.0
    test_share: float = 1.0


def spares_cells(problem: Problem) -> bool:
    """Whether to hold out whole cells. The parts of a split count share that cell's own noise."""
    cells = problem.cells
    enough = max(FEWEST_CELLS, _FEWEST_IN_A_LINE * max(cells.shape))
    return bool(enough <= cells.n_observed <= limits.MAX_LISTED_CELLS and cells.counts.max() > 1)


def by_unit(design: Design, count: int) -> Iterator[Fold]:
    """Each answer, contest or unit of a count goes to one fold."""
    cells = design.cells
    random = np.random.default_rng([design.options.seed, count])
    if cases := design.task.weighted_cases:
        counts = cases.frequencies
        to_cells = shares_of_cases(design).T @ sparse.diags_array(cases.weights)
        order = draws = np.arange(len(counts))
    elif design.task.list_outcomes:
        counts, to_cells = _contests(design)
        order = draws = np.arange(len(counts))
    else:
        counts = cells.unweighted.counts
        to_cells = sparse.diags_array(cells.case_weights[cells.counted.rows])
        order, draws = _by_label(cells, cells.counted)
    units, fractions = np.divmod(counts, 1)
    left = units.astype(np.int64)
    # What a weighted count has beyond its whole units is one observation more.
    fraction_folds = random.integers(count, size=len(counts))[draws] if fractions.any() else -1
    for fold in range(count):
        test_units = random.binomial(left[order], 1 / (count - fold))[draws]
        left -= test_units
        test = test_units + np.where(fraction_folds == fold, fractions, 0)
        yield Fold(
            training=_with_counts(cells, to_cells @ (counts - test)),
            test=_with_counts(cells, to_cells @ test),
            training_share=1 - 1 / count,
            test_share=1 / count,
        )


def by_cell(design: Design, count: int) -> Iterator[Fold]:
    """Each observed cell goes to one fold."""
    cells = design.cells
    random = np.random.default_rng([design.options.seed, count])
    zeros = _observed_zeros(cells)

    def dealt(places: Places) -> Indices:
        _, draws = _by_label(cells, places)
        return random.integers(count, size=len(draws))[draws]

    def listing(chosen: Mask, chosen_zeros: Mask) -> Cells:
        counted = cells.counted.only(chosen)
        listed = zeros.only(chosen_zeros)
        return replace(
            cells, counted=counted, counts=cells.counts[chosen], listed=listed, full=False
        )

    counted_folds = dealt(cells.counted)
    zero_folds = dealt(zeros)
    for fold in range(count):
        test = listing(counted_folds == fold, zero_folds == fold)
        training = listing(counted_folds != fold, zero_folds != fold)
        if cells.full:  # Tiles with gaps are far quicker than a list.
            gaps = _merged(cells.listed, test.counted, test.listed)
            training = replace(training, listed=gaps, full=True)
        yield Fold(training, test)


def _observed_zeros(cells: Cells) -> Places:
    if not cells.full:
        return cells.listed
    observed = cells.observed(slice(0, cells.shape[0]))
    observed[cells.counted] = False
    return Places(*(index.astype(np.int32) for index in np.nonzero(observed)))


def _contests(design: Design) -> tuple[Floats, Any]:
    """How often each outcome came, and the sparse map from those to the cells' counts."""
    assert design.task.list_outcomes
    outcomes = design.task.list_outcomes()
    counted = design.cells.counted
    rows = design.rows.positions[outcomes.rows]
    positions = among_counted(design, rows, design.columns.positions[outcomes.columns]).ravel()
    sources = np.tile(np.arange(len(outcomes.counts)), 2)
    halves = np.full(len(sources), 0.5)
    shape = len(counted.rows), len(outcomes.counts)
    return outcomes.counts, sparse.csr_array((halves, (positions, sources)), shape)


def _by_label(cells: Cells, places: Places) -> tuple[Indices, Indices]:
    """The places in the order of their labels, and where in it is the draw that each follows.

    That is its own, or in a symmetric table its mirror image's.
    """
    keys = cells.rows.keys[places.rows] + cells.columns.keys[places.columns]
    order = np.argsort(keys, kind="stable")
    draws = np.empty(len(keys), dtype=np.intp)
    draws[order] = np.arange(len(keys))
    if cells.weight != 1:
        draws = np.minimum(draws, draws[np.lexsort(places)])
    return order, draws


def _merged(*parts: Places) -> Places:
    """Sorted by row."""
    places = Places(*map(np.concatenate, zip(*parts, strict=True)))
    return places.only(np.argsort(places.rows, kind="stable"))


def _with_counts(cells: Cells, counts: Floats) -> Cells:
    """The same observed cells, with other counts in those that had any."""
    positive = counts > 0
    listed = cells.listed if cells.full else _merged(cells.listed, cells.counted.only(~positive))
    counted = cells.counted.only(positive)
    return replace(cells, counted=counted, counts=counts[positive], listed=listed)
