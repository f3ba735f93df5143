"""Every derivative against central differences, and the Newton step against a dense solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import Geometry
from egm_core.solver.linear import dense_hessian, newton_system
from egm_core.solver.problem import Problem, Stage
from egm_core.structure import Structure
from tests.tables import deviance, interaction

RESTRICTIONS = {
    "both effects": (True, True, True),
    "row effects": (False, True, False),
    "column effects": (True, False, True),
    "main effect": (True, False, False),
    "no effects": (False, False, False),
    "tied coordinates": (True, True, True, True),
    "tied effects": (True, True, True, False, True),
    "all tied": (True, True, True, True, True),
}


@pytest.fixture(params=RESTRICTIONS)
def restriction(request):
    return RESTRICTIONS[request.param]


def problem_at(geometry, restriction, scale):
    random = np.random.default_rng(1)
    observed = random.random((5, 5)) > 0.15
    counts = random.poisson(4, (5, 5)) * observed * 1.0
    offsets = random.normal(0, 0.3, (5, 5))
    problem = Problem(Structure(geometry, 2, *restriction), counts, observed, offsets)
    problem._profiled = None  # Differences need a function that leaves its argument alone.
    return problem, random.normal(0, scale, (1, problem.layout.size))


@pytest.mark.parametrize("geometry", Geometry)
def test_the_objective_is_half_the_deviance(geometry, restriction):
    problem, theta = problem_at(geometry, restriction, 0.7)
    points = problem.layout.expand(theta)
    logs = interaction(geometry, points.x[0].T, points.y[0].T) + problem.offsets
    rates = np.exp(logs + points.row_effects.T + points.column_effects)
    expected = deviance(np.where(problem.observed, problem.counts, np.nan), rates)
    assert 2 * problem.evaluate(theta, Stage(0.0)).half_deviance[0] == pytest.approx(expected)


@pytest.mark.parametrize("scale", [0.05, 0.5, 1.2])
@pytest.mark.parametrize("stage", [Stage(0.0, 1e-7), Stage(0.7, 0.3)])
@pytest.mark.parametrize("geometry", Geometry)
def test_gradient_and_hessian_are_exact(geometry, restriction, stage, scale):
    problem, theta = problem_at(geometry, restriction, scale)
    gradient, derivatives = problem.derivatives(problem.evaluate(theta, stage), stage)
    hessian = dense_hessian(problem.layout, derivatives)[0]
    hessian += np.diag(stage.penalty * problem.layout.ridge)

    step = 1e-5 * scale
    ahead, behind = (
        problem.evaluate(theta + sign * step * np.eye(theta.size), stage) for sign in (1, -1)
    )
    slopes = (ahead.objective - behind.objective) / (2 * step)
    assert_allclose(gradient[0], slopes, atol=1e-6 * np.abs(slopes).max())
    bends = (problem.derivatives(ahead, stage)[0] - problem.derivatives(behind, stage)[0]) / 2
    assert_allclose(hessian, bends / step, atol=1e-6 * np.abs(hessian).max())
    assert problem.gradient_norm(theta[0], stage) == pytest.approx(np.abs(gradient).max())


@pytest.mark.parametrize("geometry", Geometry)
def test_the_step_solves_the_damped_newton_equations(geometry, restriction):
    problem, theta = problem_at(geometry, restriction, 0.5)
    stage, layout = Stage(0.3, 0.3), problem.layout
    gradient, derivatives = problem.derivatives(problem.evaluate(theta, stage), stage)
    hessian, ridge = dense_hessian(layout, derivatives)[0], stage.penalty * layout.ridge
    system = newton_system(layout, derivatives, ridge, np.ones_like(theta), np.array([100.0]))
    expected = np.linalg.solve(hessian + np.diag(ridge + system.added[0]), gradient[0])
    assert_allclose(system.solve(gradient)[0], expected, atol=1e-10)
