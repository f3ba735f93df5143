import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

from egm_core import EgmError, Restored, Result, Table, compare, fit, from_edges
from tests import tables
from tests.tables import codes, interaction, log_rates, message

KARATE = tables.counts("karate")
SIMPLE = {"edges": "binary", "directed": False}


def network(table, **settings):
    return fit(table, family="network", **settings)


def test_the_degree_model_is_a_logistic_regression():
    result = network(KARATE, dimensions=0, fitted_edges=True, **SIMPLE)
    assert (result.deviance, result.df) == (pytest.approx(337.366503), 527)  # R's glm.
    chances, upper = np.array(result.details.fitted, dtype=float), np.triu_indices(34, 1)
    assert_allclose(np.nansum(chances, axis=1), result.details.out_degrees)
    assert result.log_likelihood == pytest.approx(
        stats.bernoulli.logpmf(KARATE[upper], chances[upper]).sum()
    )
    assert result.bic == pytest.approx(result.deviance - 527 * np.log(561))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(("edges", "nodes"), [("count", 25), ("binary", 70), ("binary", 500)])
def test_simulated_positions_are_recovered(edges, nodes, directed):
    random = np.random.default_rng(0)
    x = random.normal(0, 1.3, (nodes, 2))
    logs = 2.5 + interaction("distance", x, x)
    counts = (
        random.poisson(np.exp(logs))
        if edges == "count"
        else random.random(logs.shape) < special.expit(logs)
    )
    counts = (counts if directed else np.triu(counts, 1) + np.triu(counts, 1).T) * (
        1.0 - np.eye(nodes)
    )
    settings = {"edges": edges, "directed": directed, "node_effects": False}
    result = network(counts, geometry="distance", starts=2, **settings)
    upper = np.triu_indices(nodes, 1)
    assert np.corrcoef(log_rates(result)[upper], logs[upper])[0, 1] > 0.85
    assert result.df == len(upper[0]) * (1 + directed) - (1 + 2 * nodes - 3)
    assert "avoids_own_kind" not in codes(result)


def test_every_way_to_give_an_undirected_network_gives_the_same_fit():
    labels, ties = [str(k + 1) for k in range(34)], np.argwhere(KARATE == 1) + 1
    once = [
        pair[:: 1 if k % 2 else -1] for k, pair in enumerate(ties.tolist()) if pair[0] < pair[1]
    ]
    upper = np.where(np.tri(34, dtype=bool), np.nan, KARATE)
    forms = [from_edges(once, labels), from_edges(ties.tolist(), labels), np.tril(KARATE), upper]
    for edges in ("binary", "count"):
        settings = {"dimensions": 0, "edges": edges, "directed": False}
        expected = network(KARATE, **settings)
        assert [network(form, **settings).rows for form in forms] == [expected.rows] * 4


def test_an_asymmetric_matrix_is_not_undirected():
    counts = KARATE.copy()
    counts[0, 1] = 0
    with pytest.raises(EgmError, match="row '2', column '1' holds 1 and its mirror image 0"):
        network(counts, **SIMPLE)


def test_a_weighted_edge_is_not_binary():
    with pytest.raises(EgmError, match="row 'a', column 'b' comes to 2"):
        network(from_edges([("a", "b", 2), ("b", "c")]), edges="binary")


def choices(result):
    return result.model.edges, result.model.directed


def test_the_data_choose_what_the_user_has_not():
    result = network(KARATE, dimensions=0)
    assert (result.deviance, result.df) == (pytest.approx(337.366503), 527)  # R's glm.
    assert choices(result) == ("binary", False)
    assert {"taken_as_binary", "taken_as_undirected"} <= set(codes(result))
    assert Restored(KARATE, result).design.task.symmetric


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"edges": "count"}, ("count", False)),
        ({"directed": True}, ("binary", True)),
        ({"distribution": "poisson"}, ("count", False)),
        ({"distribution": "negative_binomial", "dispersion": 2.0}, ("count", False)),
        ({"two_mode": True}, ("binary", True)),
    ],
)
def test_what_the_user_says_is_not_overruled(settings, expected):
    assert choices(network(KARATE, dimensions=0, **settings)) == expected


@pytest.mark.parametrize(
    ("edges", "expected", "code"),
    [
        ("ab ac bc cd bd", ("binary", True), "one_way_edges"),
        ("ab ba bc cb cd dc da ad", ("binary", False), "taken_as_undirected"),
        ("ab ab ba ba bc cb cd dc da ad", ("count", False), "taken_as_undirected"),
        ("ab ab ba bc cb cd dc da ad", ("count", True), None),
        ("aa aa ab ba bc cd da", ("binary", True), "loops_ignored"),
        ("ab bc ca ad db cd", ("binary", True), "one_way_edges"),  # A tournament.
        ("ab ba ac ca ad da", ("count", False), "looks_binary"),  # A star.
    ],
)
def test_an_edge_list_shows_its_kind(edges, expected, code):
    result = network(from_edges(edges.split()), dimensions=0)
    assert choices(result) == expected
    assert code in (*codes(result), None)
    assert "fitted to 4 nodes" in result.brief


def test_every_pair_given_once_is_undirected():
    dyads = [(i, j, KARATE[i, j]) for i, j in zip(*np.triu_indices(34, 1), strict=True)]
    for table in (from_edges(dyads), np.where(np.tri(34, dtype=bool), np.nan, KARATE)):
        assert network(table, dimensions=0).deviance == pytest.approx(337.366503)


def test_covariates_with_a_direction_keep_it():
    z = np.random.default_rng(0).normal(size=(34, 34))
    for values, directed in ((z, True), (z + z.T, False)):
        table = Table.from_counts(KARATE).with_cell_covariates(["z"], values.reshape(-1, 1))
        assert network(table, dimensions=0).model.directed is directed


