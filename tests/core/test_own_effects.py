"""Errors of fits in which some effects are minimised out, and so are among no parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.coverage import covered
from egm_core import Table, fit
from tests import tables

PLAIN = {"standard_errors": "asymptotic", "overdispersion": False}


def log_linear_covariance(counts, design):
    """The coefficients of a Poisson regression with a row of `design` for each cell, and theirs."""
    seen = ~np.isnan(counts)
    rates = tables.glm(counts, *np.moveaxis(design, -1, 0))[2][seen]
    coefficients = np.linalg.lstsq(design[seen], np.log(rates))[0]
    return coefficients, np.linalg.pinv(design[seen].T @ (design[seen] * rates[:, None]))


def quasi_symmetric_design(size, *, tied_effects=False):
    """The part of each cell's row that is its pair's effect, and the whole row."""
    i, j = np.indices((size, size))
    pairs = np.eye(size * size)[np.minimum(i, j) * size + np.maximum(i, j)]
    halves = (np.eye(size)[i] - np.eye(size)[j]) / 2 * (not tied_effects)
    return np.dstack([pairs, 0 * halves]), np.dstack([pairs, halves])


@pytest.mark.parametrize("gaps", [[], [(0, 3), (4, 1)]])
@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"family": "quasi_symmetry"}, "symmetric"),
        ({"family": "quasi_symmetry", "tied_effects": True}, "symmetric"),
        ({"family": "shepard_luce"}, "similarities"),
    ],
)
def test_a_free_pair_has_the_error_of_a_poisson_regression(settings, field, gaps):
    counts = tables.counts("hauser79").astype(float)
    for gap in gaps:
        counts[gap] = np.nan
    contrasts, design = quasi_symmetric_design(5, tied_effects="tied_effects" in settings)
    if field == "similarities":
        diagonal = contrasts[range(5), range(5)]
        contrasts = contrasts - (diagonal[:, None] + diagonal) / 2
    coefficients, covariance = log_linear_covariance(counts, design)
    logs = contrasts @ coefficients
    spreads = np.sqrt(np.vecdot(contrasts @ covariance, contrasts))

    errors = fit(counts, **settings, **PLAIN).standard_errors
    assert_allclose(errors.details[field], np.exp(logs) * spreads, rtol=1e-5, atol=1e-9)
    assert_allclose(errors.lower.details[field], np.exp(logs - 1.959964 * spreads), rtol=1e-5)
    assert_allclose(errors.upper.details[field], np.exp(logs + 1.959964 * spreads), rtol=1e-5)


def test_under_symmetry_with_a_fixed_total_each_pair_is_binomial():
    counts = tables.counts("hauser79")
    settings = {"family": "quasi_symmetry", "tied_effects": True, "sampling": "multinomial"}
    n_cells = 2 - np.eye(5)
    totals = (counts + counts.T) / 2 * n_cells
    expected = np.sqrt(totals * (1 - totals / counts.sum())) / n_cells
    assert_allclose(fit(counts, **settings, **PLAIN).standard_errors.details["symmetric"], expected)


def test_a_pair_that_was_never_confused_has_no_error():
    counts = [[9, 2, 0, 1], [3, 8, 2, 1], [0, 1, 7, 2], [2, 1, 3, 6]]
    errors = fit(counts, family="shepard_luce", **PLAIN).standard_errors
    for part in (errors, errors.lower, errors.upper):
        is_null = np.isnan(np.array(part.details["similarities"], float))
        assert np.argwhere(is_null).tolist() == [[0, 2], [2, 0]]


def with_covariates(seed, shape, *, tied=False):
    random = np.random.default_rng(seed)
    values = random.normal(size=(shape[0], 2))
    x = values @ [[0.4], [0.2]]
    y = x if tied else random.normal(size=(shape[1], 1))
    logs = tables.interaction("squared_distance" if tied else "inner_product", x, y)
    logs += random.normal(0, 0.5, (shape[0], 1)) + random.normal(0, 0.5, shape[1])
    return random.poisson(80 * np.exp(logs)), values


def estimates(found):
    sides = found.rows, found.columns
    numbers = [side.effects for side in sides] + [np.ravel(side.coordinates) for side in sides]
    details = dict(found.details or {})
    numbers += [np.ravel(details[name]) for name in ("asymmetry", "symmetric") if name in details]
    return np.concatenate([*numbers, found.association, [found.main_effect]])


@pytest.mark.parametrize("sampling", ["poisson", "multinomial", "rows"])
@pytest.mark.parametrize("family", ["egm", "quasi_symmetry"])
def test_rows_with_covariates_have_the_errors_of_the_delta_method(family, sampling):
    """Each estimate's slope in each count comes from a refit."""
    counts, values = with_covariates(
        0, (7, 7) if family != "egm" else (18, 3), tied=family != "egm"
    )

    def fitted(cells, **options):
        table = Table.from_counts(cells).with_covariates("rows", "uv", values)
        return fit(table, family=family, dimensions=1, starts=1, permutations=0, **options)

    first = fitted(counts)
    geometry = "inner_product" if family == "egm" else "squared_distance"
    x, y = (np.array(side.coordinates) for side in (first.rows, first.columns))
    logs = np.add.outer(first.rows.effects, first.columns.effects) + first.main_effect
    means = np.exp(logs + tables.interaction(geometry, x, y))
    result = fitted(means, sampling=sampling, **PLAIN)
    nudges = 0.02 * np.sqrt(means) * np.eye(means.size).reshape(-1, *means.shape)
    slopes = np.array([estimates(fitted(means + nudge)) - estimates(result) for nudge in nudges])
    if sampling != "poisson":
        totals = np.arange(means.size) // (means.shape[1] if sampling == "rows" else means.size)
        fixed = np.linalg.qr(np.eye(totals.max() + 1)[totals] * np.sqrt(means).reshape(-1, 1)).Q
        slopes -= fixed @ (fixed.T @ slopes)
    expected = np.linalg.norm(slopes, axis=0) / 0.02
    assert_allclose(estimates(result.standard_errors), expected, rtol=0.02)


def test_columns_with_covariates_have_the_errors_of_the_table_turned_over():
    counts, values = with_covariates(1, (20, 5))
    by_rows = Table.from_counts(counts).with_covariates("rows", "uv", values)
    by_columns = Table.from_counts(counts.T).with_covariates("columns", "uv", values)
    one, other = (fit(table, dimensions=1, **PLAIN) for table in (by_rows, by_columns))
    assert_allclose(one.standard_errors.rows.effects, other.standard_errors.columns.effects, 1e-3)
    assert (np.array(one.standard_errors.rows.effects) > 0.8 / np.sqrt(counts.sum(axis=1))).all()


@pytest.mark.parametrize("study", ["Ordination", "Quasi-symmetry"])
def test_intervals_hold_the_truth_over_random_sizes_and_noise(study):
    noises = "Poisson", "scaled", "clumped"
    shares = [covered(study, noise, "asymptotic", seed) for noise in noises for seed in range(8)]
    assert_allclose(np.mean(shares, axis=0), 0.95, atol=0.04)
