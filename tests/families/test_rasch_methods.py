"""Rasch's conditional and marginal methods, against published fits and their own formulas."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from egm_core import EgmError, Restored, Table, compare, fit, predict
from tests import tables
from tests.families.test_rasch import rasch, simulate

LSAT = tables.table("lsat6")


def conditional_log_likelihood(scores, thresholds):
    """By listing every pattern of answers."""
    effects, total = np.pad(-np.cumsum(thresholds, axis=1), [(0, 0), (1, 0)]), 0.0
    for line in scores:
        items = np.flatnonzero(~np.isnan(line))
        patterns = np.array(list(product(range(effects.shape[1]), repeat=len(items))))
        alike = patterns[patterns.sum(axis=1) == line[items].sum()]
        total += effects[items, line[items].astype(int)].sum()
        total -= special.logsumexp(effects[items, alike].sum(axis=1))
    return total


def test_the_default_is_conditional_and_agrees_with_psychotools():
    result = rasch(LSAT, standard_errors="asymptotic")
    assert (result.estimator, result.model.bias_correction) == ("conditional", None)
    expected = [-1.2561, 0.4749, 1.2360, 0.1684, -0.6232]
    assert_allclose(result.details.difficulties, expected, atol=1e-4)
    errors = result.standard_errors.details["difficulties"]
    assert_allclose(errors, [0.104, 0.070, 0.069, 0.073, 0.086], atol=1e-3)
    assert (result.log_likelihood, result.parameters) == (pytest.approx(-1091.57, abs=0.01), 4)


def test_partial_credit_with_gaps_maximises_the_conditional_likelihood():
    random = np.random.default_rng(0)
    scores = simulate(random.normal(size=(150, 1)), random.normal(0, 0.5, (4, 2)))
    scores[np.arange(150), random.integers(4, size=150)] = np.nan
    result = rasch(scores)
    thresholds = np.array(result.details.thresholds)
    assert result.log_likelihood == pytest.approx(conditional_log_likelihood(scores, thresholds))
    for move in random.normal(0, 0.01, (3, 4, 2)):
        for moved in (thresholds + move, thresholds - move):
            assert conditional_log_likelihood(scores, moved) < result.log_likelihood


@pytest.mark.parametrize("method", ["conditional", "marginal"])
def test_booklets_do_not_stretch_the_scale(method):
    random, difficulties = np.random.default_rng(0), np.linspace(-1.5, 1.5, 24)
    scores = simulate(random.normal(size=(6000, 1)), difficulties[:, None])
    scores[(np.arange(24) + random.integers(24, size=(6000, 1))) * 5 % 24 >= 6] = np.nan
    found = rasch(scores, method=method).details.difficulties
    assert np.polyfit(difficulties, found, 1)[0] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_booklets_that_share_no_item_leave_every_level_unknown(seed):
    random = np.random.default_rng(seed)
    scores = simulate(random.normal(size=(300, 1)), random.normal(0, 0.5, (8, 1)))
    scores[:150, :4] = scores[150:, 4:] = np.nan
    errors = rasch(scores, standard_errors="asymptotic").standard_errors
    assert set(errors.details["difficulties"]) == set(errors.columns.effects) == {None}


def test_the_marginal_method_agrees_with_ltm():
    result = rasch(LSAT, method="marginal")
    assert (result.log_likelihood, result.parameters) == (pytest.approx(-2466.938, abs=1e-3), 6)
    assert result.details.ability_covariance == [[pytest.approx(0.755**2, abs=1e-3)]]


def test_two_parameters_agree_with_ltm():
    result = rasch(LSAT, discriminations=True, standard_errors="asymptotic")
    details, errors = result.details, result.standard_errors.details
    assert (result.log_likelihood, result.parameters) == (pytest.approx(-2466.653, abs=1e-3), 10)
    assert_allclose(details.discriminations, [0.825, 0.723, 0.890, 0.689, 0.657], atol=2e-3)
    assert_allclose(details.difficulties, [-3.360, -1.370, -0.280, -1.866, -3.124], atol=5e-3)
    assert_allclose(errors["discriminations"], [0.258, 0.187, 0.233, 0.185, 0.210], atol=2e-3)


def test_generalised_partial_credit_is_recovered():
    random, slopes = np.random.default_rng(0), np.array([0.6, 1, 1.6, -1] * 3)
    thresholds = random.normal(0, 0.5, (12, 2))
    scores = simulate(random.normal(size=(4000, 1)) * slopes, thresholds * slopes[:, None])
    details = rasch(scores, discriminations=True).details
    assert_allclose(details.discriminations, slopes, rtol=0.15)
    assert np.std(details.thresholds - thresholds) < 0.08


def test_several_dimensions_are_marginal_and_give_the_abilities_correlation():
    random = np.random.default_rng(0)
    abilities = random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 2.25]], 3000)
    scores = simulate(np.repeat(abilities, 8, axis=1), random.normal(size=(16, 1)))
    result = rasch(scores, pattern={str(k + 1): "ab"[k // 8] for k in range(16)})
    assert result.estimator == "marginal"
    assert_allclose(result.details.ability_covariance, [[1, 0.9], [0.9, 2.25]], rtol=0.15)


def test_warms_abilities_solve_his_equation():
    details = rasch(LSAT).details

    def equation(ability, total):
        p = special.expit(ability - np.array(details.difficulties))
        return total - p.sum() + (p * (1 - p)) @ (1 - 2 * p) / (2 * p @ (1 - p))

    by_total = [optimize.brentq(equation, -9, 9, (total,)) for total in range(6)]
    totals = tables.counts("lsat6").sum(axis=1).astype(int)
    assert_allclose(details.warm_abilities, np.take(by_total, totals), atol=1e-6)


@pytest.mark.parametrize("method", [None, "marginal", "joint"])
def test_against_anchored_items_an_ability_is_the_persons_own(method):
    anchors = {"1": [-1.0, 0.5], "2": [0.0, 1.0], "3": [-0.5, -0.2]}
    steps = np.array(list(anchors.values()))
    scores = np.vstack([[2, 0, 1], simulate(np.random.default_rng(0).normal(size=(50, 1)), steps)])

    def surplus(ability):
        chances = special.softmax(np.pad(np.cumsum(ability - steps, 1), [(0, 0), (1, 0)]), axis=1)
        return (chances @ np.arange(3)).sum() - 3

    for table in (scores[:1], scores):
        details = rasch(table, anchors=anchors, method=method).details
        assert details.abilities[0] == pytest.approx(optimize.brentq(surplus, -9, 9), abs=1e-6)
        assert_allclose(details.thresholds, steps, atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"method": "marginal"}, {"discriminations": True}])
def test_a_new_person_is_measured_as_a_fitted_one(settings):
    result, new = rasch(LSAT, **settings), tables.counts("lsat6")[::100]
    placed = predict(Restored(LSAT, result), rows=Table.from_counts(new, None, LSAT.columns))
    for name in ("abilities", "warm_abilities"):
        assert_allclose(placed.details[name], getattr(result.details, name)[::100], atol=1e-7)


@pytest.mark.parametrize("bias", [0, 1])
def test_andersens_test_is_the_groups_gain_and_finds_a_biased_item(bias):
    random, groups = np.random.default_rng(0), np.arange(800) % 2
    abilities = random.normal(groups[:, None]) + bias * np.outer(groups, np.arange(8) == 3)
    scores = simulate(abilities, np.linspace(-1, 1, 8)[:, None])
    result = rasch(scores, split=["ab"[k] for k in groups])
    split, apart = result.details.split, sum(rasch(scores[k::2]).log_likelihood for k in (0, 1))
    assert (split.statistic, split.df) == (pytest.approx(2 * (apart - result.log_likelihood)), 7)
    assert split.p_value == pytest.approx(stats.chi2.sf(split.statistic, 7))
    assert (split.p_value < 0.01) == bias
    assert rasch(scores, split="median").details.split.p_value > 0.01


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"discriminations": True, "method": "joint"}, "different methods"),
        ({"bias_correction": True, "method": "conditional"}, "different methods"),
        ({"method": "conditional", "estimator": "marginal"}, "Leave `estimator` out"),
        ({"split": ["a"] * 1000}, "2 to 50 groups"),
    ],
)
def test_impossible_combinations_are_refused(settings, words):
    with pytest.raises(EgmError, match=words):
        fit(LSAT, family="rasch", **settings)


def test_an_anchor_costs_no_parameter_and_no_note():
    result = rasch(LSAT, anchors={"Q1": 0}, standard_errors="asymptotic")
    assert (result.parameters, result.bic) == (4, pytest.approx(rasch(LSAT).bic))
    assert "no_standard_errors" not in tables.codes(result)


def test_a_comparison_ranks_one_slope_against_many():
    random, slopes = np.random.default_rng(0), np.array([0.3, 2.5] * 4)
    scores = simulate(random.normal(size=(600, 1)) * slopes, np.zeros((8, 1)))
    assert compare(scores, family="rasch", grid={"discriminations": [False, True]}).recommended == 1
