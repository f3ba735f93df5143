"""The library's entry points. A table goes down the layers once, and comes back as a result."""

from collections.abc import Callable, Sequence

import numpy as np

from egm_core.analysis.backtesting import add_backtest, backtester_for
from egm_core.analysis.enriching import enriched
from egm_core.analysis.no_association import notes_on_association, withhold_errors
from egm_core.analysis.pooled_start import pooled_starts
from egm_core.analysis.reporting import report, words_for, words_for_jackknife, words_for_tests
from egm_core.analysis.restoring import estimates_in, law_in
from egm_core.analysis.result import Result
from egm_core.analysis.weighted_rows import place_weightless_rows
from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.families import Family, Translation
from egm_core.fitted.adequacy import examine
from egm_core.fitted.fit import Fit
from egm_core.fitted.goodness import goodness
from egm_core.fitted.normalisation import Towards
from egm_core.fitted.plausible import check_plausible_values
from egm_core.inference import caveats
from egm_core.inference.asymptotic import errors_under
from egm_core.inference.clusters import check_clusters
from egm_core.inference.cross_validation import check_folds, cross_validate
from egm_core.inference.last_axis import last_axis
from egm_core.inference.over_time import check_options_over_time, errors_over_time
from egm_core.inference.resampling import Resampling, check_resampling
from egm_core.inference.term_tests import term_tests
from egm_core.inference.variability import Variability
from egm_core.kernels import choice
from egm_core.model.design import Design, prepare
from egm_core.model.walk import Scales
from egm_core.model.weighted_cases import check_weighted_options
from egm_core.runtime.monitor import Host, Monitor, OutOfTimeError, Stages, finished
from egm_core.runtime.pages import keep_freed_pages
from egm_core.runtime.threads import ALONE, Crew, one_blas_thread
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import AxisTest, Noise, StandardErrors
from egm_core.solver import nested
from egm_core.solver.estimators import Earlier, Estimate, estimator_for
from egm_core.solver.method import ROUND

_SECONDS_FOR_A_START = 60e-6  # For each unit of a step's work: about sixty steps.
_RUGGED_STARTS = 6 * ROUND  # Where a point can have several basins, the first round seldom agrees.
_UNTIED_KINKED_STARTS = 25 * ROUND  # Untied distances have hundreds of basins.

Aim = Callable[[Design], Towards | None]  # Another map, for a fit's own to be turned towards.


def fit_model(
    table: Table,
    model: Family,
    options: Options,
    host: Host | None = None,
    *,
    start_from: Result | None = None,
) -> Result:
    """Fit a table. With `start_from`, the first start is that earlier fit, matched by label."""
    return finished(fit_in_stages(table, model, options, host, start_from))


def fit_in_stages(
    table: Table,
    model: Family,
    options: Options,
    host: Host | None = None,
    start_from: Result | None = None,
    towards: Aim | None = None,
) -> Stages[Result]:
    monitor = Monitor(options, host)
    result, resampling = yield from _stages(monitor, table, model, options, start_from, towards)
    if not resampling:
        return result
    host = (host or Host())._replace(save=None, saved=())  # The journal is the fit's own.
    replicates = [resampling.replicate(number, host) for number in range(resampling.count)]
    return with_replicates(result, resampling, replicates)


def fit_once(
    table: Table,
    model: Family,
    options: Options,
    host: Host | None = None,
    *,
    start_from: Result | None = None,
) -> tuple[Result, Resampling | None]:
    """All but the replicates of a jackknife or a bootstrap, and what makes those if any are due."""
    return _fit_under(Monitor(options, host), table, model, options, start_from)


def _fit_under(
    monitor: Monitor, table: Table, model: Family, options: Options, start_from: Result | None
) -> tuple[Result, Resampling | None]:
    return finished(_stages(monitor, table, model, options, start_from))


def _stages(
    monitor: Monitor,
    table: Table,
    model: Family,
    options: Options,
    start_from: Result | None,
    towards: Aim | None = None,
) -> Stages[tuple[Result, Resampling | None]]:
    keep_freed_pages()
    resampling = None
    with one_blas_thread():
        translation = model.under(options).translate(table)
        backtester = backtester_for(translation, model, options)
        design, given = _prepared(translation, options, start_from, monitor.crew)
        yield from monitor.end_of_stage()
        found = nested.estimate(
            design, monitor, given or pooled_starts(translation, design, monitor)
        )
        if richer := enriched(translation, design, found):
            translation, design = richer
            start = found.as_start
            del found  # Its kernel may be large.
            found = nested.estimate(design, monitor, [start])
        yield from monitor.end_of_stage()
        fitted = Fit.of(translation, design, found, monitor, towards(design) if towards else None)
        yield from monitor.end_of_stage()
        result = report(fitted, found)
        yield from monitor.end_of_stage()
        place_weightless_rows(result, fitted, table)
        result.last_axis = _last_axis(fitted, found, result)
        wants_all = options.standard_errors and not options.resamples
        variability = Variability(fitted, result.noise or Noise(), only_coefficients=not wants_all)
        _add_tests(result, variability)
        if options.folds:
            result.held_out, notes = cross_validate(design, found, options.folds, monitor)
            result.notes += notes
        if options.standard_errors and (
            note := caveats.obstacle(found.status, result.noise, options)
        ):
            result.notes.append(note)
        elif options.resamples:
            resampling = resampling_of(fitted, result)
        elif options.standard_errors and result.history:
            result = _with_errors(result, *errors_over_time(variability, result.history))
        elif options.standard_errors:
            result = _with_errors(result, *errors_under(variability))
            result.methods = f"{result.methods}{words_for_jackknife(fitted)}"
    if backtester:
        add_backtest(result, backtester, model, monitor, _fit_under)
    return result, resampling


