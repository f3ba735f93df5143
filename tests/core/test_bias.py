"""Intervals that allow for the points' noise and for a penalty, against a known truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.coverage import covered
from benchmarks.studies import Noise, as_table, axes, layered, margins
from egm_core import fit, from_contests
from egm_core.inference import variation
from egm_core.inference.variation import eliminated
from egm_core.inference.variation.whole import WholeVariation
from egm_core.kernels import jacobian
from tests.tables import codes

FORMULA = {"standard_errors": "asymptotic", "starts": 1}


def mapped(random, shape, mean, strength):
    return mean * np.exp(strength * axes(random, shape[0], 1) @ axes(random, shape[1], 1).T)


def ends(result):
    errors = result.standard_errors
    parts = result, errors.corrected, errors.lower, errors.upper
    return [part.association[0] for part in parts]


def test_the_association_of_a_thin_table_is_corrected_for_its_points_noise():
    random = np.random.default_rng(0)
    drawn = (random.poisson(mapped(random, (100, 30), 2, 0.3)) for _ in range(12))
    found = [ends(fit(counts, dimensions=1, weighting="uniform", **FORMULA)) for counts in drawn]
    estimates, corrected, lower, upper = np.transpose(found)
    assert estimates.mean() > 0.33
    assert corrected.mean() == pytest.approx(0.3, abs=0.015)
    assert np.mean((lower < 0.3) & (upper > 0.3)) > 0.8
    assert (upper >= estimates).all()


def test_an_axis_of_noise_has_an_interval_that_reaches_zero():
    random = np.random.default_rng(0)
    found = [fit(random.poisson(20, (30, 20)), dimensions=1, **FORMULA) for _ in range(10)]
    assert sum(result.standard_errors.lower.association == [0] for result in found) >= 8


@pytest.mark.parametrize("penalty", [1, 10])
def test_intervals_allow_for_a_penaltys_shrinkage(penalty):
    random = np.random.default_rng(0)
    settings = {"dimensions": 1, "weighting": "uniform", "penalty": penalty}
    drawn = (random.poisson(mapped(random, (30, 20), 0.8, 0.9)) for _ in range(15))
    _, corrected, lower, upper = np.transpose([ends(fit(n, **settings, **FORMULA)) for n in drawn])
    assert corrected.mean() == pytest.approx(0.9, abs=0.1)
    assert np.mean((lower < 0.9) & (upper > 0.9)) > 0.85


@pytest.mark.parametrize("study", ["Scaled layers", "Separate layers", "Skew"])
def test_other_strengths_are_covered_too(study):
    shares = [covered(study, "scaled", "asymptotic", seed)[0] for seed in range(5)]
    assert np.mean(shares) >= 0.8


LAYERED = {
    "shared": {"dimensions": 2, "layer_association": "shared"},
    "scaled": {"dimensions": 1},
    "separate": {"dimensions": 1, "layer_association": "separate"},
    "rows fixed": {"dimensions": 1, "layer_association": "separate", "sampling": "rows"},
    "robust": {"dimensions": 1, "standard_errors": "robust"},
    "unidiff": {"family": "unidiff"},
}


@pytest.mark.parametrize("name", LAYERED)
def test_errors_layer_by_layer_are_those_of_the_whole_matrix(name, monkeypatch):
    random = np.random.default_rng(1)
    noise = Noise(theta=30)
    table = as_table(noise.counts(20 * layered(random, noise), random))

    def errors():
        found = fit(table, **FORMULA | LAYERED[name]).standard_errors
        parts = (
            found.rows.coordinates,
            found.rows.effects,
            found.layers and found.layers.association,
        )
        parts += found.main_effect, *(found.details or {}).values()
        return np.concatenate([np.array(part or [], dtype=float).ravel() for part in parts])

    by_layer = errors()
    monkeypatch.setattr(variation, "LayeredVariation", WholeVariation)
    assert_allclose(by_layer, errors(), rtol=0.05, atol=1e-6)


def test_a_negative_binomial_association_has_its_error_without_the_whole_matrix(monkeypatch):
    random = np.random.default_rng(0)
    means = margins(random, (60, 40), 20) * mapped(random, (60, 40), 1, 0.6)
    counts = Noise(theta=3).counts(means, random)
    settings = {"dimensions": 1, "distribution": "negative_binomial"}
    whole = fit(counts, **settings, **FORMULA).standard_errors.association
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    monkeypatch.setattr(eliminated, "_MOST_WORK", 0)
    assert fit(counts, **settings, **FORMULA).standard_errors.association == pytest.approx(
        whole, 0.05
    )


def test_the_jackknife_gives_no_error_to_a_player_whom_one_game_keeps_finite():
    games = [("a", "b")] * 9 + [("b", "a")] * 7 + [("a", "c")] * 5 + [("c", "a")]
    result = fit(from_contests(games), family="bradley_terry", standard_errors="jackknife")
    first, second, third = result.standard_errors.details["abilities"]
    assert third is None
    assert min(first, second) > 0
    assert "replicates_unbounded" in codes(result)


def test_a_bootstrap_does_not_take_an_axis_of_noise_for_a_real_one():
    random = np.random.default_rng(0)
    options = {"dimensions": 1, "standard_errors": "bootstrap", "replicates": 30}
    fits = [fit(random.poisson(20, (15, 10)), **options) for _ in range(3)]
    assert [found.standard_errors.lower.association[0] for found in fits] == [0, 0, 0]
