"""A covariate that adds only its rounding error adds nothing."""

import numpy as np
import pytest

from egm_core import Table, fit
from tests import tables

RANDOM = np.random.default_rng(0)
LOG_GDP = RANDOM.normal(25, 1.5, 12)
BOTH = (LOG_GDP[:, None] + LOG_GDP).ravel()
DISTANCE = RANDOM.normal(size=144)
COUNTS = RANDOM.poisson(30 * np.exp(-0.4 * DISTANCE)).reshape(12, 12) * 1.0


def written(form, values):
    return np.array([float(form % value) for value in values])


SAVED = {
    "seven digits": lambda values: written("%.7g", values),
    "six digits": lambda values: written("%g", values),
    "three decimals": lambda values: values.round(3),
    "float32": lambda values: values.astype(np.float32),
    "float32 as text": lambda values: written("%s", values.astype(np.float32)),
    "large": lambda values: written("%.7g", values * 1e9),
    "before the logarithm": lambda values: np.log(written("%.7g", np.exp(values))),
}
every_way = pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)


def coefficients(*covariates):
    names = "abc"[: len(covariates)]
    table = Table.from_counts(COUNTS).with_cell_covariates(names, np.column_stack(covariates))
    return fit(table, dimensions=0)


@every_way
def test_one_that_the_effects_absorb_is_null_and_named(saved):
    result = coefficients(DISTANCE, saved(BOTH))
    deviance, df, _ = tables.glm(COUNTS, *np.indices((12, 12)), DISTANCE.reshape(12, 12))
    assert (result.deviance, result.df) == pytest.approx((deviance, df))
    assert result.coefficients.values[1] is None
    assert "'b'" in tables.message(result, "redundant_covariate")


@every_way
def test_an_exact_copy_of_a_rounded_one_is_null(saved):
    assert coefficients(saved(DISTANCE + 50), DISTANCE).coefficients.values[1] is None


@every_way
@pytest.mark.parametrize("side", ["rows", "columns"])
def test_a_rounded_sum_of_a_sides_covariates_gets_no_weight(saved, side):
    values = np.column_stack([LOG_GDP, DISTANCE[:12], saved(LOG_GDP + DISTANCE[:12])])
    result = fit(
        Table.from_counts(COUNTS).with_covariates(side, "abc", values), dimensions=1, starts=1
    )
    assert getattr(result, side).weights.slopes[2] is None


@pytest.mark.parametrize(
    ("covariate", "unit"),
    [
        (BOTH + 1e-5 * DISTANCE, 1e-5),
        (written("%.7g", BOTH + 1e-2 * DISTANCE), 1e-2),
        (1.7e9 + DISTANCE, 1),
        (1e-9 * DISTANCE, 1e-9),
    ],
)
def test_one_that_is_nearly_absorbed_stays(covariate, unit):
    expected = coefficients(DISTANCE).coefficients.values[0] / unit
    assert coefficients(covariate).coefficients.values[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("origin", "unit"), [(1e6, 1), (0, 1e-3), (2_000, 0.5)])
def test_a_single_step_of_an_exact_covariate_is_no_rounding(origin, unit):
    indicator = np.where(DISTANCE > 0, 1.0, 0.0)
    expected = coefficients(indicator).coefficients.values[0] / unit
    assert coefficients(origin + unit * indicator).coefficients.values == pytest.approx([expected])
