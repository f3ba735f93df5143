"""Forecasts of fixtures, against the model's formula and integrals taken another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from egm_core import EgmError, fit, from_rankings, load
from egm_core.families.bradley_terry.paths import Paths
from egm_core.schema.history import History
from tests import tables

MODEL = {"family": "bradley_terry", "order_effect": True, "ties": "davidson"}
OUTCOMES = ["win", "draw", "loss"]
PAIR = [("p0", "p1")]


def davidson(gap, nu):
    weights = np.array([np.exp(gap / 2), nu + 0 * gap, np.exp(-gap / 2)])
    return weights / weights.sum(axis=0)


def league(seed=0, games=1_500, players=8, drift=0.3, seasons=10):
    """The frame, and the true chance of what happened in each game."""
    random = np.random.default_rng(seed)
    truth = random.normal(0, 0.8, players) + random.normal(0, drift, (seasons, players)).cumsum(0)
    season = np.arange(games) * seasons // games
    first = random.integers(players, size=games)
    second = (first + random.integers(1, players, games)) % players
    neutral = random.random(games) < 0.3
    rest = random.integers(-2, 3, games)
    surface = random.choice(["clay", "grass", "hard"], games)
    shifts = 0.5 * ~neutral + 0.2 * rest + 0.4 * (surface == "grass")
    chances = davidson(truth[season, first] - truth[season, second] + shifts, 0.7)
    kinds = (np.log(chances) + random.gumbel(size=chances.shape)).argmax(axis=0)
    columns = {
        "home": [f"p{k}" for k in first],
        "away": [f"p{k}" for k in second],
        "outcome": 1 - kinds / 2,
        "season": 2000 + season,
    }
    frame = pd.DataFrame(columns | {"neutral": neutral, "rest": rest, "surface": surface})
    return frame, np.choose(kinds, chances)


def chances_in(prediction):
    return np.array([prediction.details[name] for name in OUTCOMES], dtype=float)


@pytest.fixture(scope="module")
def still():
    return fit(league()[0], **MODEL, covariates=["rest", "surface"])


@pytest.fixture(scope="module")
def moving():
    return fit(league()[0], **MODEL, time="season")


def test_neutral_ground_and_covariates_enter_the_advantage(still):
    ability = dict(zip(still.rows.labels, still.details.abilities, strict=True))
    slope = dict(zip(still.coefficients.names, still.coefficients.values, strict=True))
    shifts = [still.details.order_effect + 2 * slope["rest"], slope["surface:hard"]]
    expected = davidson(
        ability["p0"] - ability["p1"] + np.array(shifts), still.details.tie_parameter
    )
    as_text = {"names": ["surface", "rest"], "values": [["clay", 2], ["hard", 0]]}
    as_indicators = {"names": list(slope), "values": [[2, 0, 0], [0, 0, 1]]}
    for covariates in (as_text, as_indicators):
        found = still.predict(cells=PAIR * 2, neutral=[False, True], cell_covariates=covariates)
        assert_allclose(chances_in(found), expected)
    file = b"home,away,outcome,neutral,rest,surface\np0,p1,,no,2,clay\np0,p1,,yes,0,hard\n"
    assert_allclose(still.predict(file).to_frame()[OUTCOMES].T, expected)


def covariates(rest=0, surface="clay"):
    return {"cell_covariates": {"names": ["rest", "surface"], "values": [[rest, surface]]}}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "'rest', 'surface', and the fixtures do not"),
        (covariates(surface="ice"), "'ice', which the fit never saw"),
        (covariates(rest=None), "fixture 1, the covariate 'rest' is missing"),
        ({"cell_covariates": {"names": ["age"], "values": [[1]]}}, "no covariate 'age'"),
        ({"cell_covariates": {"names": ["rest"], "values": [[1], [2]]}}, "needs 1 lines"),
        ({"neutral": [True, False]}, "`neutral` has 2 entries"),
        ({"neutral": "perhaps"}, "Give true or false"),
    ],
)
def test_nothing_of_a_fixture_is_guessed(still, given, words):
    with pytest.raises(EgmError, match=words):
        still.predict(cells=PAIR, **given)


@pytest.mark.parametrize("given", [{"neutral": True}, {"time": 3}, covariates()])
def test_other_families_refuse_what_describes_a_fixture(given):
    with pytest.raises(EgmError, match="is for forecasts of contests"):
        fit(tables.table("caith"), dimensions=0).predict(cells=[("blue", "fair")], **given)


def test_an_ability_is_carried_forward_and_bridged():
    history = History(
        labels=["a", "a", "b"],
        times=[0, 4, 1],
        coordinates=[[1], [3], [-1]],
        errors=[[0.2], [0.2], [0.5]],
        newcomer_mean=[-0.3],
        newcomer_spread=0.9,
    )
    found = Paths(history, 0.1).at([*"aaaabz"], np.array([-2, 1, 4, 9, 3, 7]))
    assert_allclose(found.means, [1, 1.5, 3, 3, -1, -0.3])
    bridge = 0.01 * 1 * 3 / 4
    assert_allclose(found.variances, [0.06, 0.04 + bridge, 0.04, 0.09, 0.27, 0.81])
    assert found.is_known.tolist() == [True] * 5 + [False]


def test_chances_are_averaged_over_what_is_not_known_by_then(moving):
    history = moving.history
    last = max(k for k, label in enumerate(history.labels) if label == "p0")
    mean = history.coordinates[last][0] - history.newcomer_mean[0]
    variance = history.errors[last][0] ** 2 + history.newcomer_spread**2 + 6 * moving.drift**2
    law = stats.norm(mean, variance**0.5)
    nu = moving.details.tie_parameter
    expected = integrate.quad_vec(lambda gap: davidson(gap, nu) * law.pdf(gap), -30, 30)[0]
    with pytest.warns(UserWarning, match="newcomer"):
        found = moving.predict(cells=[("p0", "new")], neutral=True, time=2015)
    assert_allclose(chances_in(found)[:, 0], expected, atol=1e-6)
    assert found.unknown_labels == ["new"]
    assert moving.predict(cells=PAIR).cells == moving.predict(cells=PAIR, time=2009).cells
    assert moving.predict(cells=[]).cells == []
    with pytest.raises(EgmError, match="number"):
        moving.predict(cells=PAIR, time="2015-01-01")


def test_a_frame_of_fixtures_is_read_with_a_saved_fits_roles(moving, tmp_path):
    moving.save(tmp_path / "fit.egm")
    saved = load(tmp_path / "fit.egm")
    fixtures = league(1)[0][::300].assign(outcome=np.nan)
    cells = fixtures[["home", "away"]]
    expected = moving.predict(cells=cells, neutral=fixtures.neutral, time=fixtures.season)
    found = saved.predict(fixtures).to_frame()
    assert list(found) == ["first", "second", "time", "neutral", *OUTCOMES]
    assert_allclose(found[OUTCOMES].T, chances_in(expected))
    renamed = fixtures.rename(columns={"home": "x", "away": "y", "season": "year"})
    assert saved.predict(renamed, first="x", second="y", time="year").cells == expected.cells
    assert saved.predict(cells, time=2012).cells == moving.predict(cells=cells, time=2012).cells
    with pytest.raises(EgmError, match="`first` and `second`"):
        saved.predict(renamed)


def test_rankings_with_time_forecast_a_pair():
    table = from_rankings([[*"abc"]] * 12 + [[*"cba"]] * 12, times=[1] * 12 + [2] * 12)
    result = fit(table, family="bradley_terry", drift=1)
    early, late = result.predict(cells=[("a", "c")] * 2, time=[1, 2]).cells
    assert early > 0.5 > late
