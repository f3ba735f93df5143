"""Local optima, missing maxima and limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import EgmError, Host, Model, Options, Table, fit, fit_model, from_records
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.design import prepare
from egm_core.model.problem import Problem
from egm_core.model.task import Task
from egm_core.runtime import journal
from egm_core.solver.newton.first_guess import with_effects
from egm_core.solver.newton.relocation import relocated
from tests import tables
from tests.tables import GEOMETRIES, codes, deviance, fitted, message

TWO_BLOCKS = [[9, 7, 0, 0], [6, 8, 0, 0], [0, 0, 5, 9], [0, 0, 8, 4]]


@pytest.mark.parametrize("seed", range(5))
def test_the_default_passes_the_optimum_that_the_first_start_stops_at(seed):
    result = fit(tables.table("occupational_status"), seed=seed)
    assert result.deviance == pytest.approx(49.89, abs=0.005)  # gnm's best; many stop at 50.67.


def test_the_same_request_gives_the_same_digits():
    one, other = (fit(tables.table("caith"), geometry="distance", starts=6) for _ in range(2))
    assert (one.rows, one.columns, one.deviance) == (other.rows, other.columns, other.deviance)
    assert len(one.convergence.starts) == 6


def test_an_escape_is_reported_as_unbounded():
    result = fit(TWO_BLOCKS, dimensions=1, penalty=0)
    assert (result.estimator, result.convergence.status) == ("maximum_likelihood", "unbounded")
    assert "no_finite_optimum" in codes(result)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_without_a_maximum_the_default_gives_a_usable_map(geometry):
    result = fit(TWO_BLOCKS, dimensions=1, geometry=geometry)
    assert (result.estimator, result.convergence.status) == ("penalized", "converged")
    assert "no_finite_optimum" in codes(result)
    x = np.ravel(result.rows.coordinates)
    assert np.abs(x).max() < 10
    assert np.sign(x[0]) == np.sign(x[1]) == -np.sign(x[2]) == -np.sign(x[3])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("geometry", ["distance", "squared_distance"])
def test_a_point_that_has_run_off_is_no_maximum_though_no_gradient_is_left(geometry, seed):
    counts = np.pad(tables.counts("caith"), ((0, 1), (0, 0)))  # No effect can empty the new row.
    settings = {"geometry": geometry, "row_effects": False, "penalty": 0, "seed": seed}
    escaped = fit(counts, starts=6, **settings)
    assert escaped.convergence.status == "unbounded"
    assert fit(counts, starts=1, start_from=escaped, **settings).convergence.status == "unbounded"


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("scale", [1e-4, 1, 1000])
def test_the_verdict_does_not_depend_on_the_units_of_known_scores(scale):
    random, scores = np.random.default_rng(0), np.append(np.linspace(-0.5, 0.5, 59), 1)
    counts = random.poisson(20 * np.exp(random.normal(size=(150, 1)) * scores))
    known = {"columns": {str(k): [scale * score] for k, score in enumerate(scores, 1)}}
    finite = fit(counts, fixed_coordinates=known)
    assert (finite.estimator, finite.convergence.status) == ("maximum_likelihood", "converged")
    counts[0, :-1] = 0  # A row that is all in the highest column gains by going ever higher.
    assert fit(counts, fixed_coordinates=known).estimator == "penalized"


@pytest.mark.parametrize("units", [[1, 1], [1e-7, 1e-7], [300, 1e-6]])
def test_df_does_not_depend_on_the_units_of_known_scores(units):
    random = np.random.default_rng(0)
    known = dict(zip("1234567", (random.normal(size=(7, 2)) * units).tolist(), strict=True))
    result = fit(random.poisson(20, (9, 7)), fixed_coordinates={"columns": known})
    assert result.df == (9 - 1) * (7 - 1 - 2)


@pytest.mark.parametrize("seed", range(3))
def test_relocation_brings_back_columns_from_the_wrong_side(seed):
    """With no column effects a column's total sets its distance from the centre, not its side."""
    random = np.random.default_rng(seed)
    x, y = random.normal(0, 0.3, 50), random.choice([-1, 1], 40) * random.uniform(1, 2, 40)
    counts = random.poisson(300 * np.exp(-0.5 * (x[:, None] - y) ** 2))
    table = Table.from_counts(counts, columns=[f"{k:02}" for k in range(40)], rows=range(10, 60))
    model = Model(geometry="squared_distance", dimensions=1, column_effects=False)
    design = prepare(Task(table, model), Options())
    kernel, points = DenseKernel(design.problem), design.problem.predictor.blank()
    points.rows[:, 1:], points.columns[:, 1:] = x, y * np.repeat([-1, 1], [8, 32])
    start = with_effects(kernel, kernel.layout.pack(points))[0]
    moved = kernel.layout.expand(relocated(kernel, start, random)[None]).columns[0, 1]
    assert (np.sign(moved[:8]) == np.sign(y[:8])).all()


