"""Fit each smaller number of dimensions first, so that the deviance is no worse than theirs."""

from collections.abc import Sequence

import numpy as np

from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.solver.estimators import Earlier, Estimate, estimator_for


def estimate(
    problem: Problem, options: Options, monitor: Monitor, given: Sequence[Earlier] = ()
) -> Estimate:
    """By the estimator that the options ask for. `given` are starts too."""
    own, smaller = problem.predictor.map, None
    if options.nested and not (problem.predictor.convex or own.fixes_points):
        for dimensions in range(own.dimensions):
            step = problem.with_dimensions(dimensions)
            found = estimator_for(options, step).estimate(step, monitor, _start(smaller, step))
            # A penalised fit is no maximum, so it does not replace one.
            if not (found.estimator.penalty and smaller and not smaller.estimator.penalty):
                smaller = found
            if found.status is Status.TIME_LIMIT:
                break
    starts = [*_start(smaller, problem), *given]
    return estimator_for(options, problem).estimate(problem, monitor, starts)


def _start(smaller: Estimate | None, problem: Problem) -> list[Earlier]:
    if smaller is None:
        return []
    kernel, run = smaller.kernel, smaller.run
    # With no time left to fill the new axes, noise on them would only make the fit worse.
    fill = 0.0 if smaller.status is Status.TIME_LIMIT else np.nan
    points = problem.predictor.carried(kernel.predictor, kernel.layout.view(run.theta[None]), fill)
    return [Earlier(points, np.inf if smaller.estimator.penalty else run.half_deviance)]
