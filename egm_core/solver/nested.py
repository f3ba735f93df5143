"""From a design to its estimate. Smaller numbers of dimensions may be fitted first, as starts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.model.design import Design
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.schema.progress import Status
from egm_core.solver.apart import part_by_part
from egm_core.solver.estimators import Earlier, Estimate, estimator_for
from egm_core.solver.tuning import with_tuned_likelihood


def estimate(design: Design, monitor: Monitor, given: Sequence[Earlier] = ()) -> Estimate:
    """By the estimator that the options ask for. `given` are starts too."""

    ladder: dict[Any, Estimate] | None = None if given else monitor.ladder

    def fitted(problem: Problem, starts: list[Earlier]) -> Estimate:
        return estimator_for(design, problem).estimate(problem, monitor, starts)

    def step_up(problem: Problem, starts: list[Earlier]) -> Estimate:
        """It depends on the smaller fits alone, so another model's serves."""
        if ladder is None:
            return fitted(problem, starts)
        key = problem.predictor.map.dimensions, problem.likelihood.dispersion, _kind_of(design)
        found = ladder.get(key) or fitted(problem, starts)
        if found.status is not Status.TIME_LIMIT:
            ladder[key] = found
        return found

    def search(problem: Problem, *known: Earlier) -> Estimate:
        geometry = problem.predictor.map
        smaller = None
        found = None
        # A map can mimic a further term, so that term's best without a map is always a start.
        steps = geometry.dimensions
        if not design.options.nested:
            steps = min(steps, _has_further_parameters(problem))
        for dimensions in range(0 if problem.predictor.convex or geometry.fixes_points else steps):
            step = problem.with_dimensions(dimensions)
            found = step_up(step, _start(smaller, step))
            # A fit that is no maximum of any likelihood does not replace one that is.
            if not (
                found.estimator.name == "penalized" and smaller and not smaller.estimator.penalty
            ):
                smaller = found
            if found.status is Status.TIME_LIMIT:
                break
        starts = _start(smaller, problem)
        if others := [*given, *known, *part_by_part(design, problem, monitor)]:
            whole = fitted(problem, starts + others)
        else:
            whole = step_up(problem, starts)
        return replace(whole, smaller=found) if design.options.nested else whole

    if design.problem.likelihood.estimated:
        return with_tuned_likelihood(search, design.problem, design.options, monitor)
    return search(design.problem)


def _kind_of(design: Design) -> tuple[Any, ...]:
    """A family may translate one table in another way when it is given dimensions."""
    model = design.task.model.model_dump_json(exclude={"dimensions"})
    further = tuple(type(seat.term) for seat in design.problem.predictor.further)
    return model, further, design.transposed, design.cells.shape, len(design.cells.counts)


def _has_further_parameters(problem: Problem) -> bool:
    return any(seat.term.blocks for seat in problem.predictor.further)


def _start(smaller: Estimate | None, problem: Problem) -> list[Earlier]:
    if smaller is None:
        return []
    # With no time left to fill the new axes, noise on them would only make the fit worse.
    fill = 0.0 if smaller.status is Status.TIME_LIMIT else np.nan
    points = problem.predictor.carried(smaller.kernel.predictor, smaller.as_start.points, fill)
    return [Earlier(points, np.inf if smaller.estimator.penalty else smaller.run.half_deviance)]
