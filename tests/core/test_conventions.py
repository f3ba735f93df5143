"""Normalisation, degrees of freedom, the diagonal and empty margins."""

from importlib.metadata import version

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from egm_core import EgmError, Table, fit
from tests import tables
from tests.tables import GEOMETRIES, codes, fitted, message, simulate

QUICK = {"starts": 1, "penalty": 1}


@pytest.mark.parametrize("weighting", ["marginal", "uniform"])
def test_scores_are_centred_uncorrelated_and_scaled_by_the_association(weighting):
    counts = tables.counts("occupational_status")
    result = fit(counts, weighting=weighting)
    for side, totals in ((result.rows, counts.sum(axis=1)), (result.columns, counts.sum(axis=0))):
        weights = totals / totals.sum() if weighting == "marginal" else np.full(8, 1 / 8)
        points = np.array(side.coordinates)
        assert_allclose(weights @ points, 0, atol=1e-12)
        assert_allclose(points.T * weights @ points, np.diag(result.association), atol=1e-12)
        assert weights @ side.effects == pytest.approx(0, abs=1e-12)
    assert result.association[0] > result.association[1]
    x = np.array(result.rows.coordinates)
    assert (x.max(axis=0) > -x.min(axis=0)).all()


def test_a_named_label_sets_an_axis_direction():
    table = tables.table("mental_health")
    default = fit(table, dimensions=1)
    for label in ("A", "well"):
        turned = fit(table, dimensions=1, positive_labels=[label])
        assert_allclose(turned.rows.coordinates, -np.array(default.rows.coordinates))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_reordering_the_table_does_not_move_the_map(geometry):
    given = tables.as_json("hauser79")
    flipped = np.array(given["counts"])[::-1, ::-1], given["rows"][::-1], given["columns"][::-1]
    one, other = (
        fit(table, geometry=geometry, starts=4)
        for table in (Table.from_counts(**given), Table.from_counts(*flipped))
    )
    assert one.rows.coordinates == other.rows.coordinates[::-1]
    assert one.columns.effects == other.columns.effects[::-1]


def test_tied_columns_are_matched_by_label_and_reported_in_the_rows_order():
    given = tables.as_json("hauser79")
    turned = Table.from_counts(
        np.array(given["counts"])[:, ::-1], given["rows"], given["rows"][::-1]
    )
    one, other = (fit(t, tied_coordinates=True) for t in (Table.from_counts(**given), turned))
    assert other.columns == one.columns
    assert other.columns.coordinates == other.rows.coordinates


def test_without_a_main_effect_the_level_goes_to_the_rows_or_is_halved():
    counts = tables.counts("hauser79")
    for tied, to_rows in ((False, 1.0), (True, 0.5)):
        on, off = (
            fit(counts, dimensions=1, tied_effects=tied, main_effect=main) for main in (True, False)
        )
        assert off.main_effect == 0
        assert_allclose(np.subtract(off.rows.effects, on.rows.effects), to_rows * on.main_effect)
        assert_allclose(fitted(off), fitted(on), rtol=1e-6)


N, M, P, T = 9, 8, 2, 3
ROWS, MAIN = {"column_effects": False}, {"row_effects": False, "column_effects": False}
TIED = {"tied_coordinates": True}
PARAMETERS = [
    ({}, [N + M - 1 + P * (N + M - P - 2)] * 2 + [N + M - 1 + P * (N + M) - T]),
    (ROWS, [N + P * (N + M - P - 1), N + M - 1 + P * (N + M - P - 2), N + P * (N + M) - T]),
    (MAIN, [1 + P * (N + M - P)] + [1 + P * (N + M) - T] * 2),
    (MAIN | {"main_effect": False}, [P * (N + M - P)] + [P * (N + M) - T] * 2),
    (TIED, [2 * N - 1 + N * P - T] * 3),
    (TIED | {"tied_effects": True}, [N + N * P - T] * 3),
    (TIED | MAIN, [1 + N * P - T + P] + [1 + N * P - T] * 2),
]


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize(("settings", "parameters"), PARAMETERS)
def test_df_follows_the_known_counts(settings, parameters):
    shape = (N, N if settings.get("tied_coordinates") else M)
    counts = simulate("inner_product", 0, shape)[0] + 1
    counts[0, 1] = np.nan
    for geometry, count in zip(GEOMETRIES, parameters, strict=True):
        if geometry == "squared_distance" and settings is ROWS:
            count = min(count, N + P * (N + M) - T)
        assert fit(counts, geometry=geometry, **settings, **QUICK).df == counts.size - 1 - count


