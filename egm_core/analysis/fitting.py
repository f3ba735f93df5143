"""The library's entry points."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import kl_div

from egm_core.analysis import restoring
from egm_core.analysis.reporting import summarise
from egm_core.analysis.result import HeldOut, Result
from egm_core.data import Table, as_table
from egm_core.families import Family, model_from
from egm_core.fitted.normalisation import points_from
from egm_core.inference import caveats
from egm_core.inference.asymptotic import asymptotic
from egm_core.inference.resampling import Resampling, check_resampling
from egm_core.kernels import choice
from egm_core.model import connectivity
from egm_core.model.design import Design, prepare
from egm_core.runtime.monitor import Budget, Host
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Options
from egm_core.solver.estimate import Earlier, Estimate, estimate, layout_for
from egm_core.solver.held_out import held_out, splits_counts

_NO_FOLDS = Note(
    code="no_held_out",
    message="Time ran out before every fold was fitted, so there is no held-out deviance. "
    "A larger time_limit gives one.",
)


def fit(
    table: Any,
    *,
    rows: Iterable[object] | None = None,
    columns: Iterable[object] | None = None,
    start_from: Result | None = None,
    **settings: Any,
) -> Result:
    """Fit a Table, a matrix (dense or SciPy sparse; None or NaN is missing) or a pandas frame.

    `settings` are the fields of a family's model and of `Options`, such as `dimensions=1, seed=3`.
    """
    options = {name: settings.pop(name) for name in Options.model_fields if name in settings}
    table = as_table(table, rows, columns)
    return fit_model(table, model_from(settings), Options(**options), start_from=start_from)


def fit_model(
    table: Table,
    model: Family,
    options: Options,
    host: Host | None = None,
    *,
    start_from: Result | None = None,
) -> Result:
    """Fit a table. With `start_from`, the first start is that earlier fit, matched by label."""
    result = fit_once(table, model, options, host, start_from=start_from)
    if not awaits_replicates(result):
        return result
    host = (host or Host())._replace(save=None, saved=())  # The journal is the fit's own.
    resampling = Resampling(table, result, host)
    return resampling.finish([resampling.replicate(k, host) for k in range(resampling.count)])


def awaits_replicates(result: Result) -> bool:
    return result.options.resamples and caveats.obstacle(result) is None


def fit_once(
    table: Table,
    model: Family,
    options: Options,
    host: Host | None = None,
    *,
    start_from: Result | None = None,
) -> Result:
    """All but the replicates of a jackknife or a bootstrap, which `Resampling` adds."""
    budget = Budget(options, host or Host())
    with one_blas_thread():
        result, found, design = _fit(table, model, options, budget, start_from)
        budget.results_owed = 0
        if options.folds and not budget.timed_out:
            result.held_out = _held_out(design, found, options.folds)
        if options.folds and budget.timed_out:  # Then some folds were not fitted.
            result.held_out = None
            result.notes.append(_NO_FOLDS)
        if options.standard_errors and (note := caveats.obstacle(result)):
            result.notes.append(note)
        elif options.standard_errors == "asymptotic":
            result.standard_errors, notes = asymptotic(restoring.Restored(table, result, host))
            result.notes += notes
    return result


def check(
    table: Table, model: Family, options: Options, *, start_from: Result | None = None
) -> float:
    """Raise the EgmError that a fit would, without fitting. Gives its cost in rough seconds."""
    design = _checked(prepare(model.translate(table).task, options), start_from)
    layout = layout_for(design.structure.simplest(), options, effects_escape=False)
    starts = 1 if layout.structure.convex else 12 if options.starts == "auto" else options.starts
    starts = starts * (1 + options.nested * layout.structure.dimensions) + (options.folds or 0)
    return min(
        60e-6 * starts * choice.step_work(layout, design.cells), options.time_limit or np.inf
    )


def _checked(design: Design, start_from: Result | None) -> Design:
    options, cells = design.options, design.cells
    if start_from:
        restoring.check_overlap(start_from, design)
    if options.resamples:
        check_resampling(design)
    if options.folds and cells.sizes.sum() > limits.MAX_LISTED_CELLS and not splits_counts(cells):
        raise InvalidModelError(
            "Binary and fractional cells are held out whole, which is limited to "
            f"{limits.MAX_LISTED_CELLS:,} observed cells. Leave folds out.",
            ("options", "folds"),
        )
    return design


def _fit(
    table: Table,
    model: Family,
    options: Options,
    budget: Budget,
    start_from: Result | None,
    ceiling: float | None = None,
) -> tuple[Result, Estimate, Design]:
    translation = model.translate(table)
    design = _checked(prepare(translation.task, options, budget.crew), start_from)
    structure = design.structure.simplest()
    if (
        options.nested
        and "dimensions" in type(model).model_fields
        and not structure.convex
        and not structure.fixes_points
    ):
        plain = options.model_copy(
            update={"nested": False, "positive_labels": [], "standard_errors": None}
        )
        start_from = None
        budget.results_owed = 3  # This smaller fit's, the next one's if it has begun, and the last.
        for dimensions in range(structure.dimensions):
            if budget.timed_out:
                break
            smaller = model.model_copy(update={"dimensions": dimensions})
            result = _fit(table, smaller, plain, budget, start_from, ceiling)[0]
            if not (result.penalty and ceiling is not None):
                start_from, ceiling = result, None if result.penalty else result.deviance
        budget.results_owed = 1
    earlier = None
    if start_from:
        earlier = Earlier(
            points_from(design, restoring.parameters_from(start_from, design)), ceiling
        )
    runaway = connectivity.runaway(structure, design.cells)
    layout = layout_for(structure, options, effects_escape=bool(runaway))
    found = estimate(layout, design.cells, options, budget, earlier)
    return summarise(translation, design, found, runaway, budget), found, design


def _held_out(design: Design, found: Estimate, folds: int) -> HeldOut:
    seed, exact = design.options.seed, np.rint(design.exact).astype(np.int64)
    with np.errstate(all="ignore"):
        deviances = held_out(found.method, found.theta, [found.penalty], folds, seed)[0]
    if splits_counts(
        design.cells
    ):  # A count that is fitted exactly is predicted by its other part.
        tests = np.random.default_rng(seed).multinomial(exact[exact > 0], np.full(folds, 1 / folds))
        rest = np.maximum(exact[exact > 0, None] - tests, 0.5) / (folds - 1)
        deviances += 2 * kl_div(tests, rest).sum(axis=0)
    return HeldOut(deviance=deviances.sum(), folds=deviances.tolist())
