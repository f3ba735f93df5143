"""Answers from another program, from closed forms, and from tables of known parameters."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from egm_core import fit
from tests import tables
from tests.tables import GEOMETRIES, ROOT, deviance, fitted, simulate

GNM = json.loads((ROOT / "tests" / "data" / "gnm.json").read_text())


@pytest.mark.parametrize("case", GNM, ids=lambda case: f"{case['table']}: {case['formula']}")
def test_the_default_fit_matches_the_best_of_twenty_gnm_starts(case):
    result = fit(tables.table(case["table"]), **case["model"])
    assert (result.estimator, result.convergence.status) == ("maximum_likelihood", "converged")
    assert result.df == case["df"]
    for name in ("deviance", "pearson", "log_likelihood"):
        assert getattr(result, name) == pytest.approx(case[name], abs=1e-4, rel=1e-6)


def test_without_a_map_the_fit_is_independence():
    counts = tables.counts("caith")
    test = stats.chi2_contingency(counts, lambda_="log-likelihood")
    result = fit(counts, dimensions=0)
    assert_allclose(fitted(result), test.expected_freq)
    assert (result.deviance, result.df) == (pytest.approx(test.statistic), test.dof)
    assert result.p_value == pytest.approx(test.pvalue, rel=1e-6, abs=0)
    assert result.aic == pytest.approx(test.statistic - 2 * test.dof)
    assert result.bic == pytest.approx(test.statistic - test.dof * np.log(counts.sum()))
    misplaced = np.abs(counts - test.expected_freq).sum() / 2
    assert result.dissimilarity == pytest.approx(misplaced / counts.sum())


@pytest.mark.parametrize(("main_effect", "rate", "df"), [(True, 2.5, 3), (False, 1.0, 4)])
def test_the_smallest_models_are_a_constant(main_effect, rate, df):
    off = {"row_effects": False, "column_effects": False}
    result = fit([[1, 2], [3, 4]], dimensions=0, main_effect=main_effect, **off)
    assert_allclose(fitted(result), rate)
    assert (result.df, result.convergence.status) == (df, "converged")


def test_a_two_by_two_association_is_a_quarter_of_the_log_odds_ratio():
    result = fit([[30, 10], [15, 45]], weighting="uniform")
    assert result.association == [pytest.approx(np.log(9) / 4)]
    assert (result.model.dimensions, result.df, result.p_value) == (1, 0, None)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_exact_rates_are_recovered_also_in_missing_cells(geometry):
    _, rates = simulate(geometry, seed=3, shape=(10, 9))
    counts = rates.copy()
    counts[[0, 3, 5], [1, 4, 2]] = np.nan
    assert_allclose(fitted(fit(counts, geometry=geometry)), rates, rtol=1e-4)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("seed", range(3))
def test_the_default_fit_is_no_worse_than_the_truth(geometry, seed):
    counts, rates = simulate(geometry, seed)
    assert fit(counts, geometry=geometry).deviance <= deviance(counts, rates)


def test_offsets_are_known_exposures():
    random = np.random.default_rng(0)
    _, rates = simulate("inner_product", seed=1, dimensions=1)
    cells = random.normal(size=rates.shape)
    result = fit(rates * np.exp(cells), dimensions=1, offsets={"cells": cells.tolist()})
    assert_allclose(fitted(result), rates, rtol=1e-6)

    offsets = {"rows": {"b": np.log(3), "a": 0.0}, "columns": [0.0, np.log(2)]}
    off = {"row_effects": False, "column_effects": False}
    result = fit([[4, 11], [16, 29]], rows="ab", columns="xy", dimensions=0, offsets=offsets, **off)
    assert np.exp(result.main_effect) == pytest.approx(60 / (1 + 2 + 3 + 6))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_penalised_fit_is_stationary_for_the_stated_objective(geometry):
    counts = tables.counts("caith")
    off = {"row_effects": False, "column_effects": False}
    result = fit(counts, geometry=geometry, penalty=2.5, **off)
    x, y = (np.array(side.coordinates) for side in (result.rows, result.columns))

    def objective(x, y):
        rates = np.exp(result.main_effect + tables.interaction(geometry, x, y))
        return deviance(counts, rates) / 2 + 2.5 / 2 * ((x**2).sum() + (y**2).sum())

    # Normalising may shift or rescale the map, so only a change of its overall size is tried.
    centre = np.vstack([x, y]).mean(axis=0) * (geometry != "inner_product")
    x, y = x - centre, y - centre
    if geometry == "inner_product":
        left, strengths, right = np.linalg.svd(x @ y.T)
        x, y = left[:, :2] * strengths[:2] ** 0.5, right[:2].T * strengths[:2] ** 0.5
    assert objective(x, y) < min(objective(s * x, s * y) for s in (0.9999, 1.0001))
    assert (result.estimator, result.penalty, result.p_value) == ("penalized", 2.5, None)
