"""Blocks, covariates and fixed values."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import EgmError, Table, fit, from_records, from_tables
from egm_core.schema import limits
from tests import tables
from tests.tables import GEOMETRIES, codes, deviance, fitted, glm, interaction, message

N, M = 12, 9
ROW, COLUMN = np.arange(N)[:, None], np.arange(M)
ROW_BLOCKS, COLUMN_BLOCKS = np.arange(N) % 2, np.arange(M) % 3
BLOCKS = {
    "columns": {"column_blocks": COLUMN_BLOCKS.tolist()},
    "rows": {"row_blocks": ROW_BLOCKS.tolist()},
    "both": {"column_blocks": COLUMN_BLOCKS.tolist(), "row_blocks": ROW_BLOCKS.tolist()},
}


def blocked_rates(geometry, kind, dimensions=2):
    random = np.random.default_rng(4)
    x, y = (random.normal(0, 0.7, (size, dimensions)) for size in (N, M))
    a = random.normal(0, 0.5, (N, 3))[:, COLUMN_BLOCKS * (kind != "rows")]
    b = random.normal(0, 0.5, (2, M))[ROW_BLOCKS * (kind != "columns")]
    return np.exp(5 + a + b + interaction(geometry, x, y))


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("kind", BLOCKS)
def test_blocks_without_a_map_are_a_log_linear_model(kind):
    counts = np.random.default_rng(0).poisson(blocked_rates("inner_product", kind)) * 1.0
    counts[0, 0] = counts[5, 7] = np.nan
    rows = ROW * 3 + COLUMN_BLOCKS * (kind != "rows")
    columns = COLUMN * 2 + ROW_BLOCKS[:, None] * (kind != "columns")
    expected, df, rates = glm(counts, rows, columns)
    result = fit(counts, dimensions=0, **BLOCKS[kind])
    assert (result.deviance, result.df) == (pytest.approx(expected), df)
    assert_allclose(np.where(np.isnan(counts), np.nan, fitted(result)), rates, rtol=1e-4)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("kind", BLOCKS)
def test_exact_rates_with_blocks_are_recovered(kind, geometry):
    rates = blocked_rates(geometry, kind)
    result = fit(rates, geometry=geometry, starts=24, **BLOCKS[kind])
    assert_allclose(fitted(result), rates, rtol=1e-3)
    assert (result.rows.effects is None) == (kind != "rows")
    assert (result.columns.effects is None) == (kind != "columns")


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_df_with_column_blocks_follows_the_known_count(geometry):
    p, k = 2, 3
    points = p * (N + M) - 3 if geometry == "distance" else p * (N - 1 + M - k - p)
    result = fit(
        blocked_rates(geometry, "columns"),
        geometry=geometry,
        starts=1,
        penalty=1,
        **BLOCKS["columns"],
    )
    assert result.df == N * M - (N * k + M - k + points)


def test_row_blocks_are_column_blocks_of_the_transpose():
    counts = np.random.default_rng(0).poisson(blocked_rates("inner_product", "rows"))
    one, other = fit(counts, **BLOCKS["rows"]), fit(counts.T, column_blocks=ROW_BLOCKS.tolist())
    assert_allclose(fitted(one), fitted(other).T, rtol=1e-6)
    assert one.association == pytest.approx(other.association)


def test_tables_that_share_rows_are_one_partitioned_table():
    counts = np.random.default_rng(0).poisson(blocked_rates("inner_product", "columns")) * 1.0
    labels = [f"r{i}" for i in range(N)]
    first = Table.from_counts(counts[:, :4], labels)
    second = Table.from_counts(counts[:0:-1, 4:], labels[:0:-1])  # Reversed, and without r0.
    result = fit(from_tables({"a": first, "b": second}), dimensions=1)
    counts[0, 4:] = np.nan
    whole = fit(counts, rows=labels, column_blocks=list("aaaabbbbb"), dimensions=1)
    assert (result.deviance, result.df) == (pytest.approx(whole.deviance), whole.df)
    assert (result.columns.labels[4], result.rows.block_effects["b"][0]) == ("b:1", None)


def test_an_unanswered_variable_is_a_missing_block():
    answers = [
        ["a", "x"],
        ["a", None],
        ["b", "y"],
        ["b", "y"],
        [None, None],
        ["a", "x"],
        ["a", "x"],
    ]
    result = fit(from_records(answers, columns=["u", "v"]), dimensions=0)
    shares = np.array([4 / 6] * 4 + [2 / 6] * 2 + [3 / 5] * 3 + [2 / 5] * 2)
    assert result.deviance == pytest.approx(-2 * np.log(shares).sum())
    assert (result.df, result.details.share_correct) == (11 - 2, pytest.approx(7 / 11))
    assert result.columns.labels == ["u:a", "u:b", "v:x", "v:y"]


@pytest.mark.usefixtures("either_method")
def test_covariates_on_both_sides_give_uniform_association():
    counts = tables.counts("mental_health")
    i, j = np.indices(counts.shape)
    table = Table.from_counts(counts).with_covariates("rows", ["rank"], i[:, :1])
    result = fit(table.with_covariates("columns", ["rank"], j[:1].T), starts=1)
    expected, df, _ = glm(counts, i, j, i * j * 1.0)
    assert (result.deviance, result.df, result.model.dimensions) == (pytest.approx(expected), df, 1)
    slopes = result.rows.weights.slopes[0][0] * result.columns.weights.slopes[0][0]
    assert slopes == pytest.approx(0.0907, abs=1e-4)  # Agresti (2002) gives 0.091.


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("side", ["rows", "columns"])
def test_points_follow_covariates_whatever_their_units(geometry, side):
    random = np.random.default_rng(0)
    values = random.normal(size=(N, 3))
    x, y = values @ random.normal(0, 0.5, (3, 2)), random.normal(0, 0.7, (M, 2))
    rates = np.exp(5 + random.normal(0, 0.3, (N, 1)) + interaction(geometry, x, y))
    rates = rates if side == "rows" else rates.T
    messy = np.column_stack([np.full(N, 0.1), values * [1e-9, 1, 1e9] + [0, 1e4, 0], values[:, 1]])
    table = Table.from_counts(rates).with_covariates(side, ["same", "a", "b", "c", "copy"], messy)
    result = fit(table, geometry=geometry, starts=24)
    assert_allclose(fitted(result), rates, rtol=1e-4)
    assert "'same', 'copy'" in message(result, "redundant_covariate")
    weights = getattr(result, side).weights
    assert weights.slopes[0] is weights.slopes[4] is None
    placed = weights.intercept + messy[:, 1:4] @ weights.slopes[1:4]
    assert_allclose(placed, getattr(result, side).coordinates, atol=1e-8)


@pytest.mark.usefixtures("either_method")
def test_known_column_scores_give_the_row_effects_model():
    counts = tables.counts("mental_health")
    i, j = np.indices(counts.shape)
    result = fit(counts, fixed_coordinates={"columns": {str(k + 1): [k] for k in range(4)}})
    expected, df, _ = glm(counts, i, j, *[(i == row) * j * 1.0 for row in range(6)])
    assert (result.deviance, result.df) == (pytest.approx(expected), df)
    assert result.columns.coordinates == [[0], [1], [2], [3]]


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("main_effect", [True, False])
@pytest.mark.parametrize("columns", [{}, {"2": 1.5}])
def test_fixed_effects_are_offsets(columns, main_effect):
    counts = tables.counts("caith")
    i, j = np.indices(counts.shape)
    fixed = {"rows": {"1": 0.5, "3": -0.25}, "columns": columns}
    result = fit(counts, dimensions=0, fixed_effects=fixed, main_effect=main_effect)
    terms = [
        (i == 1) * 1.0,
        (i == 3) * 1.0,
        *[(j == k) * 1.0 for k in range(5) if not (columns and k == 1)],
    ]
    offset = 0.5 * (i == 0) - 0.25 * (i == 2) + 1.5 * (j == 1) * bool(columns)
    expected, df, rates = glm(counts, *terms, *[0 * i] * main_effect, offset=offset)
    assert (result.deviance, result.df) == (pytest.approx(expected), df)
    assert_allclose(fitted(result), rates, rtol=1e-4)
    assert (result.rows.effects[0], result.rows.effects[2]) == (0.5, -0.25)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_anchors_that_only_use_up_the_free_moves_leave_the_fit_alone(geometry):
    table, settings = tables.table("hauser79"), {"geometry": geometry, "tied_coordinates": True}
    anchors = {table.rows[0]: [1.0, 2.0], table.rows[4]: [None, 2.0]}
    free, anchored = (
        fit(table, **settings),
        fit(table, fixed_coordinates={"rows": anchors}, **settings),
    )
    assert (anchored.deviance, anchored.df) == (pytest.approx(free.deviance), free.df)
    assert anchored.deviance == pytest.approx(deviance(table.dense(), fitted(anchored)))
    assert anchored.columns.coordinates[0] == [1, 2]
    assert "not_identified" not in codes(anchored)


def test_a_perfect_scale_runs_off_with_every_inequality_holding():
    scale = from_records([[int(person > item) for item in range(4)] for person in range(5)])
    result = fit(scale, dimensions=1, penalty=0)
    assert (result.convergence.status, result.details.share_correct) == ("unbounded", 1)
    assert result.deviance < 0.01


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"column_blocks": ["a", "b"]}, "5 columns, but the list has 2"),
        ({"row_blocks": {"blue": "a"}}, "differ in 'dark'"),
        ({"column_blocks": list("aabbb"), "row_effects": False}, "need row_effects"),
        ({"column_blocks": list("aabbc"), "dimensions": 3}, "with these blocks.*at most 2"),
        ({"fixed_coordinates": {"rows": {"green": [1.0]}}}, "do not include 'green'"),
        ({"fixed_coordinates": {"rows": {"blue": [1.0]}}, "dimensions": 2}, "given 1 coordinates"),
        ({"fixed_effects": {"rows": {"blue": 1.0}}, "row_effects": False}, "are off"),
    ],
)
def test_a_restriction_that_does_not_suit_the_table_is_refused(settings, words):
    with pytest.raises(EgmError, match=words):
        fit(tables.table("caith"), **settings)


def test_a_missing_covariate_is_named():
    with pytest.raises(EgmError, match="Covariate 'age' of 'b' is missing"):
        Table.from_counts([[1, 2], [3, 4]], "ab").with_covariates("rows", ["age"], [[30], [None]])


def test_several_tables_are_refused_as_soon_as_they_are_too_large_together(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STORED_CELLS", 100)
    full = Table.from_counts(np.ones((5, 5)))
    with pytest.raises(EgmError, match="125 cells"):
        from_tables((str(k), full) for k in itertools.count())
    diagonal = Table.from_cells([(k, k, 1) for k in "abcdefghijk"], "missing")
    with pytest.raises(EgmError, match="146 cells"):
        from_tables({"full": full, "diagonal": diagonal})
