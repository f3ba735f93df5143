"""The items fitted afresh to some of a test's answers, with no anchors, and how they would vary."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, sums
from egm_core.data import Table
from egm_core.families.rasch.anchors import Anchors
from egm_core.families.rasch.answers import Answers, informative
from egm_core.families.rasch.methods import conditional_work
from egm_core.families.rasch.scale import Scale, fitted_scale
from egm_core.families.rasch.scored_test import Method, ScoredTest
from egm_core.families.shared.forms import Forms
from egm_core.fitted.fit import Fit
from egm_core.model.background import Background
from egm_core.model.design import Design, prepare
from egm_core.model.task import Task
from egm_core.runtime.monitor import OutOfTimeError
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.solver import nested
from egm_core.solver.reduced.base import Reduced

STEP = 1e-5  # The share of a move that is taken. It leaves a derivative about five digits.
_FEWEST_FOR_A_LAW = 10  # Persons. A group may have lost most of its own with their answers.
_MOST_CONDITIONAL_WORK = 3e6  # Microseconds for the information, an evaluation for each parameter.


class Calibration(NamedTuple):
    """Its origin and its unit are arbitrary. Each list has the scale a `STEP` along some moves."""

    scale: Scale
    sampled: list[Scale]  # These moves' outer products add up to the covariance.
    # The same from the information alone, which under case weights is no covariance.
    nominal: list[Scale]
    flat: list[Scale]  # The likelihood does not change along these.
    log_likelihood: float  # With the whole test's weights.
    n_parameters: int


def n_parameters(test: ScoredTest, items: Mask) -> int:
    """At most, of these items."""
    n_slopes = test.pattern[items].sum() if test.has_slopes else 0
    return int(test.top_scores[items].sum() + n_slopes)


def quickest_method(test: ScoredTest, answers: Answers) -> Method:
    """Conditional, which assumes nothing of the persons, unless it cannot serve or is slow."""
    if test.has_slopes or len(test.dimensions) > 1:
        return "marginal"
    answered = sums(answers.items, None, answers.n_items) > 0
    work = conditional_work(answers, int(answers.scores.max())) * n_parameters(test, answered)
    return "conditional" if work <= _MOST_CONDITIONAL_WORK else "marginal"


def calibrate(
    test: ScoredTest, answers: Answers, method: Method, beside: Fit, *, with_errors: bool = True
) -> Calibration:
    """It is canceled with the fit that it is `beside`, and raises `OutOfTimeError` at its limit."""
    options = Options(seed=beside.design.options.seed, threads=beside.design.options.threads)
    monitor = beside.monitor.aside(options)
    with monitor.limited():
        monitor.check_in()
    free = _freed(test, answers, method)
    design = prepare(_task_of(free), options)
    found = nested.estimate(design, monitor)
    if found.status is Status.TIME_LIMIT:
        raise OutOfTimeError
    likelihood = found.estimator.reduced(found.kernel.problem, found.law)
    assert likelihood
    phi = likelihood.phi(found.run.theta)
    # The fit scaled its own persons' weights to a mean of 1.
    mean_weight = float(test.weights[np.unique(answers.persons)].mean())

    def along(moves: Floats) -> list[Scale]:
        return [_scale_at(free, design, likelihood, phi + STEP * move) for move in moves]

    calibration = Calibration(
        scale=_scale_at(free, design, likelihood, phi),
        sampled=[],
        nominal=[],
        flat=[],
        log_likelihood=mean_weight * (found.log_likelihood or 0),
        n_parameters=found.parameters or 0,
    )
    if not with_errors:
        return calibration
    likelihood.heed(monitor)
    with monitor.limited():
        directions = likelihood.directions(phi, found.estimator.penalty)
    nominal = sampled = along(directions.sampled)
    if test.scores.case_weights is not None:
        root = likelihood.inverse_root(phi, found.estimator.penalty)
        nominal = along(root / mean_weight**0.5)
    return calibration._replace(sampled=sampled, nominal=nominal, flat=along(directions.flat))


def _freed(test: ScoredTest, answers: Answers, method: Method) -> ScoredTest:
    """The test of just the persons who gave these answers, with no item known."""
    persons, numbers = np.unique(answers.persons, return_inverse=True)
    answers = answers._replace(persons=numbers, n_persons=len(persons))
    whole = test.scores
    scores = Table(
        rows=tuple(whole.rows[person] for person in persons.tolist()),
        columns=whole.columns,
        row_index=answers.persons,
        column_index=answers.items,
        values=answers.scores * 1.0,
        absent="missing",
        case_weights=None if whole.case_weights is None else whole.case_weights[persons],
        groups=whole.groups and tuple(whole.groups[person] for person in persons.tolist()),
    )
    lowest, highest = answers.ranges()
    is_marginal = method == "marginal"
    return replace(
        test,
        scores=scores,
        answers=answers,
        used=(lowest < highest)[answers.items]
        if is_marginal
        else informative(answers, test.pattern),
        anchors=Anchors.none(*test.anchors.thresholds.shape),
        method=method,
        corrects_bias=False,
    )


def _task_of(free: ScoredTest) -> Task:
    """Under the marginal method each of its groups has a law, or else each of its forms."""
    task = free.task()
    table = task.table
    if free.method != "marginal":
        return task
    sizes = Counter(table.groups or ()).values()
    if len(sizes) < 2 or min(sizes) < _FEWEST_FOR_A_LAW:
        forms = Forms.of(table)
        table = replace(table, groups=forms.labels_of(table) if forms else None)
    return replace(task, table=table, background=Background.of(table))


def _scale_at(free: ScoredTest, design: Design, likelihood: Reduced, phi: Floats) -> Scale:
    axis = design.columns
    has_effect = axis.has_effect[:, 0]
    slots = np.full((len(axis.labels), 1 + len(free.dimensions)), np.nan)
    slots[axis.kept[has_effect]] = likelihood.columns(phi)[0].T[has_effect]
    return fitted_scale(free, slots[:, 1:], slots[:, 0])
