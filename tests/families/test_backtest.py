"""Forecasts from earlier data alone, against the truth of a simulation and exact posteriors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from egm_core import EgmError, Host, Options, check, fit, fit_model, from_rankings, read_table
from egm_core.families.bradley_terry import BradleyTerry
from egm_core.families.bradley_terry.filtering import Filter, Games
from egm_core.families.bradley_terry.paths import Beliefs
from tests import tables
from tests.families.test_forecasts import MODEL, league
from tests.tables import codes

TIMED = MODEL | {"time": "season"}


def filtered(means, deviations, players, times, outcomes):
    beliefs = Beliefs(np.array(means), np.square(deviations), np.ones(len(means), bool))
    games = Games(np.array(players).T, np.array(times), np.array(outcomes).T, np.zeros(len(times)))
    return Filter(beliefs, 0.0, 0.0, 0.0).through(games, lambda: None)


def test_the_filter_comes_near_the_exact_posterior():
    means = [0, -0.6, 0.3, 1.2, 0]
    deviations = [1.1, 0.2, 0.6, 1.7, 0]
    outcomes = [[1, 0, 0], [0, 0, 1], [0, 0, 1], [1, 0, 0]]
    players = [(0, 1), (0, 2), (0, 3), (0, 4)]
    gaps, variances = filtered(means, deviations, players, [0, 0, 0, 4], outcomes)
    assert_allclose(gaps[:3], [0.6, -0.3, -1.2])
    draws = np.random.default_rng(0).normal(means, deviations, (200_000, 5))
    likelihoods = expit([1, -1, -1] * (draws[:, :1] - draws[:, 1:4])).prod(axis=1)
    assert gaps[3] == pytest.approx(np.average(draws[:, 0], weights=likelihoods), abs=0.05)
    assert variances[3] == pytest.approx(np.cov(draws[:, 0], aweights=likelihoods), rel=0.1)


def test_many_games_of_one_pair_in_a_period_do_not_overshoot():
    outcomes = [[90, 0, 10]] * 21
    gaps, _ = filtered([-2.0, 2.0], [1, 1], [(0, 1)] * 21, [0] * 20 + [1], outcomes)
    assert gaps[-1] == pytest.approx(logit(0.9), abs=0.03)


def test_forecasts_come_near_the_truth_and_beat_those_without_drift():
    frame, chances = league(games=4_000, players=12, drift=0.2, seasons=40)
    found = fit(frame, **TIMED, covariates=["rest", "surface"], backtest_from=2020).backtest
    best = -np.log(chances[2_000:]).mean()
    assert found.contests == 2_000
    assert best < found.log_loss < best + 0.04
    assert found.static_log_loss > found.log_loss + 0.02


@pytest.mark.parametrize("weights", [{}, {"case_weight": "share"}])
def test_the_last_day_is_scored_as_a_fit_of_the_days_before_forecasts_it(weights):
    frame = league()[0].assign(share=np.random.default_rng(0).uniform(0.5, 2, 1_500))
    frame.loc[1_490:, "away"] = "newcomer"
    past = frame[frame.season < 2009]
    future = frame[frame.season == 2009]
    found = fit(frame, **TIMED, **weights, backtest_from=2009).backtest
    kinds = (2 - 2 * future.outcome).astype(int).to_numpy()
    shares = future.share if weights else None
    for drift, loss in ((0, found.static_log_loss), ("auto", found.log_loss)):
        with pytest.warns(UserWarning, match="newcomer"):
            forecast = fit(past, **TIMED, **weights, drift=drift).predict(future).details
        chances = np.array([forecast[name] for name in ("win", "draw", "loss")])
        expected = np.average(-np.log(np.choose(kinds, chances)), weights=shares)
        assert loss == pytest.approx(expected, abs=1e-4)
    assert found.accuracy == pytest.approx(np.average(chances.argmax(0) == kinds, weights=shares))
    assert found.contests == len(future)


def test_coin_tosses_cannot_be_forecast():
    frame = league(games=600, seasons=200)[0]
    frame["outcome"] = np.random.default_rng(0).integers(2, size=600)
    found = fit(frame, family="bradley_terry", time="season", backtest_from=2050).backtest
    assert np.log(2) - 0.005 < found.log_loss < np.log(2) + 0.03


def test_a_first_tie_is_a_surprise_and_not_impossible():
    frame = league(games=300)[0]
    frame = frame[(frame.outcome != 0.5) | (frame.season == 2009)]
    assert fit(frame, **TIMED, backtest_from=2009).backtest.log_loss < 3


def contests(**roles):
    return read_table(league(games=200)[0], family="bradley_terry", **roles)[0]


@pytest.mark.parametrize(
    ("table", "start", "words"),
    [
        (contests, 2005, "needs the contests' times"),
        (lambda: contests(time="season"), 2000, "no contest before 2000"),
        (lambda: contests(time="season"), 2010, "no contest from 2010 on"),
        (lambda: contests(time="season"), "2005-01-01", "number"),
        (lambda: from_rankings([[*"abc"], [*"cba"]], times=[1, 2]), 2, "rankings or choices"),
    ],
)
def test_a_backtest_that_cannot_be_had_is_refused_before_the_fit(table, start, words):
    with pytest.raises(EgmError, match=words) as refusal:
        check(table(), BradleyTerry(), Options(backtest_from=start))
    assert refusal.value.faults[0][0][:2] == ("options", "backtest_from")


def test_other_families_have_no_backtest():
    with pytest.raises(EgmError, match="A backtest is of contests"):
        fit(tables.table("caith"), backtest_from=3)


def test_a_backtest_gives_way_to_the_time_limit():
    result = fit(league()[0], **TIMED, backtest_from=2005, time_limit=1e-6)
    assert result.backtest is None
    assert "no_backtest" in codes(result)


def test_a_backtest_is_canceled_with_its_fit(monkeypatch):
    monkeypatch.setattr("egm_core.runtime.monitor._REPORT_EVERY_SECONDS", 0)
    table = contests(time="season")
    reports = []
    fit_model(table, BradleyTerry(), Options(), Host(reports.append))

    def cancel_after_the_fit(_):
        reports.pop()

    with pytest.raises(IndexError):
        fit_model(table, BradleyTerry(), Options(backtest_from=2005), Host(cancel_after_the_fit))
