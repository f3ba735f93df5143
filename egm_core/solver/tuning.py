"""Estimate a likelihood's own parameter, by turns with the rest of the model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Jacobian
from egm_core.model.likelihoods import Likelihood
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.solver.estimators import Earlier, Estimate, Estimator, Penalised

_MOST_CELLS = 500_000  # A sample of so many fixes one parameter to a fraction of a per cent.
_MOST_TURNS = 12  # The two are nearly orthogonal, so each turn leaves a tenth of the error or less.
_FEW_CELLS = 100_000  # And so many well enough for the search.
_CLOSELY = 1e-3  # The relative change at which it has settled: a small share of its standard error.
# Of cells times parameters. Past it, a line's leverage is shared among its cells.
_MOST_EXACT_WORK = 1e7


def with_tuned_likelihood(
    search: Callable[[Problem, Earlier], Estimate],
    problem: Problem,
    options: Options,
    monitor: Monitor,
) -> Estimate:
    """The estimate's kernel has the likelihood that was settled on. `search` gets a start too."""
    quick = options.model_copy(update={"starts": 1})
    pilot = Penalised(quick, min(1, problem.cells.total / len(problem.cells.counts)))
    first = pilot.estimate(problem, monitor)
    likelihood = problem.likelihood
    if first.status is not Status.TIME_LIMIT:
        likelihood = _tuned(first, _FEW_CELLS)
    found = search(replace(problem, likelihood=likelihood), first.as_start)
    last = _by_turns(replace(found.estimator, options=quick), found, problem, monitor)
    return replace(found, kernel=last.kernel, run=last.run, status=last.status)


def _by_turns(
    estimator: Estimator, found: Estimate, problem: Problem, monitor: Monitor
) -> Estimate:
    """Tune and refit, until the parameter moves no more."""
    for _ in range(_MOST_TURNS):
        if found.status not in (Status.CONVERGED, Status.UNBOUNDED):
            break
        before = found.kernel.problem.likelihood.dispersion
        after = _tuned(found)
        if (
            before == after.dispersion
            or abs((after.dispersion or 0) / (before or np.inf) - 1) < _CLOSELY
        ):
            break
        found = estimator.estimate(replace(problem, likelihood=after), monitor, [found.as_start])
    return found


def _tuned(found: Estimate, most_cells: int = _MOST_CELLS) -> Likelihood:
    """The likelihood that suits the fitted rates, allowing for the cells' leverages."""
    kernel = found.kernel
    directions = None
    parts = []
    with np.errstate(all="ignore"):
        jacobian = Jacobian(kernel, found.run.theta)
        if kernel.cells.n_observed * kernel.layout.size <= _MOST_EXACT_WORK:
            ridge = np.diag(kernel.ridge(Stage(found.estimator.penalty)))
            directions = Directions.of(jacobian.information() + ridge, jacobian.free)
        share = most_cells / kernel.cells.n_observed
        random = np.random.default_rng(0)
        for band, _, leverages in jacobian.leverages(directions):
            chosen = random.random(len(leverages)) < share
            parts.append(np.array([band.cells.logs, band.cells.counts, leverages])[:, chosen])
        return kernel.problem.likelihood.tuned(*np.hstack(parts))
