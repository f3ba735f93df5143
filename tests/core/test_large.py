"""Tables too large for a dense array, and starting from an earlier fit."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from egm_core import EgmError, Model, Options, Table, fit
from egm_core.arrays import sums
from egm_core.kernels import choice, departures
from egm_core.kernels.swept import tiling
from egm_core.model.design import prepare
from egm_core.model.task import Task
from egm_core.runtime.threads import Crew
from tests import tables
from tests.tables import GEOMETRIES, deviance, fitted, simulate


def cells_of(counts, absent="zero"):
    labels = [[f"{k:03}" for k in range(size)] for size in counts.shape]  # In the solver's order.
    table = Table.from_counts(counts, *labels)
    if absent == "missing":
        i, j = np.nonzero(~np.isnan(counts))
        table = replace(table, row_index=i, column_index=j, values=counts[i, j], absent=absent)
    return prepare(Task(table, Model()), Options()).cells


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_large_fit_beats_the_truth_with_the_same_digits_on_any_threads(geometry, monkeypatch):
    monkeypatch.setattr(tiling, "_FEWEST_TILES", 1)  # So that there are shares for two threads.
    monkeypatch.setattr(tiling, "_WIDEST_PANEL", 150)
    counts, rates = simulate(geometry, 0, (900, 400), mean=2)
    counts[np.random.default_rng(0).random(counts.shape) < 0.02] = np.nan
    one, two = (fit(counts, geometry=geometry, starts=1, threads=threads) for threads in (1, 2))
    assert one.deviance == pytest.approx(deviance(counts, fitted(one)))
    assert one.deviance < deviance(counts, rates)
    assert one.convergence.status == "converged"
    assert (one.rows, one.columns, one.deviance) == (two.rows, two.columns, two.deviance)


@pytest.mark.parametrize("settings", [{}, {"tied_coordinates": True}, {"row_effects": False}])
def test_the_sweep_finds_the_optimum_that_newton_does(settings, monkeypatch):
    table = tables.table("friend")
    exact = fit(table, **settings)
    monkeypatch.setattr(choice, "fits_densely", lambda *_: False)
    swept = fit(table, starts=3, **settings)
    assert (swept.deviance, swept.df) == (pytest.approx(exact.deviance), exact.df)
    assert (swept.estimator, swept.convergence.status) == ("maximum_likelihood", "converged")


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_some_rows_of_the_cells_are_those_rows_of_the_matrix(absent):
    counts = simulate("inner_product", 0, (30, 12), mean=3)[0]
    counts[np.random.default_rng(0).random(counts.shape) < 0.2] = np.nan
    cells = cells_of(counts, absent)
    some = cells.of_rows(rows := np.array([0, 3, 4, 17, 29]))
    found = some.sparse(some.counted, some.counts).toarray()
    assert_array_equal(np.where(some.observed(slice(0, 5)), found, np.nan), counts[rows])


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_lines_taken_in_bands_are_those_lines_of_the_matrix(absent, monkeypatch):
    random, counts = np.random.default_rng(0), simulate("inner_product", 0, (30, 12), mean=3)[0]
    counts[random.random(counts.shape) < 0.2] = np.nan
    whole, rows, columns = cells_of(counts, absent), random.permutation(30), random.permutation(12)
    monkeypatch.setattr("egm_core.model.cells._BAND_PLACES", 10)
    for i, j in ((rows, columns), (rows[:7], columns[:9])):
        some = whole.transposed.take(j, i, Crew(2))
        found = some.sparse(some.counted, some.counts).toarray()
        observed = some.observed(slice(0, len(j)))
        assert_array_equal(np.where(observed, found, np.nan), counts[np.ix_(i, j)].T)


def test_long_sums_are_those_of_their_parts():
    index = np.arange(700_001, dtype=np.int32) % 7
    assert sums(index, None, 8).tolist() == [100_001, *[100_000] * 6, 0]
    assert sums(index, index * 0.5, 7).tolist() == [50_000 * k for k in range(7)]


def test_departures_in_shares_are_those_from_independence(monkeypatch):
    monkeypatch.setattr(departures, "_PIECE_COUNTS", 1)
    counts = simulate("inner_product", 0, (90, 12), mean=3)[0]
    wanted = counts - np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    operator = departures.departures(cells_of(counts), Crew(2))
    assert_allclose(operator @ np.eye(12), wanted, atol=1e-9)
    assert_allclose(operator.T @ np.eye(90), wanted.T, atol=1e-9)


def test_a_large_escape_is_recognised():
    counts = simulate("inner_product", 0, (700, 300), mean=0.02)[0]
    assert fit(counts, starts=1, penalty=0).convergence.status == "unbounded"
    result = fit(counts, starts=1)
    assert (result.estimator, result.convergence.status) == ("penalized", "converged")


N = 5_000


@pytest.mark.parametrize(
    "settings",
    [
        {"geometry": "distance", "tied_coordinates": True, "diagonal": "exclude"},
        {"geometry": "squared_distance", "column_effects": False},
        {"column_blocks": [k % 3 for k in range(N)], "row_blocks": [k % 2 for k in range(N)]},
    ],
    ids=["ties", "squared", "blocks"],
)
def test_no_array_of_rows_by_columns_is_ever_held(settings):
    random = np.random.default_rng(0)
    values = np.where(random.random(50_000) < 0.01, np.nan, 1)
    table = Table.from_counts(sparse.coo_array((values, random.integers(N, size=(2, 50_000)))))
    tracemalloc.start()
    try:
        result = fit(table, max_iterations=1, starts=1, threads=1, penalty=1, **settings)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.convergence.status == "iteration_limit"
    assert peak < 2 * N * N  # Two bytes a cell.


def test_ten_cells_cannot_declare_a_vast_table():
    with pytest.raises(EgmError, match="past the limit"):
        Table.from_counts(sparse.coo_array((np.ones(10), (range(10), range(10))), (10**6, 10**6)))


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize(
    "settings", [{}, {"geometry": "squared_distance", "row_blocks": list("aaaabbbb")}]
)
def test_a_fit_goes_on_from_an_earlier_one(settings):
    table = tables.table("occupational_status")
    earlier = fit(table, starts=12, **settings)
    result = fit(table, start_from=earlier, starts=1, **settings)
    assert result.deviance == pytest.approx(earlier.deviance)
    assert result.convergence.trace[0].deviance < earlier.deviance + 2


def test_an_earlier_fit_may_have_other_labels_and_fewer_dimensions():
    given = tables.as_json("caith")
    earlier = fit(
        given["counts"][:0:-1], rows=given["rows"][:0:-1], columns=given["columns"], dimensions=1
    )
    result = fit(tables.table("caith"), start_from=earlier, starts=1)
    assert result.deviance == pytest.approx(fit(tables.table("caith")).deviance)
    with pytest.raises(EgmError, match="no label in common"):
        fit(tables.table("hauser79"), start_from=earlier)
