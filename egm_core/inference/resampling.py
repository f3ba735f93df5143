"""The jackknife and the bootstrap. A replicate depends on its number alone, wherever it runs."""

import warnings
from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards, normalise
from egm_core.inference import caveats
from egm_core.inference.asymptotic import moving_freely
from egm_core.inference.information import directions
from egm_core.inference.quantities import Quantities, no_errors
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


def check_resampling(design: Design) -> None:
    options, cells, place = design.options, design.cells, ("options", "standard_errors")
    jackknife = options.standard_errors == "jackknife"
    if jackknife and (cells.counts % 1).any():
        raise InvalidModelError(
            "The jackknife removes whole counts, and this table has fractions. Use the bootstrap.",
            place,
        )
    count = options.replicates
    if jackknife:
        units = design.problem.likelihood.units(np.array([0.0, 1.0]))  # A zero may hold one too.
        count = round(cells.weight * (cells.n_observed if units[0] else len(cells.counts)))
    labels = sum(len(axis.labels) for axis in design.axes if axis.noun)
    values = count * labels * (design.problem.predictor.map.dimensions + 2)
    if (
        count > limits.MAX_REPLICATES
        or values > limits.MAX_REPLICATE_VALUES
        or cells.n_observed > limits.MAX_LISTED_CELLS
    ):
        raise InvalidModelError(
            f"{count:,} replicates of this table are too many. The limits are "
            f"{limits.MAX_REPLICATES:,} "
            f"replicates, {limits.MAX_REPLICATE_VALUES:,} estimates in all, and "
            f"{limits.MAX_LISTED_CELLS:,} "
            "observed cells. Use fewer bootstrap replicates, or 'asymptotic'.",
            place,
        )


class Resampling:
    def __init__(self, fit: Fit) -> None:
        self._fit, options = fit, fit.design.options
        with one_blas_thread():
            self._quantities, self._samples = Quantities(fit), Samples(fit)
        self._jackknife = options.standard_errors == "jackknife"
        self.count = len(self._samples.removable) if self._jackknife else options.replicates
        self._estimator = fit.estimator.for_replicates(fit.design.problem)

    def replicate(self, number: int, host: Host | None = None) -> Floats | None:
        """Every estimate of one refit, aligned to the fit. None if it reached no maximum."""
        fit, estimator, samples = self._fit, self._estimator, self._samples
        random = np.random.default_rng([estimator.options.seed, number])
        task = samples.without_one(number) if self._jackknife else samples.simulated(random)
        with one_blas_thread():
            try:
                again = fit.translation.again
                translation = again(task.table) if again else fit.translation._replace(task=task)
                design = prepare(translation.task, estimator.options)
            except EgmError:
                return None
            if translation.task.table.columns != fit.translation.task.table.columns:
                return None  # Nobody gave some item's top score, so its threshold is infinite.
            if design.problem.escapes and not estimator.penalty:
                return None
            monitor, start = Monitor(estimator.options, host), translation.view.unshown(fit.shown)
            found = estimator.estimate(design.problem, monitor, [Earlier(start.start(design))])
            if found.status is not Status.CONVERGED:
                return None
            towards = Towards(fit.estimates, True)
            normalised = normalise(design, found.kernel, found.run.theta, towards)
            return self._quantities.of(Fit(translation, design, estimator, monitor, normalised))

    def finish(
        self, replicates: Sequence[Floats | None]
    ) -> tuple[StandardErrors | None, list[Note]]:
        """From every replicate, in order."""
        quantities = self._quantities
        reached = np.array([vector is not None for vector in replicates])
        failed, notes = int((~reached).sum()), []
        if 2 * failed > self.count or self.count - failed < 2:
            note = no_errors(
                f"{failed} of the {self.count} replicates reached no maximum. A penalty would let "
                "them."
            )
            return None, [note]
        if failed:
            message = (
                f"{failed} of the {self.count} replicates reached no maximum and were left out, "
                "so the errors may be too small."
            )
            notes.append(Note(code="replicates_failed", message=message))
        vectors = np.array([vector for vector in replicates if vector is not None])
        units = (
            self._samples.units[self._samples.removable] if self._jackknife else np.ones(self.count)
        )
        weights = units[reached, None] * ~np.isnan(vectors)
        totals = weights.sum(axis=0)
        totals[(2 * totals < units[reached].sum()) | (totals <= 1)] = np.nan
        gaps = np.nan_to_num(vectors - np.nansum(weights * vectors, axis=0) / totals)
        factors = (totals - 1) / totals if self._jackknife else 1 / (totals - 1)
        errors, covariances = quantities.from_deviations(gaps * np.sqrt(weights * factors))
        bounds = None
        if not self._jackknife:
            tail = (1 - self._fit.design.options.confidence) / 2
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All NaN.
                # Of n draws, the k-th has k / (n + 1) of the distribution below it, on average.
                bounds = np.nanquantile(vectors, [tail, 1 - tail], axis=0, method="weibull")
        with one_blas_thread():
            found = directions(self._fit)
            notes += caveats.blank_out(
                quantities, errors, found and moving_freely(quantities, found)
            )
        report = quantities.report(
            errors, covariances, bounds, replicates=self.count, failed=failed
        )
        return report, notes
