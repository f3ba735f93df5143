import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from egm_core import EgmError, fit, from_records
from tests import tables
from tests.tables import message

LSAT = [-1.548802, 0.561398, 1.628551, 0.165303, -0.80645]  # R's glm, without extreme scores.


def rasch(table, **settings):
    return fit(table, family="rasch", **settings)


def simulate(abilities, thresholds, seed=0):
    """abilities: (persons, items); thresholds: (items, steps)."""
    logs = np.cumsum(abilities[..., None] - thresholds, axis=2)
    chances = special.softmax(np.pad(logs, [(0, 0), (0, 0), (1, 0)]), axis=2)
    return np.random.default_rng(seed).multinomial(1, chances).argmax(axis=2) * 1.0


def test_the_lsat_difficulties_are_those_of_a_logistic_regression():
    plain = rasch(tables.table("lsat6"), bias_correction=False)
    assert (plain.deviance, plain.df) == (pytest.approx(3403.467327), 2792)
    assert_allclose(plain.details.difficulties, LSAT, atol=1e-5)
    corrected = rasch(from_records(**tables.records("lsat6")), method="joint")
    assert_allclose(corrected.details.difficulties, np.multiply(LSAT, 4 / 5), atol=1e-5)


def test_abilities_and_fit_statistics_follow_their_formulas():
    scores, details = tables.counts("lsat6"), rasch(tables.table("lsat6")).details
    difficulties, totals = np.array(details.difficulties), scores.sum(axis=1)
    by_total = [
        optimize.brentq(lambda a, t=total: special.expit(a - difficulties).sum() - t, -9, 9)
        for total in (0.3, 1, 2, 3, 4, 4.7)
    ]
    abilities, usual = np.take(by_total, totals.astype(int)), (totals > 0) & (totals < 5)
    assert_allclose(details.abilities, abilities, atol=1e-6)
    assert details.extreme_persons == (~usual).tolist()
    chances = special.expit(abilities[usual, None] - difficulties)
    squares, variances = (scores[usual] - chances) ** 2, chances * (1 - chances)
    assert_allclose(details.infit, squares.sum(axis=0) / variances.sum(axis=0))
    assert_allclose(details.outfit, (squares / variances).mean(axis=0))
    assert_allclose(
        np.array(details.ability_errors)[usual], variances.sum(axis=1) ** -0.5, rtol=1e-5
    )


@pytest.mark.parametrize("persons", [600, 9000])
def test_simulated_parameters_are_recovered_with_missing_answers(persons):
    random = np.random.default_rng(1)
    abilities, difficulties = random.normal(0, 1.2, (persons, 1)), np.linspace(-1.5, 1.5, 45)
    scores = simulate(abilities, difficulties[:, None])
    scores[random.random(scores.shape) < 0.2] = np.nan
    details = rasch(scores).details
    assert np.std(details.difficulties - difficulties) < 5 / persons**0.5
    explained = np.corrcoef(details.abilities, abilities[:, 0])[0, 1] ** 2
    assert details.reliability == pytest.approx(explained, abs=0.03)
    assert explained > 0.8


def test_partial_credit_thresholds_are_recovered():
    random = np.random.default_rng(2)
    thresholds = np.linspace(-1, 1, 20)[:, None] + [-0.8, 0, 0.8]
    details = rasch(simulate(random.normal(size=(1500, 1)), thresholds)).details
    assert np.std(details.thresholds - thresholds) < 0.13
    assert_allclose(np.mean(details.thresholds, axis=1), details.difficulties, atol=1e-9)


def test_dimensions_with_items_of_their_own_are_separate_tests():
    random = np.random.default_rng(3)
    scores = simulate(
        np.repeat(random.normal(size=(300, 2)), 6, axis=1), random.normal(size=(12, 1))
    )
    pattern = {str(k + 1): "words" if k < 6 else "sums" for k in range(12)}
    both = rasch(scores, pattern=pattern, method="joint")
    halves = [rasch(half, method="joint") for half in np.hsplit(scores, 2)]
    assert both.deviance == pytest.approx(sum(half.deviance for half in halves))
    assert (both.df, both.details.dimensions) == (
        sum(half.df for half in halves),
        ["words", "sums"],
    )
    assert_allclose(
        both.details.difficulties, np.ravel([h.details.difficulties for h in halves]), atol=1e-5
    )
    assert_allclose(
        np.transpose(both.details.abilities), [h.details.abilities for h in halves], atol=1e-4
    )