def test_replicates_are_fitted_as_the_table_was():
    settings = {"dimensions": 0, "standard_errors": "bootstrap", "replicates": 20}
    counts = np.random.default_rng(0).random((12, 12)) < 0.3
    errors = [
        network(counts | counts.T, **settings, **said).standard_errors for said in ({}, SIMPLE)
    ]
    assert errors[0] == errors[1]


def test_compared_models_take_the_edges_alike():
    models = [{}, {"distribution": "negative_binomial", "dispersion": 2.0}]
    found = compare(KARATE, family="network", dimensions=0, models=models, folds=2)
    assert [choices(result) for result in found.fits] == [("count", False)] * 2


def test_an_isolated_node_and_one_tied_to_everyone_are_set_aside():
    counts = np.pad(np.pad(KARATE, (0, 1), constant_values=1), (0, 1))
    result = network(counts, dimensions=0, **SIMPLE)
    assert (result.deviance, result.df) == (pytest.approx(337.366503), 527)
    assert result.rows.effects[34:] == [None, None]
    assert "'35', '36'" in message(result, "set_aside")


@pytest.mark.parametrize(("starts", "seed"), [(1, 0), (1, 1), (2, 0), (2, 3), (12, 0)])
def test_an_isolated_node_without_effects_stays_finite_and_is_named(starts, seed):
    """Moving it away always pays, so no start may be said to have reached a maximum."""
    search = {"starts": starts, "seed": seed}
    result = network(np.pad(KARATE, (0, 1)), node_effects=False, **search, **SIMPLE)
    assert result.estimator == "penalized"
    assert np.abs(result.rows.coordinates).max() < 20
    assert "'35'" in message(result, "isolated")


def test_degrees_that_no_finite_effects_give_are_caught():
    path = from_edges([("a", "b"), ("b", "c"), ("c", "d")])
    assert network(path, dimensions=0, **SIMPLE).estimator == "penalized"


@pytest.mark.parametrize("nodes", [16, 240])
def test_groups_that_avoid_their_own_kind_are_named(nodes):
    kinds = np.arange(nodes) % 2
    counts = np.random.default_rng(0).poisson(np.where(kinds[:, None] == kinds, 0.3, 3))
    note = message(
        network(counts, geometry="inner_product", starts=1, penalty=1), "avoids_own_kind"
    )
    assert "'1', '3', '5'" in note
    assert "'2', '4', '6'" in note


def test_the_default_map_of_the_karate_club_joins_only_members_who_are_alike():
    ties = np.nan_to_num(tables.counts("karate"))
    x = np.array(network(ties, edges="binary", directed=False).rows.coordinates)
    i, j = np.nonzero(np.triu(np.linalg.norm(x[:, None] - x, axis=2) < 1e-3, 1))
    assert (ties[i].sum(axis=1) == ties[j].sum(axis=1)).all()
    assert len({*i, *j}) < 34 / 3


def attendance():
    return np.random.default_rng(0).poisson(2, (9, 6)) * 1.0


def test_a_two_mode_network_counts_only_the_pairs_across_its_kinds():
    counts, people, events = attendance(), list("abcdefghi"), list("UVWXYZ")
    edges = [(people[i], events[j], counts[i, j]) for i, j in zip(*counts.nonzero(), strict=True)]
    expected = tables.glm(counts, *np.indices(counts.shape))[:2]
    for table in (counts, from_edges(edges), Table.from_cells(edges)):
        result = network(table, dimensions=0)
        assert (result.deviance, result.df) == pytest.approx(expected)
        assert ("two_mode" in codes(result)) == (table is not counts)
        assert sorted(result.details.in_degrees) == sorted(counts.sum(axis=0))
        assert len(result.to_frame("cells")) == 54
    assert network(from_edges(edges), dimensions=0, two_mode=False).rows.labels[1] in events
    assert network(counts, starts=1).plot(ax=Figure().gca()).has_data()


def test_a_square_table_of_two_kinds_must_say_so():
    table = Table.from_counts(attendance()[:6], "abcdef", "UVWXYZ")
    with pytest.raises(EgmError, match="two_mode"):
        network(table)
    assert network(table, two_mode=True, dimensions=0).df == 25


def test_a_result_from_before_two_modes_still_opens():
    edges = from_edges([("a", "X", 2), ("b", "X", 1), ("a", "Y", 1), ("b", "Y", 3)])
    result = network(edges, dimensions=0, two_mode=False, node_effects=False)
    stored = result.model_dump(mode="json", exclude={"model": {"two_mode"}})
    assert Restored(edges, Result.model_validate(stored)).design.cells.shape == (4, 4)


def test_an_undirected_pairs_covariate_counts_once():
    random, (i, j) = np.random.default_rng(0), np.triu_indices(8, 1)
    z = random.normal(size=(28, 1))
    edges = list(zip(i, j, counts := random.poisson(5 * np.exp(0.5 * z[:, 0])), strict=True))
    table = from_edges(edges).with_cell_covariates(["z"], z, edges)
    result = network(table, directed=False, dimensions=0, standard_errors="asymptotic")
    design = np.hstack([z, np.eye(8)[i] + np.eye(8)[j]])
    deviance, df, means = tables.glm(counts * 1.0, *design.T)
    assert (result.deviance, result.df) == pytest.approx((deviance, df))
    variance = np.linalg.inv(design.T * means @ design)[0, 0]
    assert_allclose(result.standard_errors.coefficients.values, variance**0.5, rtol=1e-4)
    both = from_edges(edges).with_cell_covariates(["z"], [*z, [9]], [*edges, (1, 0)])
    with pytest.raises(EgmError, match="other covariates in one direction"):
        network(both, directed=False)
