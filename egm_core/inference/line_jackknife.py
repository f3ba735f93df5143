"""Errors of a constrained map's weights that take a whole line as the unit.

A site differs in more than its covariates, and all its cells share that. So each line is left out
in turn, and one Newton step from the fit stands in for the refit: (H - H_line)^-1 score_line.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from egm_core.arrays import Floats, Indices, Mask, pieces, ratio
from egm_core.inference.ordination import Constrained
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import root_of
from egm_core.kernels.jacobian import Band
from egm_core.model.likelihoods import Counts

_MOST_SLOPES = 10_000_000  # Cells times directions, held at once for exact steps: 80 MB.
_MOST_WORK = 5e9  # Multiplications for exact steps: about a second.
_BATCH_ENTRIES = 1_000_000  # Of the lines whose steps are solved together.
# Without a line, its own effect has no information. This much keeps that effect where it is.
_DAMPING = 1e-4
_ROUNDING = 1e-8  # Of a leverage, and of a line's share in a weight.


class _LeftOut(NamedTuple):
    """A band's cells, once for each line that they are left out with."""

    band: Band
    lines: Indices
    places: Indices  # In the band.
    scores: Floats


class _Pulls(NamedTuple):
    """Some cells, in units of their own information's root."""

    lines: Indices  # The line that each is left out with.
    slopes: Floats  # (cells, directions)
    residuals: Floats


def jackknife_moves(variation: JointVariation, side: Constrained) -> Floats:
    """(any, parameters). Their outer products add up to the jackknife's covariance."""
    directions = variation.exact_directions()
    n_lines = len(side.values)
    cells = variation.fit.design.cells
    view = cells.transposed if side.side else cells
    longest = view.sizes.sum(axis=1).max() * (1 + variation.fit.kernel.predictor.map.tied)
    slopes = n_lines * longest * len(directions)
    work = slopes * min(longest, len(directions))
    if variation.has_every_direction and slopes <= _MOST_SLOPES and work <= _MOST_WORK:
        steps = _exact_steps(variation, side, directions)
    else:
        seen = directions @ np.array(list(variation.shared_gradients())).T
        directions = orth(ratio(seen, np.linalg.norm(seen, axis=0))).T @ directions
        steps = _steps_by_leverage(variation, side, directions)
    steps -= steps.mean(axis=0)
    return root_of(steps.T @ steps * (n_lines - 1) / n_lines) @ directions


def resting_on_one_line(side: Constrained) -> Mask:
    """The covariates whose weights are lost without some one line, such as a level seen once."""
    design = np.column_stack([np.ones(len(side.values)), side.values])
    shares = np.linalg.pinv(design)
    is_alone = np.vecdot(design, shares.T) > 1 - _ROUNDING
    return np.asarray((np.abs(shares[1:, is_alone]) > _ROUNDING).any(axis=1))


def _left_out(variation: JointVariation, side: Constrained, width: int) -> Iterator[_LeftOut]:
    """A tied point is left out with both its row and its column. `width` is a band's."""
    problem = variation.fit.kernel.problem
    for band in variation.jacobian.bands(width):
        variation.fit.monitor.check_in()
        cells = band.cells
        scores = problem.likelihood.at(cells.logs.copy(), Counts(cells.counts)).slopes
        lines = cells.j if side.side else cells.i
        places = np.arange(len(lines))
        if problem.predictor.map.tied:
            apart = np.flatnonzero(cells.i != cells.j)
            lines = np.append(cells.i, cells.j[apart])
            places = np.append(places, apart)
        yield _LeftOut(band, lines, places, problem.cells.weight * scores[places])


def _pulls(variation: JointVariation, side: Constrained, directions: Floats) -> Iterator[_Pulls]:
    in_slots = variation.jacobian.in_slots(directions)
    for band, lines, places, scores in _left_out(variation, side, len(directions)):
        roots = np.sqrt(band.weights)[places]
        yield _Pulls(lines, band.along(in_slots)[places] * roots[:, None], ratio(scores, roots))


def _exact_steps(variation: JointVariation, side: Constrained, directions: Floats) -> Floats:
    """(lines, directions). Along these directions the whole information is the identity."""
    lines, slopes, residuals = map(
        np.concatenate, zip(*_pulls(variation, side, directions), strict=True)
    )
    sizes = np.bincount(lines, minlength=len(side.values))
    is_cell = np.arange(sizes.max()) < sizes[:, None]
    cells = np.zeros(is_cell.shape, dtype=int)  # Each line's, padded to one length.
    cells[is_cell] = np.argsort(lines, kind="stable")
    steps = np.empty((len(sizes), len(directions)))
    batch = max(_BATCH_ENTRIES // (sizes.max() * len(directions)), 1)
    for some in pieces(0, len(sizes), batch):
        variation.fit.monitor.check_in()
        padded = slopes[cells[some]] * is_cell[some, :, None]
        steps[some] = _solved(padded, residuals[cells[some], None])[..., 0]
    return steps


def _solved(slopes: Floats, residuals: Floats) -> Floats:
    """(I - X'X)^-1 X' r for each line, through X X' if that is the smaller matrix."""
    n_cells, n_directions = slopes.shape[1:]
    identity = (1 + _DAMPING) * np.eye(min(n_cells, n_directions))
    if n_cells < n_directions:
        return np.asarray(slopes.mT @ np.linalg.solve(identity - slopes @ slopes.mT, residuals))
    return np.linalg.solve(identity - slopes.mT @ slopes, slopes.mT @ residuals)


def _steps_by_leverage(variation: JointVariation, side: Constrained, directions: Floats) -> Floats:
    """For a large table: a line's share of the information is its leverage among the covariates."""
    n_lines = len(side.values)
    scores = np.zeros((n_lines, len(directions)))
    in_slots = variation.jacobian.in_slots(directions)
    for band, lines, places, of_cells in _left_out(variation, side, 1):
        by_line = sparse.csr_array((of_cells, (lines, places)), (n_lines, len(band.weights)))
        scores += band.sums(by_line) @ in_slots
    cells = variation.fit.design.cells
    totals = (cells.transposed if side.side else cells).totals.sum(axis=1)
    design = np.column_stack([np.ones(n_lines), side.values]) * np.sqrt(totals)[:, None]
    leverages = (np.linalg.qr(design).Q ** 2).sum(axis=1)
    return np.asarray(scores / (1 + _DAMPING - leverages)[:, None])