def test_a_distant_finite_optimum_is_not_mistaken_for_an_escape():
    off = {"row_effects": False, "column_effects": False}
    result = fit(tables.table("mental_health"), dimensions=1, **off)
    assert (result.estimator, result.convergence.status) == ("maximum_likelihood", "converged")
    assert result.deviance == pytest.approx(47.398929, abs=1e-5)  # gnm, best of 20 starts.


def test_effects_that_run_off_are_caught_without_a_map():
    counts = [[5, 0], [None, 3]]
    result = fit(counts, rows="ab", columns="xy", dimensions=0)
    assert result.estimator == "penalized"
    assert "row 'a'; column 'x'" in message(result, "no_finite_optimum")
    assert fit(counts, dimensions=0, penalty=0).convergence.status == "unbounded"


@pytest.mark.parametrize("factor", [1e-6, 1e9])
def test_rescaling_the_counts_rescales_the_deviance_and_keeps_the_map(factor):
    counts = tables.counts("caith")
    plain, scaled = fit(counts), fit(counts * factor)
    assert scaled.deviance == pytest.approx(plain.deviance * factor, rel=1e-6)
    assert_allclose(scaled.rows.coordinates, plain.rows.coordinates, atol=1e-5)


@pytest.mark.parametrize(
    ("limit", "status"),
    [({"max_iterations": 2}, "iteration_limit"), ({"time_limit": 1e-9}, "time_limit")],
)
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_at_a_limit_the_best_point_so_far_is_returned(geometry, limit, status):
    counts = tables.counts("friend")
    result = fit(counts, geometry=geometry, **limit)
    assert result.convergence.status == status
    assert status in codes(result)
    assert result.deviance == pytest.approx(deviance(counts, fitted(result)))
    assert result.convergence.trace[-1].deviance == result.deviance


def test_a_monitor_sees_progress_and_can_cancel():
    def cancel(progress):
        raise InterruptedError(progress.iterations)

    with pytest.raises(InterruptedError, match=r"^[1-9]"):
        fit_model(tables.table("friend"), Model(), Options(), Host(cancel))


def odd_request(seed):
    random = np.random.default_rng(seed)
    tied = random.random() < 0.3
    shape = random.integers(1, 7, 2)
    shape[1] = shape[0] if tied else shape[1]
    counts = random.poisson(random.choice([0.3, 2, 30]), shape) * random.choice([1e-7, 0.5, 1, 1e9])
    counts[random.random(shape) < random.choice([0, 0.2, 0.6])] = np.nan
    settings = {
        name: bool(random.random() < 0.7)
        for name in ("main_effect", "row_effects", "column_effects")
    }
    settings |= {"geometry": str(random.choice(GEOMETRIES)), "starts": 2}
    settings["penalty"] = ["auto", "auto", 0, 0.5][random.integers(4)]
    settings["dimensions"] = [None, 0, 1][random.integers(3)]
    if tied:
        settings["tied_coordinates"] = bool(random.random() < 0.7)
        both = settings["row_effects"] and settings["column_effects"]
        settings["tied_effects"] = bool(both and random.random() < 0.5)
        settings["diagonal"] = str(random.choice(["include", "exclude", "free"]))
    return counts, settings


