"""Many small minimisations at once, against minima that are known in closed form."""

import numpy as np
from numpy.testing import assert_allclose

from egm_core.solver import separately


def minimise(function, starts):
    """`function(rows, x)` gives the loss, the slope and the curvature in one dimension."""

    def losses_of(rows):
        def losses(points):
            loss, slope, curvature = function(rows, points[:, 0])
            derivatives = separately.Derivatives(slope[:, None], curvature[:, None, None])
            return separately.Local(loss, 1 + np.abs(loss), lambda: derivatives)

        return losses

    points, moving = separately.minimise(losses_of, np.array(starts, dtype=float)[:, None])
    return points[:, 0], moving


def test_each_row_reaches_its_own_minimum_however_far_that_is():
    counts = np.array([1, 1e-6, 3, 1e9])

    def poisson(rows, x):
        return np.exp(x) - counts[rows] * x, np.exp(x) - counts[rows], np.exp(x)

    points, moving = minimise(poisson, np.zeros(4))
    assert_allclose(points, np.log(counts), atol=1e-9)
    assert not moving.any()


def test_a_step_across_a_valley_to_the_same_height_is_not_taken_for_a_plain():
    def hyperbola(rows, x):
        root = np.sqrt(1 + x * x)
        return root, x / root, root**-3

    points, _ = minimise(hyperbola, [1, -1, 7.5])  # Newton's step leads from x to -x^3.
    assert_allclose(points, 0, atol=1e-9)


def test_a_row_beside_a_maximum_goes_downhill():
    points, _ = minimise(lambda rows, x: (np.cos(x), -np.sin(x), -np.cos(x)), [0.1, -0.1])
    assert_allclose(points, [np.pi, -np.pi])


def test_a_row_with_no_minimum_is_said_to_be_moving_still():
    def parabola_and_root(rows, x):
        bowl = (x - 3) ** 2, 2 * (x - 3), np.full(len(x), 2)
        return np.where(rows == 0, bowl, (-np.sqrt(x), -(x**-0.5) / 2, x**-1.5 / 4))

    points, moving = minimise(parabola_and_root, [1, 1])
    assert_allclose(points[0], 3)
    assert moving.tolist() == [False, True]
