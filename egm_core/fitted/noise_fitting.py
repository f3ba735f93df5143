"""Estimate a fit's variance function, V = a * mean + b * mean^2, from its residuals."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, ratio
from egm_core.fitted.fit import Fit
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.observed import Observed, joined, sampled_cells
from egm_core.model.cells import Places
from egm_core.model.design import Design
from egm_core.model.points import SIDES
from egm_core.schema.uncertainty import Noise

_ENOUGH_COUNTS = 5_000  # So many cells that are not zero fix a standard error to about 2%.
_SAMPLED_SHARE = 0.02  # Of a very large table, where it costs next to nothing.
_MOST_UNTHINNED = 200_000  # Cells in a sample. Of more, only some of the zeros are kept.
_SURELY_KEPT = 0.25  # A zero that has this mean is. One with less has a chance in proportion,
_LEAST_CHANCE = 0.05  # down to this.
_HIGHEST_LEVERAGE = 0.9  # A crude leverage must not make a cell seem to be fitted exactly.
_REWEIGHTINGS = 3  # Each leaves about a fifth of the error in a and b.
# A count's excess kurtosis is this times its variance over its squared mean. It is 1 for Poisson
# counts and 6 for gamma amounts.
_KURTOSIS = 3.0
_NEXT_TO_NOTHING = 1e-12  # Beside numbers near 1. It keeps a perfect fit's weights finite.
_APART = 1e-9  # If all the means are equal, this lets a and b share the variance.


class FittedNoise(NamedTuple):
    noise: Noise
    linear_error: float  # The standard error of a.


def has_amounts(design: Design) -> bool:
    """Whether the table has fractions that are not shares of contests, nor their case weights."""
    halves = design.task.halves
    if not design.problem.can_clump or (halves and halves.evenness.any()):
        return False
    if design.task.weighted_cases:
        return False
    return design.cells.has_fractions


def parameters_used(fit: Fit, identified: float) -> float:
    """The df that the fit takes from the residuals. A penalty leaves a share of each."""
    if not fit.penalty or fit.estimator.by_row:
        return identified
    information = fit.kernel.diagonal(fit.theta, FINAL_SMOOTHING)[1]
    ridge = fit.penalty * fit.kernel.layout.ridge
    held_share = ratio(ridge, information + ridge).sum() / max(len(ridge), 1)
    groups = np.count_nonzero(fit.design.cells.totals) * fit.kernel.predictor.effects.profiled
    return float(identified - held_share * (identified - groups))


def fitted_noise(fit: Fit, used: float) -> FittedNoise:
    """By weighted least squares on the squared Pearson residuals, allowing for leverage.

    `used` is the leverages' sum: the parameters, or what a penalty leaves of them.
    """
    cells = fit.design.cells
    likelihood = fit.design.problem.likelihood
    sample, stands_for = _sample(fit)
    size = stands_for.sum()
    observed = round(cells.weight * cells.n_observed)

    # Both are taken in units of their own mean, so that the arithmetic is the same at any scale.
    information = likelihood.information(sample.logs)
    unit = float(stands_for @ information / size)
    information = information / unit + _NEXT_TO_NOTHING
    squares = likelihood.pearson(sample.logs, sample.counts) ** 2
    level = max(float(stands_for @ squares / size), _NEXT_TO_NOTHING**2 * unit)
    squares /= level

    design = _expected_squares(fit, sample, stands_for, information, used)
    leverages = stands_for * (1 - design[0] + _NEXT_TO_NOTHING)
    if len(squares) == cells.n_observed:  # Then the leverages' sum is known.
        design *= (observed - used) / (cells.weight * design[0].sum())
    cell_df = stands_for * design[0]
    shapes = np.array([np.ones(len(squares)), information])  # Of a's and b's part in a dispersion.
    if clumping := likelihood.clumping * unit:
        for terms in (design, shapes):
            terms[0] = np.maximum(terms[0] - clumping * terms[1], _NEXT_TO_NOTHING)

    kurtosis = min(_KURTOSIS * level / unit, 1 / _NEXT_TO_NOTHING)
    coefficients = np.array([1, clumping]) * size / cell_df.sum()
    for _ in range(_REWEIGHTINGS):
        coefficients += _NEXT_TO_NOTHING
        # A square's relative variance.
        tails = 2 + kurtosis * (coefficients @ shapes) / information
        weighted = design * (cell_df / (tails * (coefficients @ design) ** 2))
        equations = _NormalEquations.of(weighted @ design.T, weighted @ squares)
        coefficients = np.array(equations.nonnegative_solution())

    typical = shapes @ leverages / leverages.sum()
    factor = max(float(coefficients @ typical), _NEXT_TO_NOTHING)
    satterthwaite = 2 * factor**2 * cells.weight / equations.variance_of(*typical.tolist())
    noise = Noise(
        linear=coefficients[0] * level,
        quadratic=coefficients[1] * level / unit,
        factor=factor * level,
        df=max(min(satterthwaite, observed - used), 1),
        of_amounts=has_amounts(fit.design),
    )
    return FittedNoise(noise, level * (equations.variance_of(1, 0) / cells.weight) ** 0.5)


def _sample(fit: Fit) -> tuple[Observed, Floats]:
    """Some rows' cells, and how many of them each stands for.

    A zero with a small mean says little, and a sparse table's would outnumber its counts by far.
    """
    cells = fit.design.cells
    share = max(_ENOUGH_COUNTS / len(cells.counts), _SAMPLED_SHARE)
    bands = sampled_cells(cells, fit.parameters, share)
    if min(share, 1) * cells.n_observed <= _MOST_UNTHINNED:
        whole = joined(list(bands))
        return whole, np.ones(len(whole.i))
    random = np.random.default_rng(0)
    parts = []
    weights = []
    for band in bands:
        means = fit.design.problem.likelihood.means(band.logs)
        chances = np.where(band.counts > 0, 1, (means / _SURELY_KEPT).clip(_LEAST_CHANCE, 1))
        kept = np.flatnonzero(random.random(len(chances)) < chances)
        parts.append(band.only(kept))
        weights.append(1 / chances[kept])
    return joined(parts), np.concatenate(weights)


def _expected_squares(
    fit: Fit, sample: Observed, stands_for: Floats, information: Floats, used: float
) -> Floats:
    """(2, cells): the squared Pearson residuals, were each dispersion 1, or its cell's information.

    A row's own parameters take a share h of a cell's noise away, and pass it some of the noise of
    the row's other cells. A column's do likewise. With effects alone, this is exact.
    """
    cells = fit.design.cells
    places = Places(sample.i, sample.j)
    means = fit.design.problem.likelihood.means(sample.logs)
    per_line = _parameters_per_line(fit, used)
    sets = [
        (sample.i, cells.totals.sum(axis=1), per_line[0]),
        (sample.j, cells.transposed.totals.sum(axis=1), per_line[1]),
    ]
    if fit.kernel.predictor.effects.profiled:
        sets.append((cells.groups(places), cells.totals.ravel(), 1.0))

    def total(members: Indices, values: Floats) -> Floats:
        """For each cell, over all those of its row, column or group."""
        return np.asarray(np.bincount(members, stands_for * values)[members])

    design = np.array([np.ones(len(means)), information])
    for members, totals, parameters in sets:
        shares = ratio(means, totals[members]).clip(max=_HIGHEST_LEVERAGE)
        leverages = parameters * shares
        givers = shares
        if parameters > 1:
            # A heavy cell takes up one parameter at most, and its noise then stays in that one.
            kept = (1 - shares) ** parameters
            leverages = (1 - kept) * ratio(total(members, leverages), total(members, 1 - kept))
            leverages = leverages.clip(max=_HIGHEST_LEVERAGE)
            givers = leverages * (1 - leverages) ** (1 - 1 / parameters)
        given = givers * information
        others = ratio(total(members, given) - given, total(members, givers) - givers)
        design[0] *= 1 - leverages
        design[1] *= (1 - leverages) * (1 - leverages + leverages * others / information)
    return design


def _parameters_per_line(fit: Fit, used: float) -> Floats:
    """For a row and for a column. Those that several lines share are divided among them."""
    layout = fit.kernel.layout
    cells = fit.design.cells
    free = layout.stiffness == 0
    counts = np.array([free[layout.shared :].sum(), free[: layout.shared].sum()], dtype=float)
    if layout.predictor.tied:
        counts[:] = free.sum() / (2 * cells.weight)
    if fit.penalty:
        groups = np.count_nonzero(cells.totals) * layout.predictor.effects.profiled
        counts *= min((used - groups) / max(free.sum(), 1), 1)
    return np.array([counts[side] / cells.shape[side] for side in SIDES])


class _NormalEquations(NamedTuple):
    """[[aa, ab], [ab, bb]] (a, b) = (ay, by). For two unknowns, plain floats are far quicker."""

    aa: float
    ab: float
    bb: float
    ay: float
    by: float

    @classmethod
    def of(cls, matrix: Floats, right: Floats) -> "_NormalEquations":
        (aa, ab), (_, bb) = matrix.tolist()
        return cls(aa, ab * (1 - _APART), bb, *right.tolist())

    def nonnegative_solution(self) -> tuple[float, float]:
        """Both coefficients, or else the one that does better alone."""
        aa, ab, bb, ay, by = self
        a = (bb * ay - ab * by) / (aa * bb - ab * ab)
        b = (aa * by - ab * ay) / (aa * bb - ab * ab)
        if min(a, b) >= 0:
            return a, b
        return (ay / aa, 0.0) if ay * ay / aa >= by * by / bb else (0.0, by / bb)

    def variance_of(self, times_a: float, times_b: float) -> float:
        """Of that combination of the estimates."""
        aa, ab, bb, _, _ = self
        return (bb * times_a**2 - 2 * ab * times_a * times_b + aa * times_b**2) / (
            aa * bb - ab * ab
        )
