"""Tests of far more items than people, as when some models are scored on a benchmark."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_ind

from egm_core import fit
from egm_core.inference import variation
from egm_core.model import restrictions
from egm_core.solver.reduced import marginal

SLOPES = {"family": "rasch", "discriminations": True}
ERRORS = {"standard_errors": "asymptotic"}
ANCHORS = {"q0": {"difficulty": 0.2, "discrimination": 1.1}}


def answers(abilities, n_items, top=1, missing=0.0):
    random = np.random.default_rng(n_items)
    slopes = random.uniform(0.6, 1.3, (n_items, 1))
    steps = slopes * (abilities[:, None, None] - np.sort(random.normal(0, 0.7, (n_items, top))))
    logs = np.concatenate([np.zeros((len(abilities), n_items, 1)), steps.cumsum(axis=2)], axis=2)
    scores = (logs + random.gumbel(size=logs.shape)).argmax(axis=2)
    is_missing = random.random(scores.shape) < missing
    return pd.DataFrame(np.where(is_missing, np.nan, scores)).add_prefix("q")


def people(count):
    return np.random.default_rng(count).normal(size=count)


def numbers(nested):
    if isinstance(nested, dict):
        nested = list(nested.values())
    if isinstance(nested, list):
        return [number for part in nested for number in numbers(part)]
    return [] if isinstance(nested, str) else [np.nan if nested is None else nested]


@pytest.mark.parametrize(
    ("n_people", "data", "settings"),
    [
        (50, {}, SLOPES),
        (15, {}, SLOPES),  # It has no finite maximum, and so a penalty.
        (400, {}, SLOPES),  # Its scores' deviations outnumber its parameters.
        (80, {"top": 3}, SLOPES),
        (150, {"missing": 0.6}, SLOPES),
        (50, {}, {"family": "rasch", "method": "marginal"}),
        (50, {}, SLOPES | {"anchors": ANCHORS}),
        (50, {}, SLOPES | {"standard_errors": "robust"}),
        (400, {}, SLOPES | {"standard_errors": "robust"}),
        (100, {}, SLOPES | {"group": "school", "covariates": ["age"]}),
        (100, {}, SLOPES | {"group": "school", "case_weight": "weight"}),
        (150, {"top": 2}, {"family": "categorical", "dimensions": 1, "estimator": "marginal"}),
    ],
    ids=str,
)
def test_errors_by_block_are_those_of_the_whole_matrix(n_people, data, settings, monkeypatch):
    frame = answers(people(n_people), 70, **data)
    turns = np.arange(n_people)
    if "group" in settings:
        frame["school"] = np.where(turns % 3, "north", "south")
    if "covariates" in settings:
        frame["age"] = np.cos(turns)
    if "case_weight" in settings:
        frame["weight"] = 1.5 + np.sin(turns)

    def figures():
        found = fit(frame, **ERRORS | settings)
        p_values = [test.p_value for test in found.tests or ()]
        return numbers([found.log_likelihood, p_values, found.standard_errors.model_dump()])

    whole = figures()
    monkeypatch.setattr(marginal, "_FEWEST_IF_LONG", 0)
    monkeypatch.setattr(variation, "ReducedVariation", None)
    assert_allclose(figures(), whole, rtol=3e-3, atol=1e-3)


def test_with_thousands_of_items_groups_differ_as_if_their_abilities_were_known():
    """Then the error of the gap is that of a difference of two means, in the first's spread."""
    abilities = people(60) + 0.5 * (np.arange(60) >= 40)
    frame = answers(abilities, 2_500).assign(school=["north"] * 40 + ["south"] * 20)
    found = fit(frame, **SLOPES, **ERRORS, group="school")
    (gap,) = found.law.groups.means[1]
    (spread,) = found.law.groups.deviations[1]
    north, south = np.split(abilities, [40])
    assert gap == pytest.approx((south.mean() - north.mean()) / north.std(), abs=0.03)
    assert spread == pytest.approx(south.std() / north.std(), abs=0.03)
    known = np.sqrt(1 / 40 + spread**2 / 20 + gap**2 / (2 * 40))
    assert found.standard_errors.law.groups.means[1][0] == pytest.approx(known, rel=0.03)


