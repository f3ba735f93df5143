"""Take the Newton steps of several tables as one batch, if their fits keep each other company."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import pieces
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.dense.linear import eliminates
from egm_core.kernels.dense.stack import Stack, kind_of
from egm_core.runtime import company
from egm_core.runtime.monitor import Monitor
from egm_core.schema.options import Options
from egm_core.solver.newton import steps
from egm_core.solver.runs import Effort, Run

_OPTIONS = Options()


class _Errand(NamedTuple):
    kernel: DenseKernel
    runs: list[Run]
    stage: Stage
    effort: Effort
    max_iterations: int


def minimise(
    kernel: DenseKernel,
    runs: list[Run],
    stage: Stage,
    effort: Effort,
    monitor: Monitor,
    max_iterations: int,
) -> None:
    """Each run takes the steps that it would take alone, but for rounding."""
    if company.has_company() and 2 * len(runs) <= kernel.batch_size and not stage.squeeze:
        way = eliminates(kernel.layout, 1)
        kind = kind_of(kernel), bool(stage.penalty), stage.smoothing, effort, max_iterations
        errand = _Errand(kernel, runs, stage, effort, max_iterations)
        before = [run.iterations for run in runs]
        if way == eliminates(kernel.layout, len(runs)) and company.shared(_do, kind, errand):
            _account(kernel, runs, before, monitor)
            return
    steps.minimise(kernel, runs, stage, effort, monitor, max_iterations)


def _do(errands: list[_Errand]) -> None:
    kernel, _, stage, effort, max_iterations = errands[0]
    size = kernel.batch_size // max(len(errand.runs) for errand in errands)
    for part in pieces(0, len(errands), size):
        kernels, batches, stages, *_ = zip(*errands[part], strict=True)
        stack = Stack(kernels, list(map(len, batches)), np.array([own.penalty for own in stages]))
        runs = [run for batch in batches for run in batch]
        each = [own for own, batch in zip(stages, batches, strict=True) for _ in batch]
        unit = stage._replace(penalty=float(bool(stage.penalty)))
        with np.errstate(all="ignore"):
            steps.minimise(stack, runs, unit, effort, Monitor(_OPTIONS), max_iterations, each)


def _account(kernel: DenseKernel, runs: list[Run], before: list[int], monitor: Monitor) -> None:
    taken, seconds = [], monitor.seconds
    for run, count in zip(runs, before, strict=True):
        run.trace[count:] = [(half, seconds) for half, _ in run.trace[count:]]
        taken.append(run.iterations - count)
    work = kernel.step_work(sum(taken)) + (max(taken) - 1) * kernel.step_work(0)
    monitor.spend(sum(taken), work, min(run.reported_deviance for run in runs))
