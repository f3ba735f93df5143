"""From a result to what predicts from it, and with its table back to the fitted object."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from egm_core.analysis.result import Result
from egm_core.data import Table, as_table
from egm_core.families.shared.layers import Layering, StackedView
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.goodness import goodness
from egm_core.fitted.laws import law_from
from egm_core.fitted.normalisation import Normalised, Towards, map_weights
from egm_core.fitted.prediction.describing import scoring_of
from egm_core.fitted.prediction.scorer import Scorer
from egm_core.model.design import prepare
from egm_core.model.law import Law
from egm_core.runtime.monitor import Host, Monitor
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.solver.estimators import estimator_behind

# Another machine's rounding moves a deviance far less than this share of it, or of N's root.
_SAME = 1e-7


def estimates_in(result: Result) -> Estimates:
    association = None if result.association is None else np.array(result.association)
    sides = Placement.read(result.rows), Placement.read(result.columns)
    return Estimates(*sides, result.main_effect, association, dict(result))


def law_in(result: Result) -> Law | None:
    return law_from(result.law) if result.law else None


def scorer_of(result: Result) -> Scorer:
    """The result, ready to predict. Only making it takes a pass over the estimates."""
    if not result.scoring:
        raise InvalidModelError(
            "This result is of an earlier release, and lacks `scoring`. Predict from "
            "`Restored(table, result)`."
        )
    estimates = estimates_in(result)
    of_map = result.scoring.map
    if of_map and of_map.layer_association in ("shared", "scaled"):
        layering = Layering(tuple(of_map.layers), (estimates.rows.labels, estimates.columns.labels))
        estimates = StackedView(layering).unshown(estimates)
    scorer = result.model.as_fitted().scorer(result, estimates)
    scorer.family = result.model.family
    return scorer


class Restored(Fit):
    """A result together with the table that it was fitted to, in any form that `fit` takes."""

    result: Result
    given_table: Table  # As the user gave it. The task's may lack some of its cells.

    def __init__(
        self,
        table: Any,
        result: Result,
        host: Host | None = None,
        *,
        rows: Iterable[object] | None = None,
        columns: Iterable[object] | None = None,
    ) -> None:
        self._restore(as_table(table, rows, columns, family=result.model.family), result, host)
        with one_blas_thread(), np.errstate(all="ignore"):
            found = goodness(self)
        for name in ("total", "deviance"):
            ours = getattr(found, name)
            theirs = getattr(result, name)
            if not math.isclose(ours, theirs, rel_tol=_SAME, abs_tol=_SAME * result.total**0.5):
                raise _another_table(f"it has the {name} {ours:.8g}, and the fit has {theirs:.8g}")

    @classmethod
    def unchecked(cls, table: Table, result: Result, host: Host | None = None) -> Self:
        """For a table that was kept with its result. It saves a pass over the cells."""
        (fit := cls.__new__(cls))._restore(table, result, host)
        return fit

    @cached_property
    def scorer(self) -> Scorer:
        """What the result's `scoring` lacks is taken from the table, once."""
        scoring = self.result.scoring
        if not scoring or (scoring.map and not scoring.map.cells):
            with one_blas_thread():
                scoring = scoring_of(self, most_cells=math.inf)
        return scorer_of(self.result.model_copy(update={"scoring": scoring}))

    def _restore(self, table: Table, result: Result, host: Host | None) -> None:
        self.result = result
        self.given_table = table
        translation = result.model.as_fitted().translate(table)
        view = translation.view
        task = replace(translation.task, kept_covariates=_estimated_covariates(result))
        design = prepare(task, result.options)
        design = design.under(design.problem.likelihood.reported(result.dispersion))
        for side, stored in zip(view.lines(design), (result.rows, result.columns), strict=True):
            if differing := sorted({*side.labels} ^ {*stored.labels}):
                raise _another_table(f"only one of the two has {quoted(differing)}")
            if list(side.labels) != stored.labels:
                raise _another_table("its rows or columns are in another order")
        # Progress goes on from where the fit ended.
        monitor = Monitor(result.options, (host or Host())._replace(save=None, saved=()))
        starts = result.convergence.starts
        seconds = result.convergence.seconds
        monitor.starts_done = monitor.starts_planned = len(starts)
        monitor.restore([0, sum(start.iterations for start in starts), result.deviance, seconds])
        estimates = view.unshown(estimates_in(result))
        normalised = Normalised(
            estimates.parameters(design), estimates.association, map_weights(design), law_in(result)
        )
        estimator = estimator_behind(design, result.estimator, result.penalty)
        super().__init__(translation, design, estimator, monitor, normalised)
        self.interpretation = result.details, []
        # The result leaves out the effects of rows that were made up, or are of earlier times.
        if not view.has_map or design.problem.walk:
            towards = Towards(estimates, rotate=True) if view.has_map else None
            self.parameters = self.at(self.theta, towards).parameters
            del self.estimates
        if result.case_weights:  # Rows of weight 0 have points, though they were not fitted.
            self.shown = self.shown._replace(
                rows=self.shown.rows._replace(coordinates=estimates.rows.coordinates)
            )


def _estimated_covariates(result: Result) -> frozenset[str]:
    named: list[tuple[str, object]] = []
    if result.coefficients:
        named += zip(result.coefficients.names, result.coefficients.values, strict=True)
    for weights in filter(None, [result.rows.weights, result.columns.weights]):
        named += zip(weights.names, weights.slopes, strict=True)
    return frozenset(name for name, estimate in named if estimate is not None)


def _another_table(cause: str) -> InvalidTableError:
    return InvalidTableError(f"This is not the table that was fitted: {cause}.", ("table",))
