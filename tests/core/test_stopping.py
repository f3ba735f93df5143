"""Time limits and cancels, on a clock that only passes over the table move."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from egm_core import Host, Model, Options, Table, fit, fit_model
from egm_core.report import goodness
from egm_core.solver import budget, choice
from egm_core.solver.swept import method, problem, tiles
from tests.tables import deviance, fitted, simulate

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

    monkeypatch.setattr(budget, "time", clock)
    monkeypatch.setattr(choice, "fits_densely", lambda *_: False)
    monkeypatch.setattr(problem, "step_work", lambda _, cells: 1e5 * cells.shape[0] / ROWS)
    monkeypatch.setattr(method, "_FEWEST_HEAVY_ROWS", ROWS // 2)
    for name, value in (("_TILE_CELLS", 1), ("_LANES", ROWS // 8), ("_FEWEST_TILES", 1)):
        monkeypatch.setattr(tiles, name, value)
    monkeypatch.setattr(goodness, "_PIECE_CELLS", COUNTS.size // 8)
    slowed(tiles._Pass, "sweep", lambda _, stripe: share(stripe.rows))
    slowed(goodness, "_log_rates", lambda *given: SUMMARY * share(given[-1]))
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
    least = (4 + SUMMARY) * (1 + settings.get("nested", 0))
    for limit in (whole.convergence.seconds * share / 20 for share in range(1, 26)):
        clock.now = 0.0
        result = fit(COUNTS, threads=1, time_limit=limit, **settings)
        assert result.deviance == pytest.approx(deviance(COUNTS, fitted(result)))
        assert clock.now <= max(limit + 1, least) + 1e-9
        noted = "no_held_out" in [note.code for note in result.notes]
        assert noted == ("folds" in settings and result.held_out is None)
        if result.convergence.status == "time_limit":
            assert clock.now > limit - least, "It gave up time that it could have used."
        else:
            assert result.rows == whole.rows


def test_a_large_fit_can_be_canceled_at_any_stripe(clock):
    reports = []
    fit_model(Table.from_counts(COUNTS), Model(), Options(threads=1), Host(reports.append))
    times = [0, *(report.seconds for report in reports), clock.now]
    assert max(b - a for a, b in pairwise(times)) <= SUMMARY / 8
    assert all(report.starts_done <= report.starts_planned > 0 for report in reports)
