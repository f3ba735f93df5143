"""Every term, with every likelihood, in every kernel, against central differences."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from egm_core import Model, Options, Table, from_layers
from egm_core.families.shared import layers
from egm_core.kernels.base import Stage
from egm_core.kernels.dense import linear
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.dense.linear import dense_hessian, newton_system
from egm_core.kernels.swept import cellwise, tiles, tiling
from egm_core.kernels.swept.kernel import SweptKernel
from egm_core.model.design import prepare
from egm_core.model.likelihoods import Likelihood
from egm_core.model.task import Task
from egm_core.model.terms import Term
from egm_core.model.terms.moving_strengths import MovingStrengths
from egm_core.model.terms.pattern import Pattern
from egm_core.model.terms.skew import Skew
from egm_core.model.terms.strengths import Pairings, Strengths
from egm_core.runtime.monitor import Monitor
from egm_core.solver.newton import relocation
from tests.tables import GEOMETRIES

N = 12
BLOCKS, BATCHES = list("aaaaaabbbbbb"), list("xy" * 6)
OFF = {"row_effects": False, "column_effects": False}
OFFSETS = np.random.default_rng(0).normal(0, 0.3, (N, N)).tolist()
# A new term needs a line here. A new likelihood or geometry needs nothing.
TERMS = {
    "both effects": {},
    "no map": {"dimensions": 0},
    "row effects": {"column_effects": False},
    "column effects": {"row_effects": False},
    "main effect": OFF,
    "no effects": OFF | {"main_effect": False},
    "tied coordinates": {"tied_coordinates": True},
    "tied effects": {"tied_effects": True},
    "all tied": {"tied_coordinates": True, "tied_effects": True},
    "column blocks": {"column_blocks": BLOCKS},
    "both blocks": {"column_blocks": BLOCKS, "row_blocks": BATCHES},
    "tied blocks": {"row_blocks": BATCHES, "tied_coordinates": True},
    "row covariates": {"covariates": "rows"},
    "column covariates": {"covariates": "columns", "row_blocks": BATCHES},
    "fixed": {
        "fixed_coordinates": {"rows": {"2": [0.5, None]}, "columns": {"1": [0.1, 0.2]}},
        "fixed_effects": {"rows": {"3": 0.4}, "columns": {"3": -0.2}},
    },
    "line offsets": {"offsets": {"rows": OFFSETS[0], "columns": OFFSETS[1]}},
    "cell offsets": {"offsets": {"cells": OFFSETS}, "row_blocks": BATCHES},
    "contests": {"dimensions": 0, "column_blocks": ["all"] * N, "covariates": "pairings"},
    "contests in time": {"dimensions": 0, "column_blocks": ["all"] * N, "covariates": "entries"},
    "cell covariates": {"covariates": "cells"},
    "cell covariates and blocks": {
        "covariates": "cells",
        "column_blocks": BLOCKS,
        "row_blocks": BATCHES,
    },
    "scaled layers": {"layers": "scaled"},
    "scaled tied layers": {"layers": "scaled", "tied_coordinates": True, "tied_effects": True},
    "separate layers": {"layers": "separate"},
    "unidiff": {"layers": "scaled", "dimensions": 0},
    "skew": {"skew": True, "tied_coordinates": True},
}
LIKELIHOODS = {kind.__name__: kind for kind in Likelihood.__subclasses__()}
KERNELS = "dense", "tiles", "bands", "list"
STAGE = Stage(0.7, 0.3)

every_model = pytest.mark.parametrize(
    ("geometry", "name"), [(geometry, name) for geometry in GEOMETRIES for name in TERMS]
)


def problem_with(geometry, name, likelihood="Poisson", *, as_list=False, gaps=0.1):
    random, settings, own = np.random.default_rng(1), dict(TERMS[name]), LIKELIHOODS[likelihood]()
    counts = np.minimum(random.poisson(2, (N, N)) * (random.random((N, N)) < 0.7), own.ceiling)
    counts[random.random((N, N)) < gaps] = np.nan
    table = Table.from_counts(counts)
    if as_list:
        i, j = np.nonzero(~np.isnan(counts))
        table = replace(table, row_index=i, column_index=j, values=counts[i, j], absent="missing")
    side = settings.pop("covariates", None)
    terms = (Skew.of_square,) if settings.get("skew") else ()
    if side == "pairings":
        design = sparse.csr_array(random.normal(size=(N, 4)))
        pairings = Pairings(*random.integers(4, size=(2, N)), design, random.normal(size=N), 0)
        terms = (partial(Strengths.build, pairings),)
    elif side == "entries":
        first, second = np.arange(N) % 4, (np.arange(N) + 1 + np.arange(N) // 4) % 4
        design = np.c_[np.eye(4)[first] - np.eye(4)[second], random.normal(size=N)]
        pairings = Pairings(first, second, sparse.csr_array(design), random.normal(size=N), 4)
        terms = (partial(MovingStrengths.build, pairings),)
    elif side == "cells":
        table = table.with_cell_covariates("uv", random.normal(3, [1, 20], (N * N, 2)))
    elif side:
        table = table.with_covariates(side, "uv", random.normal(size=(N, 2)))
    association = settings.pop("layers", None)
    model = Model(**{"geometry": geometry, "dimensions": 2} | settings)
    task = Task(table, model, terms=terms)
    if association:
        parts = counts[:6, :6], counts[6:, 6:], counts[:6, 6:]
        task = layers.task_for(from_layers(enumerate(parts)), model, association)
    if name == "unidiff":
        task = replace(task, terms=(partial(Pattern.build, scaled=association == "scaled"),))
    return prepare(replace(task, likelihood=own), Options()).problem


def somewhere(problem, scale=0.5):
    layout = problem.layout
    known, free = layout.pack(problem.predictor.blank()), layout.stiffness == 0
    return known + np.random.default_rng(2).normal(0, scale, known.shape) * free, free


def dense_kernel(problem):
    kernel = DenseKernel(problem)
    kernel._closed, kernel._followers = None, kernel.groups  # Differences move every parameter.
    return kernel


def differences(function, theta, free, step=1e-5):
    moves = step * np.eye(theta.size)[free]
    return (function(theta + moves) - function(theta - moves)) / (2 * step)


def test_every_kind_of_term_is_tried():
    def leaves(kind):
        children = kind.__subclasses__()
        return {leaf for child in children for leaf in leaves(child)} or {kind}

    problems = (problem_with(geometry, name) for geometry in GEOMETRIES for name in TERMS)
    assert {type(seat.term) for own in problems for seat in own.predictor.seats} >= leaves(Term)


@every_model
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_derivatives_are_those_of_the_objective(geometry, name, likelihood, kernel, monkeypatch):
    tiny = {"_TILE_CELLS": 1, "_LANES": 2, "_WIDEST_PANEL": 5, "_FEWEST_TILES": 1}
    for own, value in tiny.items():
        monkeypatch.setattr(tiling, own, value)
    monkeypatch.setattr(cellwise, "_CHUNK_CELLS", 1)
    if kernel == "bands":
        monkeypatch.setattr(tiles, "suits", lambda _: False)
    problem = problem_with(geometry, name, likelihood, as_list=kernel == "list")
    (theta, free), dense = somewhere(problem), dense_kernel(problem)
    at = dense.evaluate(theta, STAGE)
    slopes = differences(lambda moved: dense.evaluate(moved, STAGE).objective, theta, free)
    close = {"atol": 1e-6 * np.abs(slopes).max()}

    if kernel == "dense":
        gradient, hessian = dense.derivatives(at, STAGE)
        assert_allclose(gradient[0, free], slopes, **close)
        matrix = dense_hessian(problem.layout, hessian)[0] + np.diag(dense.ridge(STAGE))
        bends = differences(
            lambda moved: dense.derivatives(dense.evaluate(moved, STAGE), STAGE)[0], theta, free
        )
        assert_allclose(matrix[free][:, free], bends[:, free], atol=1e-6 * np.abs(matrix).max())
        return
    swept = SweptKernel(problem, Monitor(Options()))
    rough = swept.evaluate(theta[0], STAGE, single=True, curvature=True)
    assert rough.objective == pytest.approx(at.objective[0], rel=1e-4)
    assert_allclose(rough.gradient[free], slopes, atol=1e-4 * np.abs(slopes).max())
    for curvature in (False, True):
        found = swept.evaluate(theta[0], STAGE, curvature=curvature)
        assert found.objective == pytest.approx(at.objective[0], rel=1e-10)
        assert_allclose(found.gradient[free], slopes, **close)
    if problem.predictor.effects.profiled:
        points, live = problem.layout.expand(theta), problem.cells.totals > 0
        assert_allclose(swept.profiled_effects(points)[live], dense.profiled_effects(points)[live])
        return
    fisher = dense.derivatives(at, STAGE, expected=True)[1]
    for own, exact in zip(found.curvature, (fisher.rows[0], fisher.columns[0]), strict=True):
        bowls = np.einsum("kki->ki", own - exact)  # Only a kink adds one, and only on the diagonal.
        assert bowls.min() > -1e-9
        assert problem.predictor.kinked or bowls.max() < 1e-9
        assert_allclose(own - np.eye(len(own))[..., None] * bowls, exact, atol=1e-9)


@every_model
@pytest.mark.parametrize("scale", [0.05, 1.2])
def test_derivatives_hold_at_sharp_kinks_and_at_other_scales(geometry, name, scale):
    problem, stage = problem_with(geometry, name), Stage(0.0, 1e-7)
    (theta, free), dense = somewhere(problem, scale), dense_kernel(problem)
    gradient = dense.derivatives(dense.evaluate(theta, stage), stage)[0]
    slopes = differences(lambda at: dense.evaluate(at, stage).objective, theta, free, 1e-5 * scale)
    assert_allclose(gradient[0, free], slopes, atol=1e-6 * np.abs(slopes).max())
    assert dense.gradient_norm(theta[0], stage) == pytest.approx(np.abs(gradient).max())


@every_model
def test_the_terms_count_their_parameters_as_the_jacobian_does(geometry, name):
    problem = problem_with(geometry, name, gaps=0)
    (theta, free), kernel, cells = somewhere(problem), DenseKernel(problem), problem.cells

    def log_rates(thetas):
        return problem.predictor.log_rates(problem.layout.view(thetas), kernel.grid)

    jacobian = differences(log_rates, theta, free)
    if kernel.groups:  # The effects that are minimised out are parameters too.
        own = np.eye(cells.totals.size).reshape(-1, *cells.totals.shape)
        jacobian = np.vstack([jacobian, kernel.groups.spread(own)])
    rank = np.linalg.matrix_rank(jacobian[:, kernel.observed], tol=1e-6)
    assert sum(term.count(cells) for term in problem.solved().predictor.terms) == rank


@every_model
@pytest.mark.parametrize("eliminated", [False, True])
def test_the_step_solves_the_damped_newton_equations(geometry, name, eliminated, monkeypatch):
    monkeypatch.setattr(linear, "_MOST_WITHOUT_ELIMINATION", 0 if eliminated else np.inf)
    problem = problem_with(geometry, name)
    (theta, free), kernel, layout = somewhere(problem), dense_kernel(problem), problem.layout
    # With residuals a row's own block may be indefinite, and the step then departs from Newton's.
    gradient, hessian = kernel.derivatives(kernel.evaluate(theta, STAGE), STAGE, expected=True)
    matrix, ridge = dense_hessian(layout, hessian)[0], kernel.ridge(STAGE)
    system = newton_system(layout, hessian, ridge, np.ones_like(theta), np.array([100.0]))
    matrix += np.diag(ridge + system.added[0])
    expected = np.linalg.solve(matrix[free][:, free], gradient[0, free])
    assert_allclose(system.solve(gradient)[0, free], expected, atol=1e-10)


@every_model
def test_a_relocation_is_a_finite_start_that_keeps_what_is_fixed(geometry, name):
    problem = problem_with(geometry, name).solved()
    (theta, free), kernel = somewhere(problem), DenseKernel(problem)
    with np.errstate(all="ignore"):
        moved = relocation.relocated(kernel, theta[0], np.random.default_rng(0))
    assert np.isfinite(kernel.evaluate(moved[None].copy(), Stage(1, 0.1)).objective).all()
    assert_allclose(moved[~free], theta[0, ~free])
    stays = problem.predictor.map.one_basin or name.startswith("scaled")  # Shared points do.
    assert (moved != theta[0]).any() != stays
