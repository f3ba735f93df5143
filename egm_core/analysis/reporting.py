"""Put a result together."""

from typing import Any

import numpy as np

from egm_core.analysis.result import Result
from egm_core.analysis.weighted_rows import sources_by_case, weights_of, words_on_weights
from egm_core.arrays import listed
from egm_core.data.row_data import design_effect
from egm_core.fitted.adequacy import examine
from egm_core.fitted.fit import Fit
from egm_core.fitted.goodness import goodness
from egm_core.fitted.history import history_fields
from egm_core.fitted.identification import Identification, identify
from egm_core.fitted.notes import notes
from egm_core.fitted.prediction.describing import scoring_of
from egm_core.inference.ordination import jackknifed_sides
from egm_core.runtime.collection import collector_paused
from egm_core.schema.base import VERSION
from egm_core.schema.options import Options
from egm_core.schema.progress import Convergence, Status, TracePoint
from egm_core.schema.term_tests import TermTest
from egm_core.schema.uncertainty import StandardErrors
from egm_core.solver.estimators import Estimate, Totals
from egm_core.solver.estimators.base import Criteria

_LONGEST_TRACE = 2_000  # A longer one is thinned. No picture could show more.


@collector_paused()
def report(fit: Fit, found: Estimate) -> Result:
    design = fit.design
    problem = fit.design.problem
    shown = fit.shown
    figures = goodness(fit)
    if problem.walk:
        counted = Identification(
            *[min(round(found.effective_parameters or 0), figures.observed)] * 2
        )
    else:
        counted = identify(problem, found.kernel, found.run.theta, by_row=fit.estimator.by_row)
    df = figures.observed - counted.identified
    likelihood = problem.likelihood
    size = found.parameters
    log_likelihood = found.log_likelihood
    if size is None or log_likelihood is None:
        size = (
            counted.identified
            + figures.other_parameters
            + bool(likelihood.estimated and likelihood.dispersion)
        )
        log_likelihood = figures.log_likelihood
    totals = Totals(
        figures.deviance,
        log_likelihood,
        df,
        size,
        figures.total,
        design.cells.shape[0],
        design_effect(design.task.table.case_weights),
    )
    adequacy = examine(fit, figures, df, in_haste=found.status is Status.TIME_LIMIT)
    model: Any = fit.translation.model
    if "dimensions" in type(model).model_fields and fit.translation.view.has_map:
        model = model.model_copy(update={"dimensions": fit.dimensions})
    weights = weights_of(design)
    details, own_notes = fit.interpretation
    # Where the family has its own words for something, they stand in for the general ones.
    said = {note.code for note in own_notes}
    general = [note for note in notes(fit, found, counted) if note.code not in said]
    return Result(
        version=VERSION,
        model=model,
        options=design.options,
        estimator=fit.estimator.name,
        penalty=fit.penalty,
        penalty_path=found.estimator.path,
        methods=f"The {model.words} took the data as {_words_of_the_data(fit)}, and was fitted by "
        f"{fit.estimator.words}.{words_on_weights(weights)}",
        deviance=figures.deviance,
        cells=figures.observed,
        df=df,
        pearson=figures.pearson,
        p_value=adequacy.p_value,
        overdispersion=adequacy.overdispersion,
        noise=adequacy.noise,
        dispersion=likelihood.dispersion,
        log_likelihood=log_likelihood,
        parameters=size,
        **_criteria(fit, totals)._asdict(),
        dissimilarity=figures.dissimilarity,
        total=figures.total,
        case_weights=weights,
        association=None if shown.association is None else shown.association.tolist(),
        main_effect=shown.main_effect,
        rows=shown.rows.report(shown.columns),
        columns=shown.columns.report(shown.rows),
        diagonal_effects=_diagonal_effects(fit),
        **shown.reports,
        **history_fields(fit),
        details=details,
        scoring=scoring_of(fit),
        notes=[*own_notes, *general, *adequacy.notes],
        convergence=_convergence(fit, found, figures.deviance),
    )