@pytest.mark.usefixtures("either_method")
def test_a_row_with_too_few_cells_loses_parameters():
    counts = simulate("inner_product", 0)[0] + 1
    without = fit(counts[1:], **QUICK)
    counts[0, 1:] = np.nan
    result = fit(counts, **QUICK)
    assert result.df == without.df
    assert "not_identified" in codes(result)


def test_a_free_diagonal_fits_like_an_excluded_one_but_keeps_its_counts():
    counts = tables.counts("occupational_status")
    free, excluded = (fit(counts, dimensions=1, diagonal=d) for d in ("free", "exclude"))
    assert (free.deviance, free.df) == (pytest.approx(excluded.deviance), excluded.df)
    assert free.bic == pytest.approx(free.deviance - free.df * np.log(counts.sum()))
    off_diagonal = counts.sum() - counts.trace()
    assert excluded.bic == pytest.approx(free.deviance - free.df * np.log(off_diagonal))
    assert_allclose(fitted(free).diagonal() * np.exp(free.diagonal_effects), counts.diagonal())


@pytest.mark.parametrize("filler", [0, np.nan])
def test_an_empty_row_keeps_its_place_and_changes_nothing_else(filler):
    given = tables.as_json("caith")
    plain = fit(tables.table("caith"))
    counts, rows = np.insert(given["counts"], 1, filler, axis=0), given["rows"].copy()
    rows.insert(1, "nobody")
    result = fit(counts, rows=rows, columns=given["columns"])
    assert (result.rows.coordinates.pop(1), result.rows.effects.pop(1)) == (None, None)
    assert (result.rows.coordinates, result.df) == (plain.rows.coordinates, plain.df)
    assert "'nobody'" in message(result, "set_aside")


def test_a_tied_point_survives_an_empty_row():
    counts = tables.counts("occupational_status")
    counts[2] = 0
    result = fit(counts, dimensions=1, tied_coordinates=True)
    assert result.rows.effects[2] is None
    assert result.rows.coordinates[2] == result.columns.coordinates[2] != None  # noqa: E711


def test_an_axis_with_nothing_to_explain_is_reported_empty():
    result = fit(np.outer([10, 20, 30], [1, 2, 3, 4]), dimensions=1)
    assert (result.association, codes(result)) == ([0], ["empty_dimension"])


def test_parts_that_share_no_cell_are_named():
    counts = np.full((4, 4), np.nan)
    counts[:2, :2], counts[2:, 2:] = [[5, 3], [2, 7]], [[4, 4], [1, 9]]
    result = fit(counts, rows="abcd", dimensions=0)
    assert "'a', 'b'; 'c', 'd'" in message(result, "disconnected")
    assert result.df == 2


def test_cells_add_up_and_come_in_order_of_first_appearance():
    cells = [("z", "q", 2), ("a", "p", 3), ("z", "q", 4), ("a", "q", None)]
    table = Table.from_cells(cells)
    assert (table.rows, table.columns) == (("z", "a"), ("q", "p"))
    assert_allclose(table.dense(), [[6, 0], [np.nan, 3]])
    assert np.isnan(Table.from_cells(cells, absent="missing").dense()[0, 1])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dimension": 1}, "no field 'dimension'"),
        ({"starts": 0}, "/starts: Give 'auto' or a whole number"),
        ({"family": "rash"}, "family is one of"),
    ],
)
def test_a_wrong_keyword_is_named(settings, words):
    with pytest.raises(EgmError, match=words):
        fit(tables.table("caith"), **settings)


def test_the_usual_criteria_count_the_parameters_of_the_likelihood():
    counts = tables.counts("mental_health")
    result = fit(counts, dimensions=0)
    log_likelihood = stats.poisson.logpmf(counts, fitted(result)).sum()
    assert result.parameters == 9
    assert result.likelihood_aic == pytest.approx(18 - 2 * log_likelihood)
    assert result.likelihood_bic == pytest.approx(9 * np.log(1660) - 2 * log_likelihood)
    assert fit(counts, dimensions=0, sampling="rows").parameters == 3
    assert fit(tables.table("baseball"), family="bradley_terry").parameters == 6
    assert fit(tables.table("hauser79"), family="quasi_symmetry").parameters == 25 - 6
    assert result.version == version("egm-service")


def test_a_penalised_fit_has_no_criteria():
    result = fit(tables.table("mental_health"), penalty=5)
    assert {
        result.p_value,
        result.aic,
        result.bic,
        result.likelihood_aic,
        result.likelihood_bic,
    } == {None}
