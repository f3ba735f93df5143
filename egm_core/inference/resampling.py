"""The jackknife and the bootstrap. A replicate depends on its number alone, wherever it runs."""

import warnings
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import quantile
from egm_core.fitted.normalisation import Towards
from egm_core.inference import caveats
from egm_core.inference.asymptotic import of_own_answers
from egm_core.inference.bias import allowing_for_bias, positions_of_strengths
from egm_core.inference.lightening import lightened
from egm_core.inference.quantities import Intervals, Quantities, errors_from, no_errors
from egm_core.inference.samples import Samples, WeightedSamples
from egm_core.inference.unexplained import allowing_for_unexplained
from egm_core.inference.unidentified import unidentified_estimates
from egm_core.inference.variation import variation_of
from egm_core.model.design import Design, prepare
from egm_core.runtime.monitor import Host, Monitor
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, InvalidModelError
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import Noise, StandardErrors
from egm_core.solver.estimators import Earlier

# In a fit with no maximum, an effect that has left the others by this much is infinite. So is an
# estimate that has left the other replicates by so many errors.
_RUN_OFF = 5
_VAST = 1e200  # It stands for infinity where quantiles are interpolated.


def check_resampling(design: Design, *, by_row: bool) -> None:
    options = design.options
    cells = design.cells.unweighted
    by_row |= design.cells.rows.weights is not None
    place = ("options", "standard_errors")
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
            "replicates, or set `standard_errors` to 'asymptotic'.",
            place,
        )


