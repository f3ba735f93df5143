"""How well fitted counts match observed ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, xlogy

from egm_core.arrays import Floats, pieces
from egm_core.model.cells import Cells
from egm_core.model.design import Design
from egm_core.model.parameters import Parameters
from egm_core.runtime.threads import Crew

_PIECE_CELLS = 500_000


class Goodness(NamedTuple):
    deviance: float
    pearson: float
    log_likelihood: float
    dissimilarity: float
    total: float  # N, with the counts that are fitted exactly.
    observed: int


def goodness(design: Design, parameters: Parameters, crew: Crew) -> Goodness:
    """Every figure comes from the parameters as reported, so the two cannot disagree."""
    cells, weight = design.cells, design.cells.weight
    oriented = parameters.transposed() if design.transposed else parameters
    kept = oriented.take(design.axes[0].kept, design.axes[1].kept)
    observed, n = cells.sizes.sum(), cells.shape[0]
    height = max(1, int(_PIECE_CELLS / (cells.shape[1] if cells.full else observed / n)))
    terms = _bernoulli if cells.binary else _poisson
    with np.errstate(over="ignore"):
        shares = crew.in_order(
            lambda rows: terms(*_log_rates(cells, kept, rows)), pieces(0, n, height)
        )
        deviance, pearson, misplaced, saturated = (weight * sum(shares, np.zeros(4))).tolist()
    total = weight * (observed if cells.binary else cells.counts.sum()) + design.exact.sum()
    if not cells.binary:
        # Fixing totals conditions on them: it takes their own Poisson likelihood away.
        saturated += _saturated(design.exact) - _saturated(_fixed_totals(design, total))
    return Goodness(
        deviance,
        pearson,
        saturated - deviance / 2,
        misplaced / (2 * total),
        float(total),
        round(weight * observed),
    )


def _log_rates(cells: Cells, parameters: Parameters, rows: slice) -> tuple[Floats, Floats, Floats]:
    """Some rows' positive counts, their log rates, and the zeros' among any number of -inf."""
    within = cells.counted.within(rows)
    i, j = cells.counted.only(within)
    if not cells.full:
        counted, zeros = (
            parameters.log_rates_at(*places) + cells.offsets(*places)
            for places in ((i, j), cells.listed.only(cells.listed.within(rows)))
        )
        return cells.counts[within], counted, zeros
    logs = parameters.log_rates(rows)
    if cells.cell_offsets is not None or cells.rows.offsets.any() or cells.columns.offsets.any():
        logs += cells.offsets(np.arange(rows.start, rows.stop)[:, None], np.arange(cells.shape[1]))
    if not cells.complete:
        logs[~cells.observed(rows)] = -np.inf
    counted = logs[i - rows.start, j]
    logs[i - rows.start, j] = -np.inf
    return cells.counts[within], counted, logs


def _poisson(counts: Floats, logs: Floats, zeros: Floats) -> Floats:
    """The deviance is in terms that are each small when the fit is close."""
    rates, log_ratios, empty = np.exp(logs), logs - np.log(counts), np.exp(zeros, out=zeros).sum()
    return np.array(
        [
            2 * (counts @ (np.expm1(log_ratios) - log_ratios) + empty),
            # The floor keeps a hopeless cell's term finite.
            ((counts - rates) ** 2 / np.maximum(rates, 1e-200)).sum() + empty,
            np.abs(counts - rates).sum() + empty,
            _saturated(counts),
        ]
    )


def _bernoulli(counts: Floats, logs: Floats, zeros: Floats) -> Floats:
    against = np.append(-logs, zeros)
    odds = np.exp(np.minimum(against, 460))
    return np.array([2 * np.logaddexp(0, against).sum(), odds.sum(), 2 * expit(against).sum(), 0])


def _fixed_totals(design: Design, total: float) -> Floats:
    sampling = design.options.sampling
    if sampling not in ("rows", "columns"):
        return np.array([total] * (sampling == "multinomial"))
    side = (sampling == "columns") != design.transposed
    axis, view = design.axes[side], (design.cells, design.cells.transposed)[side]
    totals = np.zeros((len(axis.labels), view.totals.shape[1]))
    totals[axis.kept] = view.totals
    if design.task.model.diagonal == "free":
        other = design.axes[not side].partition
        totals[np.arange(len(totals)), other.numbers if other else 0] += np.nan_to_num(
            design.free_diagonal
        )
    return totals


def _saturated(counts: Floats) -> float:
    """The Poisson log-likelihood of counts at rates equal to themselves."""
    if not counts.any():
        return 0.0
    counts = counts[counts != 1] if (ones := int((counts == 1).sum())) else counts
    return float((xlogy(counts, counts) - counts - gammaln(counts + 1)).sum()) - ones
