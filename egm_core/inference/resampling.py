"""The jackknife and the bootstrap. A replicate depends on its number alone, wherever it runs."""

import warnings
from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.fitted.overdispersion import Spread
from egm_core.inference import caveats
from egm_core.inference.asymptotic import moving_freely
from egm_core.inference.information import variation_of
from egm_core.inference.quantities import Quantities, errors_from, no_errors
from egm_core.inference.samples import Samples
from egm_core.model.design import Design, prepare
from egm_core.runtime.monitor import Host, Monitor
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, InvalidModelError
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import StandardErrors
from egm_core.solver.estimators import Earlier

_RUN_OFF = (
    5  # An effect that has left the others by this much, in a fit with no maximum, is infinite.
)
_VAST = 1e200  # It stands for infinity where quantiles are interpolated.


def check_resampling(design: Design, *, by_row: bool) -> None:
    options, cells, place = design.options, design.cells, ("options", "standard_errors")
    jackknife = options.standard_errors == "jackknife"
    ties = design.task.ties_in(design.axes[0].kept)
    if jackknife and ((cells.counts - ties[cells.counted.rows] / 2) % 1).any():
        raise InvalidModelError(
            "The jackknife removes whole counts, and this table has fractions. Use the bootstrap.",
            place,
        )
    if jackknife and (design.problem.likelihood.estimated or design.problem.likelihood.dispersion):
        raise InvalidModelError(
            "Removing one count cannot show a negative binomial's spread. Use the bootstrap.", place
        )
    count = options.replicates
    if jackknife:
        units = design.problem.likelihood.units(np.array([0.0, 1.0]))  # A zero may hold one too.
        count = round(cells.weight * (cells.n_observed if units[0] else len(cells.counts)))
        count = cells.shape[0] if by_row else count + int(np.count_nonzero(ties))
    labels = sum(len(axis.labels) for axis in design.axes if axis.noun)
    values = count * labels * (design.problem.predictor.map.dimensions + 2)
    if (
        count > limits.MAX_REPLICATES
        or values > limits.MAX_REPLICATE_VALUES
        or cells.n_observed > limits.MAX_LISTED_CELLS
    ):
        raise InvalidModelError(
            f"{count:,} replicates of this table are too many. The limits are "
            f"{limits.MAX_REPLICATES:,} replicates, {limits.MAX_REPLICATE_VALUES:,} estimates in "
            f"all, and {limits.MAX_LISTED_CELLS:,} observed cells. Use fewer bootstrap "
            "replicates, or 'asymptotic'.",
            place,
        )


