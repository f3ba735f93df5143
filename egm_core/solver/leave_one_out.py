"""Each observation's deviance under the fit to all the others, without refitting.

One Newton step from the whole fit leaves a cell out (Rad and Maleki, 2020):

    log rate without the cell = log rate - h / (1 - h) * (count - mean) / information

where h is the cell's leverage. It is cross-validation with a fold for every cell, and draws no
random number, so the seed and the labels cannot change it.
"""

import numpy as np
from scipy.special import logit

from egm_core.arrays import Floats, Mask, ratio, sums
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.dense.linear import dense_hessian
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Jacobian
from egm_core.kernels.observed import Observed, joined, observed_cells
from egm_core.model.cells import Cells, Places
from egm_core.model.layout import Layout
from egm_core.model.likelihoods import Bernoulli, Counts
from egm_core.model.pairs import Listed
from egm_core.model.problem import Problem

# Of cells times slots. They are held in memory at once, and take a fifth of a second a penalty.
_MOST_SLOPES = 3_000_000
# Of multiplications for exact leverages: a tenth of a second. Past it, going by line is as good.
_MOST_EXACT_WORK = 1e8
# A prediction may be so many times the largest count in its row or column. Along a gradient some
# cell's is otherwise astronomical, and that one would choose the penalty for the whole table.
_HEADROOM = 3.0
# The other cells say next to nothing of one whose leverage is higher, and h / (1 - h) would
# magnify what a rough fit has left of its residual.
_HIGHEST_LEVERAGE = 0.95
# The curvature is this far from Fisher's information towards the Hessian. The first misses how a
# weak axis follows the noise. The second is nearly flat where two axes vie, and a step overshoots.
_HESSIAN_SHARE = 0.5
_SHARE_POWER = 4  # With three cells for each parameter, 99% of a cell is left out.
_LEAST_SHARE = 0.1  # Of a cell that is left out, even where parameters outnumber cells.
# Of a block's diagonal. It lets a line that is set aside be inverted with the others.
_JITTER = 1e-10


def is_affordable(kernel: Kernel) -> bool:
    """Whether the losses can be had at each penalty of a path."""
    if _affords_exact(kernel):
        return True
    return _slopes_in(kernel) <= _MOST_SLOPES and _goes_by_line(kernel.layout)


def _slopes_in(kernel: Kernel) -> float:
    return kernel.cells.n_observed * sum(kernel.predictor.widths)


def _affords_exact(kernel: Kernel) -> bool:
    """Every cell's slopes meet every direction, after a factoring that costs a cube."""
    size = kernel.layout.size
    slopes = _slopes_in(kernel)
    return slopes <= _MOST_SLOPES and size * slopes + size**3 / 6 <= _MOST_EXACT_WORK


def losses(kernel: Kernel, theta: Floats, stage: Stage) -> Floats:
    """One for each observation, in an order that depends on the problem alone.

    `theta` is the optimum at that stage. Both cells of a symmetric pair have the pair's loss.
    """
    problem = kernel.problem
    find_leverages = _exact_leverages if _affords_exact(kernel) else _leverages_by_line
    cells, leverages = find_leverages(Jacobian(kernel, theta), theta, stage)
    if problem.has_single_choices and problem.cells.holds_single_answers:
        weights = problem.cells.case_weights
        answers = _of_answers(cells.unweighted(weights), leverages)
        return answers * weights[cells.i[cells.counts > 0]]
    predictable = ~_hold_all_counts(problem, cells)
    return _of_cells(problem, cells.only(predictable), leverages[predictable])


def _odds(leverages: Floats) -> Floats:
    capped = leverages.clip(0, _HIGHEST_LEVERAGE)
    return np.asarray(capped / (1 - capped))


def _of_cells(problem: Problem, cells: Observed, leverages: Floats) -> Floats:
    likelihood = problem.likelihood
    counts = Counts(cells.counts)
    fitted = likelihood.at(cells.logs.copy(), counts)
    share = _spared_share(problem)
    steps = ratio(fitted.slopes, likelihood.information(cells.logs))
    logs = cells.logs + _odds(share * leverages) * steps
    if likelihood.ceiling == np.inf:
        logs = np.minimum(logs, np.maximum(_log_ceilings(problem.cells, cells), cells.logs))
    halves = fitted.losses.clip(0)
    left_out = likelihood.at(logs, counts).losses.clip(0)
    return np.asarray(2 * (halves + (left_out - halves) / share))


def _spared_share(problem: Problem) -> float:
    """How much of a cell's weight to leave out. What that adds to its loss is scaled up to all.

    With nearly a parameter for each cell, the others cannot predict a whole one at any penalty,
    and the penalty that empties the map would win. An ample table spares nearly all of it.
    """
    cells = problem.cells
    profiled = np.count_nonzero(cells.sizes) if problem.predictor.effects.profiled else 0
    parameters_a_cell = (problem.layout.size + profiled) / (cells.weight * cells.n_observed)
    return float(max(1 - parameters_a_cell**_SHARE_POWER, _LEAST_SHARE))


