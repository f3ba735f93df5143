"""Goodman's cycles, which bring a plain map's starts near their basins."""

import numpy as np
import pytest

from egm_core import Model, Options, Table
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.design import prepare
from egm_core.solver.newton import cycles
from egm_core.solver.runs import Run

EXACT = 50 * np.exp(np.outer(np.linspace(-1, 1, 6), np.linspace(-0.8, 0.8, 5)))


@pytest.fixture
def kernel():
    task = Model(dimensions=1).translate(Table.from_counts(EXACT)).task
    return DenseKernel(prepare(task, Options()).problem)


def test_random_starts_come_near_a_map_that_fits_exactly(kernel):
    thetas = np.random.default_rng(0).normal(0, 0.5, (6, kernel.layout.size))
    runs = list(map(Run, thetas))
    cycles.advance(kernel, runs, 1e-3)
    reached = kernel.evaluate(np.array([run.theta for run in runs]), Stage(0.0))
    assert reached.half_deviance.max() < 0.01


@pytest.mark.parametrize("n_sound", [0, 1])
def test_a_start_that_overflows_stays_where_it_was(kernel, n_sound):
    wild = Run(np.full(kernel.layout.size, 1e3))
    sound = [Run(np.full(kernel.layout.size, 0.1))] * n_sound
    with np.errstate(all="ignore"):
        cycles.advance(kernel, [wild, *sound], 0.1)
    assert (wild.theta == 1e3).all()


def test_starts_meet_only_in_one_basin():
    """Two axes of nearly one strength, of which a map can have either."""
    first, second = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
    counts = 100 * np.exp(0.5 * np.outer(first, first) + 0.48 * np.outer(second, second))
    task = Model(dimensions=1).translate(Table.from_counts(counts)).task
    kernel = DenseKernel(prepare(task, Options()).problem)
    points = kernel.predictor.blank(3)
    points.rows[:, 1] = points.columns[:, 1] = 0.7 * first, -0.5 * first, 0.7 * second
    runs = list(map(Run, kernel.layout.pack(points)))
    assert cycles.advance(kernel, runs, 1e-3) == [runs[1]]
