"""Choose a penalty: by held-out cells over its whole path, or if that is dear, by evidence."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.departures import largest_departure
from egm_core.runtime.company import together
from egm_core.schema.uncertainty import PenaltyPath
from egm_core.solver import folds
from egm_core.solver.choice import method_for
from egm_core.solver.method import Method
from egm_core.solver.runs import Effort, Run
from egm_core.solver.starts import Starts

_GRID = np.outer(10.0 ** np.arange(17), [1, 3]).ravel() / 10  # In light penalties.
_FOLDS = 10  # Fewer are fitted on larger tables, whose every fold holds many cells.
_STEPS_FOR_A_PATH = 6  # In starts: about so many penalties are tried.
_WORK_WANTED, _WORK_ALLOWED = 1e6, 4e6  # For all the folds, and for the only one.
_RISES = 2  # The path ends once so many penalties in a row have done worse than the best.
_EFFORT, _SMOOTHING = Effort(1e-4, 40), 0.03  # A fold's loss is far noisier than this leaves it.
_COLLAPSED = 0.05  # An axis as short as this is at a saddle, which a lower penalty would not leave.
_LEFT_UNEXPLAINED = 0.2  # Of the deviance with no map. Clumped species leave 0.4 or more.
_MOST_UPDATES, _SETTLED = 4, 1.3  # Of the evidence. A penalty matters only to about this factor.


def light(kernel: Kernel) -> float:
    """A standard normal prior. That would flatten a map of proportions, so it shrinks with them."""
    return min(1.0, kernel.unit)


def chosen(
    method: Method[Any], theta: Floats, seed: int
) -> tuple[float, str, Floats, PenaltyPath | None]:
    """The penalty, how it was chosen, a start for it, and its path.

    `theta` is the fit under a light one.
    """
    work = (
        _STEPS_FOR_A_PATH
        * min(method.steps_for_a_start, _EFFORT.steps)
        * method.kernel.step_work(1)
    )
    if method.predictor.convex or not method.predictor.map.present or work > _WORK_ALLOWED:
        penalty, theta = _by_evidence(method, Run(theta))
        return penalty, "chosen by empirical Bayes", theta, None
    whole = folds.spares_cells(method.kernel.problem) and not _explains_nearly_all(method, theta)
    count = int(np.clip(_WORK_WANTED // work, 1, _FOLDS))
    words = f"chosen by cross-validation on held-out {'cells' if whole else 'counts'}"
    losses = _by_path(method, count, seed, whole)
    path = PenaltyPath(penalties=list(losses), held_out_deviances=list(losses.values()))
    return min(losses, key=losses.__getitem__), words, theta, path


def _explains_nearly_all(method: Method[Any], theta: Floats) -> bool:
    """Then a cell's own noise is slight, and its counts can be split.

    Whole cells would mislead: along a gradient a row has two or three counts, and needs them all.
    """
    problem = method.kernel.problem
    if not problem.likelihood.splits(problem.cells.counts):
        return False
    plain = method.matched(Starts(method, 0).plain()[0])
    mapped, unmapped = (method.kernel.diagonal(own, _SMOOTHING)[0] for own in (theta, plain))
    return bool(mapped < _LEFT_UNEXPLAINED * unmapped)


def _by_path(method: Method[Any], count: int, seed: int, whole_cells: bool) -> dict[float, float]:
    """Down from the penalty that empties the map, with each fit starting from the last."""
    kernel, paths = method.kernel, []
    for fold in islice(folds.made(kernel.problem, _FOLDS, seed, whole_cells), count):
        trainer = method_for(fold.training, method.monitor, method.max_iterations)
        paths.append((fold, trainer, first := Starts(trainer, seed).spectral()[0], Run(first)))
    grid = _GRID * light(kernel)
    losses: dict[float, float] = {}
    for penalty in grid[
        : max(
            grid.searchsorted(largest_departure(kernel.cells)), grid.searchsorted(light(kernel)) + 1
        )
    ][::-1].tolist():
        for _, trainer, first, run in paths:
            x, y = trainer.predictor.coordinates(trainer.layout.view(run.theta[None]).at(0))
            if run.theta is first or np.hstack([x, y]).std(axis=1).min() < _COLLAPSED:
                run.theta = trainer.matched(first)
        stage = Stage(penalty, _SMOOTHING)
        together([partial(trainer.minimise, [run], stage, _EFFORT) for _, trainer, _, run in paths])
        losses[penalty] = sum(
            fold.loss(trainer.kernel, run.theta, method.monitor) for fold, trainer, _, run in paths
        )
        if min(losses, key=losses.__getitem__) not in list(losses)[-_RISES:] and max(
            losses.values()
        ) > min(losses.values()) * (1 + _EFFORT.tolerance):
            break
    return losses


def _by_evidence(method: Method[Any], run: Run) -> tuple[float, Floats]:
    """MacKay's update: the parameters that the data determine, over the sum of their squares.

    The light penalty counts as one parameter more. Counts that vary more than they should need a
    penalty that is stronger by the same factor.
    """
    kernel, penalty = method.kernel, light(method.kernel)
    ridge, cells = kernel.layout.ridge, kernel.cells
    for update in range(_MOST_UPDATES):
        if update:
            method.minimise([run], Stage(penalty, _SMOOTHING), _EFFORT)
        half_deviance, information = kernel.diagonal(run.theta, _SMOOTHING)
        spread = (
            2 * half_deviance / (cells.weight * cells.n_observed) if kernel.problem.can_clump else 1
        )
        determined = (information / (information + penalty * ridge))[ridge > 0].sum()
        before, squares = penalty, ridge @ run.theta**2 + 1
        penalty = float(f"{max(spread, light(kernel)) * (determined + 1) / squares:.2g}")
        if 1 / _SETTLED < penalty / before < _SETTLED:
            break
    return penalty, run.theta
