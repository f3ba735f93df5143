import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from egm_core import EgmError, fit, from_choices, from_contests
from tests import tables
from tests.tables import codes, message


def abilities(table, **settings):
    return fit(table, family="bradley_terry", **settings)


def test_the_baseball_abilities_are_bradleyterry2s():
    result = abilities(tables.table("baseball"))
    assert (result.deviance, result.df) == (pytest.approx(15.736501), 15)
    expected = [-1.050203, 0.057495, -0.36635, 0.386206, 0.531153, 0.197415, 0.244283]
    assert_allclose(result.details.abilities, expected, atol=1e-6)
    assert result.details.ranks == [7, 5, 6, 2, 1, 4, 3]
    wins, (i, j) = tables.counts("baseball"), np.triu_indices(7, 1)
    chances = special.expit(np.subtract.outer(result.rows.effects, result.rows.effects))
    binomial = stats.binom.logpmf(wins[i, j], wins[i, j] + wins[j, i], chances[i, j]).sum()
    assert result.log_likelihood == pytest.approx(binomial)


@pytest.mark.parametrize("players", [12, 400])
def test_simulated_abilities_are_recovered(players):
    random = np.random.default_rng(0)
    truth = random.normal(0, 1, players)
    i, j = random.integers(players, size=(2, 150 * players))
    won = random.random(len(i)) < special.expit(truth[i] - truth[j])
    result = abilities(from_contests([c for c in zip(i, j, won * 1, strict=True) if c[0] != c[1]]))
    found = np.array(result.details.abilities)[np.argsort(list(map(int, result.rows.labels)))]
    assert np.std(found - truth) < 0.2
    # At the maximum, each player's expected wins are the observed ones.
    surplus = (won - special.expit(found[i] - found[j])) * (i != j)
    assert_allclose(np.bincount(i, surplus), np.bincount(j, surplus), atol=1e-3)


def test_simulated_choices_are_recovered():
    random = np.random.default_rng(0)
    truth, choices = np.linspace(-1, 1, 6), []
    for _ in range(6000):
        offered = random.choice(6, random.integers(2, 5), replace=False)
        choices.append((random.choice(offered, p=special.softmax(truth[offered])), offered))
    result = abilities(from_choices(choices))
    assert_allclose(result.details.abilities, truth[list(map(int, result.rows.labels))], atol=0.1)


def test_two_players_and_a_tie():
    result = abilities(from_contests([("a", "b"), ("a", "b"), ("b", "a", 0.5)]))
    assert_allclose(result.details.abilities, [np.log(5) / 2, -np.log(5) / 2])
    assert (result.details.wins, result.details.contests, result.df) == ([2.5, 0.5], [3, 3], 0)
    assert abilities(from_contests([("a", "b", 0.5)])).details.ranks == [1, 1]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ([("ace", "a")], "'ace' never lost"),
        ([("a", "dud")], "'dud' never won"),
        ([("x", "y"), ("y", "x"), ("x", "a")], "'x', 'y' won or lost all"),
    ],
)
def test_without_a_maximum_the_players_are_named_and_the_abilities_are_finite(extra, words):
    table = from_contests([("a", "b"), ("b", "c"), ("c", "a"), *extra])
    result = abilities(table)
    assert (result.estimator, result.convergence.status) == ("penalized", "converged")
    assert words in message(result, "no_finite_optimum")
    assert np.abs(result.details.abilities).max() < 3
    assert abilities(table, penalty=0).convergence.status == "unbounded"


def test_leagues_that_never_met_are_each_centred_and_ranked_alone():
    wins = [[0, 3, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 2, 0], [0, 0, 8, 0, 0], [0] * 5]
    result = abilities(wins, rows="abcde")
    assert result.details.abilities == pytest.approx([*np.log([3, 1 / 3, 1 / 4, 4]) / 2, None])
    assert (result.details.leagues, result.details.ranks) == (
        [1, 1, 2, 2, None],
        [1, 2, 2, 1, None],
    )
    assert "'a', 'b'; 'c', 'd'" in message(result, "disconnected")
    assert (codes(result), result.df) == (["set_aside", "disconnected", "not_identified"], 0)


def test_bad_contests_and_choices_are_refused():
    with pytest.raises(EgmError, match="'a' and 'a' needs two different"):
        from_contests([("a", "a")])
    with pytest.raises(EgmError, match="'c' is chosen from 'a', 'b'"):
        from_choices([("c", "ab")])
    with pytest.raises(EgmError, match="square"):
        abilities(tables.table("caith"))
