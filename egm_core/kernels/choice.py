"""Choose the way of minimising from the sizes alone."""

from typing import Any

from egm_core.kernels.dense import kernel as dense
from egm_core.kernels.swept import kernel as swept
from egm_core.model.cells import Cells
from egm_core.model.layout import Layout
from egm_core.runtime.monitor import Budget
from egm_core.solver.method import Method
from egm_core.solver.newton.method import Newton
from egm_core.solver.quasi_newton.method import QuasiNewton

# Newton needs far fewer steps than a sweep does, and judges an escape more surely.
_SWEEPS_FOR_A_NEWTON_STEP = 15
_CHEAP_STEP = 10_000
_MOST_SECOND_DERIVATIVES = 3_000_000


def fits_densely(layout: Layout, cells: Cells) -> bool:
    affordable = max(_CHEAP_STEP, _SWEEPS_FOR_A_NEWTON_STEP * swept.step_work(layout, cells))
    small = dense.second_derivatives(layout) <= _MOST_SECOND_DERIVATIVES
    return small and dense.step_work(layout, 1) <= affordable


def step_work(layout: Layout, cells: Cells) -> float:
    return (
        dense.step_work(layout, 1)
        if fits_densely(layout, cells)
        else swept.step_work(layout, cells)
    )


def method_for(layout: Layout, cells: Cells, budget: Budget) -> Method[Any]:
    if fits_densely(layout, cells):
        return Newton(dense.DenseProblem(layout, cells), budget)
    return QuasiNewton(swept.SweptProblem(layout, cells, budget), budget)
