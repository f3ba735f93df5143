"""Held-out deviances score the same observations whatever the model, and none runs off."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

from egm_core import compare, fit, from_contests, from_records
from egm_core.data import forms
from tests import tables


def held_out(table, folds=5, **model):
    return fit(table, folds=folds, **model).held_out.deviance


def season(home_advantage, tied=0.0):
    """Contests, and minus twice their log-likelihood under the truth, with a tie as two halves."""
    random = np.random.default_rng(0)
    abilities = random.normal(0, 0.6, 12)
    first, second = np.tile(np.nonzero(~np.eye(12, dtype=bool)), 6)
    chances = expit(abilities[first] - abilities[second] + home_advantage)
    shares = np.where(random.random(len(first)) < chances, 1.0, 0.0)
    shares[random.random(len(first)) < tied] = 0.5
    loss = -2 * (shares @ np.log(chances) + (1 - shares) @ np.log1p(-chances))
    return list(zip(map(str, first), map(str, second), shares, strict=True)), loss


@pytest.mark.parametrize("tied", [0, 0.2])
@pytest.mark.parametrize("home_advantage", [0, 0.7])
def test_contests_are_scored_alike_with_and_without_an_order_effect(home_advantage, tied):
    contests, true_loss = season(home_advantage, tied)
    table = from_contests(contests)
    plain = held_out(table, family="bradley_terry")
    ordered = held_out(table, family="bradley_terry", order_effect=True)
    assert ordered == pytest.approx(true_loss, rel=0.03)
    if home_advantage:
        assert ordered < plain - 20
    else:
        assert ordered == pytest.approx(plain, abs=8)


def test_a_covariate_of_noise_and_the_order_of_a_list_change_little():
    contests, _ = season(0, tied=0.2)
    plain = held_out(from_contests(contests), family="bradley_terry")
    assert held_out(from_contests(contests[::-1]), family="bradley_terry") == pytest.approx(plain)
    noise = np.random.default_rng(1).normal(size=(len(contests), 1))
    with_noise = forms.from_contests(contests, (["noise"], noise))
    assert held_out(with_noise, family="bradley_terry") == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("order_effect", [False, True])
def test_a_player_who_is_unbeaten_in_a_fold_does_not_run_off(order_effect):
    contests, _ = season(0)
    model = {"family": "bradley_terry", "order_effect": order_effect}
    newcomer = [("new", "1", 1), ("new", "2", 1), ("new", "3", 1), ("new", "4", 0)]
    added = held_out(from_contests(contests + newcomer), **model)
    assert added < 1.03 * held_out(from_contests(contests), **model)


@pytest.mark.parametrize("method", ["conditional", "marginal", "joint"])
def test_answers_are_scored_by_their_chances_whatever_the_folds(method):
    table = tables.table("lsat6")
    few, many = (fit(table, family="rasch", method=method, folds=folds) for folds in (3, 12))
    # Of all 5,000 answers: between the marginal fit's own deviance and a coin toss.
    assert 4286 < few.held_out.deviance < 2 * np.log(2) * 5000
    assert many.held_out.deviance == pytest.approx(few.held_out.deviance, rel=0.03)


def test_with_no_map_answers_are_predicted_by_their_shares():
    records = tables.records("wg93")
    entropy = 0.0
    for answers in zip(*records["records"], strict=True):
        counts = np.unique(answers, return_counts=True)[1]
        entropy -= 2 * xlogy(counts, counts / counts.sum()).sum()
    table = from_records(**records)
    plain = held_out(table, family="categorical", dimensions=0)
    assert entropy < plain < 1.01 * entropy
    assert 0.9 * plain < held_out(table, family="categorical", dimensions=1, starts=1) < plain


def test_a_category_that_one_row_chose_costs_no_more_than_its_rarity():
    answers = np.random.default_rng(0).choice(["a", "b"], (200, 3)).astype(object)
    settings = {"family": "categorical", "starts": 1}
    for dimensions in (0, 1):
        before = held_out(from_records(answers.tolist()), dimensions=dimensions, **settings)
        changed = answers.copy()
        changed[0, 0] = "c"
        after = held_out(from_records(changed.tolist()), dimensions=dimensions, **settings)
        assert after - before == pytest.approx(2 * np.log(160), abs=15)


def test_a_fold_with_no_maximum_is_penalised(either_method):
    table = tables.table("mite")
    assert held_out(table, dimensions=1, starts=1) < 1.5 * held_out(table, dimensions=0)


def test_too_many_dimensions_predict_worse_but_not_wildly():
    counts = np.random.default_rng(3).poisson(100, (12, 10))
    plain, *mapped = (line.held_out_deviance for line in compare(counts, starts=1).models)
    assert plain < min(mapped)
    assert max(mapped) < 10 * plain


@pytest.mark.parametrize("side", ["row_blocks", "column_blocks"])
def test_real_blocks_win_though_some_lose_all_their_cells(side):
    random = np.random.default_rng(72)
    counts = random.poisson(35 * np.exp(random.normal(0, 0.6, (24, 3))).repeat(3, axis=1))
    counts = counts.T if side == "row_blocks" else counts
    blocked = held_out(counts, 4, dimensions=0, **{side: list("pppqqqrrr")})
    assert counts.size < blocked < 0.5 * held_out(counts, 4, dimensions=0)


@pytest.mark.parametrize("mean", [1, 20])
def test_a_block_for_each_column_predicts_as_no_blocks_do(mean):
    """Every hidden cell is then a block that has lost all its cells, and a zero is an empty one."""
    counts = np.random.default_rng(0).poisson(mean, (30, 12))
    blocked = held_out(counts, dimensions=0, column_blocks=list("abcdefghijkl"))
    assert blocked == pytest.approx(held_out(counts, dimensions=0), rel=0.05)


def test_a_line_that_loses_its_only_count_is_still_predicted():
    counts = np.random.default_rng(0).poisson(20, (40, 4))
    lone = np.column_stack([counts, np.eye(40)[0]])
    result = fit(lone, dimensions=0, folds=5)
    # Half a count among 40 rows, in a quarter of the exposure, makes that count cost about 10.
    assert result.held_out.deviance == pytest.approx(5 * (160 + 43 / 4) + 10, rel=0.12)
