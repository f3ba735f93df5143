"""What is done to save time must leave the answers alone."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from egm_core import EgmError, Table, compare, fit, from_layers, from_records
from egm_core.analysis.fitting import fit_model
from egm_core.arrays import grouped, sum_of_log1p
from egm_core.inference import asymptotic, variation
from egm_core.inference.shortcut import by_line
from egm_core.inference.variation import eliminated, eliminated_blocks, iterative
from egm_core.kernels import coupling, directions, jacobian, line_cross_product, weighted_grid
from tests import tables


def test_one_start_serves_only_where_more_find_nothing_better():
    random, lone = np.random.default_rng(7), 0
    for _ in range(60):
        (n, m), strength = random.integers(3, 9, 2), random.choice([0.2, 0.5])
        logs = 4 + strength * random.normal(size=(n, 3)) @ random.normal(size=(3, m))
        default = fit(counts := random.poisson(np.exp(logs)) + 1, dimensions=1)
        if len(default.convergence.starts) == 1:
            lone += 1
            assert default.deviance == pytest.approx(fit(counts, dimensions=1, starts=12).deviance)
    assert 10 < lone < 60


@pytest.mark.parametrize(("strength", "has_one_start"), [(0.3, True), (0, False)])
def test_an_ordination_has_one_start_only_if_its_axes_stand_out(strength, has_one_start):
    random = np.random.default_rng(3)
    covariates = random.normal(size=(400, 4))
    logs = 1 + strength * covariates[:, :2] @ random.normal(size=(2, 80))
    table = Table.from_counts(random.poisson(np.exp(logs)))
    table = table.with_covariates("rows", "abcd", covariates)
    default = fit(table, dimensions=2)
    assert (len(default.convergence.starts) == 1) == has_one_start
    assert default.deviance == pytest.approx(fit(table, dimensions=2, starts=12).deviance)


def test_a_large_unidiff_with_a_plain_pattern_has_one_start():
    random = np.random.default_rng(0)
    logs = 4 + np.linspace(0.5, 1.5, 10)[:, None, None] * random.normal(0, 0.3, (10, 10))
    table = from_layers(dict(zip("abcdefghij", random.poisson(np.exp(logs)), strict=True)))
    default = fit(table, family="unidiff")
    assert len(default.convergence.starts) == 1
    assert default.deviance == pytest.approx(fit(table, family="unidiff", starts=6).deviance)


def test_axes_of_nearly_equal_strength_keep_their_exact_errors(monkeypatch):
    random = np.random.default_rng(0)
    drawn = (random.normal(size=(n, 2)) for n in (300, 20))
    rows, columns = (np.linalg.qr(axes - axes.mean(axis=0)).Q for axes in drawn)
    means = np.exp(5 + rows * [10, 10.001] @ columns.T)
    monkeypatch.setattr(variation, "WholeVariation", None)
    result = fit(means, weighting="uniform", overdispersion=False, standard_errors="asymptotic")
    assert_allclose(result.standard_errors.association, np.exp(-5 / 2) / 6000**0.5, rtol=0.1)


def by_the_shortcut(errors, monkeypatch):
    """It checks that the shortcut served, and then switches it off."""
    shortcut, used = asymptotic.passed_through, []
    monkeypatch.setattr(
        asymptotic, "passed_through", lambda *given: used.append(shortcut(*given)) or used[0]
    )
    found = errors()
    assert used[0] is not None
    monkeypatch.setattr(asymptotic, "passed_through", lambda *_: None)
    return found


def mite():
    return tables.table("mite")


def flows_in_a_plane():
    random = np.random.default_rng(0)
    places = random.normal(0, 0.6, (40, 2))
    distances = ((places[:, None] - places) ** 2).sum(axis=2)
    return random.poisson(np.exp(random.normal(4, 0.3, (40, 1)) - distances / 2))


def ordination():
    random = np.random.default_rng(0)
    covariates = random.normal(size=(150, 3))
    logs = 1 + 0.3 * covariates[:, :2] @ random.normal(size=(2, 70))
    return Table.from_counts(random.poisson(np.exp(logs))).with_covariates(
        "rows", "abc", covariates
    )


def short_test():
    random = np.random.default_rng(0)
    logits = random.logistic(size=(200, 8)) + random.normal(size=(200, 1))
    return pd.DataFrame((logits > np.linspace(-1, 1, 8)) * 1, columns=list("abcdefgh"))


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (mite, {"dimensions": 1}),
        (mite, {"family": "wordfish"}),
        (mite, {"dimensions": 2, "penalty": 30, "starts": 1}),
        (mite, {"dimensions": 0, "standard_errors": "robust"}),
        (flows_in_a_plane, {"family": "quasi_symmetry", "dimensions": 2}),
        (ordination, {"dimensions": 2}),
        (short_test, {"family": "rasch", "method": "joint"}),
        (short_test, {"family": "rasch", "method": "joint", "standard_errors": "robust"}),
    ],
    ids=lambda given: getattr(given, "__name__", str(given)),
)
def test_errors_by_the_shortcuts_are_those_of_every_direction(data, settings, monkeypatch):
    def errors():
        own = fit(data(), **{"standard_errors": "asymptotic"} | settings).standard_errors
        parts = [own.columns.effects, own.association, own.main_effect]
        parts += [own.rows.effects] if data is ordination else []
        parts += [point for point in own.rows.coordinates if point or data is not short_test]
        parts += (own.details or {}).values()
        return np.concatenate([np.array(part, float).ravel() for part in parts])

    quick = by_the_shortcut(errors, monkeypatch)
    monkeypatch.setattr(eliminated, "_FEWEST_PRIVATE", np.inf)
    monkeypatch.setattr(directions, "_MOST_BY_EIGENVALUES", np.inf)
    # A person with an extreme score has no errors, and nor have the slopes of Rasch's model.
    assert_allclose(quick, errors(), rtol=1e-3, equal_nan=data is short_test)


@pytest.mark.parametrize(
    "settings",
    [{"dimensions": 1}, {"weighting": "uniform"}, {"standard_errors": "robust"}],
    ids=str,
)
def test_roll_calls_errors_block_by_block_are_those_of_every_direction(settings, monkeypatch):
    random = np.random.default_rng(len(str(settings)))
    liking = random.normal(size=(40, 2)) @ random.normal(size=(2, 90))
    votes = np.digitize(liking + random.logistic(size=liking.shape), [-1, 1]) * 1.0
    votes[random.random(votes.shape) < 0.1] = np.nan
    asked = {"family": "categorical", "estimator": "penalized", "penalty": 1, "starts": 1}

    def errors():
        given = asked | {"standard_errors": "asymptotic"} | settings
        found = fit(from_records(votes), **given).standard_errors
        parts = [found.rows.coordinates, found.columns.coordinates, found.columns.effects]
        parts += [found.association, found.main_effect]
        return np.concatenate([np.array(part, float).ravel() for part in parts])

    monkeypatch.setattr(by_line, "ownership", None)
    monkeypatch.setattr(eliminated_blocks, "_FEWEST", np.inf)
    quick = by_the_shortcut(errors, monkeypatch)
    assert_allclose(quick, errors(), rtol=1e-3)


@pytest.mark.parametrize("kind", [np.int8, np.uint64, np.int64, float])
def test_looking_keys_up_groups_them_as_sorting_does(kind):
    keys = np.random.default_rng(0).integers(-120, 120, 300)
    keys = np.abs(keys).astype(kind) + kind(2**63) if kind is np.uint64 else keys.astype(kind)
    for ours, theirs in zip(grouped(keys), np.unique(keys, True, True)[1:], strict=True):
        assert ours.tolist() == theirs.tolist()


def test_a_list_of_flows_need_not_pair_a_country_with_itself():
    random, (i, j) = np.random.default_rng(0), np.nonzero(1 - np.eye(6))
    flows = pd.DataFrame({"a": [f"c{k}" for k in i], "b": [f"c{k}" for k in j]})
    flows = flows.assign(z=random.normal(size=30), n=random.poisson(20, 30))
    roles = {"row": "a", "column": "b", "count": "n", "covariates": ["z"], "dimensions": 0}
    unasked, asked = fit(flows, **roles), fit(flows, **roles, absent="missing")
    assert (unasked.coefficients, unasked.df) == (asked.coefficients, 30 - 11 - 1)
    with pytest.raises(EgmError, match="has no cell covariates"):
        fit(flows[1:], **roles)


def gradient(seed):
    """Species whose abundance is a bell curve along a line, which is a map in one dimension."""
    random = np.random.default_rng(seed)
    n, m = random.integers(8, 30), random.integers(6, 16)
    sites, species = np.sort(random.uniform(0, 14, n)), np.linspace(0, 14, m)
    return random.poisson(30 * np.exp(-0.5 * (sites[:, None] - species) ** 2))


def test_the_far_ends_of_a_long_gradient_are_no_escape():
    default, plain = (fit(gradient(15), dimensions=1, penalty=own) for own in ("auto", 0))
    assert (default.estimator, plain.convergence.status) == ("maximum_likelihood", "converged")
    assert default.deviance == pytest.approx(plain.deviance)


def test_the_chosen_penalty_keeps_a_long_gradient_in_order():
    counts = gradient(3)
    result = fit(counts, dimensions=1)
    assert result.estimator == "penalized"
    assert result.deviance < 0.1 * fit(counts, dimensions=0).deviance
    assert abs(np.diff(np.argsort(np.ravel(result.columns.coordinates)))).tolist() == [1] * 5


def long_table(seed, theta=None):
    random = np.random.default_rng(seed)
    n, m = random.integers(80, 120), random.integers(8, 20)
    logs = random.normal(1.5, 0.5, (n, 1)) + random.normal(0, 0.5, m)
    means = np.exp(logs + 0.4 * random.normal(size=(n, 2)) @ random.normal(size=(2, m)))
    counts = random.poisson(means * (random.gamma(theta, 1 / theta, (n, m)) if theta else 1))
    return np.where(random.random((n, m)) < 0.05, np.nan, counts)


@pytest.mark.parametrize(
    ("theta", "settings"),
    [
        (None, {}),
        (3, {"penalty": 1}),
        (5, {"dimensions": 1, "distribution": "negative_binomial"}),
        (None, {"dimensions": 0, "standard_errors": "robust"}),
        (None, {"geometry": "distance", "penalty": 1}),
        (None, {"geometry": "squared_distance", "weighting": "uniform"}),
        (None, {"column_effects": False, "dimensions": 1}),
    ],
    ids=str,
)
@pytest.mark.parametrize("kept", [0, 10**7])
def test_eliminating_the_rows_gives_the_errors_of_the_whole_matrix(
    theta, settings, kept, monkeypatch
):
    def errors():
        asked = {"standard_errors": "asymptotic", "starts": 1} | settings
        found = fit(long_table(len(str(settings)), theta), **asked).standard_errors
        parts = [found.rows.effects, found.columns.effects, found.association or []]
        parts += [found.rows.coordinates, found.columns.coordinates]
        return np.concatenate([np.array(part, float).ravel() for part in parts])

    monkeypatch.setattr(eliminated, "_FEWEST_PRIVATE", np.inf)
    whole = errors()
    monkeypatch.setattr(eliminated, "_FEWEST_PRIVATE", 0)
    monkeypatch.setattr(weighted_grid, "_MOST_KEPT", kept)
    monkeypatch.setattr(line_cross_product, "_MOST_FORMED", kept)
    monkeypatch.setattr(jacobian, "_BAND_ENTRIES", 5_000)
    monkeypatch.setattr(variation, "WholeVariation", None)
    assert_allclose(errors(), whole, rtol=1e-3, atol=1e-7)


def wide_table(seed, theta=None, missing=0.0, covariates=0):
    random = np.random.default_rng(seed)
    n, m = random.integers(250, 350), random.integers(90, 130)
    logs = random.normal(1.5, 0.5, (n, 1)) + random.normal(0, 0.5, m)
    logs += 0.3 * random.normal(size=(n, 2)) @ random.normal(size=(2, m))
    z = random.normal(size=(n, m, covariates))
    means = np.exp(logs + 0.1 * z.sum(axis=2))
    counts = random.poisson(means * (random.gamma(theta, 1 / theta, (n, m)) if theta else 1))
    table = Table.from_counts(np.where(random.random((n, m)) < missing, np.nan, counts))
    return table.with_cell_covariates("ab"[:covariates], z.reshape(n * m, -1)) if z.size else table


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        ({}, {}),
        ({"theta": 3}, {"penalty": 1}),
        ({"theta": 5}, {"dimensions": 1, "distribution": "negative_binomial"}),
        ({"missing": 0.01}, {"standard_errors": "robust"}),
        ({"covariates": 2}, {"dimensions": 0, "standard_errors": "robust"}),
        ({"covariates": 1}, {"dimensions": 1}),
        ({}, {"geometry": "squared_distance", "row_effects": False, "penalty": 1}),
    ],
    ids=str,
)
def test_a_few_directions_give_the_errors_of_the_whole_matrix(data, settings, monkeypatch):
    table = wide_table(len(str(settings)), **data)

    def errors():
        asked = {"standard_errors": "asymptotic", "starts": 1} | settings
        found = fit(table, **asked).standard_errors
        parts = [found.rows.effects, found.columns.effects, found.association or []]
        parts += [found.rows.coordinates, found.columns.coordinates]
        coefficients = found.coefficients.values if found.coefficients else []
        return np.concatenate([np.array(part, float).ravel() for part in parts]), coefficients

    monkeypatch.setattr(eliminated, "_FEWEST_PRIVATE", np.inf)
    whole, exact = errors()
    monkeypatch.setattr(eliminated, "_FEWEST_PRIVATE", 0)
    monkeypatch.setattr(eliminated.EliminatedVariation, "_takes_every_direction", False)
    monkeypatch.setattr(line_cross_product, "_MOST_FORMED", 0)
    monkeypatch.setattr(jacobian, "_BAND_ENTRIES", 100_000)
    monkeypatch.setattr(coupling, "whole_coupling", None)
    monkeypatch.setattr(variation, "WholeVariation", None)
    found, coefficients = errors()
    assert_allclose(found, whole, rtol=3e-3, atol=1e-7)
    assert_allclose(coefficients, exact, rtol=1e-6)


def questionnaire(missing=0.03):
    random = np.random.default_rng(0)
    answers = {}
    people = random.normal(size=(300, 2))
    for question, size in enumerate(random.integers(2, 5, 60)):
        liking = people @ random.normal(size=(2, size)) + random.gumbel(size=(300, size))
        is_missing = random.random(300) < missing
        answers[f"q{question}"] = np.where(is_missing, np.nan, liking.argmax(axis=1))
    return pd.DataFrame(answers)


def whole_questionnaire():
    return questionnaire(missing=0)


def counts_in_blocks():
    """Three of the blocks have one column each, and so say nothing."""
    table = Table.from_counts(wide_table(1, theta=8).dense()[:, :40] + 1)
    return replace(table, column_blocks=tuple(f"b{j if j < 3 else 3 + j % 9}" for j in range(40)))


def plain_counts():
    return wide_table(2)


def roll_calls(missing=0.1, voters=40):
    random = np.random.default_rng(0)
    liking = random.normal(size=(voters, 1)) * random.normal(size=200)
    votes = (liking + random.logistic(size=liking.shape) > 0) * 1.0
    return from_records(np.where(random.random(votes.shape) < missing, np.nan, votes))


def patchy_roll_calls():
    return roll_calls(missing=0.5, voters=60)


JOINT = {"family": "categorical", "estimator": "penalized", "penalty": 1}


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (questionnaire, JOINT),
        (questionnaire, JOINT | {"standard_errors": "robust", "dimensions": 1}),
        (whole_questionnaire, JOINT | {"geometry": "squared_distance"}),
        (questionnaire, JOINT | {"weighting": "uniform"}),
        (roll_calls, JOINT | {"dimensions": 1}),
        (patchy_roll_calls, JOINT | {"standard_errors": "robust"}),
        (short_test, {"family": "rasch", "method": "joint"}),
        (counts_in_blocks, {}),
        (counts_in_blocks, {"offsets": {"columns": np.linspace(-1, 1, 40).tolist()}}),
        (short_test, {"family": "rasch", "method": "joint", "anchors": {"a": -1, "h": 1}}),
        (plain_counts, {"sampling": "rows"}),
        (plain_counts, {"sampling": "columns", "standard_errors": "robust"}),
        (plain_counts, {"sampling": "multinomial", "dimensions": 1}),
    ],
    ids=lambda given: getattr(given, "__name__", str(given)),
)
def test_large_tables_with_blocks_or_fixed_totals_have_the_errors_of_the_whole_matrix(
    data, settings, monkeypatch
):
    def errors():
        asked = {"standard_errors": "asymptotic", "starts": 1} | settings
        found = fit(data(), **asked).standard_errors
        parts = [found.rows.effects or [], found.columns.effects, found.association or []]
        parts += [found.rows.coordinates, found.columns.coordinates, found.main_effect]
        if data is short_test:
            parts = [found.details["difficulties"], found.columns.effects, found.main_effect]
        return np.concatenate([np.array(part, float).ravel() for part in parts])

    monkeypatch.setattr(eliminated_blocks, "_FEWEST", np.inf)
    whole = errors()
    monkeypatch.setattr(eliminated_blocks, "_FEWEST", 0)
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    monkeypatch.setattr(eliminated, "_LITTLE_WORK", 0)
    monkeypatch.setattr(variation, "IterativeVariation", None)
    assert_allclose(errors(), whole, rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize("is_small", [True, False])
def test_missing_answers_leave_a_squared_distances_smallest_errors_close(is_small, monkeypatch):
    """An answer's effect is then a difference, whose error may be far below that of its parts."""

    def errors():
        asked = JOINT | {"geometry": "squared_distance", "standard_errors": "asymptotic"}
        return np.array(fit(questionnaire(), starts=1, **asked).standard_errors.columns.effects)

    monkeypatch.setattr(eliminated_blocks, "_FEWEST", np.inf)
    whole = errors()
    monkeypatch.undo()
    monkeypatch.setattr(variation, "WholeVariation", None)
    if is_small:
        assert_allclose(errors(), whole, rtol=5e-3)
    else:
        monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
        assert_allclose(errors(), whole, rtol=5e-3, atol=5e-3 * np.median(whole))


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (short_test, {"family": "rasch", "method": "joint"}),
        (plain_counts, {"sampling": "rows", "dimensions": 1}),
    ],
)
def test_probes_keep_a_blocks_columns_apart_and_heed_fixed_totals(data, settings, monkeypatch):
    def errors():
        found = fit(data(), standard_errors="asymptotic", **settings).standard_errors
        if data is short_test:
            return found.details["difficulties"]
        return [found.main_effect, np.mean(found.rows.effects)]

    whole = errors()
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    monkeypatch.setattr(eliminated.EliminatedVariation, "_has_coupling", False)
    monkeypatch.setattr(iterative, "_MOST_PROBES", 24)
    assert_allclose(errors(), whole, rtol=0.2)


