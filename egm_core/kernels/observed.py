"""A model's log rates at the observed cells, a band of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.model.cells import Cells
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Grid, Listed
from egm_core.model.parameters import Parameters
from egm_core.runtime.threads import Crew

_BAND_CELLS = 250_000  # Their working copies stay in the cache.
_MISFIT_CELLS = 50_000  # A misfit makes a dozen copies of them.
_FEWEST_SAMPLED_ROWS = 50  # Fewer would not stand for rows of every size.


class Observed(NamedTuple):
    i: Indices
    j: Indices
    counts: Floats
    logs: Floats

    def only(self, chosen: Mask | Indices) -> "Observed":
        return Observed(self.i[chosen], self.j[chosen], self.counts[chosen], self.logs[chosen])

    def unweighted(self, case_weights: Floats) -> "Observed":
        """As they were observed, and with the rates of one case. Each row has a weight."""
        weights = case_weights[self.i]
        return self._replace(counts=self.counts / weights, logs=self.logs - np.log(weights))


class Misfit(NamedTuple):
    deviance: float
    pearson: float
    misplaced: float
    excess: float  # Farrington's statistic less the number of cells. Zeros add next to nothing.
    filled: float  # How many cells have a mean so large that their deviance is chi-square.
    saturated: float  # The log-likelihood of a perfect fit.


def joined(parts: list[Observed]) -> Observed:
    return Observed(*map(np.concatenate, zip(*parts, strict=True)))


def observed_cells(
    cells: Cells, parameters: Parameters, size: int = _BAND_CELLS
) -> Iterator[Observed]:
    """A symmetric table's pairs come twice."""
    n_columns = cells.shape[1]
    for rows in cells.bands(size):
        i, j = cells.observed_places(rows)
        if cells.full:
            logs = cells.at_observed(rows, parameters.log_rates(Grid(rows, slice(0, n_columns))))
        else:
            logs = parameters.log_rates(Listed(i, j))[0]
        yield Observed(i, j, cells.observed_counts(rows), logs)


def sampled_cells(cells: Cells, parameters: Parameters, share: float) -> Iterator[Observed]:
    """The observed cells of about this share of the rows, or of them all if that is over half.

    The rows are evenly spread over the order of their totals, and heavy ones are more likely.
    """
    n_rows = cells.shape[0]
    count = max(int(n_rows * share), _FEWEST_SAMPLED_ROWS)
    if 2 * count > n_rows:
        yield from observed_cells(cells, parameters)
        return
    totals = cells.totals.sum(axis=1)
    order = np.argsort(totals, kind="stable")
    reach = np.cumsum(totals[order] + totals.mean())
    rows = np.unique(order[reach.searchsorted((np.arange(count) + 0.5) / count * reach[-1])])
    sample = cells.of_rows(rows)
    for band in sample.bands(_BAND_CELLS):
        i, j = sample.observed_places(band)
        logs = parameters.log_rates(Listed(rows[i], j))[0]
        yield Observed(rows[i], j, sample.observed_counts(band), logs)


def misfit(cells: Cells, likelihood: Likelihood, parameters: Parameters, crew: Crew) -> Misfit:
    def of_band(rows: slice) -> Floats:
        counts, counted, zeros = _log_rates(cells, parameters, rows)
        sums = likelihood.misfit(counted, counts) + likelihood.misfit(zeros, None)
        return np.append(sums, likelihood.saturated(counts))

    with np.errstate(over="ignore"):
        bands = crew.in_order(of_band, cells.bands(_MISFIT_CELLS))
        sums = sum(bands, np.zeros(len(Misfit._fields)))
    return Misfit(*(cells.weight * sums).tolist())


def _log_rates(cells: Cells, parameters: Parameters, rows: slice) -> tuple[Floats, Floats, Floats]:
    """Some rows' positive counts, their log rates, and the zeros'."""
    within = cells.counted.within(rows)
    counts = cells.counts[within]
    i, j = cells.counted.only(within)
    if not cells.full:
        logs = parameters.log_rates(Listed(*cells.observed_places(rows)))[0]
        return counts, logs[: len(counts)], logs[len(counts) :]
    logs = parameters.log_rates(Grid(rows, slice(0, cells.shape[1])))
    places = (i - rows.start) * np.intp(cells.shape[1]) + j
    is_zero = cells.observed(rows).reshape(-1)
    is_zero[places] = False
    return counts, logs.take(places), logs.compress(is_zero)
