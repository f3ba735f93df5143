"""Time limits and cancels, on a clock that only passes over the table move."""

from itertools import count, pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from egm_core import Host, Model, Options, Table, fit, fit_model, from_records
from egm_core.kernels import choice, observed
from egm_core.kernels.swept import kernel, tiles, tiling
from egm_core.runtime import monitor
from egm_core.solver.quasi_newton import method
from tests.tables import codes, deviance, fitted, records, simulate

ROWS = 48
COUNTS = simulate("inner_product", 0, (ROWS, 12), mean=3)[0]
SUMMARY = 4  # In sweeps.


@pytest.fixture
def clock(monkeypatch):
    """A sweep of the whole table takes a second, in eight stripes."""
    clock = SimpleNamespace(now=0.0)
    clock.perf_counter = clock.thread_time = lambda: clock.now

    def slowed(owner, name, seconds):
        work = getattr(owner, name)

        def slow(*given):
            clock.now += seconds(*given)
            return work(*given)

        monkeypatch.setattr(owner, name, slow)

    def share(rows):
        return (rows.stop - rows.start) / ROWS

    monkeypatch.setattr(monitor, "time", clock)
    monkeypatch.setattr(choice, "fits_densely", lambda *_: False)
    monkeypatch.setattr(kernel, "step_work", lambda problem: 1e5 * problem.cells.shape[0] / ROWS)
    monkeypatch.setattr(method, "_FEWEST_HEAVY_ROWS", ROWS // 2)
    for name, value in (("_TILE_CELLS", 1), ("_LANES", ROWS // 8), ("_FEWEST_TILES", 1)):
        monkeypatch.setattr(tiling, name, value)
    monkeypatch.setattr(observed, "_BAND_CELLS", COUNTS.size // 16)
    monkeypatch.setattr(observed, "_MISFIT_CELLS", COUNTS.size // 8)
    slowed(tiles._Pass, "sweep", lambda _, stripe: share(stripe.rows))
    slowed(observed, "_log_rates", lambda *given: SUMMARY * share(given[-1]))
    return clock


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"geometry": "distance", "penalty": 0},
        {"starts": 3},
        {"dimensions": 0},
        {"dimensions": 1, "folds": 3, "penalty": 1},
        {"nested": True, "penalty": 0},
    ],
    ids=str,
)
def test_a_large_fit_has_its_result_within_a_sweep_of_any_time_limit(settings, clock):
    whole = fit(COUNTS, threads=1, **settings)
    no_map = deviance(COUNTS, np.outer(COUNTS.sum(axis=1), COUNTS.sum(axis=0)) / COUNTS.sum())
    least = (4 + SUMMARY) * (1 + settings.get("nested", 0))
    for limit in (whole.convergence.seconds * share / 20 for share in range(1, 26)):
        clock.now = 0.0
        result = fit(COUNTS, threads=1, time_limit=limit, **settings)
        assert result.deviance == pytest.approx(deviance(COUNTS, fitted(result)))
        assert result.deviance <= no_map * (1 + 1e-6)
        assert clock.now <= max(limit + 1, least) + 1e-9
        noted = "no_held_out" in codes(result)
        assert noted == ("folds" in settings and result.held_out is None)
        if result.convergence.status == "time_limit":
            assert clock.now > limit - least, "It gave up time that it could have used."
        else:
            assert result.rows == whole.rows


def test_a_stopped_fit_is_no_worse_than_the_smaller_one_that_it_started_from(clock):
    smaller = fit(COUNTS, dimensions=1, threads=1)
    stopped = fit(COUNTS, dimensions=2, start_from=smaller, threads=1, time_limit=1e-9)
    assert stopped.convergence.status == "time_limit"
    assert stopped.deviance < 1.001 * smaller.deviance


def test_folds_that_fit_within_the_limit_are_kept(clock):
    whole = fit(COUNTS, dimensions=1, folds=3, threads=1)
    limited = fit(COUNTS, dimensions=1, folds=3, threads=1, time_limit=clock.now + 0.1)
    assert limited.held_out == whole.held_out is not None


def test_a_limit_during_the_choice_of_a_penalty_keeps_what_was_found(monkeypatch):
    steps = count()
    monkeypatch.setattr(
        monitor, "time", SimpleNamespace(perf_counter=steps.__next__, thread_time=int)
    )
    iris = from_records(**records("iris"))
    settings = {"family": "discriminant", "dimensions": 1}
    whole, firmest = fit(iris, **settings), fit(iris, penalty=1, **settings)
    assert whole.estimator == "penalized"
    for share in range(10, 20):  # The first half goes to the escape and the pilot fit.
        stopped = fit(iris, time_limit=whole.convergence.seconds * share / 20, **settings)
        assert stopped.deviance < 1.01 * firmest.deviance


def test_a_large_fit_can_be_canceled_at_any_stripe(clock):
    reports = []
    fit_model(Table.from_counts(COUNTS), Model(), Options(threads=1), Host(reports.append))
    times = [0, *(report.seconds for report in reports), clock.now]
    assert max(b - a for a, b in pairwise(times)) <= SUMMARY / 8
    assert all(report.starts_done <= report.starts_planned > 0 for report in reports)


def test_progress_does_not_begin_again_for_the_standard_errors(clock):
    reports, options = [], Options(threads=1, penalty=0, standard_errors="asymptotic")
    result = fit_model(
        Table.from_counts(COUNTS), Model(dimensions=1), options, Host(reports.append)
    )
    assert result.standard_errors
    assert reports[-1].seconds >= result.convergence.seconds
    assert all(
        a.starts_done <= b.starts_done and a.seconds <= b.seconds for a, b in pairwise(reports)
    )