class Resampling:
    def __init__(self, fit: Fit, spread: Spread) -> None:
        self._fit, self._spread, options = fit, spread, fit.design.options
        with one_blas_thread():
            self._quantities, self._samples = Quantities(fit), Samples(fit, spread.factor)
        self._jackknife = options.standard_errors == "jackknife"
        if self._jackknife and options.overdispersion:  # Its replicates show the known spread.
            self._spread = spread._replace(factor=spread.factor / fit.translation.spread(fit))
        self.count = len(self._samples.units) if self._jackknife else options.replicates
        self._estimator, self._goal = (
            fit.estimator.for_replicates(fit.design.problem),
            fit.estimates,
        )
        if fit.law:  # A replicate's rows are new draws, so only its columns can be aligned.
            self._goal = self._goal._replace(
                rows=fit.rows._replace(coordinates=0 * fit.rows.coordinates)
            )

    def replicate(self, number: int, host: Host | None = None) -> Floats | None:
        """Every estimate of one refit, aligned to the fit, and then 1 if it has no maximum.

        None if its table cannot be fitted at all.
        """
        fit, estimator, samples = self._fit, self._estimator, self._samples
        random = np.random.default_rng([estimator.options.seed, number])
        task = samples.without_one(number) if self._jackknife else samples.simulated(random)
        with one_blas_thread(), np.errstate(all="ignore"):
            try:
                again = fit.translation.again
                translation = again(task.table) if again else fit.translation._replace(task=task)
                design = prepare(translation.task, estimator.options)
            except EgmError:
                return None
            start = Earlier(translation.view.unshown(fit.shown).start(design), law=fit.law)
            found = estimator.estimate(
                design.problem, monitor := Monitor(estimator.options, host), [start]
            )
            values = self._quantities.of(
                Fit.of(translation, design, found, monitor, Towards(self._goal, True))
            )
        if design.problem.likelihood.ceiling == np.inf:  # A line with no counts was set aside.
            effects = values[self._quantities.effects]
            effects[np.isnan(effects)] = -np.inf
        if unbounded := found.status is not Status.CONVERGED:
            self._send_to_infinity(values)
        values[~np.isfinite(self._quantities.values)] = np.nan
        return np.append(values, unbounded or np.isinf(values).any())

    def _send_to_infinity(self, values: Floats) -> None:
        """Those that have run off. The others are centred as the same ones are in the fit."""
        for own in self._quantities.centred:
            gaps = values[own] - self._quantities.values[own]
            if (known := np.isfinite(gaps)).any():
                apart = gaps - np.median(gaps[known])
                staying = np.abs(apart) < _RUN_OFF
                if (leaving := known & ~staying).any():
                    values[own[staying]] -= gaps[staying].sum() / max(staying.sum(), 1)
                    values[own[leaving]] = np.copysign(np.inf, apart[leaving])

    def finish(
        self, replicates: Sequence[Floats | None]
    ) -> tuple[StandardErrors | None, list[Note]]:
        """From every replicate, in order."""
        quantities, size = self._quantities, len(self._quantities.values)
        whole = np.array([np.full(size + 1, np.nan) if own is None else own for own in replicates])
        finite = whole[:, -1] == 0
        # An infinite replicate says where an interval ends, but nothing of a jackknife's variance.
        kept = finite if self._jackknife else ~np.isnan(whole[:, -1])
        failed, notes = int((~kept).sum()), []
        if 2 * failed > self.count or finite.sum() < 2:
            text = f"{(~finite).sum()} of the {self.count} replicates reached no maximum."
            return None, [no_errors(f"{text} A penalty would let them.")]
        if failed:
            message = (
                f"{failed} of the {self.count} replicates reached no maximum and were left out, "
                "so the errors may be too small."
            )
            notes.append(Note(code="replicates_failed", message=message))
        if unbounded := int((kept & ~finite).sum()):
            message = (
                f"{unbounded} of the {self.count} replicates have no finite maximum. They count "
                "in the intervals, whose ends may be null for infinite, so prefer those to the "
                "errors."
            )
            notes.append(Note(code="replicates_unbounded", message=message))
        vectors = whole[kept, :-1]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All NaN.
            tamed = vectors.clip(np.nanmin(whole[finite, :-1], 0), np.nanmax(whole[finite, :-1], 0))
            bounds = None if self._jackknife else self._bounds(vectors.clip(-_VAST, _VAST))
        units = self._samples.units[kept] if self._jackknife else np.ones(len(tamed))
        weights = units[:, None] * ~np.isnan(tamed)
        totals = weights.sum(axis=0)
        totals[(2 * totals < units.sum()) | (totals <= 1)] = np.nan
        gaps = np.nan_to_num(tamed - np.nansum(weights * tamed, axis=0) / totals)
        factors = (
            self._spread.factor * (totals - 1) / totals if self._jackknife else 1 / (totals - 1)
        )
        with one_blas_thread():
            errors = errors_from(deviations := gaps * np.sqrt(weights * factors))
            variation, unidentified = variation_of(self._fit), None
            if variation.is_exact:
                unidentified = moving_freely(quantities, variation, variation.directions().flat)
            notes += caveats.blank_out(quantities, errors, unidentified)
        facts = {"replicates": self.count, "failed": failed}
        return quantities.report(errors, deviations, self._spread, bounds, **facts), notes

    def _bounds(self, vectors: Floats) -> Floats:
        """Percentiles, less the bias. They always hold the estimate.

        The replicates are biased about the estimate, which is biased about the truth in its turn.
        """
        tail, values = (1 - self._fit.design.options.confidence) / 2, self._quantities.values
        # Of n draws, the k-th has k / (n + 1) of the distribution below it, on average.
        lower, middle, upper = np.nanquantile(
            vectors, [tail, 0.5, 1 - tail], axis=0, method="weibull"
        )
        middle = np.where(np.abs(middle) < _VAST**0.5, middle, values)
        centre = values - (middle - values) * (not self._fit.translation.corrects_bias)
        ends = centre + np.array([lower - middle, upper - middle]) * self._spread.widening(tail)
        ends[np.abs(ends) > _VAST**0.5] = np.nan
        return np.array([np.minimum(ends[0], values), np.maximum(ends[1], values)])
