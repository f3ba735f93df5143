"""Choose the kernel from the sizes alone."""

from egm_core.kernels.base import Kernel
from egm_core.kernels.dense import kernel as dense
from egm_core.kernels.swept import kernel as swept
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor

# Newton needs far fewer steps than a sweep does, and judges an escape more surely.
_SWEEPS_FOR_A_NEWTON_STEP = 15
_CHEAP_STEP = 10_000  # A fit of such steps takes about a second, and is worth its sureness.
_SHARE_IF_PLAIN = 0.3  # Of both of those. On a plain inner product, L-BFGS needs few steps.
_MOST_SECOND_DERIVATIVES = 3_000_000  # With their working copies, about 100 MB.


def fits_densely(problem: Problem) -> bool:
    affordable = max(_CHEAP_STEP, _SWEEPS_FOR_A_NEWTON_STEP * swept.step_work(problem))
    if problem.is_plain_map:
        affordable *= _SHARE_IF_PLAIN
    small = dense.second_derivatives(problem.layout) <= _MOST_SECOND_DERIVATIVES
    return small and dense.step_work(problem.layout, 1) <= affordable


def step_work(problem: Problem, starts: int) -> float:
    """Of a step that so many take together."""
    if fits_densely(problem):
        return dense.step_work(problem.layout, starts)
    return starts * swept.step_work(problem)


def kernel_for(problem: Problem, monitor: Monitor) -> Kernel:
    if fits_densely(problem):
        return dense.DenseKernel(problem)
    return swept.SweptKernel(problem, monitor)
