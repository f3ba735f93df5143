"""The claims of de Leeuw's two notes."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from egm_core import catalogue, fit
from tests import tables
from tests.tables import GEOMETRIES, fitted, interaction, simulate

EFFECTS = ("main_effect", "row_effects", "column_effects")


def test_the_24_models_fall_into_14_classes_and_the_catalogue_names_them():
    counts, _ = simulate("distance", seed=5, shape=(7, 6), mean=3000)
    models = {model.name: model for model in catalogue().models}
    deviances = {
        name: fit(
            counts,
            dimensions=1,
            penalty=0,
            **model.model_dump(include={"geometry", *EFFECTS}),
        ).deviance
        for name, model in models.items()
    }
    assert len(models) == 24
    classes = {frozenset([name, *model.equivalent_to]) for name, model in models.items()}
    assert len(classes) == 14
    for name, other in product(models, repeat=2):
        equal = deviances[name] == pytest.approx(deviances[other], rel=1e-7)
        assert equal or other not in models[name].equivalent_to
        # A distance in one dimension can stand in for an effect, so its classes may coincide.
        same = name == other or other in models[name].equivalent_to
        assert same or not equal or "ND" in name + other


def test_squared_distance_with_both_effects_is_the_inner_product():
    inner, squared = (fit(tables.table("caith"), geometry=name) for name in GEOMETRIES[:2])
    assert_allclose(fitted(squared), fitted(inner), rtol=1e-8)
    assert "distances_are_conventional" in tables.codes(squared)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(("sampling", "axis"), [("multinomial", None), ("rows", 1), ("columns", 0)])
def test_profiling_out_an_effect_gives_the_multinomial_fit(geometry, sampling, axis):
    """SciPy maximises the multinomial likelihood, which has no effects in it, from the truth."""
    random = np.random.default_rng(2)
    truth = random.normal(0, 0.8, (11, 2))

    def log_shares(flat):
        points = flat.reshape(11, 2)
        return special.log_softmax(interaction(geometry, points[:6], points[6:]), axis=axis)

    counts = random.poisson(1e5 * np.exp(log_shares(truth)))
    totals = counts.sum(axis=axis, keepdims=True)

    def deviance_residuals(flat):
        rates = totals * np.exp(log_shares(flat))
        return (
            np.sign(counts - rates) * np.sqrt(2 * special.kl_div(counts, rates).clip(0))
        ).ravel()

    best = optimize.least_squares(deviance_residuals, truth.ravel(), xtol=1e-14, ftol=1e-14)
    shares = np.exp(log_shares(best.x))
    settings = {"row_effects": axis == 1, "column_effects": axis == 0, "sampling": sampling}
    result = fit(counts, geometry=geometry, **settings)

    assert_allclose(fitted(result), totals * shares, rtol=1e-4)
    groups = {None: lambda a: a.reshape(1, -1), 1: lambda a: a, 0: lambda a: a.T}[axis]
    expected = sum(
        stats.multinomial.logpmf(n, n.sum(), p / p.sum())
        for n, p in zip(groups(counts), groups(shares), strict=True)
    )
    assert result.log_likelihood == pytest.approx(expected, abs=1e-4)


def test_the_deviance_approaches_pearsons_chi_square_for_close_tables():
    rates = np.outer([300, 500, 200], [1, 2, 3, 4])
    disturbance = np.random.default_rng(0).normal(size=rates.shape)
    gaps = []
    for size in (1e-1, 1e-2, 1e-3):
        counts = rates * (1 + size * disturbance)
        result = fit(counts, dimensions=0)
        assert result.pearson == pytest.approx(stats.chi2_contingency(counts).statistic)
        gaps.append(abs(result.deviance / result.pearson - 1))
    assert gaps[2] < 0.2 * gaps[1] < 0.04 * gaps[0]


def test_the_deviance_of_a_true_model_follows_chi_square_on_its_df():
    _, rates = simulate("inner_product", seed=0, shape=(6, 5), dimensions=1, mean=5000)
    random = np.random.default_rng(0)
    results = [fit(random.poisson(rates), dimensions=1, starts=1) for _ in range(200)]
    assert stats.kstest([result.deviance for result in results], "chi2", [12]).pvalue > 0.01
    assert stats.kstest([result.p_value for result in results], "uniform").pvalue > 0.01