class Resampling:
    def __init__(self, fit: Fit, noise: Noise) -> None:
        options = fit.design.options
        self._fit = fit
        self._noise = noise
        with one_blas_thread():
            self._quantities = Quantities(fit)
            is_weighted = fit.design.cells.rows.weights is not None
            self._samples = WeightedSamples(fit.design) if is_weighted else Samples(fit, noise)
        self._jackknife = options.standard_errors == "jackknife"
        self.count = len(self._samples.units) if self._jackknife else options.replicates
        self._estimator = fit.estimator.for_replicates(fit.design.problem)
        self._goal = fit.estimates
        if fit.law:  # A replicate's rows are new draws, so only its columns can be aligned.
            self._goal = self._goal._replace(
                rows=fit.rows._replace(coordinates=0 * fit.rows.coordinates)
            )

    def replicate(self, number: int, host: Host | None = None) -> Floats | None:
        """Every estimate of one refit, aligned to the fit, and then 1 if it has no maximum.

        None if its table cannot be fitted at all.
        """
        fit = self._fit
        estimator = self._estimator
        samples = self._samples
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
        for positions in self._quantities.centred:
            gaps = values[positions] - self._quantities.values[positions]
            if (known := np.isfinite(gaps)).any():
                apart = gaps - np.median(gaps[known])
                staying = np.abs(apart) < _RUN_OFF
                if (leaving := known & ~staying).any():
                    values[positions[staying]] -= gaps[staying].sum() / max(staying.sum(), 1)
                    values[positions[leaving]] = np.copysign(np.inf, apart[leaving])

    def finish(
        self, replicates: Sequence[Floats | None]
    ) -> tuple[StandardErrors | None, list[Note]]:
        """From every replicate, in order."""
        quantities = self._quantities
        fitted = np.array([replicate is not None for replicate in replicates])
        size = len(quantities.values)
        whole = np.array(list(compress(replicates, fitted))).reshape(-1, size + 1)
        vectors = whole[:, :-1]
        finite = whole[:, -1] == 0
        failed = self.count - len(vectors)
        if 2 * failed > self.count or finite.sum() < 2:
            text = f"{self.count - finite.sum()} of the {self.count} replicates reached no maximum."
            return None, [no_errors(f"{text} A penalty would let them.")]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All NaN.
            tamed = vectors.clip(np.nanmin(vectors[finite], 0), np.nanmax(vectors[finite], 0))
            percentiles = (
                None if self._jackknife else self._percentiles(vectors.clip(-_VAST, _VAST))
            )
        with one_blas_thread():
            if self._jackknife:
                deviations = self._jackknife_deviations(vectors, tamed, fitted)
            else:
                deviations = _about_their_mean(tamed, np.ones(len(tamed)), lambda n: 1 / (n - 1))
            variation = variation_of(lightened(self._fit, self._noise))
            own = of_own_answers(quantities, variation)
            deviations = np.vstack([deviations, own])
            errors = errors_from(deviations)
            unidentified = None
            if variation.is_exact:
                unidentified = unidentified_estimates(
                    quantities, variation, variation.directions().flat
                )
            notes = self._notes(failed, int((~finite).sum()))
            notes += caveats.blank_out(quantities, errors, unidentified)
            allowing = allowing_for_bias(quantities, variation, errors, deviations, self._noise)
        intervals = allowing
        if percentiles:
            intervals = self._combined(percentiles, intervals, deviations)
            unseen = own.any(axis=0)  # Every replicate that has a case has the same answers of it.
            for figures, of_errors in zip(intervals, allowing, strict=True):
                figures[unseen] = of_errors[unseen]
        facts = {"replicates": self.count, "failed": failed}
        with one_blas_thread():
            errors, deviations, intervals = allowing_for_unexplained(
                quantities, variation, errors, deviations, self._noise, intervals
            )
        return quantities.report(errors, deviations, self._noise, intervals, **facts), notes

    def _combined(
        self, percentiles: Intervals, allowing: Intervals, deviations: Floats
    ) -> Intervals:
        """Tables drawn from a fit take its shrinkage, and any axis of noise, for the truth."""
        combined = allowing.holding(percentiles) if self._fit.penalty else percentiles
        strengths = positions_of_strengths(self._quantities, deviations)
        combined.centres[strengths] = allowing.centres[strengths]
        combined.lower[strengths] = allowing.lower[strengths]
        combined.upper[strengths] = np.maximum(allowing.upper, percentiles.upper)[strengths]
        return combined

    def _notes(self, failed: int, unbounded: int) -> list[Note]:
        notes = []
        if failed:
            message = (
                f"{failed} of the {self.count} replicates left nothing to fit, so the errors are "
                "those of the tables that can be fitted."
            )
            notes.append(Note(code="replicates_failed", message=message))
        if unbounded:
            outcome = (
                "An estimate that runs off in them has no error."
                if self._jackknife
                else "They count in the intervals, whose ends may be null for infinite, so prefer "
                "those to the errors."
            )
            message = (
                f"{unbounded} of the {self.count} replicates have no finite maximum. {outcome}"
            )
            notes.append(Note(code="replicates_unbounded", message=message))
        return notes

    def _jackknife_deviations(self, vectors: Floats, tamed: Floats, fitted: Mask) -> Floats:
        """NaN for an estimate that one observation fewer sends off to infinity."""
        units = self._samples.units[fitted]
        # Leaving out one count shows Poisson noise, so each is scaled by its cell's dispersion.
        scales = np.sqrt(self._samples.unit_dispersions[fitted])[:, None]
        spreads = errors_from(_about_their_mean(tamed, units, lambda n: (n - 1) / n))
        with np.errstate(invalid="ignore"):
            runs_off = (np.abs(vectors - tamed) > _RUN_OFF * spreads).any(axis=0)
        kept = np.where(runs_off, np.nan, vectors)
        return scales * _about_their_mean(kept, units, lambda n: (n - 1) / n)

    def _percentiles(self, vectors: Floats) -> Intervals:
        """Less the bias. They always hold the estimate.

        The replicates are biased about the estimate, which is biased about the truth in its turn.
        """
        confidence = self._fit.design.options.confidence
        tail = (1 - confidence) / 2
        values = self._quantities.values
        # Of n draws, the k-th has k / (n + 1) of the distribution below it, on average.
        lower, middle, upper = np.nanquantile(
            vectors, [tail, 0.5, 1 - tail], axis=0, method="weibull"
        )
        middle = np.where(np.abs(middle) < _VAST**0.5, middle, values)
        centres = values if self._fit.translation.corrects_bias else 2 * values - middle
        widening = quantile(self._noise, confidence) / quantile(Noise(), confidence)
        ends = centres + np.array([lower - middle, upper - middle]) * widening
        ends[np.abs(ends) > _VAST**0.5] = np.nan
        return Intervals(centres, np.minimum(ends[0], values), np.maximum(ends[1], values))


def _about_their_mean(vectors: Floats, units: Floats, factor: Callable[[Floats], Floats]) -> Floats:
    """Deviations whose outer products add up to the covariance. NaN if half have no estimate.

    Each replicate stands for so many `units`, and `factor` scales by how many there are in all.
    """
    weights = units[:, None] * ~np.isnan(vectors)
    totals = weights.sum(axis=0)
    totals[(2 * totals < units.sum()) | (totals <= 1)] = np.nan
    gaps = np.nan_to_num(vectors - np.nansum(weights * vectors, axis=0) / totals)
    return np.asarray(gaps * np.sqrt(weights * factor(totals)))
