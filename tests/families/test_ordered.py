"""Ordered answers: loadings and their rotation, on a known truth and on a real inventory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import egm_core
from egm_core import EgmError, from_records
from egm_core.families.categorical.rotation import rotation_for
from tests.tables import TABLES

ORDERED = {"family": "categorical", "ordered": True}
TRUTH = np.array([[1.6, 0], [1.2, 0], [-1.0, 0], [1.4, 0], [0, 1.1], [0, 0.9], [0, 1.0], [0, -0.7]])
# Harman's eight physical variables, as two unrotated factors.
HARMAN = np.array(
    [830, 818, 777, 798, 786, 672, 594, 647, -396, -469, -470, -401, 500, 458, 444, 333]
)
HARMAN = HARMAN.reshape(2, 8).T / 1000


def answers(seed, n):
    random = np.random.default_rng(seed)
    traits = random.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], n)
    logs = (traits @ TRUTH.T)[..., None] * np.arange(4) + [0, 0.7, 0.7, 0]
    return (logs + random.gumbel(size=logs.shape)).argmax(axis=2)


def test_the_loadings_and_their_errors_are_true():
    misses = []
    for seed in range(6):
        fit = egm_core.fit(answers(seed, 1000), **ORDERED, standard_errors="asymptotic")
        errors = fit.standard_errors
        misses += list(((fit.details.loadings - TRUTH) / errors.details["loadings"]).ravel())
        misses.append((fit.law.covariance[0][1] - 0.4) / errors.law.covariance[0][1])
        assert (fit.penalty, fit.model.rotation, fit.parameters) == (0, "oblimin", 8 * 3 + 16 - 1)
        assert_allclose([*fit.law.mean, *np.diag(fit.law.covariance)], [0, 0, 1, 1], atol=1e-9)
    assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("rotation", ["varimax", "none"])
def test_a_rotation_changes_no_fitted_value(rotation):
    oblique, other = (
        egm_core.fit(answers(0, 400), **ORDERED, rotation=r) for r in (None, rotation)
    )
    assert other.deviance == pytest.approx(oblique.deviance)
    assert_allclose(other.law.covariance, np.eye(2), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "expected"),
    # R's varimax(), and GPArotation's oblimin(), of the same loadings.
    [("varimax", [0.2718, 0.8786, 0.2386, 0.9005]), ("oblimin", [0.056, 0.8918, 0.0137, 0.925])],
)
def test_the_rotations_are_those_of_other_programs(kind, expected):
    rotated = np.abs(HARMAN @ np.linalg.inv(rotation_for(HARMAN, kind)).T)
    assert_allclose(np.sort(rotated[[0, 4]], axis=1).ravel(), expected, atol=2e-4)


def test_three_dimensions_recover_the_three_scales_of_an_inventory():
    frame = pd.read_csv(TABLES / "bfi.csv").filter(regex=r"^[ACN]\d")[:500]
    details = egm_core.fit(frame, **ORDERED, dimensions=3).details
    factors = np.abs(details.loadings).argmax(axis=1).reshape(3, 5)
    assert (factors == factors[:, :1]).all()
    assert sorted(factors[:, 0]) == [0, 1, 2]


def test_text_in_a_stated_order_is_fitted_as_its_numbers():
    scores = answers(0, 300)
    words = ["never", "seldom", "often", "always"]
    text = np.array(words)[scores].tolist()
    stated = from_records(text, categories={str(k + 1): words for k in range(8)})
    expected = egm_core.fit(scores, **ORDERED, dimensions=1).details.loadings
    assert_allclose(
        egm_core.fit(stated, **ORDERED, dimensions=1).details.loadings, expected, atol=1e-4
    )
    frame = pd.DataFrame(text).add_prefix("q")
    read = egm_core.fit(frame, **ORDERED, dimensions=1, answer_order=words)
    assert_allclose(read.details.loadings, expected, atol=1e-4)
    with pytest.raises(EgmError, match=r"'always', 'never', 'often'.*`answer_order`"):
        egm_core.fit(from_records(text), **ORDERED)


def test_a_comparison_finds_the_number_of_factors():
    assert egm_core.compare(answers(0, 600), **ORDERED).best.dimensions == 2


def test_a_rating_scale_that_is_fitted_as_unordered_gets_a_note():
    fit = egm_core.fit(answers(0, 100), family="categorical", dimensions=1)
    assert "looks_ordered" in [note.code for note in fit.notes]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"geometry": "distance"}, "inner product"),
        ({"estimator": "penalized"}, "needs the marginal"),
        ({"dimensions": 5}, "4 or fewer"),
        ({"ordered": False, "rotation": "varimax"}, "Set `ordered`"),
    ],
)
def test_what_ordered_answers_cannot_have_is_refused(settings, message):
    with pytest.raises(EgmError, match=message):
        egm_core.fit(answers(0, 50), **ORDERED | settings)
