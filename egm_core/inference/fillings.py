"""The sandwich's fillings: a weight for the outer product of each cell's slopes."""

import numpy as np

from egm_core.arrays import Floats, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import dispersions, usual_dispersion
from egm_core.inference.variation import Filling
from egm_core.kernels.jacobian import Band
from egm_core.kernels.observed import Observed
from egm_core.model.design import Design
from egm_core.model.likelihoods import Counts
from egm_core.schema.uncertainty import Noise


def of_noise(fit: Fit, noise: Noise) -> Filling:
    """Each score has the variance that the variance function gives it."""
    problem = fit.design.problem

    def weights(band: Band) -> Floats:
        fit.monitor.check_in()
        means = problem.likelihood.means(band.cells.logs)
        return band.weights * dispersions(noise, problem.likelihood, means)

    return Filling(weights, usual_dispersion(noise, problem))


def of_residuals(fit: Fit) -> Filling:
    """HC0: each score's own square. An observation is a cell, or one contest, choice or answer."""
    design = fit.design

    def weights(band: Band) -> Floats:
        fit.monitor.check_in()
        cells = band.cells
        if design.task.of_trials or design.problem.has_single_choices:
            return _of_trials(design, cells)
        scores = design.problem.likelihood.at(cells.logs.copy(), Counts(cells.counts)).slopes
        return np.asarray(design.cells.weight * scores**2)

    return Filling(weights)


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
