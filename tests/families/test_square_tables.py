"""Quasi-symmetry and the Shepard-Luce model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from egm_core import fit
from tests import tables
from tests.tables import glm, interaction, message


@pytest.mark.parametrize("tied_effects", [False, True])
def test_quasi_symmetry_and_symmetry_are_log_linear_models(tied_effects):
    counts = tables.counts("hauser79")
    i, j = np.indices(counts.shape)
    expected, df, rates = glm(
        counts, np.minimum(i, j) * 5 + np.maximum(i, j), *[i] * (not tied_effects)
    )
    result = fit(counts, family="quasi_symmetry", tied_effects=tied_effects)
    assert (result.deviance, result.df) == (pytest.approx(expected), df)
    assert result.log_likelihood == pytest.approx(stats.poisson.logpmf(counts, rates).sum())
    assert result.bic == pytest.approx(expected - df * np.log(counts.sum()))
    gaps = np.subtract.outer(result.details.asymmetry, result.details.asymmetry)
    assert_allclose(result.details.symmetric * np.exp(gaps / 2), rates, rtol=1e-6)


@pytest.mark.parametrize("dimensions", [None, 2])
def test_simulated_asymmetry_is_recovered(dimensions):
    random = np.random.default_rng(0)
    x, asymmetry = random.normal(0, 0.6, (9, 2)), np.linspace(-1, 1, 9)
    symmetric = 3000 * np.exp(interaction("squared_distance", x, x))
    counts = random.poisson(symmetric * np.exp(np.subtract.outer(asymmetry, asymmetry) / 2))
    details = fit(counts, family="quasi_symmetry", dimensions=dimensions).details
    assert_allclose(details.asymmetry, asymmetry, atol=0.05)
    assert_allclose(details.symmetric, symmetric, rtol=0.15)


@pytest.mark.parametrize("dimensions", [None, 2])
def test_simulated_biases_and_similarities_are_recovered(dimensions):
    random = np.random.default_rng(1)
    x, biases = random.normal(0, 1, (8, 2)), random.dirichlet(np.full(8, 10))
    similarities = np.exp(interaction("distance", x, x))
    chances = similarities * biases / (similarities @ biases)[:, None]
    details = fit(
        random.multinomial(50_000, chances), family="shepard_luce", dimensions=dimensions
    ).details
    assert_allclose(details.biases, biases, atol=0.005)
    assert_allclose(details.similarities, similarities, rtol=0.06)


def test_a_pair_never_confused_has_similarity_zero_and_a_stimulus_never_recognised_is_named():
    counts = [[9, 2, 0, 1], [3, 8, 2, 1], [0, 1, 7, 2], [2, 1, 3, 0]]
    result = fit(counts, rows="abcd", family="shepard_luce")
    assert (result.details.similarities[0][2], result.details.biases[3]) == (0, None)
    assert "'d'" in message(result, "no_bias")
