"""Errors whose unit is one contest, choice or answer, against logistic regressions by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from egm_core import fit, from_choices, from_contests
from tests import tables

PAIRS = [("a", "b"), ("b", "a"), ("a", "c"), ("c", "b")]
SEASON = [
    (*pair, share)
    for pair, times in zip(PAIRS, [(4, 2, 1), (3, 0, 2), (2, 3, 2), (2, 1, 3)], strict=True)
    for share in np.repeat([1, 0.5, 0], times)
]


def logistic(x, y):
    """The estimates, and HC0's covariance."""
    b = np.zeros(x.shape[1])
    for _ in range(10):
        p = expit(x @ b)
        bread = np.linalg.pinv(x.T * p * (1 - p) @ x, rtol=1e-10)
        b += bread @ x.T @ (y - p)
    return b, bread @ (x.T * (y - p) ** 2 @ x) @ bread


def design(order):
    x = [[(k == a) - (k == b) for k in "abc"] + [1] * order for a, b, _ in SEASON]
    return np.array(x, dtype=float), np.array([line[2] for line in SEASON])


def errors(table, kind, **settings):
    found = fit(table, family="bradley_terry", standard_errors=kind, **settings)
    return found.standard_errors.details


@pytest.mark.parametrize("order", [False, True])
def test_the_sandwich_takes_each_contest_as_an_observation(order):
    found = errors(from_contests(SEASON), "robust", order_effect=order)
    wanted = np.diag(logistic(*design(order))[1]) ** 0.5
    assert_allclose(found["abilities"] + [found.get("order_effect")] * order, wanted, rtol=1e-4)


@pytest.mark.parametrize("order", [False, True])
def test_the_jackknife_leaves_out_ties_too(order):
    (x, y), n = design(order), len(SEASON)
    each = [logistic(np.delete(x, k, 0), np.delete(y, k))[0][:3] for k in range(n)]
    found = errors(from_contests(SEASON), "jackknife", order_effect=order)
    assert_allclose(found["abilities"], np.std(each, axis=0) * (n - 1) ** 0.5, rtol=1e-4)


def test_saturated_contests_and_choices_have_the_errors_of_log_odds():
    games = from_contests([("a", "b", share) for share in np.repeat([1, 0.5, 0], [12, 6, 3])])
    found = errors(games, "robust", ties="davidson")
    assert_allclose(found["abilities"], (1 / 12 + 1 / 3) ** 0.5 / 2, rtol=1e-4)
    assert_allclose(found["tie_parameter"], (1 / 6 + (1 / 12 + 1 / 3) / 4) ** 0.5, rtol=1e-4)
    counts, centring = np.array([12, 6, 3]), np.eye(3) - 1 / 3
    choices = from_choices([(item, "abc", n) for item, n in zip("abc", counts, strict=True)])
    wanted = (centring**2 @ (1 / counts)) ** 0.5
    assert_allclose(errors(choices, "robust")["abilities"], wanted, rtol=1e-4)


def test_the_sandwich_takes_each_answer_as_an_observation():
    random = np.random.default_rng(0)
    y = (random.random((40, 5)) < softmax(random.normal(size=(40, 5, 2)), axis=2)[..., 0]) * 1
    y = y[np.ptp(y, axis=1) > 0]
    settings = {"family": "rasch", "method": "joint", "bias_correction": False}
    found = fit(pd.DataFrame(y, columns=list("vwxyz")), standard_errors="robust", **settings)
    i, j = np.indices(y.shape).reshape(2, -1)
    covariance = logistic(np.hstack([np.eye(5)[j], np.eye(len(y))[i]]), y.ravel())[1][:5, :5]
    centring = np.eye(5) - 1 / 5
    wanted = np.diag(centring @ covariance @ centring) ** 0.5
    assert_allclose(found.standard_errors.details["difficulties"], wanted, rtol=1e-3)


def test_davidson_with_no_ties_says_so():
    found = fit(tables.TABLES / "baseball_games.csv", family="bradley_terry", ties="davidson")
    assert found.notes[0].message.startswith("An outcome")