@pytest.mark.parametrize("method", ["asymptotic", "robust"])
@pytest.mark.parametrize(
    ("width", "settings"),
    [
        (3, {}),
        (2, {"dimensions": 1}),
        (20, {"dimensions": 0, "column_effects": False}),
        (
            500,
            {
                "dimensions": 1,
                "fixed_coordinates": {"columns": {str(j + 1): [j / 500] for j in range(500)}},
                "fixed_effects": {"columns": {str(j + 1): 0 for j in range(500)}},
            },
        ),
    ],
    ids=["saturated", "saturated in one dimension", "nothing shared", "nothing shared is free"],
)
def test_a_long_table_whose_columns_have_nothing_left_to_estimate(
    width, settings, method, monkeypatch
):
    counts = np.random.default_rng(width).poisson(30, (300, width))

    def errors():
        found = fit(counts, standard_errors=method, starts=1, **settings).standard_errors
        parts = [found.rows.effects, found.rows.coordinates, found.association or []]
        return np.concatenate([np.array(part, float).ravel() for part in parts])

    quick = errors()
    monkeypatch.setattr(eliminated, "_FEWEST_PRIVATE", np.inf)
    assert_allclose(quick, errors(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("is_searched", [False, True])
def test_a_long_table_in_parts_has_no_errors_that_would_compare_them(is_searched, monkeypatch):
    if is_searched:
        monkeypatch.setattr(eliminated.EliminatedVariation, "_takes_every_direction", False)
    counts = wide_table(0).dense()
    counts[:140, :50] = counts[140:, 50:] = np.nan
    found = fit(counts, starts=1, standard_errors="asymptotic").standard_errors
    assert set(found.rows.effects) == set(found.columns.effects) == {None}


@pytest.mark.parametrize(
    ("n", "m", "dimensions", "seed"), [(12, 10, 2, 1), (40, 20, 1, 1), (300, 110, 1, 0)]
)
def test_a_map_in_parts_has_no_errors_even_where_its_slopes_are_level(n, m, dimensions, seed):
    random = np.random.default_rng(seed)
    logs = 3 + 0.4 * random.normal(size=(n, 2)) @ random.normal(size=(2, m))
    counts = random.poisson(np.exp(logs)) * 1.0
    counts[: n // 2, : m // 2] = counts[n // 2 :, m // 2 :] = np.nan
    asked = {"starts": 1, "standard_errors": "asymptotic"}
    found = fit(counts, dimensions=dimensions, **asked).standard_errors
    assert {found.main_effect, *found.association, *np.ravel(found.rows.coordinates)} == {None}
    # With no map the level is identified, and its error is that of the table's total.
    level = fit(counts, dimensions=0, overdispersion=False, **asked).standard_errors.main_effect
    assert level == pytest.approx(np.nansum(counts) ** -0.5, rel=0.3)


def test_the_level_of_tied_distances_in_parts_keeps_its_error():
    random = np.random.default_rng(0)
    places = random.normal(0, 0.7, 14)
    counts = random.poisson(np.exp(4 - (places[:, None] - places) ** 2 / 2)) * 1.0
    counts[:7, 7:] = counts[7:, :7] = np.nan
    tied = {"geometry": "squared_distance", "tied_coordinates": True, "dimensions": 1}
    found = fit(counts, **tied, standard_errors="asymptotic").standard_errors
    assert found.association == [None]
    assert found.main_effect == pytest.approx(0.019, rel=0.15)  # Its spread in 100 simulations.


def test_a_stray_cell_leaves_a_maps_errors_as_they_are():
    random = np.random.default_rng(0)
    body = random.poisson(
        np.exp(4 + 0.4 * np.outer(random.normal(size=20), random.normal(size=12)))
    )
    counts = np.full((21, 13), np.nan)
    counts[:20, :12], counts[20, 12] = body, 1
    alone, beside = (
        fit(own, dimensions=1, standard_errors="asymptotic").standard_errors
        for own in (body, counts)
    )
    assert_allclose(beside.association, alone.association, rtol=1e-3)


@pytest.mark.parametrize("family", ["egm", "quasi_symmetry", "shepard_luce"])
def test_a_comparisons_fits_are_those_made_alone(family):
    table = tables.table("hauser79")
    found = compare(table, family=family, folds=2, starts=2)
    for shared in filter(None, found.fits):
        alone = fit_model(table, shared.model, shared.options)
        assert (shared.deviance, shared.df) == (alone.deviance, alone.df)


@pytest.mark.parametrize("distribution", ["poisson", "negative_binomial"])
def test_a_large_table_stops_at_one_start_only_if_its_last_axis_is_clear(distribution):
    random = np.random.default_rng(3)
    logs = 1.5 + 0.5 * np.outer(random.normal(size=250), random.normal(size=60))
    counts = random.poisson(np.exp(logs) * random.gamma(20, 1 / 20, logs.shape))
    real, noise = (fit(counts, dimensions=p, distribution=distribution) for p in (1, 2))
    searched = fit(counts, dimensions=1, distribution=distribution, starts=4)
    assert len(real.convergence.starts) == 1 < len(noise.convergence.starts)
    assert real.log_likelihood == pytest.approx(searched.log_likelihood, abs=0.01)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-20, 1e-3, 1, 1e30])
def test_a_sum_of_logarithms_keeps_its_digits_at_any_scale(scale, precision):
    values = (scale * np.random.default_rng(0).exponential(size=(13, 7))).astype(precision)
    exact = math.fsum(map(math.log1p, values.ravel().tolist()))
    assert sum_of_log1p(values) == pytest.approx(exact, rel=1e-14, abs=0)
