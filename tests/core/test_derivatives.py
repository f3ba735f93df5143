"""Every derivative against central differences, and the Newton step against a dense solve."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import Host, Model, Options, Table
from egm_core.kernels.base import Stage
from egm_core.kernels.dense import linear
from egm_core.kernels.dense.kernel import DenseProblem
from egm_core.kernels.dense.linear import dense_hessian, newton_system
from egm_core.kernels.swept import listed, tiling
from egm_core.kernels.swept.kernel import SweptProblem
from egm_core.model.design import prepare
from egm_core.model.layout import Layout
from egm_core.model.task import Task
from egm_core.runtime.monitor import Budget
from egm_core.solver.newton import relocation
from tests.tables import GEOMETRIES

N = 7
OFF = {"row_effects": False, "column_effects": False}
RESTRICTIONS = {
    "both effects": {},
    "row effects": {"column_effects": False},
    "column effects": {"row_effects": False},
    "main effect": OFF,
    "no effects": OFF | {"main_effect": False},
    "tied coordinates": {"tied_coordinates": True},
    "tied effects": {"tied_effects": True},
    "all tied": {"tied_coordinates": True, "tied_effects": True},
    "column blocks": {"column_blocks": list("aaabbbb")},
    "both blocks": {"column_blocks": list("aaabbbb"), "row_blocks": list("xyxyxyx")},
    "tied blocks": {"row_blocks": list("xyxyxyx"), "tied_coordinates": True},
    "row covariates": {"covariates": "rows"},
    "column covariates": {"covariates": "columns", "row_blocks": list("xyxyxyx")},
    "fixed": {
        "fixed_coordinates": {"rows": {"2": [0.5, None]}, "columns": {"1": [0.1, 0.2]}},
        "fixed_effects": {"rows": {"3": 0.4}, "columns": {"3": -0.2}},
    },
    "binary": {"tied_coordinates": True, "binary": True},
}

pytestmark = [
    pytest.mark.parametrize("geometry", GEOMETRIES),
    pytest.mark.parametrize("name", RESTRICTIONS),
]


def problem_at(geometry, name, scale, *, as_list=False):
    random, settings = np.random.default_rng(1), dict(RESTRICTIONS[name])
    binary = settings.pop("binary", False)
    counts = random.poisson(0.7 if binary else 2, (N, N)).clip(0, 1 if binary else None) * 1.0
    counts[random.random((N, N)) < 0.1] = np.nan
    table = Table.from_counts(counts)
    if as_list:
        i, j = np.nonzero(~np.isnan(counts))
        table = replace(table, row_index=i, column_index=j, values=counts[i, j], absent="missing")
    if side := settings.pop("covariates", None):
        table = table.with_covariates(side, "uv", random.normal(size=(N, 2)))
    offsets = {"cells": random.normal(0, 0.3, (N, N)).tolist(), "rows": random.random(N).tolist()}
    model = Model(geometry=geometry, dimensions=2, offsets=offsets, **settings)
    design = prepare(Task(table, model, binary=binary, symmetric=binary), Options())
    problem = DenseProblem(Layout(design.structure), design.cells)
    problem._closed = None  # Differences need a function that leaves its argument alone.
    free = problem.layout.stiffness == 0
    known = problem.layout.pack(design.structure.blank())
    return problem, known + random.normal(0, scale, known.shape) * free, free


@pytest.mark.parametrize("scale", [0.05, 0.5, 1.2])
@pytest.mark.parametrize("stage", [Stage(0.0, 1e-7), Stage(0.7, 0.3)])
def test_gradient_and_hessian_are_exact(geometry, name, stage, scale):
    problem, theta, free = problem_at(geometry, name, scale)
    gradient, derivatives = problem.derivatives(problem.evaluate(theta, stage), stage)
    hessian = dense_hessian(problem.layout, derivatives)[0] + np.diag(
        stage.penalty * problem.layout.ridge
    )

    step = 1e-5 * scale
    moves = step * np.eye(theta.size)[free]
    ahead, behind = (problem.evaluate(theta + sign * moves, stage) for sign in (1, -1))
    slopes = (ahead.objective - behind.objective) / (2 * step)
    assert_allclose(gradient[0, free], slopes, atol=1e-6 * np.abs(slopes).max())
    bends = (problem.derivatives(ahead, stage)[0] - problem.derivatives(behind, stage)[0]) / 2
    assert_allclose(
        hessian[free][:, free], bends[:, free] / step, atol=1e-6 * np.abs(hessian).max()
    )
    assert problem.gradient_norm(theta[0], stage) == pytest.approx(np.abs(gradient).max())


@pytest.mark.parametrize("eliminated", [False, True])
def test_the_step_solves_the_damped_newton_equations(geometry, name, eliminated, monkeypatch):
    monkeypatch.setattr(linear, "_MOST_WITHOUT_ELIMINATION", 0 if eliminated else np.inf)
    problem, theta, free = problem_at(geometry, name, 0.5)
    stage, layout = Stage(0.3, 0.3), problem.layout
    at = problem.evaluate(theta, stage)
    # With residuals a row's own block may be indefinite, and the step then departs from Newton's.
    gradient, derivatives = problem.derivatives(at._replace(residuals=0 * at.residuals), stage)
    hessian, ridge = dense_hessian(layout, derivatives)[0], stage.penalty * layout.ridge
    system = newton_system(layout, derivatives, ridge, np.ones_like(theta), np.array([100.0]))
    matrix = hessian + np.diag(ridge + system.added[0])
    expected = np.linalg.solve(matrix[free][:, free], gradient[0, free])
    assert_allclose(system.solve(gradient)[0, free], expected, atol=1e-10)


@pytest.mark.parametrize("as_list", [False, True])
def test_a_sweep_gives_what_the_dense_arrays_do(geometry, name, as_list, monkeypatch):
    monkeypatch.setattr(tiling, "_TILE_CELLS", 1)
    monkeypatch.setattr(tiling, "_LANES", 2)
    monkeypatch.setattr(tiling, "_WIDEST_PANEL", 3)
    monkeypatch.setattr(tiling, "_FEWEST_TILES", 1)
    monkeypatch.setattr(listed, "_CHUNK_CELLS", 1)
    dense, theta, _ = problem_at(geometry, name, 0.5, as_list=as_list)
    swept, stage = (
        SweptProblem(dense.layout, dense.cells, Budget(Options(), Host())),
        Stage(0.7, 0.3),
    )
    at = dense.evaluate(theta, stage)
    for single, tolerance in ((True, 1e-3), (False, 1e-10)):
        found = swept.evaluate(theta[0], stage, single=single, curvature=True)
        assert found.objective == pytest.approx(at.objective[0], rel=tolerance)
        assert_allclose(found.gradient, dense.derivatives(at, stage)[0][0], atol=10 * tolerance)
    if dense.layout.profiled:
        points, live = dense.layout.expand(theta), dense.cells.totals > 0
        assert_allclose(
            swept.profiled_effects(points)[live], dense.profiled_effects(points)[live], atol=1e-6
        )
    elif geometry != "distance":  # There it adds the kinks' curvature.
        fisher = dense.interaction.derivatives(
            dense.layout.expand(theta), at.variances, 0 * at.variances, 0.3
        )
        assert_allclose(found.curvature.rows, fisher.rows[0], atol=1e-9)
        assert_allclose(found.curvature.columns, fisher.columns[0], atol=1e-9)


def test_a_relocation_is_a_finite_start_that_keeps_what_is_fixed(geometry, name):
    problem, theta, free = problem_at(geometry, name, 0.5)
    with np.errstate(all="ignore"):
        moved = relocation.relocated(problem, theta[0], np.random.default_rng(0))
    assert np.isfinite(problem.evaluate(moved[None].copy(), Stage(1, 0.1)).objective).all()
    assert_allclose(moved[~free], theta[0, ~free])
    assert (moved != theta[0]).any() == (geometry != "inner_product")
