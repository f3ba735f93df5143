"""How well fitted counts match observed ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from egm_core.arrays import Floats
from egm_core.design import Design


class Goodness(NamedTuple):
    deviance: float
    pearson: float
    log_likelihood: float
    dissimilarity: float
    total: float  # N, with a free diagonal's counts.


def deviance(counts: Floats, log_rates: Floats) -> float:
    """2 sum(n log(n / rate) - (n - rate)), as terms that are each small when the fit is close."""
    positive = counts > 0
    log_ratios = log_rates[positive] - np.log(counts[positive])
    seen = counts[positive] @ (np.expm1(log_ratios) - log_ratios)
    return float(2 * (seen + np.exp(log_rates[~positive]).sum()))


def goodness(design: Design, log_rates: Floats, sampling: str) -> Goodness:
    counts, log_rates = design.counts[design.observed], log_rates[design.observed]
    rates = np.exp(log_rates)
    exact = np.nan_to_num(design.free_diagonal)
    total = float(counts.sum() + exact.sum())
    fit_deviance = deviance(counts, log_rates)
    # A zero cell's term is its rate. Elsewhere the floor keeps a hopeless cell's term finite.
    pearson = np.where(counts > 0, (counts - rates) ** 2 / np.maximum(rates, 1e-200), rates).sum()

    # Fixing totals conditions on them: it takes their own Poisson likelihood away.
    fixed_totals = np.array([total] if sampling == "multinomial" else [])
    if sampling in ("rows", "columns"):
        axis, summed = (design.rows, 1) if sampling == "rows" else (design.columns, 0)
        fixed_totals = (
            exact.copy() if design.model.diagonal == "free" else np.zeros(len(axis.labels))
        )
        fixed_totals[axis.kept] += design.counts.sum(axis=summed)
    saturated = _saturated(counts) + _saturated(exact) - _saturated(fixed_totals)
    return Goodness(
        fit_deviance,
        float(pearson),
        saturated - fit_deviance / 2,
        float(np.abs(counts - rates).sum() / (2 * total)),
        total,
    )


def _saturated(counts: Floats) -> float:
    """The Poisson log-likelihood of counts at rates equal to themselves."""
    return float((xlogy(counts, counts) - counts - gammaln(counts + 1)).sum())
