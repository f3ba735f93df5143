"""The sandwich's filling: a weight for the outer product of each cell's slopes."""

import numpy as np

from egm_core.arrays import Floats, ratio, sums
from egm_core.kernels.observed import Observed
from egm_core.model.design import Design
from egm_core.model.likelihoods import Counts

_HIGHEST_LEVERAGE = 0.95  # A cell that is fitted exactly has no residual to enlarge.


def are_trials(design: Design) -> bool:
    """Whether an observation is one contest, choice or answer, and not a cell's whole count."""
    return design.task.of_trials or design.problem.has_single_choices


def squared_scores(design: Design, cells: Observed, leverages: Floats | float) -> Floats:
    """`cells` hold whole rows of the problem."""
    if are_trials(design):
        return _of_trials(design, cells)
    scores = design.problem.likelihood.at(cells.logs.copy(), Counts(cells.counts)).slopes
    scores /= 1 - np.clip(leverages, 0, _HIGHEST_LEVERAGE)
    return np.asarray(design.cells.weight * scores**2)


def _of_trials(design: Design, cells: Observed) -> Floats:
    """A trial's score is its outcome's slopes about their group's mean, so each count adds one."""
    if not (halves := design.task.halves):
        return cells.counts
    # A row's two outcomes have slopes along one line, and a tie's score lies between theirs.
    games = sums(cells.i, cells.counts, design.cells.shape[0])[cells.i]
    chances = ratio(np.exp(cells.logs), games)
    squares = cells.counts * (1 - chances) ** 2 + (games - cells.counts) * chances**2
    squares -= halves.evenness[design.rows.kept[cells.i]]
    return ratio(squares.clip(0), (1 - chances).clip(0))