def test_a_long_tests_memory_grows_as_its_items_do():
    def peak(n_items):
        frame = answers(people(60), n_items)
        tracemalloc.start()
        fit(frame, **SLOPES, **ERRORS, penalty=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # The nodes also grow, as the root of the items.
    assert peak(1_200) < 4**1.5 * peak(300)


@pytest.mark.parametrize(
    "settings",
    [
        SLOPES,
        SLOPES | {"anchors": ANCHORS},
        {"family": "categorical", "ordered": True, "dimensions": 2},
    ],
    ids=str,
)
def test_a_sparse_basis_of_scores_gives_the_same_fit(settings, monkeypatch):
    frame = answers(people(300), 10, top=1 if "anchors" in settings else 3)

    def figures():
        found = fit(frame, **ERRORS, **settings)
        errors = found.standard_errors.columns.coordinates
        return numbers([found.deviance, found.df, found.columns.coordinates, errors])

    dense = figures()
    monkeypatch.setattr(restrictions, "_MOST_DENSE", 0)
    assert_allclose(figures(), dense, rtol=1e-3, atol=1e-4)


def test_beside_an_anchor_no_other_items_effects_have_errors():
    """Their level within an item is arbitrary. The difficulties are what is estimated."""
    errors = fit(answers(people(200), 120), **SLOPES, **ERRORS, anchors=ANCHORS).standard_errors
    assert errors.columns.effects == [0, 0] + [None] * 238
    assert all(error > 0 for error in errors.details["difficulties"][1:])


@pytest.mark.parametrize("settings", [SLOPES, {"family": "rasch"}], ids=str)
def test_groups_that_share_no_item_are_not_tested(settings):
    frame = answers(people(100), 320)
    frame.iloc[:50, :160] = frame.iloc[50:, 160:] = np.nan
    found = fit(
        frame.assign(school=np.repeat(["a", "b"], 50)), **settings, **ERRORS, group="school"
    )
    assert found.tests is None
    assert found.standard_errors.law.groups.means[1] == [None]


def test_under_a_ridge_a_few_peoples_groups_differ_no_more_than_their_raw_scores_do():
    """The ridge spreads them out beyond their law, which Wald's test alone takes for a gap."""
    abilities = people(15) + 0.5 * (np.arange(15) < 5)
    frame = answers(abilities, 220)
    raw = ttest_ind(*np.split(frame.sum(axis=1).to_numpy(), [5])).pvalue
    found = fit(frame.assign(school=["a"] * 5 + ["b"] * 10), **SLOPES, group="school")
    assert found.penalty
    assert found.tests[0].p_value == pytest.approx(raw, rel=0.5)


@pytest.mark.parametrize(("n_people", "n_items"), [(5, 300), (10, 50), (900, 20)])
def test_a_very_heavy_penalty_leaves_no_slope(n_people, n_items):
    """A first step then overflows, and must only be shortened."""
    frame = answers(people(n_people), n_items)
    found = fit(frame, **SLOPES, penalty=100 * n_people)
    assert np.nanmax(np.abs(np.array(found.details.discriminations, float))) < 0.01


def test_an_ordered_question_that_all_answer_alike_changes_nothing():
    frame = answers(people(200), 8, top=2)
    settings = {"family": "categorical", "ordered": True, "dimensions": 1, **ERRORS}
    without = fit(frame, **settings)
    found = fit(frame.assign(same=1), **settings)
    assert found.log_likelihood == pytest.approx(without.log_likelihood)
    assert_allclose(found.details.loadings[:8], without.details.loadings, rtol=1e-3)


@pytest.mark.parametrize(
    ("n_people", "n_items", "top", "missing"), [(5, 12, 3, 0.4), (8, 12, 2, 0.3), (6, 12, 3, 0.4)]
)
def test_an_item_too_steep_for_floating_point_has_not_converged(n_people, n_items, top, missing):
    """So few people are easily sorted by an item, whose slope then gains by growing for ever."""
    frame = answers(people(n_people), n_items, top, missing)
    found = fit(frame, **SLOPES, method="marginal", penalty=0)
    assert found.convergence.status == "unbounded"
    assert np.isfinite(found.log_likelihood)


@pytest.mark.parametrize("n_answers", [0, 1, 2])
def test_an_item_that_hardly_anyone_took_does_not_name_the_people(n_answers, tmp_path):
    frame = answers(people(40), 6)
    frame["rare"] = pd.Series([0.0, 1.0][:n_answers], dtype=float)
    frame.to_csv(path := tmp_path / "answers.csv", index=False)
    from_frame, from_file = (fit(source, family="rasch") for source in (frame, path))
    assert from_frame.columns.labels == from_file.columns.labels
    assert from_frame.log_likelihood == pytest.approx(from_file.log_likelihood)
