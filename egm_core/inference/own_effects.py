"""What the estimates vary by because of effects that were minimised out.

Such an effect follows the parameters, and the total of its own group of cells. That total varies
independently of them. It moves its own row's estimates, and the others only through a few sums:
the mean effect, and the moments under the map's weights.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import dispersions
from egm_core.fitted.normalisation import Towards
from egm_core.inference.quantities import Quantities
from egm_core.inference.slopes import STEP
from egm_core.inference.variation.base import JointVariation, Variation
from egm_core.kernels.totals import slopes_of_means
from egm_core.model.cells import Places
from egm_core.model.points import ROWS, SIDES, Points
from egm_core.schema.uncertainty import Noise

_PROBES = 3  # They show how each estimate follows its own row's effect.
_DEPENDENT = 1e-8  # A sum that adds less to the others is a mix of them.


def of_own_effects(quantities: Quantities, variation: Variation, noise: Noise) -> Floats:
    """(any, estimates): vectors that add that to each estimate's variance."""
    nothing = np.zeros((0, len(quantities.values)))
    if not isinstance(variation, JointVariation) or variation.is_partial:
        return nothing
    spreads = np.sqrt(variances_of_effects(variation, noise))
    if not spreads.any():
        return nothing
    features = _features(variation) * spreads[:, None]
    features = ratio(features, np.linalg.norm(features, axis=0))
    seen = orth(features, _DEPENDENT)
    probes = np.random.default_rng(0).normal(size=(len(spreads), _PROBES))
    probes -= seen @ (seen.T @ probes)
    unseen_shares = (1 - np.vecdot(seen, seen)).clip(0)
    if variation.fit.design.options.sampling != "poisson":  # The table's total is fixed.
        seen -= np.outer(features[:, 0], features[:, 0] @ seen)
    shifts = np.hstack([seen, probes]).T * spreads
    shared, probed = np.split(_slopes(quantities, variation, shifts), [seen.shape[1]])
    if variation.fit.design.cells.totals.shape[1] > 1:  # Effects by block get no errors.
        return np.asarray(shared)

    owners = quantities.owners()[ROWS]
    rows = owners[owners >= 0]
    products = np.vecdot(probed[:, owners >= 0].T, probes[rows])
    own = np.zeros(len(owners))
    own[owners >= 0] = ratio(products, np.vecdot(probes, probes)[rows]) * unseen_shares[rows] ** 0.5
    return np.vstack([shared, own])


def variances_of_effects(variation: JointVariation, noise: Noise) -> Floats:
    """For each of the rows' flattened groups, at known parameters. Empty if none varies."""
    design = variation.fit.design
    fixing_them = "columns" if design.transposed else "rows"
    are_fixed = design.options.sampling == fixing_them or design.cells.rows.weights is not None
    if are_fixed or not variation.fit.kernel.predictor.effects.profiled:
        return np.zeros(0)
    likelihood = design.problem.likelihood
    information, of_scores = np.zeros((2, design.cells.totals.size))
    for band in variation.jacobian.bands():
        groups = design.cells.groups(Places(band.cells.i, band.cells.j))
        factors = dispersions(noise, likelihood, likelihood.means(band.cells.logs))
        information += sums(groups, band.weights, len(information))
        of_scores += sums(groups, band.weights * factors, len(information))
    return ratio(of_scores, information**2)


class _Cells(NamedTuple):
    places: Places
    groups: Indices
    slopes: Floats  # Of their means, in their groups' effects.


def _in_bands(variation: JointVariation) -> Iterator[_Cells]:
    problem = variation.fit.design.problem
    for band in variation.jacobian.bands():
        variation.fit.monitor.check_in()
        places = Places(band.cells.i, band.cells.j)
        slopes = slopes_of_means(problem.likelihood, band.cells.logs)
        yield _Cells(places, problem.cells.groups(places), slopes)


def _features(variation: JointVariation) -> Floats:
    """(groups, sums): the slopes of those sums in the effects. The first is the table's total."""
    fit = variation.fit
    moments = [_moments(fit, side) for side in SIDES]
    if fit.kernel.predictor.map.tied:  # A point's weight is of its row and its column together.
        moments = [np.vstack(moments)] * 2
    n_groups = fit.design.cells.totals.size
    by_side = [np.zeros((len(of_side), n_groups)) for of_side in moments]
    for cells in _in_bands(variation):
        for side in SIDES:
            for feature, moment in zip(by_side[side], moments[side], strict=True):
                feature += sums(cells.groups, cells.slopes * moment[cells.places[side]], n_groups)
    weights = np.repeat(fit.weights.rows, n_groups // len(fit.weights.rows))
    return np.vstack([*by_side, weights, np.ones(n_groups)]).T


def _moments(fit: Fit, side: int) -> Floats:
    """(any, lines): 1, the coordinates, their products, and the effect."""
    points = np.nan_to_num(fit.parameters.coordinates[side])
    factors = np.vstack([np.ones(points.shape[1]), points])
    products = (factors[:, None] * factors)[np.triu_indices(len(factors))]
    return np.vstack([products, np.nansum(fit.parameters.effects[side], axis=1)])


def _slopes(quantities: Quantities, variation: JointVariation, shifts: Floats) -> Floats:
    """Of every estimate along each of some shifts of the effects: (shifts, estimates)."""
    fit = variation.fit
    shape = fit.design.cells.shape
    steps = STEP / np.abs(shifts).max(axis=1, keepdims=True).clip(STEP)
    shifts = np.vstack([np.zeros(shifts.shape[1]), shifts * steps])
    totals = Points(*(np.zeros((len(shifts), n_lines)) for n_lines in shape))
    for cells in _in_bands(variation):
        for k, shift in enumerate(shifts):
            changes = cells.slopes * shift[cells.groups]
            for side in SIDES:
                totals[side][k] += sums(cells.places[side], changes, shape[side])

    values = np.empty((len(shifts), len(quantities.values)))
    for k, shift in enumerate(shifts):
        fit.monitor.check_in()
        towards = Towards(fit.estimates, False, totals.at(k), shift.reshape(shape[ROWS], -1))
        values[k] = quantities.of(fit.at(variation.origin, towards))
    values[np.isinf(values)] = np.nan
    return np.asarray((values[1:] - values[0]) / steps)