def _add_tests(result: Result, variability: Variability) -> None:
    """In place, with what they add to the methods and the notes."""
    status = result.convergence.status
    if status is Status.TIME_LIMIT:
        return
    has_errors = not caveats.obstacle(status, result.noise, result.options)
    try:
        with variability.fit.monitor.limited():
            tests, notes = term_tests(variability, has_errors=has_errors)
    except OutOfTimeError:
        message = "The time ran out before the covariates were tested. Raise `time_limit`."
        result.notes.append(Note(code="no_tests", message=message))
        return
    if tests:
        result.tests = tests
        result.methods = f"{result.methods} {words_for_tests(tests, result.options)}"
        result.notes += notes + notes_on_association(result)


def _last_axis(fitted: Fit, found: Estimate, result: Result) -> AxisTest | None:
    """A likelihood of whole rows counts only the columns' parameters, so its BIC can decide."""
    smaller = found.smaller
    if not (smaller and result.noise) or fitted.estimator.by_row:
        return None
    if not found.status == smaller.status == Status.CONVERGED:
        return None
    try:
        with fitted.monitor.limited():
            return last_axis(fitted, smaller, result.noise, result.df)
    except OutOfTimeError:
        return None


def resampling_of(fitted: Fit, result: Result) -> Resampling:
    noise = result.noise or examine(fitted, goodness(fitted), result.df).noise  # If stored without.
    return Resampling(fitted, noise or Noise())


def with_replicates(
    result: Result, resampling: Resampling, replicates: Sequence[Floats | None]
) -> Result:
    return _with_errors(result, *resampling.finish(replicates))


def _with_errors(result: Result, errors: StandardErrors | None, notes: list[Note]) -> Result:
    if errors:
        withhold_errors(errors, result)
    methods = f"{result.methods} {words_for(errors, result)}" if errors else result.methods
    changes = {"standard_errors": errors, "notes": [*result.notes, *notes], "methods": methods}
    return result.model_copy(update=changes)


def check(
    table: Table, model: Family, options: Options, *, start_from: Result | None = None
) -> float:
    """Raise the EgmError that a fit would, without fitting. Gives its cost in rough seconds."""
    translation = model.under(options).translate(table)
    backtester = backtester_for(translation, model, options)
    problem = _prepared(translation, options, start_from)[0].problem.solved()
    usual = ROUND if problem.predictor.map.one_basin else _RUGGED_STARTS
    if problem.predictor.kinked and not problem.predictor.map.tied:
        usual = _UNTIED_KINKED_STARTS
    starts = (
        1 if problem.predictor.convex else usual if options.starts == "auto" else options.starts
    )
    starts = starts * (1 + options.nested * problem.predictor.map.dimensions) + (options.folds or 0)
    starts += backtester.n_refits if backtester else 0
    together = min(starts, ROUND) if problem.predictor.map.one_basin else 1
    seconds = _SECONDS_FOR_A_START * choice.step_work(problem, together) * starts / together
    return min(seconds, options.time_limit or np.inf)


def _prepared(
    translation: Translation, options: Options, start_from: Result | None, crew: Crew = ALONE
) -> tuple[Design, list[Earlier]]:
    design = prepare(translation.task, options, crew)
    estimator = estimator_for(design)
    if design.problem.walk:
        check_options_over_time(design)
    if design.task.weighted_cases:
        check_weighted_options(design)
    if options.resamples:
        check_resampling(design, by_row=estimator.by_row)
    if options.plausible_values:
        check_plausible_values(design, estimator)
    if options.clusters:
        check_clusters(design)
    if options.folds:
        check_folds(design)
    if not start_from:
        return design, []
    given = translation.view.unshown(estimates_in(start_from))
    sides = start_from.rows, start_from.columns, *given.sides
    earlier = {label for side in sides for label in side.labels}
    if all(earlier.isdisjoint(side.labels) for side in translation.view.lines(design)):
        raise InvalidModelError(
            "The fit to start from has no label in common with this table.", ("start_from",)
        )
    history = start_from.history
    scales = Scales(start_from.drift or 0.0, history.newcomer_spread) if history else None
    return design, [Earlier(given.start(design), law=law_in(start_from), scales=scales)]
