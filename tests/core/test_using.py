"""Residuals, predictions and alignment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from egm_core import (
    EgmError,
    Restored,
    Table,
    align,
    contributions,
    fit,
    fitted_cells,
    from_records,
    predict,
)
from tests import tables
from tests.tables import GEOMETRIES, fitted, simulate


def restored(table, **settings):
    return Restored(table, fit(table, **({"starts": 6} | settings)))


def test_cells_are_paged_and_sorted_and_their_squares_add_up():
    counts, own = tables.counts("author"), restored(tables.table("author"))
    cells, total = fitted_cells(own)
    assert_allclose([cell.fitted for cell in cells], fitted(own.result).ravel())
    assert ([cell.observed for cell in cells], total) == (counts.ravel().tolist(), 312)
    for kind in ("pearson", "deviance"):
        assert sum(getattr(cell, kind) ** 2 for cell in cells) == pytest.approx(
            getattr(own.result, kind)
        )
        largest = sorted(cells, key=lambda cell: -abs(getattr(cell, kind)))[5:15]
        for found, cell in zip(fitted_cells(own, kind, 5, 10)[0], largest, strict=True):
            assert (found.row, found.column) == (cell.row, cell.column)
            assert getattr(found, kind) == pytest.approx(getattr(cell, kind), rel=1e-12)
    shares = contributions(own).rows
    assert_allclose(
        shares.deviance,
        np.square([c.deviance for c in cells]).reshape(12, 26).sum(axis=1) / own.result.deviance,
    )
    expected = (
        counts.sum(axis=1)[:, None]
        / counts.sum()
        * np.square(own.result.rows.coordinates)
        / own.result.association
    )
    assert_allclose(shares.axes, expected)


def test_a_pair_familys_cells_are_those_of_the_users_table():
    own = restored(tables.table("baseball"), family="bradley_terry")
    cell, a = fitted_cells(own)[0][0], own.result.details.abilities
    assert (cell.row, cell.column, cell.observed) == ("Baltimore", "Boston", 1)
    assert cell.fitted == pytest.approx(13 * special.expit(a[0] - a[1]))
    predicted = predict(own, cells=[("Baltimore", "Boston"), ("Boston", "Mars")])
    assert (predicted.cells, predicted.unknown_labels) == (
        [pytest.approx(cell.fitted / 13), None],
        ["Mars"],
    )


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("penalty", ["auto", 3])
@pytest.mark.parametrize(
    "settings", [{}, {"row_effects": False}, {"column_blocks": list("aaabbbb")}]
)
def test_a_training_row_or_column_lands_on_its_own_point(geometry, penalty, settings):
    counts = simulate(geometry, 2, mean=300)[0]
    own = restored(Table.from_counts(counts), geometry=geometry, penalty=penalty, **settings)
    for k in (0, 4):
        placed = predict(own, rows=Table.from_counts(counts[[k]], ["new"])).rows
        assert_allclose(placed.coordinates[0], own.result.rows.coordinates[k], atol=1e-3)
        assert (
            placed.effects is None
            or placed.effects[0] == pytest.approx(own.result.rows.effects[k], abs=2e-3)
            or not settings.get("row_effects", True)
        )
    if "column_blocks" not in settings:
        placed = predict(own, columns=Table.from_counts(counts[:, :2], None, "ab")).columns
        assert_allclose(placed.coordinates, own.result.columns.coordinates[:2], atol=1e-3)


@pytest.mark.parametrize("directed", [True, False])
def test_a_node_lands_on_its_own_point(directed):
    table = tables.table("karate")
    own = restored(
        table,
        family="network",
        edges="binary",
        directed=directed,
        geometry="squared_distance",
        penalty=0.5,
    )
    ties = table.dense()
    rows, columns = (
        Table.from_counts(ties[[2]], ["m3"], table.rows),
        Table.from_counts(ties[:, [2]], table.rows, ["m3"]),
    )
    placed = predict(own, rows=rows, columns=columns if directed else None, cells=[("m1", "m2")])
    assert_allclose(placed.rows.coordinates[0], own.result.rows.coordinates[2], atol=1e-3)
    assert placed.cells == [pytest.approx(special.expit(tables.log_rates(own.result)[0, 1]))]


def test_people_and_a_supplementary_variable_are_placed_by_label():
    given = tables.records("senate109_first40")
    own = restored(from_records(**given), family="categorical", dimensions=1, penalty=1)
    new = from_records(
        [[*given["records"][5][::-1], "maybe"]], ["new"], [*given["columns"][::-1], "later"]
    )
    placed = predict(own, rows=new)
    assert_allclose(placed.rows.coordinates[0], own.result.rows.coordinates[5], atol=1e-4)
    assert placed.unknown_labels == ["later:maybe"]
    again = predict(
        own, columns=from_records([line[:1] for line in given["records"]], given["rows"], ["copy"])
    ).columns
    assert_allclose(again.coordinates, own.result.columns.coordinates[:2], atol=1e-3)


def test_new_documents_and_test_takers_get_their_familys_measures():
    table = tables.table("author")
    own = restored(table, family="wordfish")
    cells = [
        ("new", word, count) for word, count in zip(table.columns, table.dense()[3], strict=True)
    ]
    placed = predict(own, rows=Table.from_cells([*cells, ("new", "?", 5)]))
    assert placed.details["positions"] == [pytest.approx(own.result.details.positions[3])]
    table = tables.table("lsat6")
    own = restored(table, family="rasch")
    placed = predict(own, rows=Table.from_counts(table.dense()[[0, 500]], None, table.columns))
    assert_allclose(
        placed.details["abilities"], np.take(own.result.details.abilities, [0, 500]), atol=1e-5
    )


def test_new_cases_are_classified():
    given = tables.records("iris")
    own = restored(from_records(**given), family="discriminant", penalty=0.1)
    placed = predict(
        own,
        rows=from_records(
            [given["records"][k][:4] for k in (0, 60, 140)], None, given["columns"][:4]
        ),
    ).rows
    assert placed.most_probable == ["setosa", "versicolor", "virginica"]
    assert_allclose(
        np.transpose(list(placed.probabilities.values())),
        fitted(own.result)[[0, 60, 140]],
        atol=1e-9,
    )
    with pytest.raises(EgmError, match=r"Give 'Petal\.Width'"):
        predict(own, rows=from_records([given["records"][0][:3]], None, given["columns"][:3]))


def test_a_missing_cell_is_filled_and_a_row_with_no_best_point_is_held():
    rates = simulate("inner_product", 0, dimensions=1)[1]
    own = restored(Table.from_counts(np.where(np.eye(9, 7), np.nan, rates)), dimensions=1)
    assert predict(own, cells=[("3", "3")]).cells == [pytest.approx(rates[2, 2])]
    farthest = str(np.argmax(own.result.columns.coordinates) + 1)
    placed = predict(own, rows=Table.from_cells([("lone", farthest, 4), ("stranger", "?", 1)]))
    assert 0 < placed.rows.coordinates[0][0] < 10
    assert placed.rows.coordinates[1] is None
    assert "'lone'" in placed.notes[0].message


def test_a_turned_map_is_turned_back():
    target = fit(tables.table("caith"))
    turn = np.array([[0.6, 0.8], [0.8, -0.6]])
    sides = {
        name: side.model_copy(
            update={"coordinates": (2 * np.array(side.coordinates) @ turn + 1).tolist()}
        )
        for name, side in (("rows", target.rows), ("columns", target.columns))
    }
    sides["rows"].labels = ["other", *target.rows.labels[1:]]
    found = align(target.model_copy(update=sides), target, scale=True)
    assert_allclose(found.rows.coordinates, target.rows.coordinates, atol=1e-12)
    assert (found.shared, found.scale, found.rows.distances[0]) == (8, pytest.approx(0.5), None)
    with pytest.raises(EgmError, match="share 0 labels"):
        align(fit(tables.table("hauser79")), target)


@pytest.mark.parametrize("family", ["quasi_symmetry", "shepard_luce"])
def test_a_square_table_without_a_map_predicts_counts(family):
    own = restored(tables.table("hauser79"), family=family)
    pairs = [("UpNM", "LoNM"), ("LoNM", "UpNM"), ("UpNM", "UpNM")]
    counts, (i, j) = tables.counts("hauser79"), np.indices((5, 5))
    rates = tables.glm(counts, i, j, np.minimum(i, j) * 5 + np.maximum(i, j))[2]
    assert_allclose(predict(own, cells=pairs).cells, [rates[0, 1], rates[1, 0], 1414], rtol=1e-6)


def test_a_pair_with_no_count_is_predicted_to_have_none_and_a_missing_one_is_unknown():
    counts = [[5, 0, 3, None], [0, None, 4, 2], [1, 6, 7, 3], [None, 5, 2, 8]]
    own = restored(Table.from_counts(counts, "abcd"), family="quasi_symmetry")
    assert predict(own, cells=["ab", "ad", "bb", "dd"]).cells == [0, None, None, pytest.approx(8)]


@pytest.mark.parametrize("offsets", [{"columns": [0, 0, 3]}, {"cells": [[0, 1, 3]] * 4}])
def test_classes_allow_for_offsets(offsets):
    table = Table.from_counts([[30, 10, 5], [20, 20, 10], [10, 25, 20], [5, 15, 40]], "abcd", "xyz")
    table = table.with_covariates("rows", ["v"], [[0], [1], [2], [3]])
    own = restored(table, dimensions=1, offsets=offsets)
    rates = np.array([cell.fitted for cell in fitted_cells(own)[0][-3:]])
    case = Table.from_counts([[0, 0, 0]], ["new"], "xyz").with_covariates("rows", ["v"], [[3]])
    given = {"cells": [[0, 1, 3]]} if "cells" in offsets else None
    placed = predict(own, rows=case, offsets=given).rows
    assert_allclose(np.ravel(list(placed.probabilities.values())), rates / rates.sum())
    assert placed.most_probable == ["z"]
    if given:
        with pytest.raises(EgmError, match="has offsets, and some cells of 'new' have none"):
            predict(own, rows=case)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("side", ["rows", "columns"])
def test_a_line_is_placed_at_its_own_point_under_every_offset(geometry, side):
    counts, random = simulate(geometry, 3)[0], np.random.default_rng(0)
    offsets = {
        name: random.normal(0, 0.3, shape)
        for name, shape in {"rows": 9, "columns": 7, "cells": (9, 7)}.items()
    }
    lists = {name: values.tolist() for name, values in offsets.items()}
    own = restored(Table.from_counts(counts), geometry=geometry, offsets=lists)
    first, wanted = np.s_[:1] if side == "rows" else np.s_[:, :1], getattr(own.result, side)
    given = {side: lists[side][:1], "cells": offsets["cells"][first].tolist()}
    for label, known in (("1", None), ("new", given)):
        table = Table.from_counts(counts[first], **{side: [label]})
        placed = getattr(predict(own, **{side: table}, offsets=known), side)
        assert_allclose(placed.coordinates[0], wanted.coordinates[0], atol=1e-4)
        assert placed.effects[0] == pytest.approx(wanted.effects[0], abs=1e-4)
    with pytest.raises(EgmError, match="some cells of 'new' have none") as refusal:
        predict(own, **{side: table})
    assert refusal.value.faults[0][0] == ("offsets", "cells")
    noted = predict(own, **{side: table}, offsets={"cells": given["cells"]})
    assert [note.code for note in noted.notes] == ["offsets_in_effects"]
    assert getattr(noted, side).effects[0] == pytest.approx(placed.effects[0] + lists[side][0])


def test_a_row_with_no_effect_to_take_up_its_offset_needs_that_offset():
    settings = {"dimensions": 1, "row_effects": False, "offsets": {"rows": [0, 1, 0, 1, 0, 1]}}
    own = restored(tables.table("mental_health"), **settings)
    with pytest.raises(EgmError, match="none was given for 'new'"):
        predict(own, rows=Table.from_counts([[5, 6, 7, 8]], ["new"], own.result.columns.labels))


def test_a_fit_is_restored_from_what_it_was_fitted_to_and_from_nothing_else():
    counts, labels = tables.counts("mental_health"), {"rows": "ABCDEF", "columns": "wxyz"}
    result = fit(counts, **labels, dimensions=1)
    for same in (counts, counts.tolist(), sparse.csr_array(counts)):
        cells = fitted_cells(Restored(same, result, **labels))[0]
        assert_allclose([cell.fitted for cell in cells], fitted(result).ravel())
    others = {
        "has the total 16600, and the fit has 1660": Table.from_counts(10 * counts, **labels),
        "has the deviance": Table.from_counts(counts[::-1], **labels),
        "only one of the two has": tables.table("caith"),
        "in another order": Table.from_counts(counts[::-1], "FEDCBA", "wxyz"),
    }
    for cause, other in others.items():
        with pytest.raises(EgmError, match=f"not the table that was fitted: .*{cause}"):
            Restored(other, result)


@pytest.mark.parametrize("tied", [False, True])
def test_contributions_use_the_weights_that_normalised_the_map(tied):
    counts, settings = tables.counts("occupational_status"), {"dimensions": 1, "diagonal": "free"}
    own = restored(tables.table("occupational_status"), **settings, tied_coordinates=tied)
    weights = (counts.sum(axis=1) + counts.sum(axis=1 - tied)) / (2 * counts.sum())
    squares = weights[:, None] * np.square(own.result.rows.coordinates)
    assert_allclose(contributions(own).rows.axes, squares / own.result.association)


@pytest.mark.parametrize("name", ["mental_health", "caith", "hauser79"])
def test_the_outer_rows_of_a_line_of_distances_are_placed_where_they_were_fitted(name):
    own = restored(tables.table(name), dimensions=1, geometry="distance")
    placed = predict(own, rows=tables.table(name)).rows.coordinates
    assert_allclose(placed, own.result.rows.coordinates, atol=0.01)
