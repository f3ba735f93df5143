"""Choose the estimator: maximum likelihood where a maximum exists, else a penalised fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.model import Options
from egm_core.result import StartOutcome, Status
from egm_core.solver.budget import Budget
from egm_core.solver.continuation import FINAL_SMOOTHING
from egm_core.solver.newton import Run
from egm_core.solver.problem import Problem, Stage
from egm_core.solver.search import Search
from egm_core.structure import Points, Structure


class Escape(NamedTuple):
    """Where the best start was when it was seen to run off."""

    deviance: float
    points: Points


@dataclass(frozen=True)
class Estimate:
    points: Points  # Of the simplest equivalent structure, with a leading axis of one.
    penalty: float
    status: Status
    gradient_norm: float
    trace: list[tuple[float, float]]  # Half deviance and seconds.
    starts: list[StartOutcome]
    escape: Escape | None


def estimate(
    structure: Structure,
    counts: Floats,
    observed: Mask,
    offsets: Floats,
    options: Options,
    budget: Budget,
    *,
    effects_escape: bool,
) -> Estimate:
    """`effects_escape`: the effects alone can run off, so a penalty has to hold them too."""
    if not structure.tied and counts.shape[0] < counts.shape[1]:
        # The solver eliminates the rows, which should be the longer side.
        flipped = structure.transposed(), counts.T, observed.T, offsets.T
        found = estimate(*flipped, options, budget, effects_escape=effects_escape)
        escape = found.escape and Escape(found.escape.deviance, found.escape.points.transposed())
        return replace(found, points=found.points.transposed(), escape=escape)

    explicit = options.penalty != "auto" and options.penalty > 0
    penalised_effects = effects_escape or (explicit and structure.dimensions == 0)
    problem = Problem(structure, counts, observed, offsets, penalised_effects=penalised_effects)
    # Trial steps overflow as a matter of course; they are rejected by their objective.
    with np.errstate(all="ignore"):
        if options.penalty != "auto":
            return _report(_searched(problem, options.penalty, options, budget))
        if effects_escape:
            return _report(_searched(problem, _fallback_penalty(problem), options, budget))
        return _finite_or_penalised(problem, options, budget)


def _fallback_penalty(problem: Problem) -> float:
    """A standard normal prior. On proportions it would flatten the map, so it shrinks with them."""
    return min(1.0, problem.unit)


def _finite_or_penalised(problem: Problem, options: Options, budget: Budget) -> Estimate:
    plain = _searched(problem, 0.0, options, budget)
    lowest, finite = plain.best(), plain.best(bounded=True)
    assert lowest is not None
    if lowest.status is not Status.UNBOUNDED or budget.timed_out:
        return _report(plain, finite)

    penalised = _searched(problem, _fallback_penalty(problem), options, budget)
    shrunk = penalised.best()
    assert shrunk is not None
    if finite is None or shrunk.half_deviance < finite.half_deviance:
        # Its basin is better than any finite one so far, and may yet hold a maximum.
        plain.add([], [Run(shrunk.theta)])
        finite = plain.best(bounded=True)
    if finite is None or shrunk.half_deviance < finite.half_deviance or budget.timed_out:
        return replace(_report(penalised), escape=_escape(problem, lowest))
    return _report(plain, finite)


def _escape(problem: Problem, run: Run | None) -> Escape | None:
    if run is None or run.status is not Status.UNBOUNDED:
        return None
    points = problem.layout.expand(problem.balanced(run.theta[None]))
    return Escape(max(2 * run.half_deviance, 0), points)


def _searched(problem: Problem, penalty: float, options: Options, budget: Budget) -> Search:
    search = Search(problem, penalty, options, budget)
    search.run()
    return search


def _report(search: Search, run: Run | None = None) -> Estimate:
    problem, run = search.problem, run or search.best()
    assert run is not None
    assert run.status is not None
    starts = [
        StartOutcome(
            deviance=max(2 * basin.run.half_deviance, 0),
            iterations=start.iterations,
            status=basin.run.status or "abandoned",
        )
        for start, basin in search.starts
    ]
    return Estimate(
        problem.layout.expand(run.theta[None]),
        search.penalty,
        Status.TIME_LIMIT if search.timed_out else run.status,
        problem.gradient_norm(run.theta, Stage(search.penalty, FINAL_SMOOTHING)),
        run.trace,
        starts,
        _escape(problem, search.best()),
    )
