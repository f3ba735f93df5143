"""Clumped counts: measuring them, the negative binomial, robust errors and the penalty's path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from egm_core import Choices, EgmError, Options, Restored, Table, compare, fit, fitted_cells
from egm_core.solver import leave_one_out
from tests import tables
from tests.tables import GEOMETRIES, codes, fitted, simulate

NB = {"distribution": "negative_binomial"}


def clumped(rates, theta, seed=0):
    random = np.random.default_rng(seed)
    return random.poisson(rates * random.gamma(theta, 1 / theta, rates.shape)) * 1.0


def indicators(shape):
    rows, columns = np.indices(shape).reshape(2, -1)
    return np.hstack([np.eye(shape[0])[rows], np.eye(shape[1])[columns][:, 1:]])


def test_theta_maximises_the_cox_reid_likelihood():
    counts = tables.counts("occupational_status")
    result, design = fit(counts, dimensions=0, **NB), indicators((8, 8))
    n, means = counts.ravel(), fitted(result).ravel()

    def plain(theta):
        return stats.nbinom.logpmf(n, theta, theta / (theta + means)).sum()

    def adjusted(theta):
        weights = means / (1 + means / theta)
        return np.linalg.slogdet(design.T * weights @ design)[1] / 2 - plain(theta)

    theta = result.dispersion
    assert theta == pytest.approx(optimize.minimize_scalar(adjusted, bounds=(0.1, 9)).x, rel=3e-3)
    assert_allclose(design.T @ ((n - means) / (1 + means / theta)), 0, atol=1e-5)
    assert result.log_likelihood == pytest.approx(plain(theta))
    assert result.pearson == pytest.approx(((n - means) ** 2 / (means + means**2 / theta)).sum())
    assert (result.df, result.parameters) == (49, 16)
    cells = fitted_cells(Restored(counts, result))[0]
    assert sum(cell.deviance**2 for cell in cells) == pytest.approx(result.deviance)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_known_theta_and_map_are_recovered(geometry, either_method):
    rates = simulate(geometry, 0, (40, 30), 1)[1]
    result = fit(clumped(rates, 4), geometry=geometry, dimensions=1, starts=3, **NB)
    assert result.dispersion == pytest.approx(4, rel=0.15)
    assert np.std(tables.log_rates(result) - np.log(rates)) < 0.25


def test_counts_that_are_not_clumped_get_the_poisson_fit():
    counts = tables.counts("mental_health")
    result = fit(counts, dimensions=1, **NB)
    assert (result.dispersion, codes(result)) == (None, ["no_overdispersion"])
    assert result.deviance == pytest.approx(fit(counts, dimensions=1).deviance)


def test_robust_errors_are_the_sandwich():
    counts = tables.counts("occupational_status")
    z = np.prod(np.indices((8, 8)), axis=0).reshape(-1, 1)
    table = Table.from_counts(counts).with_cell_covariates(["uniform"], z)
    result = fit(table, dimensions=0, standard_errors="robust")
    design = np.hstack([z, indicators((8, 8))])
    means = tables.glm(counts, *np.indices((8, 8)), z.reshape(8, 8) * 1.0)[2].ravel()
    influence = np.linalg.solve(design.T * means @ design, design.T)[0] * (counts.ravel() - means)
    expected = [np.linalg.norm(influence)]
    assert_allclose(result.standard_errors.coefficients.values, expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["asymptotic", "bootstrap", "jackknife"])
def test_default_errors_are_the_spread_of_clumped_counts(method):
    rates, settings = simulate("inner_product", 0, (12, 10), 1, 200)[1], {"dimensions": 1}

    def drawn(seed):  # With variance 6 times the mean.
        return np.random.default_rng(seed).negative_binomial(rates / 5, 1 / 6)

    spread = np.std([fit(drawn(k), starts=1, **settings).association[0] for k in range(150)])
    result = fit(drawn(0), standard_errors=method, replicates=100, **settings)
    assert result.standard_errors.association[0] == pytest.approx(spread, rel=0.3)
    assert result.standard_errors.dispersion == pytest.approx(6, rel=0.3)
    assert "overdispersed" in codes(result)


def test_scaled_intervals_use_students_t():
    settings = {"dimensions": 1, "standard_errors": "asymptotic", "overdispersion": True}
    result = fit(tables.table("occupational_status"), **settings)
    errors = result.standard_errors
    reach = (errors.upper.main_effect - result.main_effect) / errors.main_effect
    assert reach == pytest.approx(stats.t.ppf(0.975, result.df))


def test_a_good_fit_is_not_scaled():
    result = fit(tables.table("mental_health"), dimensions=1, standard_errors="asymptotic")
    assert result.overdispersion.p_value == pytest.approx(stats.chi2.sf(result.pearson, 8))
    assert (result.standard_errors.dispersion, codes(result)) == (1, [])


@pytest.mark.parametrize("dimensions", [0, 1])
def test_a_comparison_finds_the_dimensions_of_clumped_counts(dimensions):
    table = Table.from_counts(clumped(simulate("inner_product", 1, (20, 15), dimensions)[1], 8))
    choices = Choices(grid={"dimensions": [0, 1, 2]})
    assert compare(table, choices, Options(starts=2)).recommended == dimensions
    assert compare(table, choices, Options(starts=2, overdispersion=False)).recommended == 2


def test_a_comparison_tells_the_two_distributions_apart():
    rates = simulate("inner_product", 1, (20, 15), 0)[1]
    choices = Choices(models=[{"dimensions": 0}, {"dimensions": 0, **NB}])
    found = compare(Table.from_counts(clumped(rates, 8)), choices, Options())
    assert found.recommended == 1


@pytest.mark.parametrize("dear", [False, True])
def test_a_default_map_of_sparse_counts_predicts_hidden_cells(dear, monkeypatch):
    if dear:
        monkeypatch.setattr(leave_one_out, "_MOST_SLOPES", 0)
    counts = tables.counts("dune")
    hidden = np.random.default_rng(0).random(counts.shape) < 0.1
    mapped, plain = (fit(np.where(hidden, np.nan, counts), dimensions=p) for p in (2, 0))
    known = hidden & ~np.isnan(fitted(mapped))
    with_map, without = (tables.deviance(counts[known], fitted(r)[known]) for r in (mapped, plain))
    assert with_map < 0.85 * without
    assert ("empirical Bayes" if dear else "leave-one-out") in mapped.methods


def test_the_size_of_the_counts_does_not_cost_the_map(either_method):
    small, vast = (fit(k * tables.counts("hauser79"), dimensions=1, **NB) for k in (10, 1e4))
    assert vast.association == pytest.approx(small.association, rel=0.01)
    with pytest.raises(EgmError, match="Use the bootstrap"):
        fit(tables.counts("hauser79"), standard_errors="jackknife", **NB)
