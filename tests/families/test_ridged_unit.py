"""A ridge that was not asked for leaves the unit of the rows' points alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import chi2

from egm_core import Restored, fit, load

SLOPES = {"family": "rasch", "discriminations": True}


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def scores_of(abilities, n_items, seed=0):
    """Every slope is 1.2, but for an item that the better half pass and the others fail."""
    random = np.random.default_rng(seed)
    chances = expit(1.2 * (abilities[:, None] - random.normal(0, 0.7, n_items)))
    scores = (random.random(chances.shape) < chances) * 1
    totals = scores.sum(axis=1)
    return pd.DataFrame(scores).add_prefix("q").assign(step=1 * (totals > np.median(totals)))


def people(count, seed=0):
    return standardised(np.random.default_rng([count, seed]).normal(size=count))


def slopes_in(found):
    return np.array(found.details.discriminations, float).ravel()


def intervals_in(found):
    ends = found.standard_errors.lower, found.standard_errors.upper
    return [np.array(end.details["discriminations"], float).ravel() for end in ends]


@pytest.mark.parametrize(("n_people", "n_items"), [(30, 40), (30, 200), (80, 400), (200, 60)])
def test_abilities_and_slopes_have_their_true_size(n_people, n_items):
    abilities = people(n_people)
    found = fit(scores_of(abilities, n_items), **SLOPES, standard_errors="asymptotic")
    assert "no_finite_optimum" in [note.code for note in found.notes]
    assert np.std(found.rows.coordinates) == pytest.approx(1, abs=0.1)
    assert np.nanmedian(slopes_in(found)) == pytest.approx(1.2, rel=0.15)
    lower, upper = intervals_in(found)
    assert np.mean((lower > 1.2) | (upper < 1.2)) < 0.1


def test_groups_have_their_true_gap_and_spreads():
    first = people(30)
    second = 1 + 1.5 * people(30, seed=1)
    frame = scores_of(np.append(first, second), 300).assign(school=np.repeat(["a", "b"], 30))
    found = fit(frame, **SLOPES, group="school")
    assert found.penalty
    assert_allclose(found.law.groups.means, [[0], [1]], atol=0.15)
    assert_allclose(found.law.groups.deviations, [[1], [1.5]], atol=0.2)


def survey_of_two_towns(n_people, n_questions, seed):
    """Their means are a standard deviation apart."""
    random = np.random.default_rng(seed)
    points = np.append(people(n_people // 2), 1 + people(n_people // 2, seed=1))
    logs = points[:, None, None] * random.normal(0, 0.8, (n_questions, 4))
    chosen = (logs + random.gumbel(size=logs.shape)).argmax(axis=2)
    frame = pd.DataFrame(np.array(list("abcd"))[chosen]).add_prefix("q")
    return frame.assign(town=np.repeat(["north", "south"], n_people // 2))


@pytest.mark.parametrize(
    ("n_people", "n_questions", "geometry"),
    [(60, 40, "inner_product"), (100, 90, "inner_product"), (150, 40, "squared_distance")],
)
def test_a_small_surveys_groups_are_their_true_gap_apart(n_people, n_questions, geometry):
    gaps = []
    for seed in range(5):
        frame = survey_of_two_towns(n_people, n_questions, seed)
        law = fit(frame, family="categorical", geometry=geometry, dimensions=1, group="town").law
        gaps.append(abs(law.groups.gaps[0][0]) / law.covariance[0][0] ** 0.5)
    # With 60 people, maximum likelihood itself is about 6% high. A plain ridge is 50% high.
    assert np.mean(gaps) == pytest.approx(1, abs=0.15)


def test_a_covariate_of_pure_noise_does_not_improve_a_small_surveys_criteria():
    frame = survey_of_two_towns(100, 30, seed=0).drop(columns="town")
    settings = {"family": "categorical", "dimensions": 1}
    with_noise = fit(frame.assign(age=people(100, seed=5)), **settings, covariates=["age"])
    price = 2  # Of the covariate's one parameter.
    gain = fit(frame, **settings).aic - with_noise.aic + price
    assert 0 <= gain < chi2.ppf(0.99, df=1)


def test_anchors_keep_their_values_and_set_the_unit():
    frame = scores_of(people(40), 200)
    plain = fit(frame, **SLOPES)
    anchors = {
        item: {"difficulty": difficulty, "discrimination": 0.6}
        for item, difficulty in zip(frame, 2 * np.array(plain.details.difficulties), strict=True)
        if item in frame.columns[:30]
    }
    found = fit(frame, **SLOPES, anchors=anchors)
    assert found.penalty
    assert_allclose(slopes_in(found)[:30], 0.6)
    assert np.std(found.rows.coordinates) == pytest.approx(2, rel=0.2)
    assert np.nanmedian(slopes_in(found)[30:]) == pytest.approx(0.6, rel=0.2)


@pytest.mark.parametrize("is_confirmatory", [False, True])
def test_each_of_two_axes_has_its_own_unit(is_confirmatory):
    parts = [scores_of(people(40, seed), count, seed) for seed, count in enumerate([60, 20])]
    frame = pd.concat([parts[0], parts[1].add_prefix("other_")], axis=1)
    settings = {"family": "categorical", "ordered": True, "estimator": "marginal", "dimensions": 2}
    if is_confirmatory:
        axes = {item: ["other" if item.startswith("other") else "one"] for item in frame}
        settings = SLOPES | {"pattern": axes}
    found = fit(frame, **settings)
    assert found.penalty
    assert_allclose(np.std(found.rows.coordinates, axis=0), 1, atol=0.13)


def test_a_bootstraps_replicates_keep_the_unit():
    found = fit(scores_of(people(25), 100), **SLOPES, standard_errors="bootstrap", replicates=30)
    lower, upper = intervals_in(found)
    assert np.nanmedian((lower + upper) / 2) == pytest.approx(1.2, rel=0.3)


@pytest.mark.parametrize(
    "settings",
    [
        SLOPES,
        SLOPES | {"method": "marginal", "penalty": 1},
        {"family": "categorical", "ordered": True, "dimensions": 1},
    ],
    ids=str,
)
def test_a_stored_fit_is_refitted_by_the_same_estimator(settings, tmp_path):
    """A worker's bootstrap begins from the stored result."""
    found = fit(scores_of(people(25), 30), **settings)
    found.save(tmp_path / "fit.egm")
    stored = load(tmp_path / "fit.egm")
    assert Restored(stored.table, stored).estimator.words in found.methods


def test_a_ridge_that_was_asked_for_is_plain():
    """At its optimum the rows' mean square exceeds 1 by the ridge's share for each."""
    found = fit(scores_of(people(30), 60), **SLOPES, method="marginal", penalty=1)
    assert found.penalty == 1
    assert np.var(found.rows.coordinates) > 1.5
