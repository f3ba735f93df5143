"""A fit's held-out deviance, in which every observation of the table is predicted once.

An answer, a choice or a contest is scored by its chance among its alternatives. Counts are scored
by their rates.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from egm_core.arrays import Floats
from egm_core.inference.fold_fits import FoldFitter
from egm_core.inference.unseen import UNSEEN_COUNT
from egm_core.kernels.observed import misfit, observed_cells
from egm_core.model.cells import Cells, Places
from egm_core.model.design import Design, prepare
from egm_core.model.gathering import gather
from egm_core.model.likelihoods import Poisson
from egm_core.model.pairs import Listed
from egm_core.model.parameters import Parameters
from egm_core.model.points import COLUMNS, ROWS
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import HeldOut
from egm_core.solver import folds
from egm_core.solver.estimators import Estimate, MarginalLikelihood
from egm_core.solver.folds import Fold

_WORST = 1e100  # A deviance that overflowed can still be added up and reported.
_NO_FOLDS = Note(
    code="no_held_out",
    message="Time ran out before every fold was fitted, so there is no held-out deviance. A larger "
    "`time_limit` gives one.",
)


def check_folds(design: Design) -> None:
    if design.cells.n_observed > limits.MAX_LISTED_CELLS and _holds_out_cells(design):
        raise InvalidModelError(
            "Binary, fractional and negative binomial cells are held out whole, which is limited "
            f"to {limits.MAX_LISTED_CELLS:,} observed cells. Leave folds out.",
            ("options", "folds"),
        )


def cross_validate(
    design: Design, found: Estimate, count: int, monitor: Monitor
) -> tuple[HeldOut | None, list[Note]]:
    lacks_a_law = design.task.method in ("conditional", "joint")
    if lacks_a_law and found.status is not Status.TIME_LIMIT:
        design, found = _under_a_law(design, monitor)
    if found.status is Status.TIME_LIMIT:
        return None, [_NO_FOLDS]
    problem = found.kernel.problem
    design = design.under(problem.likelihood)
    of_trials = _is_of_trials(design)
    if design.cells.empty_groups and not of_trials:
        design = _with_empty_groups(design, monitor)
    whole_cells = _holds_out_cells(design)
    predict = _log_chances if of_trials else partial(_log_rates, problem.cells)
    fitter = FoldFitter(design, found, predict, monitor)
    deviances = np.zeros(count)
    try:
        with monitor.limited(), np.errstate(all="ignore"):
            for k, fold in enumerate(
                (folds.by_cell if whole_cells else folds.by_unit)(design, count)
            ):
                if not (len(fold.training.counts) and fold.test.n_observed):
                    continue
                parameters = fitter.fit(fold)
                if of_trials:
                    deviances[k] = -2 * fold.test.counts @ _log_chances(parameters, fold)
                else:
                    deviances[k] = _deviance_of_counts(problem, parameters, fold, monitor)
    except OutOfTimeError:
        return None, [_NO_FOLDS]
    if not (of_trials or whole_cells):
        deviances += _deviances_of_exact_counts(design, count)
    deviances = np.fmin(deviances, _WORST).clip(0)
    return HeldOut(deviance=deviances.sum(), folds=deviances.tolist(), whole_cells=whole_cells), []


def _under_a_law(design: Design, monitor: Monitor) -> tuple[Design, Estimate]:
    """The marginal fit of the same test.

    Without one answer many a person's score is extreme, and only a law of abilities predicts it.
    """
    if design.task.with_every_row:
        design = prepare(design.task.with_every_row(), design.options, monitor.crew)
    quick = design.options.model_copy(update={"starts": 1, "penalty": "auto"})
    return design, MarginalLikelihood(quick).estimate(design.problem, monitor)


def _with_empty_groups(design: Design, monitor: Monitor) -> Design:
    """With the zeros that the fit set aside. That a group has no count is not known to a fold."""
    given = gather(design.task).cells
    oriented = given.transposed if design.transposed else given
    cells = oriented.take(design.axes[ROWS].kept, design.axes[COLUMNS].kept, monitor.crew)
    cells.rows.keys[:] = design.cells.rows.keys
    cells.columns.keys[:] = design.cells.columns.keys
    return replace(design, problem=replace(design.problem, cells=cells))


def _is_of_trials(design: Design) -> bool:
    """Whether each of the rows' groups holds the outcomes of a given number of trials."""
    if design.transposed:
        return False
    cells = design.cells
    has_blocks = design.columns.partition is not None
    single_answers = has_blocks and cells.holds_single_answers
    return bool(design.problem.likelihood.loglinear and (design.task.of_trials or single_answers))


def _holds_out_cells(design: Design) -> bool:
    if _is_of_trials(design):
        return False
    if not design.problem.likelihood.splits(design.cells.counts):
        return True
    # Some models of a square table fit its diagonal or its pairs exactly, and cannot spare them.
    square = design.rows.noun is None or {*design.rows.labels} == {*design.columns.labels}
    return folds.spares_cells(design.problem) and not square


def _log_chances(parameters: Parameters, fold: Fold) -> Floats:
    """Of each outcome that the fold holds out, among the observed cells of its group."""
    cells = fold.test
    found = []
    for part in observed_cells(cells, parameters):
        groups = cells.groups(Places(part.i, part.j))
        if len(groups):
            groups = groups - groups.min()
            peaks = np.full(groups.max() + 1, -np.inf)
            np.maximum.at(peaks, groups, part.logs)
            logs = part.logs - peaks[groups]
            logs -= np.log(np.bincount(groups, np.exp(logs)))[groups]
            found.append(logs[part.counts > 0])
    return np.concatenate(found)


def _log_rates(fitted: Cells, parameters: Parameters, fold: Fold) -> Floats:
    """Of the held-out cells that the whole fit has. If counts are split, of those with any."""
    cells = fold.test
    places = cells.counted if cells.full else cells.observed_places(slice(0, cells.shape[0]))
    return parameters.log_rates(Listed(*places.only(fitted.alive(places))))[0, :]


def _deviance_of_counts(
    problem: Problem, parameters: Parameters, fold: Fold, monitor: Monitor
) -> float:
    """From the same perfect fit whatever the likelihood."""
    offsets = problem.predictor.offsets
    predictor = problem.predictor.replacing(offsets, offsets.scaled(fold.test_share))
    found = misfit(
        fold.test, problem.likelihood, replace(parameters, predictor=predictor), monitor.crew
    )
    if not problem.likelihood.dispersion:
        return found.deviance
    poisson_saturated = fold.test.weight * Poisson().saturated(fold.test.counts)
    return found.deviance + 2 * (poisson_saturated - found.saturated)


def _deviances_of_exact_counts(design: Design, count: int) -> Floats:
    """By fold. A count that the model fits exactly is predicted by its other parts."""
    exact = np.rint(design.exact).astype(np.int64)
    exact = exact[exact > 0]
    random = np.random.default_rng(design.options.seed)
    tests = random.multinomial(exact, np.full(count, 1 / count)).astype(float)
    expected = np.maximum(exact[:, None] - tests, UNSEEN_COUNT) / (count - 1)
    return np.asarray(design.problem.likelihood.deviances(np.log(expected), tests).sum(axis=0))