def _criteria(fit: Fit, totals: Totals) -> Criteria:
    """Under case weights a parameter costs the design effect times as much (Rao and Scott)."""
    criteria = fit.estimator.criteria(totals)
    cases = fit.design.task.weighted_cases
    if not cases or criteria.aic is None:
        return criteria
    cost = totals.parameters * cases.design_effect
    aic = -2 * totals.log_likelihood + 2 * cost
    bic = -2 * totals.log_likelihood + cost * float(np.log(cases.effective_size))
    return Criteria(aic, bic, aic, bic)


def words_for(errors: StandardErrors, result: Result) -> str:
    """How the errors were found, for a methods section."""
    sources = {
        "asymptotic": "the information matrix",
        "robust": "the sandwich estimator (HC0)",
        "jackknife": "the jackknife",
        "bootstrap": f"{errors.replicates} parametric bootstrap replicates, with "
        "bias-corrected percentile intervals",
    }
    if result.case_weights:
        sources |= sources_by_case(errors)
    source = sources[errors.method]
    if result.options.clusters:
        ways = " and ".join(result.options.clusters).replace("_", " ")
        source = f"the sandwich estimator, clustered by {ways}, with the factor G / (G - 1)"
    if errors.dispersion != 1 and result.noise:
        source += f", taking a count's variance as {result.noise.formula}"
    if result.details:
        source = result.details.errors_in_words(source, errors.method)
    return f"Standard errors are from {source}."


def words_for_jackknife(fit: Fit) -> str:
    """What follows `words_for`, if a constrained map's weights have errors of their own."""
    return "".join(
        f" Those of the {side.name}' weights are from a one-step jackknife of whole {side.name}, "
        f"with Student's t on {side.spare_lines:,} df."
        for side in jackknifed_sides(fit)
    )


def words_for_tests(tests: list[TermTest], options: Options) -> str:
    """How the terms were tested, for a methods section."""
    ways = []
    for test in tests:
        if test.method == "permutation":
            ways.append(
                f"a score statistic with up to {options.permutations:,} permutations of the "
                f"covariates' residuals among whole {test.side}"
            )
        elif test.method == "two_step":
            ways.append(
                "the larger p-value of a Wald test and of a regression of the points of a map "
                "that was fitted without the terms"
            )
        else:
            ways.append(f"a {test.method.replace('wald', 'Wald').replace('_', '-')} test")
    return f"Each term was tested given the others, by {' or '.join(dict.fromkeys(ways))}."


def _words_of_the_data(fit: Fit) -> str:
    if words := fit.design.task.words:
        return words
    problem = fit.design.problem
    single = problem.has_single_choices
    return "single choices with multinomial logit chances" if single else problem.likelihood.words


def _diagonal_effects(fit: Fit) -> list[float | None] | None:
    if fit.design.task.model.diagonal != "free":
        return None
    counts = fit.design.free_diagonal
    every = np.arange(len(fit.design.free_diagonal))
    logs = np.log(np.where(counts > 0, counts, np.nan)) - fit.log_rates_at(every, every)
    effects: list[float | None] = listed(logs)
    return effects


def _convergence(fit: Fit, found: Estimate, deviance: float) -> Convergence:
    whole = found.run.trace
    steps = list(enumerate(whole[:-1], start=1))
    trace = [
        TracePoint(iteration=iteration, deviance=max(2 * half, 0), seconds=seconds)
        for iteration, (half, seconds) in steps[:: 1 + len(steps) // _LONGEST_TRACE]
    ]
    # The search saw smoothed kinks, and may have gone back to its best point. This is the result's.
    seconds = whole[-1][1] if whole else fit.monitor.seconds
    trace.append(TracePoint(iteration=len(whole), deviance=deviance, seconds=seconds))
    return Convergence(
        status=found.status,
        iterations=len(whole),
        gradient_norm=found.gradient_norm,
        seconds=fit.monitor.seconds,
        trace=trace,
        starts=found.starts,
    )
