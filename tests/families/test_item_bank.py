"""Biased, drifted and reversed items, score tables and information, from known truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from egm_core import EgmError, Table, fit
from egm_core.analysis.restoring import Restored
from egm_core.families.rasch.linking import holm
from egm_core.output import curves
from egm_core.runtime.monitor import Monitor
from tests import tables
from tests.families.test_rasch import rasch, simulate

DIFFICULTIES = np.linspace(-1, 1, 10)
SLOPES = np.tile([0.8, 1.5], 5)
ITEMS = [str(item) for item in range(1, 11)]


def scores_of(abilities, shifts=0.0, *, slopes=1.0, steps=(0.0,)):
    """`shifts`, (persons, items), are added to the difficulties."""
    slopes = slopes * np.ones(10)
    thresholds = slopes[:, None] * (DIFFICULTIES[:, None] + steps)
    return simulate(slopes * (abilities[:, None] - shifts), thresholds, seed=1)


def normal(n):
    return np.random.default_rng(0).normal(size=n)


def grouped(n_groups=2, biased=(1, 6), n=3000, **settings):
    """Group b is abler and more varied, and finds the biased items harder by 0.9."""
    groups = np.arange(n) % n_groups
    is_b = groups == 1
    shifts = 0.9 * np.outer(is_b, np.isin(np.arange(10), biased))
    scores = scores_of(normal(n) * (1 + 0.3 * is_b) + is_b, shifts, **settings)
    return scores, np.array(list("abc"))[groups].tolist()


def split(scores, groups, weights=None, **settings):
    table = Table.from_counts(scores).with_groups(groups)
    if weights is not None:
        table = table.with_case_weights(weights)
    return rasch(table, split="groups", **settings)


def flagged(result):
    return sorted(result.details.split.item_tests.significant)


@pytest.mark.parametrize(
    ("settings", "estimator"),
    [
        ({}, "marginal"),
        ({"method": "conditional"}, "conditional"),
        ({"method": "joint"}, "maximum_likelihood"),
        ({"anchors": {"1": -1.0}}, "marginal"),
    ],
)
def test_biased_items_are_found_under_every_method(settings, estimator):
    result = split(*grouped(), **settings)
    assert (result.estimator, result.details.split.method) == (estimator, "andersen")
    assert flagged(result) == [1, 6]
    truth = 0.9 * np.isin(np.arange(10), [1, 6])
    assert_allclose(result.details.split.item_tests.difference, truth, atol=0.3)
    assert "2 items are biased" in result.brief
    assert "harder for 'b'" in result.brief


def test_four_biased_items_in_ten_do_not_incriminate_the_rest():
    assert flagged(split(*grouped(biased=(0, 3, 5, 8)))) == [0, 3, 5, 8]


def test_with_slopes_neither_a_gap_nor_a_wider_spread_is_bias():
    fair = split(*grouped(biased=(), slopes=SLOPES), discriminations=True)
    assert (fair.details.split.method, fair.details.split.df) == ("wald", 18)
    assert fair.details.split.p_value > 0.05
    assert flagged(fair) == []
    assert flagged(split(*grouped(slopes=SLOPES), discriminations=True)) == [1, 6]


def test_partial_credit_in_three_groups_with_an_item_that_one_lacks():
    scores, groups = grouped(3, biased=(6,), n=1500, steps=(-0.5, 0.5))
    scores[2::3, 0] = np.nan
    result = split(scores, groups)
    tests = result.details.split.item_tests
    assert tests.df == [None] + [4] * 9
    assert (tests.p_value[0], tests.difference[0], flagged(result)) == (None, None, [6])
    frame = result.to_frame("details")
    assert_allclose(frame[frame.part == "item tests"].p_value[1:], tests.p_value[1:])


def test_with_two_items_the_test_is_that_of_a_log_odds_ratio():
    counts = np.array([[30, 50], [60, 25]])
    patterns = np.repeat([[1.0, 0], [0, 1], [1, 0], [0, 1]], counts.ravel(), axis=0)
    groups = np.repeat(["a", "b"], counts.sum(axis=1)).tolist()
    found = rasch(patterns, split=groups).details.split
    wald = np.log(30 * 25 / (50 * 60)) ** 2 / (1 / counts).sum()
    assert_allclose(found.item_tests.statistic, wald, rtol=1e-3)
    ratio = stats.chi2_contingency(counts, correction=False, lambda_=0).statistic
    assert found.statistic == pytest.approx(ratio)


def test_neither_persons_of_weight_zero_nor_a_groups_unit_of_weight_changes_a_test():
    scores, groups = grouped(n=600)
    weights = np.random.default_rng(2).uniform(0.5, 2, 600)
    plain = split(scores, groups, weights).details.split
    more = np.append(weights * np.tile([1, 5], 300), np.zeros(50))
    other = split(np.vstack([scores, 1 - scores[:50]]), groups + ["a"] * 50, more).details.split
    assert (other.groups, other.persons) == (["a", "b"], [300, 300])
    assert_allclose(other.item_tests.statistic, plain.item_tests.statistic, rtol=1e-3)


def test_andersens_test_counts_only_the_persons_that_the_weights_leave():
    scores, groups = grouped(n=2000)
    half = split(scores[:1000], groups[:1000]).details.split
    weighted = split(scores, groups, np.repeat([1, 1e-6], 1000)).details.split
    assert weighted.statistic == pytest.approx(half.statistic, rel=0.05)


def test_holms_adjustment_is_that_of_r():
    adjusted = holm(np.array([0.01, np.nan, 0.04, 0.03, 0.6]))
    assert_allclose(adjusted, [0.04, np.nan, 0.09, 0.09, 0.6])


def test_a_split_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr(Monitor, "seconds", 10.0)
    result = split(*grouped(n=400), time_limit=5)
    assert result.details.split is None
    assert "split_unfinished" in tables.codes(result)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"split": "median", "discriminations": True}, "total score"),
        ({"split": "groups"}, "the table has none"),
        ({"reverse": ["Q9"]}, "`reverse` names 'Q9'"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, words):
    with pytest.raises(EgmError, match=words):
        rasch(tables.table("lsat6"), **settings)


@pytest.mark.parametrize("has_slopes", [False, True])
@pytest.mark.parametrize("drift", [0, 0.8])
def test_a_drifted_anchor_is_named_and_an_abler_population_is_no_drift(has_slopes, drift):
    slopes = SLOPES if has_slopes else np.ones(10)
    scores = scores_of(1.3 * normal(1500) + 0.7, drift * (np.arange(10) == 3), slopes=slopes)
    anchors = {
        ITEMS[item]: {"difficulty": DIFFICULTIES[item], "discrimination": slopes[item]}
        for item in range(7)
    }
    result = rasch(scores, anchors=anchors, discriminations=has_slopes)
    found = result.details.anchor_drift
    assert found.drifted == ["4"] * bool(drift)
    assert ("anchor_drift" in tables.codes(result)) == bool(drift)
    assert found.difference[3] == pytest.approx(drift, abs=0.2)
    assert found.p_value[7:] == [None] * 3
    few = rasch(scores[:20], anchors=anchors, discriminations=has_slopes)
    assert few.details.anchor_drift is None


def test_the_score_table_solves_the_score_equation_for_each_form():
    scores = scores_of(normal(400))
    scores[::2, :3] = scores[1::2, -3:] = np.nan
    details = rasch(scores).details
    assert [table.form for table in details.score_tables] == [None, "form 1", "form 2"]
    for table in details.score_tables:
        difficulties = np.array(details.difficulties)[np.isin(ITEMS, table.items)]
        assert table.scores == list(range(len(difficulties) + 1))
        chances = special.expit(np.array(table.abilities)[:, None] - difficulties)
        assert_allclose(chances.sum(axis=1), np.clip(table.scores, 0.3, table.scores[-1] - 0.3))
        assert_allclose(table.ability_errors, (chances * (1 - chances)).sum(axis=1) ** -0.5)
    totals = np.nansum(scores[1::2], axis=1).astype(int)
    assert_allclose(
        np.take(details.score_tables[1].warm_abilities, totals),
        details.warm_abilities[1::2],
        atol=1e-6,
    )


def test_information_is_the_sum_of_squared_slopes_times_variances():
    scores = scores_of(normal(500), slopes=SLOPES)
    result = rasch(scores + 1, discriminations=True)  # Nobody has a score of 0.
    [curve] = curves.information_curves(Restored(scores + 1, result))
    slopes = np.array(result.details.discriminations)
    chances = special.expit(slopes * (curve.places[:, None] - result.details.difficulties))
    assert_allclose(curve.information, chances * (1 - chances) @ slopes**2, rtol=1e-6)
    assert result.details.score_tables is None


@pytest.mark.parametrize("settings", [{}, {"method": "joint"}, {"discriminations": True}])
def test_reversed_items_are_named_and_a_weak_one_is_not(settings):
    scores = scores_of(normal(800), slopes=np.array([1, -1, 1, -1, 0, 1, -1, 1, 1, 0.15]))
    result = rasch(scores, **settings)
    assert result.details.reversed_items == ["2", "4", "7"]
    assert "reversed_item" in tables.codes(result)
    assert "run against the other items" in result.brief


def test_reverse_turns_scores_round_in_the_fit_and_in_new_rows():
    scores = scores_of(normal(300), steps=(-0.5, 0.5)) + 1
    keyed = scores.copy()
    keyed[:, 2] = 4 - scores[:, 2]
    plain = rasch(scores)
    turned = rasch(keyed, reverse=["3"])
    assert turned.details.reversed_items == []
    assert_allclose(turned.details.difficulties, plain.details.difficulties)
    placed = turned.predict(keyed[:2])
    assert_allclose(placed.details["abilities"], plain.details.abilities[:2], atol=1e-6)


def test_fit_statistics_weigh_a_person_as_so_many_copies():
    scores = scores_of(normal(300))
    copies = np.arange(300) % 3
    weighted = rasch(Table.from_counts(scores).with_case_weights(copies)).details
    repeated = rasch(np.repeat(scores, copies, axis=0)).details
    assert_allclose(weighted.infit, repeated.infit, atol=1e-5)
    assert_allclose(weighted.outfit, repeated.outfit, atol=1e-5)
    assert weighted.reliability == pytest.approx(repeated.reliability, abs=0.003)


@pytest.mark.parametrize("method", ["conditional", "marginal"])
def test_a_person_of_weight_zero_is_not_called_extreme(method):
    scores = scores_of(normal(100))
    scores = scores[np.ptp(scores, axis=1) > 0]
    table = Table.from_counts(scores).with_case_weights(1.0 * (np.arange(len(scores)) > 0))
    [note] = [note for note in rasch(table, method=method).notes if note.code == "set_aside"]
    assert "weight is 0" in note.message


def test_a_person_who_runs_off_between_two_dimensions_is_extreme():
    pattern = {"1": "x", "2": "x", "3": "y", "4": "y", "5": ["x", "y"], "6": ["x", "y"]}
    # Neither total is extreme, but x can rise for ever as y falls.
    scores = np.array([[1.0, 1, 0, 0, 1, 0], [1, 0, 1, 0, 1, 0]])
    details = rasch(scores, pattern=pattern, anchors=dict.fromkeys(pattern, 0.0)).details
    assert details.extreme_persons == [True, False]
    ability = optimize.brentq(lambda x: 4 * special.expit(-x) - 0.3, 0, 9)
    assert_allclose(details.abilities[0], [ability, -ability], atol=1e-5)


def test_the_curves_of_an_item_on_two_dimensions_follow_its_own_slopes():
    random = np.random.default_rng(0)
    loadings = np.array([[1.5, 0]] * 4 + [[0, 1.5]] * 4 + [[2, 0.6]])
    scores = simulate(random.normal(size=(800, 2)) @ loadings.T, np.zeros((9, 1)))
    pattern = {str(j + 1): list(np.array(["x", "y"])[loadings[j] > 0]) for j in range(9)}
    result = fit(scores, family="rasch", pattern=pattern, discriminations=True)
    [drawn], _ = curves.item_curves(Restored(scores, result), ["9"])
    slopes = np.array(result.details.discriminations[8])
    places = np.array(result.details.abilities) @ slopes / np.linalg.norm(slopes)
    assert drawn.places[-1] == pytest.approx(max(places.max(), 3) + 0.5)
    logits = np.linalg.norm(slopes) * (drawn.places - result.details.difficulties[8])
    assert_allclose(drawn.chances[1], special.expit(logits), atol=1e-9)
