"""The errors of large networks and ordinations, against those of the whole information matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from egm_core import Table, fit
from egm_core.inference import line_jackknife, variation
from egm_core.inference.variation import coupled

TIED = {"geometry": "squared_distance", "tied_coordinates": True}


def squared_distances(random):
    places = random.normal(0, 0.7, (random.integers(200, 240), 2))
    return ((places[:, None] - places) ** 2).sum(axis=2)


def flows(random, missing=0.0):
    squares = squared_distances(random)
    sizes = random.normal(1, 0.4, (2, len(squares)))
    counts = random.poisson(np.exp(sizes[0, :, None] + sizes[1] - squares / 2))
    return Table.from_counts(np.where(random.random(counts.shape) < missing, np.nan, counts))


def patchy_flows(random):
    return flows(random, missing=0.05)


def flows_with_a_covariate(random):
    table = flows(random)
    return table.with_cell_covariates("z", random.normal(size=(len(table.rows) ** 2, 1)))


def friendships(random):
    squares = squared_distances(random)
    ties = np.triu(random.random(squares.shape) < expit(1 - squares), 1)
    return Table.from_counts(ties | ties.T)


def letters(random):
    """One node sends nothing, and another receives nothing."""
    squares = squared_distances(random)
    ties = random.random(squares.shape) < expit(1 - squares)
    ties[0] = ties[:, 1] = False
    return Table.from_counts(ties)


def sites(random, n=400, m=110):
    """Its two axes are about as strong, and so turn readily."""
    covariates = random.normal(size=(n, 3))
    logs = 1 + 0.3 * covariates[:, :2] @ random.normal(size=(2, m))
    table = Table.from_counts(random.poisson(np.exp(logs)))
    return table.with_covariates("rows", "abc", covariates)


def few_sites(random):
    return sites(random, 40, 400)


def errors_of(table, settings):
    asked = {"standard_errors": "asymptotic", "starts": 1} | settings
    found = fit(table, **asked).standard_errors
    parts = [found.rows.effects, found.columns.effects, found.association or [], found.main_effect]
    parts += [found.rows.coordinates, found.columns.coordinates]
    parts += [found.rows.weights["slopes"]] if found.rows.weights else []
    parts += [found.coefficients.values] if found.coefficients else []
    return np.concatenate([np.array(part, float).ravel() for part in parts])


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (friendships, {"family": "network"}),
        (friendships, {"family": "network", "standard_errors": "robust", "penalty": 1}),
        (letters, {"family": "network"}),
        (flows, {"family": "network"}),
        (flows, TIED | {"sampling": "multinomial"}),
        (patchy_flows, TIED),
        (flows_with_a_covariate, TIED),
        (sites, {}),
        (sites, {"weighting": "uniform", "penalty": 1}),
        (few_sites, {}),
    ],
    ids=lambda given: getattr(given, "__name__", str(given)),
)
def test_a_few_directions_give_the_errors_of_the_whole_matrix(data, settings, monkeypatch):
    table = data(np.random.default_rng(len(str(settings))))
    monkeypatch.setattr(coupled, "_LEAST_WORK", np.inf)
    whole = errors_of(table, settings)
    monkeypatch.setattr(coupled, "_LEAST_WORK", 0)
    monkeypatch.setattr(variation, "WholeVariation", None)
    assert_allclose(errors_of(table, settings), whole, rtol=0.01, atol=1e-7)


@pytest.mark.parametrize("least_work", [0, np.inf], ids=["coupled", "whole"])
def test_a_large_ordinations_weights_allow_for_the_turning_of_its_axes(least_work, monkeypatch):
    """The counts are Poisson, so a jackknife of rows must agree with the sandwich of cells."""
    table = sites(np.random.default_rng(0), 800, 90)
    monkeypatch.setattr(coupled, "_LEAST_WORK", least_work)
    monkeypatch.setattr(line_jackknife, "_MOST_SLOPES", 0)
    jackknifed, robust = (
        fit(table, standard_errors=method).standard_errors.rows.weights["slopes"]
        for method in ("asymptotic", "robust")
    )
    assert_allclose(jackknifed, robust, rtol=0.1)


def test_a_clumped_ordinations_errors_match_its_spread_over_samples(monkeypatch):
    monkeypatch.setattr(coupled, "_LEAST_WORK", 0)
    monkeypatch.setattr(variation, "WholeVariation", None)
    random = np.random.default_rng(0)
    covariate = random.normal(size=(150, 1))
    means = np.exp(random.normal(1.5, 0.7, 40) + 0.4 * covariate * random.normal(size=40))

    def fitted(**settings):
        table = Table.from_counts(random.poisson(means * random.gamma(3, 1 / 3, means.shape)))
        table = table.with_covariates("rows", "a", covariate)
        return fit(table, dimensions=1, starts=1, **settings)

    def summary(found):
        return [found.main_effect, found.association[0], *found.rows.effects]

    spreads = np.std([summary(fitted()) for _ in range(120)], axis=0)
    for method in ("asymptotic", "robust"):
        ratios = summary(fitted(standard_errors=method).standard_errors) / spreads
        # The sandwich of squared residuals is too small for the association, as at any size.
        assert_allclose(ratios[: 2 if method == "asymptotic" else 1], 1, atol=0.25)
        assert np.mean(ratios[2:] ** 2) == pytest.approx(1, abs=0.15)
