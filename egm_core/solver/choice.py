"""Each kernel has its way of minimising."""

from typing import Any

from egm_core.kernels.choice import kernel_for
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.swept.kernel import SweptKernel
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.solver.method import Method
from egm_core.solver.newton.method import Newton
from egm_core.solver.quasi_newton.method import QuasiNewton

_METHODS: dict[type, type[Method[Any]]] = {DenseKernel: Newton, SweptKernel: QuasiNewton}


def method_for(problem: Problem, monitor: Monitor, max_iterations: int) -> Method[Any]:
    kernel = kernel_for(problem, monitor)
    return _METHODS[type(kernel)](kernel, monitor, max_iterations)