def _log_ceilings(table: Cells, cells: Observed) -> Floats:
    """For each of some cells, from the largest count in its row or in its column."""
    sides = []
    for size, counted, lines in zip(table.shape, table.counted, cells[:2], strict=True):
        largest = np.full(size, np.finfo(float).tiny)
        np.maximum.at(largest, counted, table.counts)
        sides.append(np.log(_HEADROOM * largest).take(lines))
    return np.asarray(np.maximum(*sides))


def _of_answers(cells: Observed, leverages: Floats) -> Floats:
    """An answer is left out whole, as one trial of its category against the rest of its block."""
    given = cells.counts > 0
    chances = np.exp(cells.logs[given]).clip(_JITTER, 1 - _JITTER)
    # The block's effect has a leverage of the chance itself, and goes with the answer.
    trial_leverages = (leverages[given] - chances) / (1 - chances)
    log_odds = logit(chances) - _odds(trial_leverages) / chances
    return Bernoulli().deviances(log_odds, cells.counts[given])


def _hold_all_counts(problem: Problem, cells: Observed) -> Mask:
    """The cells without which an effect would be minus infinity, whatever the penalty."""
    table = problem.cells
    effects = problem.predictor.effects
    row_totals = table.totals[cells.i, table.columns.blocks[cells.j]]
    column_totals = table.transposed.totals[cells.j, table.rows.blocks[cells.i]]
    if effects.tied:
        row_totals = row_totals + table.transposed.totals[cells.i, 0]
        column_totals = column_totals + table.totals[cells.j, 0]
    counts = cells.counts / table.weight
    alone = np.zeros(len(counts), dtype=bool)
    for margin, totals in zip(effects.margins, (row_totals, column_totals), strict=True):
        if margin.on:
            alone |= counts >= totals
    return alone


def _exact_leverages(jacobian: Jacobian, theta: Floats, stage: Stage) -> tuple[Observed, Floats]:
    kernel = jacobian.kernel
    information = jacobian.information()
    if isinstance(kernel, DenseKernel):
        _, hessian = kernel.derivatives(kernel.evaluate(theta[None].copy(), stage), stage)
        information += _HESSIAN_SHARE * (dense_hessian(kernel.layout, hessian)[0] - information)
    information += np.diag(kernel.ridge(stage))
    parts = []
    leverages = []
    for band, _, found in jacobian.leverages(Directions.of(information, jacobian.free)):
        parts.append(band.cells)
        leverages.append(found)
    return joined(parts), np.concatenate(leverages)


def _goes_by_line(layout: Layout) -> bool:
    """Whether the effects are plain, and each parameter that the penalty holds is one line's."""
    effects = layout.predictor.effects
    if effects.profiled or effects.copies > 1:
        return False
    of_lines = np.append(layout.rows.line_parameters, layout.columns.line_parameters)
    return bool(np.isin(np.flatnonzero(layout.ridge), of_lines).all())


def _leverages_by_line(jacobian: Jacobian, theta: Floats, stage: Stage) -> tuple[Observed, Floats]:
    """From each line's information with the other lines held fixed, so at any size.

    Without a cell, its row and its column are each uncertain, and those two variances add up.
    So do the odds h / (1 - h), which are those variances times the cell's information.
    """
    kernel = jacobian.kernel
    layout = kernel.layout
    cells = joined(list(observed_cells(kernel.cells, jacobian.parameters)))
    places = Places(cells.i, cells.j)
    points = layout.view(theta[None]).at(0)
    slopes, _ = kernel.predictor.slopes(points, Listed(*places), stage.smoothing)
    information = kernel.problem.likelihood.information(cells.logs)

    odds = np.zeros(len(information))
    for parameters, feeds in layout.line_blocks:
        sides = list(feeds)
        side_slopes = [feeds[side] @ slopes[side][:, 0] for side in sides]
        width, n_lines = parameters.shape
        blocks = np.zeros((n_lines, width, width))
        for side, values in zip(sides, side_slopes, strict=True):
            weighted = kernel.cells.weight * information * values
            for k, h in zip(*np.tril_indices(width), strict=True):
                blocks[:, k, h] += sums(places[side], weighted[k] * values[h], n_lines)
                blocks[:, h, k] = blocks[:, k, h]
        diagonals = np.einsum("ikk->ik", blocks)
        diagonals += _JITTER * (diagonals + kernel.unit)
        diagonals += (kernel.ridge(stage) + layout.stiffness)[parameters.T]
        covariances = np.linalg.inv(blocks)
        for side, values in zip(sides, side_slopes, strict=True):
            variances = np.zeros(len(information))
            for k, h in zip(*np.tril_indices(width), strict=True):
                doubled = covariances[:, k, h] * (1 + (k != h))
                variances += doubled.take(places[side]) * values[k] * values[h]
            odds += _odds(information * variances)
    return cells, odds / (1 + odds)