@pytest.mark.parametrize("seed", range(120))
def test_an_odd_table_gives_a_consistent_fit_or_a_reason(seed):
    counts, settings = odd_request(seed)
    used = counts.copy()
    if settings.get("diagonal", "include") != "include":
        np.fill_diagonal(used, np.nan)
    fewest_lines = min(np.count_nonzero(np.nansum(used, axis=axis)) for axis in (0, 1))
    if not fewest_lines:
        with pytest.raises(EgmError, match="nothing to fit"):
            fit(counts, **settings)
        return
    if fewest_lines == 1:  # Whether a single line has room for a map depends on the effects.
        settings["dimensions"] = None
    result = fit(counts, **settings)
    again = deviance(used, fitted(result))
    assert result.deviance == pytest.approx(again, rel=1e-6, abs=1e-9 * np.nansum(used))
    assert result.df >= 0
    assert result.convergence.status != "unbounded" or settings["penalty"] == 0


@pytest.mark.usefixtures("either_method")
def test_a_search_goes_on_from_its_saved_pages_to_the_same_digits(monkeypatch):
    monkeypatch.setattr(journal, "_SAVE_EVERY_SECONDS", 0)
    request, pages, later = (
        (tables.table("caith"), Model(geometry="distance"), Options(starts=4, penalty=1)),
        [],
        [],
    )
    whole = fit_model(*request, Host(save=pages.append))
    resumed = fit_model(*request, Host(save=later.append, saved=pages[:5]))
    assert (resumed.rows, resumed.deviance) == (whole.rows, whole.deviance)
    assert len(later) == len(pages) - 5


def test_a_nested_fit_still_starts_from_the_fit_that_it_is_given():
    table, model = tables.table("author"), {"dimensions": 2, "geometry": "distance", "penalty": 1}
    good, alone = fit(table, **model, starts=48), fit(table, **model, starts=1, nested=True)
    both = fit(table, **model, starts=1, nested=True, start_from=good)
    assert both.deviance == pytest.approx(good.deviance, rel=1e-6)
    assert good.deviance < alone.deviance - 1


@pytest.fixture
def without_cycles(monkeypatch):
    """Newton alone then takes many steps, and some of them rise."""
    monkeypatch.setattr(Problem, "is_plain_poisson_map", False)


@pytest.mark.parametrize("geometry", ["inner_product", "squared_distance"])
def test_a_limit_gives_the_best_point_so_far(geometry, either_method, without_cycles):
    for limit in range(1, 16):
        settings = {"geometry": geometry, "penalty": 0, "starts": 1, "max_iterations": limit}
        result = fit(tables.table("caith"), dimensions=2, **settings)
        lowest = min(point.deviance for point in result.convergence.trace)
        assert result.deviance <= lowest * (1 + 1e-3)
        assert result.deviance == pytest.approx(deviance(tables.counts("caith"), fitted(result)))
    assert (
        fit(
            tables.table("caith"), dimensions=2, penalty=0, starts=1, max_iterations=7
        ).convergence.iterations
        == 7
    )


def test_a_limit_that_falls_on_a_rise_goes_back(without_cycles):
    result = fit(tables.table("caith"), dimensions=2, penalty=0, starts=1, max_iterations=7)
    assert result.deviance == pytest.approx(5.4333, abs=1e-4)  # The seventh step is at 5.4471.


@pytest.mark.parametrize("seed", range(3))
def test_starts_that_overflow_beside_an_escape_are_replaced(seed):
    answers = from_records(np.random.default_rng(seed).integers(0, 3, (19, 3)).tolist())
    mapped, plain = (fit(answers, family="categorical", dimensions=p, penalty=0) for p in (1, 0))
    assert mapped.convergence.status == "unbounded"
    assert mapped.deviance < plain.deviance
