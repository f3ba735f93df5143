"""Tables too large for a dense array, and starting from an earlier fit."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from egm_core import EgmError, Table, fit
from egm_core.solver import choice
from egm_core.solver.swept import tiles
from tests import tables
from tests.tables import GEOMETRIES, deviance, fitted, simulate


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_large_fit_beats_the_truth_with_the_same_digits_on_any_threads(geometry, monkeypatch):
    monkeypatch.setattr(tiles, "_FEWEST_TILES", 1)  # So that there are shares for two threads.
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
