"""Order effects, Davidson's ties, covariates and rankings, against likelihoods written out."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

from egm_core import EgmError, compare, fit, from_contests, from_rankings, load, read_table
from egm_core.data.packing import pack, unpack
from egm_core.model.laplacian import Laplacian
from egm_core.model.terms import strengths
from tests import tables
from tests.tables import codes, message

ERRORS = {"standard_errors": "asymptotic", "overdispersion": False}
GAMES = tables.TABLES / "baseball_games.csv"
ABILITIES = np.linspace(-1, 1, 6)


def ranked(table, **settings):
    return fit(table, family="bradley_terry", **settings)


def season(seed, games=600, order=0.4, nu=0.8, slope=0.5):
    random = np.random.default_rng(seed)
    first = random.integers(6, size=games)
    second, z = (first + random.integers(1, 6, games)) % 6, random.integers(-1, 2, games) * 10.0
    gaps = ABILITIES[first] - ABILITIES[second] + order + slope * z / 10
    logs = np.outer(gaps, [0.5, 0, -0.5]) + np.log([1, nu, 1])
    outcome = 1 - (logs + random.gumbel(size=logs.shape)).argmax(axis=1) / 2
    names = np.array(list("abcdef"))
    return pd.DataFrame(
        {"first": names[first], "second": names[second], "outcome": outcome, "z": z}
    )


def by_name(result, values):
    return np.array(values, dtype=float)[np.argsort(result.rows.labels)]


def test_home_advantage_is_as_published(either_method):
    """Agresti (2002): 0.302 with error 0.131."""
    result = ranked(GAMES, order_effect=True, **ERRORS)
    assert result.details.order_effect == pytest.approx(0.3023, abs=1e-4)
    assert result.standard_errors.details["order_effect"] == pytest.approx(0.1309, abs=1e-4)
    assert (result.deviance, result.df) == (pytest.approx(38.64, abs=0.01), 35)
    assert result.log_likelihood == pytest.approx(-169.5429, abs=1e-4)


def test_davidsons_model_maximises_its_likelihood(either_method):
    games = season(0)
    i, j = (games[side].map("abcdef".index).to_numpy() for side in ("first", "second"))

    def loss(own):
        a = np.append(own[:5], -own[:5].sum())
        gaps = a[i] - a[j] + own[5] + own[6] * games["z"].to_numpy() / 10
        logs = special.log_softmax(np.outer(gaps, [0.5, 0, -0.5]) + np.array([0, own[7], 0]), 1)
        return -logs[np.arange(len(i)), (2 - 2 * games["outcome"]).astype(int)].sum()

    best = optimize.minimize(loss, np.zeros(8))
    result = ranked(games, covariates="z", order_effect=True, ties="davidson")
    details = result.details
    found = [
        details.order_effect,
        10 * result.coefficients.values[0],
        np.log(details.tie_parameter),
    ]
    assert_allclose([*by_name(result, details.abilities)[:5], *found], best.x, atol=1e-4)
    assert (result.log_likelihood, result.parameters) == (pytest.approx(-best.fun), 8)


def test_errors_of_each_kind_are_the_spread_over_seasons():
    settings = {"covariates": "z", "order_effect": True, "ties": "davidson"}

    def figures(own):
        details = dict(own.details)
        return [details["order_effect"], details["tie_parameter"], own.coefficients.values[0]]

    spread = np.std([figures(ranked(season(k), **settings)) for k in range(100)], axis=0)
    for kind in ("asymptotic", "robust", "bootstrap", "jackknife"):
        errors = ranked(season(0), standard_errors=kind, replicates=80, **settings).standard_errors
        assert_allclose(figures(errors), spread, rtol=0.35, err_msg=kind)


def test_any_pair_has_its_three_chances_also_after_saving(tmp_path):
    ranked(season(0), order_effect=True, ties="davidson").save(tmp_path / "fit.egm")
    result = load(tmp_path / "fit.egm")
    a, details = by_name(result, result.details.abilities), result.details
    gap = a[0] - a[5] + details.order_effect
    expected = np.array([np.exp(gap / 2), details.tie_parameter, np.exp(-gap / 2)])
    with pytest.warns(UserWarning, match="nobody"):
        found = result.predict(cells=[("nobody", "a"), ("a", "f")]).to_frame()
    assert_allclose(found.loc[1, ["win", "draw", "loss"]].tolist(), expected / expected.sum())
    assert found.loc[0, ["predicted", "win"]].isna().all()
    cells = result.to_frame("cells")
    assert (cells["deviance"] ** 2).sum() == pytest.approx(result.deviance)
    assert {"a v f"} < {*cells["row"]}
    assert all(result.plot(kind, Figure().gca()).has_data() for kind in ("map", "residuals"))
    again = ranked(season(0), order_effect=True, ties="davidson", start_from=result)
    assert again.convergence.iterations < result.convergence.iterations


def test_a_comparison_is_by_likelihood_and_of_like_outcomes():
    models = [{}, {"order_effect": True}, {"ties": "davidson"}]
    for order, best in ((0.8, 1), (0, 0)):
        found = compare(season(0, order=order), family="bradley_terry", models=models)
        assert (found.recommended, found.models[2].comparable) == (best, False)


def test_players_covariates_give_their_abilities():
    table = from_contests(season(0, 4000, 0, 1e-9, 0).to_numpy()[:, :3].tolist())
    values = np.column_stack([2 * ABILITIES + 7, np.ones(6)])
    result = ranked(table.with_covariates("rows", ["skill", "one"], values, "abcdef"), **ERRORS)
    assert result.coefficients.values == [pytest.approx(0.5, abs=0.05), None]
    assert_allclose(by_name(result, result.details.abilities), ABILITIES, atol=0.1)
    assert "'one'" in message(result, "redundant_covariate")


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("cause", ["player", "covariate"])
def test_what_never_fails_is_held_by_a_penalty(cause, many, monkeypatch):
    monkeypatch.setattr(strengths, "_MOST_PROGRAMMED", 0 if many else 5000)
    games = season(0, 200).assign(sure=0)
    assert ranked(games, order_effect=True, covariates="z").estimator == "maximum_likelihood"
    games.loc[200] = ["new", "a", 1, 0, 0] if cause == "player" else ["b", "a", 1, 0, 1]
    result = ranked(games, order_effect=True, covariates=["z", "sure"])
    assert result.estimator == "penalized"
    assert ("'new' never lost" in message(result, "no_finite_optimum")) == (cause == "player")
    assert np.abs(result.details.abilities).max() < 3


def test_leagues_that_never_met_are_kept_apart():
    one = season(0, 200)
    other = one.assign(first=one["first"].str.upper(), second=one["second"].str.upper())
    result = ranked(pd.concat([one, other], ignore_index=True), order_effect=True)
    alone = ranked(one, order_effect=True).details.abilities
    assert_allclose(result.details.abilities, alone * 2, atol=1e-6)
    assert "disconnected" in codes(result)
    assert result.predict(cells=[("a", "A")]).cells == [None]


def test_quasi_errors_give_each_differences_and_rank_intervals_cover():
    result = ranked(tables.table("baseball"), **ERRORS)
    abilities, wins = np.array(result.details.abilities), np.nan_to_num(tables.counts("baseball"))
    chances = special.expit(abilities[:, None] - abilities)
    weights = (wins + wins.T) * chances * chances.T
    covariance = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    quasi, (i, j) = np.square(result.standard_errors.details["quasi_errors"]), np.triu_indices(7, 1)
    exact = covariance[i, i] + covariance[j, j] - 2 * covariance[i, j]
    assert_allclose(quasi[i] + quasi[j], exact, rtol=0.05)
    held, widths = [], []
    for seed in range(40):
        own = ranked(season(seed, 300, 0, 1e-9, 0), **ERRORS)
        ends = own.standard_errors.lower, own.standard_errors.upper
        best, worst = (by_name(own, end.details["ranks"]) for end in ends)
        held.append((best <= np.arange(6, 0, -1)) & (np.arange(6, 0, -1) <= worst))
        widths.append(worst - best)
    assert np.mean(held) > 0.95
    assert np.mean(widths) < 3.5


def test_rankings_follow_plackett_and_luce():
    worths = {"a": 4.0, "b": 2.0, "c": 1.0, "d": 0.5}

    def chance(line):
        return np.prod([worths[x] / sum(map(worths.get, line[k:])) for k, x in enumerate(line)])

    lines = [*permutations("abc"), *permutations("bcd")]
    counts = [100 * chance(line) for line in lines]
    result = ranked(from_rankings(lines, counts))
    logs = np.log(list(worths.values()))
    assert_allclose(result.details.abilities, logs - logs.mean(), atol=1e-6)
    assert result.log_likelihood == pytest.approx(counts @ np.log(np.divide(counts, 100)))


@pytest.mark.parametrize(
    ("text", "how"),
    [
        (b"count,rank1,rank2,rank3\n2,a,b,c\n1,c,a,\n3,b,c,a\n", {}),
        (b"voter,1st,2nd,3rd,n\nu,a,b,c,2\nv,c,a,,1\nw,b,c,a,3\n", {}),
        (b"gold,silver,bronze,n\na,b,c,2\nc,a,,1\nb,c,a,3\n", {"layout": "rankings"}),
    ],
)
def test_rankings_come_from_a_file(text, how):
    expected = ranked(from_rankings(["abc", "ca", "bca"], [2, 1, 3])).details.abilities
    assert ranked(text, **how).details.abilities == expected
    with pytest.raises(EgmError, match=r"ine 3.* twice"):
        read_table(
            text.replace(b"c,a,,", b"c,a,c,").replace(b"a,\n", b"a,c\n"),
            family="bradley_terry",
            **how,
        )


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (lambda: tables.table("baseball"), {"order_effect": True}, "no order"),
        (lambda: from_contests(["ab", "ba"]), {"order_effect": True}, "won every contest"),
        (lambda: from_contests([("a", "b", 0.5)]), {"ties": "davidson"}, "Every contest is a tie"),
        (lambda: from_rankings(["abc", "aba"]), {}, "Ranking 2 has 'a' twice"),
        (lambda: from_rankings(["abc"], [1, 2]), {}, "each of the 1 rankings"),
        (lambda: season(0).replace({"z": {10.0: np.nan}}), {"covariates": "z"}, "lacks the cov"),
        (
            lambda: from_contests(["ab"], cell_covariates={"names": ["z"], "values": [[None]]}),
            {},
            "contest 1, the covariate 'z' is missing",
        ),
    ],
)
def test_bad_contests_are_refused(make, settings, words):
    with pytest.raises(EgmError, match=words):
        ranked(make(), **settings)


def test_ties_and_wins_with_no_upset_have_no_maximum():
    """The gap and the tie parameter can grow together, which rules out the loss alone."""
    games = from_contests([("a", "b", 1), ("a", "b", 0.5)] * 3)
    result = ranked(games, ties="davidson")
    assert (result.estimator, result.details.tie_parameter < 10) == ("penalized", True)
    assert ranked(games, ties="davidson", penalty=0).convergence.status == "unbounded"


def test_rankings_count_first_places_and_not_choices():
    table = from_rankings(["abcd", "bac", "cab", "da"], [2, 1, 1, 1])
    for copy in (table, unpack(pack(table), lambda _: None)):
        result = fit(copy, family="bradley_terry")
        assert result.rows.labels == list("abcd")
        assert result.details.wins == [2, 1, 1, 1]
        assert result.details.contests == [5, 4, 4, 3]


def test_one_who_heads_no_ranking_is_not_blamed_for_an_escape():
    result = fit(from_rankings(["abc", "acb"]), family="bradley_terry")
    assert result.details.wins == [2, 0, 0]
    assert "never won" not in message(result, "no_finite_optimum")


def test_abilities_are_recovered_from_their_gaps_in_each_league():
    """A chain of 300, a pair apart from it, and a player who never played."""
    first = np.append(np.arange(299), 300)
    incidence = sparse.csr_array(np.eye(303)[first] - np.eye(303)[first + 1])
    abilities = np.append(np.linspace(-3, 3, 300), [1, -1, 0])
    laplacian = Laplacian(incidence)
    assert laplacian.rank == 300
    assert_allclose(laplacian.abilities(incidence @ abilities), abilities, atol=1e-8)
