"""Choose the estimator: maximum likelihood where a maximum exists, else a penalised fit."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING, Problem, Run, Stage
from egm_core.kernels.choice import method_for
from egm_core.model.cells import Cells
from egm_core.model.layout import Layout
from egm_core.model.structure import Points, Structure
from egm_core.runtime.monitor import Budget
from egm_core.schema.options import Options
from egm_core.schema.progress import StartOutcome, Status
from egm_core.solver.held_out import held_out
from egm_core.solver.method import Method
from egm_core.solver.quasi_newton.method import QuasiNewton
from egm_core.solver.search import Search

# The first is a standard normal prior. Held-out deviance chooses, where that takes seconds.
_FALLBACKS = np.array([1.0, 0.3, 0.1])
_FOLDS = 5
_CHOICE_WORK = 2e6


class Earlier(NamedTuple):
    """Another fit to start from. Its points are NaN where it has nothing to say."""

    points: Points
    # If it is this model's maximum in fewer dimensions: its deviance, which this fit must match.
    ceiling: float | None = None


class Escape(NamedTuple):
    """Where the best start was when it was seen to run off."""

    deviance: float
    radii: Floats


@dataclass(frozen=True)
class Estimate:
    method: Method[Any]
    theta: Floats
    penalty: float
    status: Status
    gradient_norm: float
    trace: list[tuple[float, float]]  # Half deviance and seconds.
    starts: list[StartOutcome]
    escape: Escape | None

    @property
    def problem(self) -> Problem:
        problem: Problem = self.method.problem
        return problem


def layout_for(structure: Structure, options: Options, *, effects_escape: bool) -> Layout:
    """`effects_escape`: the effects alone can run off, so a penalty has to hold them too."""
    explicit = options.penalty != "auto" and options.penalty > 0
    return Layout(
        structure, penalised_effects=effects_escape or (explicit and not structure.dimensions)
    )


def estimate(
    layout: Layout, cells: Cells, options: Options, budget: Budget, earlier: Earlier | None = None
) -> Estimate:
    method = method_for(layout, cells, budget)
    # Trial steps overflow as a matter of course; they are rejected by their objective.
    with np.errstate(all="ignore"):
        first = None if earlier is None else method.problem.resumed(earlier.points)
        if options.penalty == "auto" and layout.penalised_effects:
            return _report(_penalised(method, options, first))
        plain = Search(
            method, 0.0 if options.penalty == "auto" else options.penalty, options, first
        ).run()
        lowest, ceiling = plain.best(), np.inf
        assert lowest is not None
        if earlier and earlier.ceiling is not None and not plain.penalty:
            ceiling = earlier.ceiling / 2 * (1 + 1e-9) + 1e-9 * method.problem.unit
            if lowest.half_deviance > ceiling and layout.structure.dimensions:
                plain.keep(layout.pack(Points(*map(np.nan_to_num, earlier.points)))[0])
                lowest = plain.best() or lowest
        if options.penalty != "auto" or lowest.status is not Status.UNBOUNDED:
            return _report(plain)
        if budget.timed_out:
            return _report(plain, plain.best(bounded=True))
        # Finding a large table's basin is most of the work.
        first = plain.origin(lowest) if isinstance(method, QuasiNewton) else first
        return _finite_or_penalised(plain, _penalised(method, options, first), ceiling)


def _penalised(method: Method[Any], options: Options, first: Floats | None) -> Search:
    # On proportions a standard normal prior would flatten the map, so it shrinks with them.
    penalties = (_FALLBACKS * min(1.0, method.problem.unit)).tolist()
    if 20 * _FOLDS * len(penalties) * method.problem.step_work(1) > _CHOICE_WORK:
        return Search(method, penalties[0], options, first).run()
    pilot = Search(method, penalties[0], options.model_copy(update={"starts": 1}), first).run()
    deviances = held_out(method, pilot.basins[0].run.theta, penalties, _FOLDS, options.seed)
    if pilot.timed_out:
        return pilot
    chosen = Search(method, penalties[deviances.sum(axis=1).argmin()], options, first).run()
    return pilot if _stopped_short_of(chosen, pilot.best()) else chosen


def _stopped_short_of(search: Search, earlier: Run | None) -> bool:
    """Whether time ran out while an earlier search's point was still better, by its own measure."""
    if not (search.timed_out and earlier and (own := search.best())):
        return False
    penalty = float(search.problem.penalty(earlier.theta, Stage(search.penalty)))
    return earlier.half_deviance + penalty < own.objective


def _finite_or_penalised(plain: Search, penalised: Search, ceiling: float) -> Estimate:
    lowest, shrunk = plain.best(), penalised.best()
    assert shrunk is not None
    if _stopped_short_of(penalised, so_far := plain.best(bounded=True) or lowest):
        return _report(plain, so_far)

    def finite() -> Run | None:
        run = plain.best(bounded=True)
        return run if run and run.half_deviance <= min(shrunk.half_deviance, ceiling) else None

    if not (finite() or isinstance(plain.method, QuasiNewton)):
        # Its basin is better than any finite one so far, and may yet hold a maximum.
        plain.add([], [Run(shrunk.theta)])
    if finite() and not plain.timed_out:
        return _report(plain, finite())
    return replace(_report(penalised), escape=_escape(plain.problem, lowest))


def _escape(problem: Problem, run: Run | None) -> Escape | None:
    if run is None or run.status is not Status.UNBOUNDED:
        return None
    return Escape(max(2 * run.half_deviance, 0), problem.radii(run.theta))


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
    norm = run.gradient_norm
    if norm is None:
        norm = problem.gradient_norm(run.theta, Stage(search.penalty, FINAL_SMOOTHING))
    return Estimate(
        search.method,
        run.theta,
        search.penalty,
        Status.TIME_LIMIT if search.timed_out else run.status,
        norm,
        run.trace,
        starts,
        _escape(problem, search.best()),
    )
