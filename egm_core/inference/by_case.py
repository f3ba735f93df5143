"""The sandwich of weighted contests, rankings or choices, whose unit is a whole case.

A heavy case draws the fit towards itself, and so its own score understates it. Each score is
therefore divided by 1 - leverage (HC3), which is what leaving the case out would show.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, ratio, sums
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import Directions, root_of
from egm_core.model.design import Design
from egm_core.model.weighted_cases import among_counted, shares_of_cases

_HIGHEST_LEVERAGE = 0.75  # They are approximate, and one near 1 would make an error vast.


class _Slopes(NamedTuple):
    """Both are sparse. A trial is one contest, or one choice from a row's set."""

    scores: Any  # (counted cells, parameters): of a trial that ended in that cell.
    information: Any  # (rows, parameters): the diagonal of that in all the row's trials.


def sandwich_by_case(variation: JointVariation) -> Directions:
    """Moves whose outer products are the covariance. Robust errors are HC0, as everywhere."""
    design = variation.fit.design
    cases = design.task.weighted_cases
    assert cases
    slopes = _slopes(variation)
    shares = shares_of_cases(design)
    information = slopes.information.sum(axis=0) + variation.ridge
    multiples = cases.weights * np.sqrt(cases.frequencies)
    least = 0 * information
    if design.options.standard_errors != "robust":
        least = _variances_of_one_trial(design, shares, slopes)
        leverages = cases.weights * _leverages(variation, shares, slopes, information)
        multiples /= 1 - leverages.clip(max=_HIGHEST_LEVERAGE)
    scores = sparse.diags_array(multiples) @ shares @ slopes.scores
    filling = scores.T @ scores
    filling += sparse.diags_array(variation.ridge + (least - filling.diagonal()).clip(0))

    found = variation.directions()
    exact = found.sampled[: found.whole]
    # A very large fit's probes are only stretched, each parameter by its own share of the filling.
    probes = found.sampled[len(exact) :] * np.sqrt(ratio(filling.diagonal(), information))
    exact = root_of(exact @ (filling @ exact.T)) @ exact
    return Directions(np.vstack([exact, probes]), found.flat, found.whole and len(exact))


def _slopes(variation: JointVariation) -> _Slopes:
    jacobian = variation.jacobian
    design = variation.fit.design
    scores = []
    positions = []
    information = 0
    for band in jacobian.bands():
        variation.fit.monitor.check_in()
        cells = band.cells
        every = np.arange(len(cells.i))
        counted = np.flatnonzero(cells.counts)
        choosing = sparse.eye_array(len(every), format="csr")[counted]
        scores.append(band.sums(choosing) @ jacobian.to_slots)
        positions.append(among_counted(design, cells.i[counted], cells.j[counted]))

        shape = design.cells.shape[0], len(every)
        by_row = sparse.csr_array((band.weights, (cells.i, every)), shape)
        plain = band.slopes @ jacobian.to_slots
        per_trial = sparse.diags_array(ratio(np.ones(1), by_row.sum(axis=1)))
        information += by_row @ plain.power(2) - per_trial @ (by_row @ plain).power(2)
    in_order = np.argsort(np.concatenate(positions))
    return _Slopes(sparse.vstack(scores, "csr")[in_order], information)


def _variances_of_one_trial(design: Design, shares: Any, slopes: _Slopes) -> Floats:
    """For each parameter, what the model expects a typical one of its trials to add to the filling.

    No less is believed. A player whose only game was a tie has a score of 0, and is not known.
    """
    cases = design.task.weighted_cases
    assert cases
    cells = design.cells
    of_trials = sparse.diags_array(ratio(np.ones(1), cells.totals[:, 0])) @ slopes.information
    squares, fourth_powers = (
        sums(cells.counted.rows, (cases.frequencies * cases.weights**k) @ shares, cells.shape[0])
        for k in (2, 4)
    )
    return ratio(fourth_powers @ of_trials.power(2), squares @ of_trials)


def _leverages(
    variation: JointVariation, shares: Any, slopes: _Slopes, information: Floats
) -> Floats:
    """Each case's at a weight of 1: its share of the information, for each direction of its own.

    A choice or a ranking among m items has m - 1 directions. Taking the information as diagonal
    spares a product of all the cases with its inverse.
    """
    cells = variation.fit.design.cells
    of_rows = slopes.information @ ratio(variation.jacobian.free * 1.0, information)
    of_trials = ratio(of_rows, cells.totals[:, 0])
    entries = shares.tocoo()
    rows = cells.counted.rows[entries.col]
    n_directions = np.ones(shares.shape[0])
    np.maximum.at(n_directions, entries.row, cells.sizes[rows, 0] - 1)
    return sums(entries.row, entries.data * of_trials[rows], shares.shape[0]) / n_directions
