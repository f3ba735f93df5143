"""What players' covariates leave unexplained, and the tests of covariates."""

import numpy as np
import pytest
from scipy import special, stats

from egm_core import Table, from_contests
from tests.families.test_contests import ranked, season
from tests.tables import codes


def league(random, abilities, games):
    wins = np.triu(random.binomial(games, special.expit(abilities[:, None] - abilities)), 1)
    return Table.from_counts(wins + np.triu(games - wins, 1).T)


@pytest.mark.parametrize("kind", ["asymptotic", "robust", "bootstrap"])
def test_with_abilities_all_but_known_it_is_their_regression(kind):
    random = np.random.default_rng(0)
    trait = random.normal(size=8)
    abilities = 0.05 * trait + random.normal(0, 0.1, 8)
    table = league(random, abilities, 1_000_000).with_covariates("rows", ["z"], trait[:, None])
    result = ranked(table, standard_errors=kind, replicates=20)
    line = stats.linregress(trait, abilities)
    errors = result.standard_errors
    assert errors.coefficients.values[0] == pytest.approx(line.stderr, rel=0.03)
    reach = errors.upper.coefficients.values[0] - errors.lower.coefficients.values[0]
    assert reach / 2 == pytest.approx(stats.t.ppf(0.975, 6) * line.stderr, rel=0.03)
    assert result.tests[0].p_value == pytest.approx(line.pvalue, rel=0.1)
    residual = np.var(abilities - line.slope * trait, ddof=2)
    assert result.details.player_variance == pytest.approx(residual, rel=0.05)


def test_the_jackknife_allows_for_it_too():
    random = np.random.default_rng(0)
    table = league(random, random.normal(0, 0.6, 8), 40)
    table = table.with_covariates("rows", ["z"], random.normal(size=(8, 1)))
    errors = [
        ranked(table, standard_errors=kind).standard_errors.coefficients.values[0]
        for kind in ("asymptotic", "jackknife")
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_noise_is_seldom_significant_in_uneven_seasons_with_ties(is_weighted):
    random = np.random.default_rng(0)
    p_values = []
    variances = []
    for _ in range(100):
        abilities = random.normal(0, 0.6, 20)
        pairs = random.choice(20, (600, 2), p=random.dirichlet(np.full(20, 3)))
        i, j = pairs[pairs[:, 0] != pairs[:, 1]].T
        logs = np.outer(abilities[i] - abilities[j], [0.5, 0, -0.5]) + np.log([1, 0.5, 1])
        shares = 1 - (logs + random.gumbel(size=logs.shape)).argmax(axis=1) / 2
        weights = random.lognormal(0, 0.8, len(i)) if is_weighted else None
        table = from_contests(zip(i, j, shares, strict=True), case_weights=weights)
        table = table.with_covariates("rows", ["z"], random.normal(size=(len(table.rows), 1)))
        result = ranked(table, ties="davidson")
        p_values.append(result.tests[0].p_value)
        variances.append(result.details.player_variance)
    assert np.mean(np.array(p_values) < 0.05) <= 0.11
    assert 0.4 < np.mean(p_values) < 0.6
    assert np.mean(variances) == pytest.approx(0.36, rel=0.15)


def test_each_variable_has_one_test():
    games = season(0).assign(pitch=np.resize(["dry", "wet", "icy"], 600))
    table = from_contests(games, covariates=["z", "pitch"])
    assert [(test.term, test.df) for test in ranked(table).tests] == [("z", 1), ("pitch", 2)]
    traits = np.random.default_rng(0).normal(size=(6, 3)) * [1, 0, 1]
    result = ranked(table.with_covariates("rows", ["x", "none", "y"], traits), order_effect=True)
    terms = [(test.term, test.df) for test in result.tests]
    assert terms == [("x", 1), ("y", 1), ("all", 2), ("z", 1), ("pitch", 2)]
    assert result.tests[3].p_value < 0.001
    assert ranked(season(0), order_effect=True).tests is None


def test_covariates_that_name_every_player_show_no_variance():
    table = league(np.random.default_rng(0), np.arange(3) / 2, 20)
    table = table.with_covariates("rows", ["b", "c"], np.eye(3)[:, 1:])
    result = ranked(table, standard_errors="asymptotic")
    assert (result.tests, result.details.player_variance) == (None, None)
    assert "no_player_variance" in codes(result)
