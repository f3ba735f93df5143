"""Cell covariates, against published fits and a plain log-linear regression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import (
    Choices,
    EgmError,
    Options,
    Restored,
    Result,
    Table,
    compare,
    fit,
    fitted_cells,
    predict,
)
from egm_core.inference.variation import eliminated
from egm_core.kernels import jacobian
from tests import tables
from tests.tables import GEOMETRIES, codes, glm, log_rates, message, simulate

ERRORS = {"standard_errors": "asymptotic"}


def with_covariates(table, **matrices):
    table = table if isinstance(table, Table) else Table.from_counts(table)
    columns = [np.broadcast_to(matrix, table.shape).ravel() for matrix in matrices.values()]
    return table.with_cell_covariates(matrices, np.column_stack(columns))


def uniform(name):
    table = tables.table(name)
    return with_covariates(table, uniform=np.prod(np.indices(table.shape) + 1, axis=0))


def gravity(seed, shape=(9, 7), geometry="inner_product", dimensions=0, mean=40):
    random = np.random.default_rng(seed)
    z = {"far": random.normal(8, 1, shape), "border": (random.random(shape) < 0.3) * 1.0}
    rates = simulate(geometry, seed, shape, dimensions, mean)[1]
    return random.poisson(rates * np.exp(-0.5 * (z["far"] - 8) + 0.3 * z["border"])) * 1.0, z


def test_uniform_association_is_as_published(either_method):
    """Agresti (2002): 9.9 on 14 df, and 0.091 with error 0.015."""
    result = fit(uniform("mental_health"), dimensions=0, **ERRORS)
    assert (round(result.deviance, 1), result.df) == (9.9, 14)
    assert result.coefficients.names == result.standard_errors.coefficients.names == ["uniform"]
    assert result.coefficients.values == pytest.approx([0.091], abs=5e-4)
    assert result.standard_errors.coefficients.values == pytest.approx([0.015], abs=5e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"row_effects": False},
        {"column_effects": False, "main_effect": False},
        {"row_effects": False, "column_effects": False},
        {"row_effects": False, "column_effects": False, "main_effect": False},
        {"tied_effects": True, "diagonal": "exclude"},
        {"column_blocks": list("aaabbbb")},
        {"fixed_effects": {"rows": {"1": 0.5}}},
    ],
    ids=str,
)
def test_it_is_a_log_linear_regression_under_any_effects(settings, either_method):
    counts, z = gravity(1, (7, 7))
    (i, j), counts[2, 3] = np.indices(counts.shape), np.nan
    result = fit(with_covariates(counts, **z), dimensions=0, **settings)
    model, terms = result.model, list(z.values())
    if model.tied_effects:
        counts[i == j] = np.nan
        terms += [1.0 * (i == k) + (j == k) for k in range(7)]
    else:
        terms += [0 * i] * model.main_effect + [j] * model.column_effects
        terms += [2 * i + (j > 2) * bool(model.column_blocks)] * model.row_effects
    deviance, df, rates = glm(counts, *terms)
    assert (result.deviance, result.df) == (pytest.approx(deviance), df)
    logs = log_rates(result) + np.tensordot(result.coefficients.values, list(z.values()), 1)
    assert_allclose(np.exp(logs)[~np.isnan(counts)], rates[~np.isnan(counts)], rtol=1e-4)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_beside_a_map_the_parameters_reproduce_the_deviance_and_predict(geometry):
    counts, z = gravity(2, (7, 12), geometry, 1)
    table, settings = with_covariates(counts, **z), {"geometry": geometry, "dimensions": 1}
    result = fit(table, **settings, starts=6)
    rates = np.exp(
        log_rates(result) + np.tensordot(result.coefficients.values, list(z.values()), 1)
    )
    assert result.deviance == pytest.approx(tables.deviance(counts, rates))
    assert_allclose(result.coefficients.values, [-0.5, 0.3], atol=0.1)

    own = Restored(table, Result.model_validate_json(result.model_dump_json()))
    assert_allclose([cell.fitted for cell in fitted_cells(own)[0]], rates.ravel())
    assert predict(own, cells=[("2", "3")]).cells == pytest.approx([rates[1, 2]])
    for side, first in (("rows", np.s_[:1]), ("columns", np.s_[:, :1])):
        new = Table.from_counts(counts[first], **{side: ["new"]})
        given = with_covariates(new, **{name: values[first] for name, values in z.items()})
        placed = getattr(predict(own, **{side: given}), side)
        assert_allclose(placed.coordinates[0], getattr(result, side).coordinates[0], atol=1e-4)
        with pytest.raises(
            EgmError, match="has cell covariates, and some cells of 'new' have none"
        ):
            predict(own, **{side: new})


def test_units_and_origins_change_only_the_coefficients():
    counts, z = gravity(3)
    plain = fit(with_covariates(counts, **z), dimensions=1, **ERRORS)
    moved = with_covariates(counts, far=1e6 * z["far"], border=2000 + 1e-3 * z["border"])
    other = fit(moved, dimensions=1, **ERRORS)
    assert other.deviance == pytest.approx(plain.deviance)
    for one, two in ((plain, other), (plain.standard_errors, other.standard_errors)):
        assert_allclose(
            np.multiply(two.coefficients.values, [1e6, 1e-3]), one.coefficients.values, 1e-4
        )


def test_a_covariate_that_adds_nothing_is_named_and_costs_no_df(either_method):
    counts, z = gravity(4)
    extra = {"size": np.arange(9.0)[:, None], "one": 0.1, "again": 3 * z["far"] + np.arange(7)}
    plain, result = (
        fit(with_covariates(counts, **own), dimensions=0, **ERRORS) for own in (z, z | extra)
    )
    assert (result.deviance, result.df) == (pytest.approx(plain.deviance), plain.df)
    assert (
        result.coefficients.values[2:]
        == result.standard_errors.coefficients.values[2:]
        == [None] * 3
    )
    assert "'size', 'one', 'again'" in message(result, "redundant_covariate")
    assert fit(with_covariates(counts, one=1), dimensions=0).coefficients.values == [None]


@pytest.mark.parametrize("dimensions", [0, 1])
def test_a_covariate_that_singles_out_zeros_is_named_and_held(dimensions, either_method):
    counts, z = gravity(5)
    counts[0, :2], embargo = 0, np.zeros(counts.shape)
    embargo[0, :2] = 1
    table = with_covariates(counts, **z, embargo=embargo + np.arange(9)[:, None])
    result = fit(table, dimensions=dimensions, starts=2)
    assert result.estimator == "penalized"
    assert "covariate 'embargo' can single out zeros (row '1'; column '1', '2')" in message(
        result, "no_finite_optimum"
    )
    assert -20 < result.coefficients.values[2] < dimensions - 1  # A map can take a share of it.
    assert fit(table, dimensions=dimensions, penalty=0, starts=2).convergence.status == "unbounded"
    embargo[5, 5], counts[5, 5] = -1, 0  # Now it would have to raise one zero to lower the others.
    assert "no_finite_optimum" not in codes(
        fit(with_covariates(counts, embargo=embargo), dimensions=0)
    )


@pytest.mark.parametrize("dimensions", [0, 1])
def test_a_large_table_gives_the_errors_that_the_whole_matrix_does(dimensions, monkeypatch):
    counts, z = gravity(6, (40, 30), dimensions=dimensions)
    table, settings = with_covariates(counts, **z), {"dimensions": dimensions, "starts": 1}
    exact = fit(table, **settings, **ERRORS).standard_errors
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    monkeypatch.setattr(eliminated, "_MOST_WORK", 0)
    solved = fit(table, **settings, **ERRORS).standard_errors
    assert_allclose(solved.coefficients.values, exact.coefficients.values, rtol=0.005)


def test_errors_of_each_kind_are_the_spread_over_simulated_tables():
    counts, z = gravity(7, (6, 5))
    table, random = with_covariates(counts, **z), np.random.default_rng(0)
    rates = glm(counts, *np.indices(counts.shape), *z.values())[2]
    refits = [fit(with_covariates(random.poisson(rates), **z), dimensions=0) for _ in range(300)]
    spread = np.std([result.coefficients.values for result in refits], axis=0)
    for kind in ("asymptotic", "bootstrap", "jackknife"):
        errors = fit(table, dimensions=0, standard_errors=kind).standard_errors
        assert_allclose(errors.coefficients.values, spread, rtol=0.2)


def test_a_comparison_and_a_restart_carry_them_along():
    table = uniform("mental_health")
    summary = compare(table, Choices(), Options(starts=2))
    assert summary.models[summary.recommended].df == 14
    again = fit(table, dimensions=0, start_from=fit(table, dimensions=0))
    assert again.convergence.iterations <= 1


def test_a_list_gives_what_its_matrix_does():
    counts, z = gravity(8, (30, 20))
    counts[np.random.default_rng(0).random(counts.shape) < 0.8] = np.nan
    i, j = (index[::-1] for index in np.nonzero(~np.isnan(counts)))
    cells, values = (
        list(zip(i + 1, j + 1, counts[i, j], strict=True)),
        np.array(list(z.values()))[:, i, j].T,
    )
    listed = Table.from_cells(cells, "missing").with_cell_covariates(z, values, cells)
    result, whole = (fit(table, dimensions=0) for table in (listed, with_covariates(counts, **z)))
    assert (result.deviance, result.df) == (pytest.approx(whole.deviance), whole.df)
    gap = [str(k + 1) for k in np.argwhere(np.isnan(counts))[0]]
    assert predict(Restored(listed, result), cells=[gap]).cells == [None]
    with pytest.raises(EgmError, match=r"is observed, but has no cell covariates.*absent"):
        fit(Table.from_cells(cells).with_cell_covariates(z, values, cells))


@pytest.mark.parametrize(
    ("values", "cells", "settings", "words"),
    [
        ([[1]] * 3, None, {}, "need 4 lines of 1 values"),
        ([[1], [None], [2], [4]], None, {}, "row '1', column '2' is observed, but has no"),
        ([[1], [np.inf], [2], [4]], None, {}, "'z' holds inf"),
        ([[1], [2]], ["11", "11"], {}, "two different lines"),
        ([[1], [3], [2], [9]], None, {"family": "rasch"}, "takes no cell covariates"),
        ([[1], [3], [2], [9]], None, {"family": "shepard_luce"}, "Set `dimensions`"),
    ],
)
def test_bad_covariates_are_refused_with_their_place(values, cells, settings, words):
    with pytest.raises(EgmError, match=words) as refusal:
        fit(
            Table.from_counts([[1, 2], [3, 4]]).with_cell_covariates(["z"], values, cells),
            **settings,
        )
    assert refusal.value.faults[0][0][:2] == ("table", "cell_covariates")


def test_a_map_that_mimics_a_covariate_does_not_hide_the_maximum():
    """One axis beside uniform association has a maximum, where the coefficient changes sign."""
    result = fit(uniform("mental_health"), dimensions=1)
    assert result.estimator == "maximum_likelihood"
    assert result.deviance < fit(tables.table("mental_health"), dimensions=1).deviance


def test_a_start_from_a_fit_in_other_units_does_no_harm():
    scores = 1e3 * np.outer(range(6), range(4))
    scaled = with_covariates(tables.table("mental_health"), uniform=scores)
    result = fit(scaled, dimensions=0, start_from=fit(uniform("mental_health"), dimensions=0))
    assert result.deviance == pytest.approx(9.9, abs=0.01)


def test_covariates_of_a_list_must_name_their_cells():
    listed = Table.from_cells([("a", "x", 1), ("b", "x", 2), ("a", "y", 3), ("b", "y", 4)])
    with pytest.raises(EgmError, match="name the cell"):
        listed.with_cell_covariates(["z"], [[1], [2], [3], [4]])
    with pytest.raises(EgmError, match="a row's label and a column's"):
        listed.with_cell_covariates(["z"], [[1]], [["a"]])


@pytest.mark.parametrize("n_rows", [20, 200])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("gap", [1e-4, 1e-5, 3e-6])
def test_covariates_that_all_but_agree_get_large_errors_or_none(gap, unit, n_rows):
    random = np.random.default_rng(0)
    z = random.normal(size=(n_rows, 15, 2))
    z[..., 1] = z[..., 0] + gap * z[..., 1]
    table = Table.from_counts(random.poisson(5 * np.exp(0.3 * z.sum(axis=2))))
    table = table.with_cell_covariates("ab", unit * z.reshape(-1, 2))
    errors = fit(table, dimensions=0, standard_errors="asymptotic").standard_errors
    # Only the gap tells them apart, and each count has about the information of its mean.
    expected = 1 / (unit * gap * np.sqrt(table.dense().sum()))
    for error in errors.coefficients.values:
        assert error == pytest.approx(expected, rel=0.3) or (error is None and gap < 1e-4)
