"""Errors of a square table's matrix, such as its similarities, which has a number for each pair.

An entry's logarithm is a sum of a few log rates, so its variance needs only their slopes. Some of
those rates have an effect of their own, and so also vary with their own counts.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, listed, pieces, ratio
from egm_core.fitted.noise import dispersions, quantile
from egm_core.fitted.translation import PairMatrix
from egm_core.inference.own_effects import variances_of_effects
from egm_core.inference.variability import Variability
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import Directions
from egm_core.model.cells import Places
from egm_core.runtime.collection import collector_paused
from egm_core.schema.uncertainty import Noise, StandardErrors

_PAIRS_AT_ONCE = 200_000
_MOVING = 1e-3  # Along a flat direction whose largest step is 1. Less is rounding.


@collector_paused()
def add_matrix_figures(errors: StandardErrors, variability: Variability) -> None:
    """Write its errors and limits into the details, if the fit has such a matrix."""
    details = variability.fit.interpretation[0]
    if not (details and details.pair_matrix):
        return
    name = details.pair_matrix.field
    figures = [None] * 3
    if getattr(details, name) is not None:
        figures = [listed(matrix) for matrix in _figures(variability, details.pair_matrix)]
    for part, matrix in zip((errors, errors.lower, errors.upper), figures, strict=True):
        part.details = (part.details or {}) | {name: matrix}


def _figures(variability: Variability, matrix: PairMatrix) -> tuple[Floats, Floats, Floats]:
    """The intervals are symmetric in the logarithm, but for reaching to what a penalty took."""
    variation = variability.variation
    assert isinstance(variation, JointVariation)
    found, noise = variability.spread
    values, anchors = (
        np.array(getattr(fit.interpretation[0], matrix.field), float)
        for fit in (variability.fit, variation.fit)
    )
    logs = _LogEntries(variation, variability.noise, is_relative=matrix.is_relative)
    errors, shrinkages = logs.errors_and_shrinkages(found)
    errors[~(values > 0) | variation.is_partial] = np.nan  # Zero is at the edge of the model.
    reach = errors * quantile(noise, variability.fit.design.options.confidence)
    with np.errstate(over="ignore"):
        lower = anchors * np.exp(shrinkages.clip(max=0) - reach)
        upper = anchors * np.exp(shrinkages.clip(min=0) + reach)
    return anchors * errors, np.minimum(lower, values), np.maximum(upper, values)


class _LogEntries:
    """The logarithms of a `PairMatrix`, as linear in the parameters and in the counts."""

    def __init__(self, variation: JointVariation, noise: Noise, *, is_relative: bool) -> None:
        self._variation = variation
        self._fit = variation.fit
        self._is_relative = is_relative
        design = self._fit.design
        exact = design.task.exact
        of_exact = ratio(dispersions(noise, design.problem.likelihood, exact), exact)
        of_groups = variances_of_effects(variation, noise)
        self._n_varying_groups = len(of_groups)
        # Of the logarithms of what is fitted exactly: the groups' totals, and then single counts.
        self._own_variances = np.append(of_groups, of_exact)

    def errors_and_shrinkages(self, found: Directions) -> tuple[Floats, Floats]:
        """Two matrices. The second has what the penalty took from each entry."""
        variation = self._variation
        unshrinking = variation.unshrinking() if self._fit.penalty else 0 * variation.origin
        mixed = np.random.default_rng(0).normal(size=len(found.flat)) @ found.flat
        flat = ratio(mixed, np.abs(mixed).max(initial=0, keepdims=True))
        covariance = found.sampled.T @ found.sampled
        size = len(self._fit.shown.rows.labels)
        errors, shrinkages = np.empty((2, size, size))
        rows, columns = np.triu_indices(size)
        for part in pieces(0, len(rows), _PAIRS_AT_ONCE):
            i = rows[part]
            j = columns[part]
            slopes, variances = self._linearised(i, j)
            self._fit.monitor.check_in()
            variances += _variances(slopes, covariance)
            variances[np.abs(slopes @ flat) > _MOVING] = np.nan
            errors[i, j] = errors[j, i] = np.sqrt(variances)
            shrinkages[i, j] = shrinkages[j, i] = slopes @ unshrinking
        return errors, shrinkages

    def _terms(self, i: Indices, j: Indices) -> Iterator[tuple[float, Indices, Indices]]:
        """Cells of the square table, with the factor of their log rates."""
        yield from ((1 / 2, i, j), (1 / 2, j, i))
        if self._is_relative:
            yield from ((-1 / 2, i, i), (-1 / 2, j, j))

    def _linearised(self, i: Indices, j: Indices) -> tuple[Any, Floats]:
        """Sparse slopes, (entries, parameters), and what the entries' own counts vary them by."""
        fit = self._fit
        jacobian = self._variation.jacobian
        in_slots: Any = 0
        on_groups: Any = 0
        on_exact: Any = 0
        for factor, rows, columns in self._terms(i, j):
            in_task = fit.translation.view.task_cells(fit.design, rows, columns)
            places, is_fitted = fit.places_of(*in_task)
            factors = factor * (is_fitted & (in_task[0] >= 0))
            in_slots += sparse.diags_array(factors) @ jacobian.slopes_at(places)
            groups = fit.design.cells.groups(places)
            on_groups += _one_each(factors, groups, fit.design.cells.totals.size)
            on_exact += _one_each(factor * (rows == columns), rows, len(fit.shown.rows.labels))
        slopes = in_slots @ jacobian.to_slots - on_groups @ self._mean_slopes

        n_exact = len(fit.design.task.exact)
        on_own = sparse.hstack([on_groups[:, : self._n_varying_groups], on_exact[:, :n_exact]])
        variances = on_own.power(2) @ self._own_variances
        if fit.design.options.sampling != "poisson" and self._own_variances.any():
            of_fixed_total = 1 / ratio(np.ones(1), self._own_variances).sum()
            variances -= on_own.sum(axis=1) ** 2 * of_fixed_total
        return sparse.csr_array(slopes), variances.clip(0)

    @cached_property
    def _mean_slopes(self) -> Any:
        """Sparse, (groups, parameters): what each effect that is minimised out makes up for."""
        jacobian = self._variation.jacobian
        cells = self._fit.design.cells
        means = sparse.csr_array((cells.totals.size, len(jacobian.free)))
        for band in jacobian.bands() if jacobian.kernel.predictor.effects.profiled else ():
            groups = cells.groups(Places(band.cells.i, band.cells.j))
            shares = _one_each(band.group_leverages, groups, cells.totals.size).T
            means += shares @ band.slopes @ jacobian.to_slots
        return means


def _variances(slopes: Any, covariance: Floats) -> Floats:
    """Of each row of sparse slopes, which has only a few of the parameters."""
    lengths = np.diff(slopes.indptr)
    is_stored = np.arange(lengths.max()) < lengths[:, None]
    values = np.zeros(is_stored.shape)
    parameters = np.zeros(is_stored.shape, dtype=np.intp)
    values[is_stored] = slopes.data
    parameters[is_stored] = slopes.indices
    variances = np.zeros(len(lengths))
    for slope, parameter in zip(values.T, parameters.T, strict=True):
        variances += slope * np.vecdot(covariance[parameter[:, None], parameters], values)
    return variances.clip(0)


def _one_each(values: Floats, columns: Indices, n_columns: int) -> Any:
    """A sparse matrix with one entry in each row."""
    starts = np.arange(len(values) + 1)
    return sparse.csr_array((values, columns, starts), (len(values), n_columns))
