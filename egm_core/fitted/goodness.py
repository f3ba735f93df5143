"""How well fitted counts match observed ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.kernels.observed import misfit
from egm_core.model.design import Design


class Goodness(NamedTuple):
    deviance: float
    pearson: float
    excess: float  # These two are as in `Misfit`.
    filled: float
    log_likelihood: float
    dissimilarity: float
    total: float  # N, with the counts that are fitted exactly.
    observed: int
    # What the log-likelihood has beside the identified parameters: one for each count that is
    # fitted exactly, less one for each total that it takes as fixed.
    other_parameters: int


def goodness(fit: Fit) -> Goodness:
    """Every figure comes from the parameters as reported, so the two cannot disagree."""
    design = fit.design
    cells = fit.design.cells
    likelihood = fit.design.problem.likelihood
    sums = misfit(cells, likelihood, fit.parameters, fit.monitor.crew)
    total = total_of(design)
    # Fixing totals conditions on them: it takes their own likelihood away.
    fixed = _fixed_totals(design, total)
    saturated = sums.saturated + likelihood.saturated(design.exact) - likelihood.saturated(fixed)
    if design.task.singly and design.options.sampling == "rows":
        saturated = xlogy(cells.counts, cells.counts).sum() - xlogy(fixed, fixed).sum()
    if cells.rows.weights is not None:  # A count of 1 has -1, and its weight multiplies that.
        by_rows = design.options.sampling == "rows"
        saturated = 0.0 if by_rows else -total - likelihood.saturated(fixed)
    return Goodness(
        sums.deviance,
        sums.pearson,
        sums.excess,
        sums.filled,
        saturated - sums.deviance / 2,
        sums.misplaced / total,
        total,
        round(cells.weight * cells.n_observed),
        int(np.count_nonzero(design.exact) - np.count_nonzero(fixed)),
    )


def total_of(design: Design) -> float:
    cells = design.cells
    modelled = design.problem.likelihood.total(cells.total, cells.n_observed)
    return float(cells.weight * modelled + design.exact.sum())


def _fixed_totals(design: Design, total: float) -> Floats:
    sampling = design.options.sampling
    if sampling not in ("rows", "columns"):
        return np.array([total] * (sampling == "multinomial"))
    side = design.order[sampling == "columns"]
    axis = design.axes[side]
    view = (design.cells, design.cells.transposed)[side]
    totals = np.zeros((len(axis.labels), view.totals.shape[1]))
    totals[axis.kept] = view.totals
    if design.task.model.diagonal == "free":
        blocks = other.numbers if (other := design.axes[1 - side].partition) else 0
        totals[np.arange(len(totals)), blocks] += np.nan_to_num(design.free_diagonal)
    return totals
