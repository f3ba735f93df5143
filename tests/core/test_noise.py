"""The variance function and the tests of fit, against simulations from a known truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from benchmarks.coverage import covered
from benchmarks.studies import Noise, as_table, axes, between, margins, size
from egm_core import Table, fit, from_contests
from tests import tables
from tests.tables import codes, message

FORMULA = {"standard_errors": "asymptotic"}


def assert_uniform(p_values):
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


@pytest.mark.parametrize("noise", [Noise(scale=4), Noise(theta=5), Noise(3, 10)])
@pytest.mark.parametrize("shape", [(80, 60), (2_000, 40)])
def test_a_known_variance_function_is_recovered(noise, shape):
    random = np.random.default_rng(0)
    found = fit(noise.counts(margins(random, shape, 30), random), dimensions=0).noise
    assert found.linear == pytest.approx(noise.scale, abs=0.6)
    assert found.quadratic == pytest.approx(1 / noise.theta, abs=0.03)


def test_poisson_counts_keep_their_own_variance():
    noise = fit(tables.table("mental_health"), dimensions=1).noise
    assert (noise.linear, noise.quadratic, noise.df) == (1, 0, None)


def test_a_negative_binomial_fit_sees_that_small_counts_vary_more():
    random = np.random.default_rng(0)
    counts = Noise(scale=5).counts(margins(random, (50, 40), 60), random)
    noise = fit(counts, dimensions=0, distribution="negative_binomial").noise
    assert noise.linear == pytest.approx(5, rel=0.25)


@pytest.mark.parametrize("method", ["asymptotic", "bootstrap"])
def test_errors_do_not_depend_on_the_unit_of_amounts(method):
    random = np.random.default_rng(0)
    far = random.normal(size=(12, 12))
    flows = random.gamma(3, margins(random, far.shape, 20) * np.exp(-far / 2))

    def error(unit):
        table = Table.from_counts(flows * unit).with_cell_covariates(["far"], far.reshape(-1, 1))
        result = fit(table, dimensions=0, standard_errors=method, replicates=40)
        assert result.p_value is None
        return result.standard_errors.coefficients.values[0]

    assert_allclose(
        [error(1e-7), error(1e4)], error(1), rtol=1e-4 if method == "asymptotic" else 0.3
    )


def test_amounts_that_leave_no_df_have_no_errors_unless_they_are_said_to_be_counts():
    amounts = [[30.5, 10.2], [15.1, 45.7]]
    assert "overdispersion to false" in message(fit(amounts, **FORMULA), "no_standard_errors")
    errors = fit(amounts, weighting="uniform", overdispersion=False, **FORMULA).standard_errors
    assert errors.association == [pytest.approx(np.sqrt(np.reciprocal(amounts).sum()) / 4, 1e-4)]


@pytest.mark.parametrize(("study", "tables"), [("Gravity", 60), ("Wordfish", 3)])
def test_intervals_hold_the_truth_among_clumped_counts(study, tables):
    shares = [covered(study, "clumped", "asymptotic", seed) for seed in range(tables)]
    assert np.mean(shares) > 0.87


def test_intervals_hold_the_strengths_of_clumped_layers():
    random = np.random.default_rng(0)
    pattern = 0.5 * axes(random, 6, 1) @ axes(random, 6, 1).T
    strengths = np.array([1, 0.7, 0.9, 1.2, 1.4])
    held = []
    for _ in range(15):
        means = margins(random, (5, 6, 6), 500) * np.exp(strengths[:, None, None] * pattern)
        table = as_table(Noise(theta=10).counts(means, random))
        errors = fit(table, family="unidiff", starts=1, **FORMULA).standard_errors
        lower, upper = errors.lower.details["strengths"], errors.upper.details["strengths"]
        held.append(((lower < strengths) & (strengths < upper))[1:])
    assert np.mean(held) > 0.87


def test_large_counts_keep_the_textbooks_test():
    result = fit(tables.table("mental_health"), dimensions=1)
    assert result.p_value == pytest.approx(stats.chi2.sf(3.570562, 8), rel=1e-5)


@pytest.mark.parametrize("mean", [0.3, 2])
def test_independence_is_rejected_no_more_than_by_chance_in_sparse_tables(mean):
    random = np.random.default_rng(0)
    shapes = ((size(random, 30, 60), size(random, 20, 40)) for _ in range(150))
    drawn = (random.poisson(margins(random, shape, mean)) for shape in shapes)
    p_values = np.array([fit(counts, dimensions=0).p_value for counts in drawn])
    assert 0.01 < np.mean(p_values < 0.05) < 0.1
    assert 0.4 < np.mean(p_values) < 0.6


def test_a_map_that_is_left_out_of_a_sparse_table_is_noticed():
    random = np.random.default_rng(0)
    means = 2 * np.exp(0.3 * axes(random, 60, 1) @ axes(random, 40, 1).T)
    assert fit(random.poisson(means), dimensions=0).p_value < 0.01


def double_round_robin(random, tied):
    abilities = random.normal(0, 0.4, 20)
    first, second = np.nonzero(1 - np.eye(20))
    chances = expit(abilities[first] - abilities[second])
    ties = tied * 2 * np.minimum(chances, 1 - chances)
    drawn = random.random(len(first))
    scores = (drawn < chances - ties / 2) / 2 + (drawn < chances + ties / 2) / 2
    return from_contests(zip(first.astype(str), second.astype(str), scores, strict=True))


@pytest.mark.parametrize("tied", [0, 0.4])
def test_a_true_league_has_a_uniform_p_value(tied):
    random = np.random.default_rng(0)
    leagues = (double_round_robin(random, tied) for _ in range(80))
    assert_uniform([fit(league, family="bradley_terry").p_value for league in leagues])


def test_a_known_theta_has_a_test_of_fit():
    random = np.random.default_rng(0)
    settings = {"dimensions": 0, "distribution": "negative_binomial", "dispersion": 4}
    means = (margins(random, (30, 20), between(random, 2, 50)) for _ in range(60))
    assert_uniform([fit(Noise(theta=4).counts(mean, random), **settings).p_value for mean in means])


NO_TEST = {
    "theta": (tables.counts("dune"), {"dimensions": 0, "distribution": "negative_binomial"}),
    "only once": (tables.table("karate"), {"family": "network", "dimensions": 0}),
    "fractions": (tables.counts("caith") / 7, {"dimensions": 1}),
}


@pytest.mark.parametrize("cause", NO_TEST)
def test_where_no_test_of_fit_exists_there_is_no_p_value(cause):
    table, settings = NO_TEST[cause]
    result = fit(table, **settings)
    assert result.p_value is None
    assert cause in message(result, "no_test_of_fit")


def test_pairs_that_met_once_allow_no_test_of_fit():
    result = fit(
        1 * np.isin(np.subtract.outer(range(7), range(7)) % 7, [1, 2, 4]), family="bradley_terry"
    )
    assert (result.p_value, codes(result)) == (None, ["no_test_of_fit"])


def test_the_noise_of_a_large_sparse_table_is_recovered_from_few_of_its_zeros():
    random = np.random.default_rng(0)
    means = np.exp(random.normal(-5, 1.2, (1_000, 1)) + random.normal(0, 1.2, 600))
    found = fit(random.poisson(means * random.gamma(1, 1, means.shape)), dimensions=0).noise
    assert_allclose(found.linear, 1, atol=0.1)
    assert_allclose(found.quadratic, 1, atol=0.35)