def test_items_that_measure_two_dimensions_are_recovered():
    random = np.random.default_rng(4)
    loads, abilities = np.tile([[1, 0], [0, 1], [1, 1]], (15, 1)), random.normal(size=(400, 2))
    difficulties = np.repeat(np.linspace(-1.5, 1.5, 15), 3)
    pattern = {str(k + 1): [["a"], ["b"], ["a", "b"]][k % 3] for k in range(45)}
    details = rasch(simulate(abilities @ loads.T, difficulties[:, None]), pattern=pattern).details
    assert np.std(details.difficulties - difficulties) < 0.2
    assert (np.corrcoef(np.transpose(details.abilities), abilities.T).diagonal(2) > 0.8).all()


def test_an_item_that_everyone_passed_changes_nothing_else():
    scores = tables.counts("lsat6")[::5]
    plain, result = rasch(scores), rasch(np.column_stack([scores, np.ones(200)]), columns="abcdeZ")
    assert_allclose(result.details.difficulties[:5], plain.details.difficulties, atol=1e-7)
    assert -12 < result.details.difficulties[5] < min(plain.details.difficulties)
    assert result.details.extreme_items == [False] * 5 + [True]
    assert "'Z'" in message(result, "set_aside")


def test_a_score_that_nobody_got_is_named():
    scores = simulate(np.random.default_rng(5).normal(size=(200, 1)), np.zeros((5, 2)))
    scores[scores[:, 0] == 1, 0] = 2
    result = rasch(scores, columns="abcde")
    assert result.details.thresholds[0] == [None, None]
    assert np.abs(result.details.difficulties).max() < 1
    assert "'a:1'" in message(result, "set_aside")


def test_a_perfect_scale_gets_finite_ordered_estimates():
    result = rasch(np.tri(6, 5, -1))
    assert result.estimator == "penalized"
    assert (np.diff(result.details.difficulties) > 0).all()
    assert (np.diff(result.details.abilities) > 0).all()


def test_an_anchor_sets_the_origin():
    result = rasch(tables.table("lsat6"), anchors={"Q2": 3.0}, method="joint")
    assert_allclose(result.details.difficulties, np.add(LSAT, 3 - LSAT[1]), atol=1e-5)
    assert result.df == 2792


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        ([[0, 1], [1, 0.5]], {}, "row '2', column '2' holds 0.5"),
        ([[1, 1], [1, 1]], {}, "nothing to fit"),
        (from_records([["1", "yes"], ["0", "no"]]), {}, "'2' must hold numbers"),
        ([[0, 1], [1, 0]], {"pattern": {"1": "a"}}, "differ in '2'"),
        ([[0, 1], [1, 0]], {"anchors": {"9": 0.0}}, "'9'"),
    ],
)
def test_bad_scores_are_refused(table, settings, words):
    with pytest.raises(EgmError, match=words):
        rasch(table, **settings)


def test_a_replicate_that_loses_a_rare_top_score_still_counts():
    random = np.random.default_rng(0)
    scores = random.binomial(2, 1 / (1 + np.exp(-random.normal(size=(80, 1)))), (80, 6))
    scores[np.argsort(-scores.sum(axis=1))[[3, 8]], 0] = 3
    errors = rasch(scores, standard_errors="bootstrap", replicates=40).standard_errors
    assert errors.failed == 0
    assert all(0.1 < error < 0.5 for error in errors.details["difficulties"][1:])


def test_an_item_may_have_the_longest_label():
    scores = np.random.default_rng(0).integers(0, 2, (30, 4))
    long, short = (
        fit(scores, columns=[name, *"bcd"], family="rasch") for name in ("a" * 1000, "a")
    )
    assert long.details.difficulties == short.details.difficulties
