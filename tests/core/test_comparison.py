import numpy as np
import pytest

from benchmarks.studies import Noise, axes, margins
from egm_core import Choices, EgmError, Options, Table, compare, fit
from egm_core.analysis.comparison import plan
from tests import tables
from tests.tables import simulate


@pytest.mark.parametrize("dimensions", [0, 1, 2])
def test_the_true_number_of_dimensions_is_recommended(dimensions):
    table = Table.from_counts(simulate("inner_product", 1, dimensions=dimensions, mean=300)[0])
    summary = compare(table, Choices(), Options(starts=3))
    assert summary.models[summary.recommended].model.dimensions == dimensions
    assert summary.ranking[0] == summary.recommended


@pytest.mark.parametrize(
    ("name", "dimensions"), [("mental_health", 1), ("caith", 2), ("occupational_status", 2)]
)
def test_classic_tables_get_their_usual_dimensions(name, dimensions):
    summary = compare(tables.table(name))
    assert summary.recommended == dimensions
    assert "taken as Poisson" in summary.reason


@pytest.mark.parametrize("noise", [Noise(), Noise(scale=4), Noise(theta=8)])
@pytest.mark.parametrize("unit", [1, 1.001e-4])
def test_an_axis_of_twice_what_noise_shows_is_found_and_no_other(noise, unit):
    random = np.random.default_rng(0)
    plain = margins(random, (40, 20), 5 * noise.scale)
    faintest = (40**0.5 + 20**0.5) * noise.variances(plain).sum() ** 0.5 / plain.sum()
    means = plain * np.exp(2 * faintest * axes(random, 40, 1) @ axes(random, 20, 1).T)
    summary = compare(noise.counts(means, random) * unit, dimensions=[0, 1, 2], folds=2, starts=2)
    assert [line.last_axis_is_real for line in summary.models] == [None, True, False]
    assert summary.recommended == 1


def test_noise_passes_for_an_axis_about_once_in_a_hundred():
    random = np.random.default_rng(0)
    drawn = (Noise(scale=4).counts(margins(random, (12, 10), 40), random) for _ in range(60))
    tests = [fit(counts, dimensions=1, nested=True, starts=1).last_axis for counts in drawn]
    assert sum(test.is_real for test in tests) <= 3


def test_a_model_that_is_not_identified_is_never_recommended_and_no_map_is_listed_once():
    grid = {"geometry": tables.GEOMETRIES, "dimensions": [0, 1]}
    summary = compare(tables.table("occupational_status"), grid=grid, diagonal="exclude", starts=6)
    assert [line.model.dimensions for line in summary.models] == [0, 1, 1, 1]
    assert [line.is_identified for line in summary.models] == [True, True, True, False]
    assert summary.recommended == 1


def test_a_line_holds_what_a_paper_prints():
    lines = compare(
        tables.table("mental_health"), Choices(grid={"dimensions": [0, 1, 7]}), Options()
    ).models
    assert [(round(line.deviance, 1), line.df) for line in lines[:2]] == [
        (47.4, 15),
        (3.6, 8),
    ]  # Agresti (2002).
    assert lines[1].explained == pytest.approx(1 - 3.570562 / 47.417847)
    assert (lines[1].name, lines[1].aic) == (
        "EGM-IP-(mab), 1 dimension",
        pytest.approx(3.570562 - 16),
    )
    assert "too many" in lines[2].error


def test_equivalent_models_are_fitted_once():
    planned = plan(
        tables.table("caith"), Choices(models="all", grid={"dimensions": [1]}), Options()
    )
    assert (len(planned.candidates), len(planned.fits)) == (24, 14 + 1)  # With the baseline.


def test_a_penalised_fit_has_no_bic_and_wins_by_its_axis():
    table = Table.from_counts(np.kron(np.eye(2), [[9, 7, 8], [6, 8, 9], [7, 7, 5]]))
    summary = compare(table, Choices(grid={"dimensions": [0, 1]}), Options(starts=3))
    best = summary.models[summary.recommended]
    assert (best.estimator, best.bic, best.aic, best.p_value) == ("penalized", None, None, None)
    assert "stronger than noise" in summary.reason


def test_a_model_of_other_counts_is_not_ranked():
    summary = compare(
        tables.table("hauser79"),
        Choices(grid={"diagonal": ["include", "free", "exclude"], "dimensions": [0]}),
        Options(),
    )
    assert ([line.comparable for line in summary.models], summary.ranking) == (
        [True, True, False],
        [1, 0],
    )


@pytest.mark.parametrize("geometry", tables.GEOMETRIES)
def test_more_dimensions_never_give_a_worse_maximum_even_from_one_start(geometry):
    choices = Choices(
        models=[{"geometry": geometry, "column_effects": False}], grid={"dimensions": [0, 1, 2, 3]}
    )
    lines = compare(tables.table("occupational_status"), choices, Options(starts=1)).models
    deviances = [line.deviance for line in lines if line.estimator == "maximum_likelihood"]
    assert len(deviances) > 1
    assert (np.diff(deviances) <= 1e-6).all()


def test_held_out_deviance_of_a_true_model_is_about_one_for_each_cell_and_fold():
    counts = simulate("inner_product", 0, (30, 30), 0, mean=200)[0]
    held = fit(counts, dimensions=0, folds=4).held_out
    assert held.deviance == pytest.approx(4 * (900 + 59 / 3), rel=0.06)


def test_held_out_deviance_chooses_a_lighter_penalty_where_one_shrinks_too_hard():
    result = fit(tables.table("karate"), family="network", edges="binary", directed=False, starts=3)
    assert result.estimator == "penalized"
    assert 0.3 < result.penalty < 1


def test_a_grid_that_is_too_large_or_wrong_is_refused():
    with pytest.raises(EgmError, match="At most 500"):
        plan(
            tables.table("caith"),
            Choices(models="all", grid={"dimensions": list(range(30))}),
            Options(),
        )
    with pytest.raises(EgmError, match="/grid/dimension: There is no field"):
        plan(tables.table("caith"), Choices(grid={"dimension": [1]}), Options())


def test_a_grid_may_not_multiply_a_large_model_without_bound():
    model = {"offsets": {"cells": [[0.123456789] * 100] * 100}}
    choices = Choices(models=[model], grid={"dimensions": list(range(400))})
    with pytest.raises(EgmError, match="Compare fewer"):
        compare(tables.table("caith"), choices, Options())


@pytest.mark.parametrize("dimensions", [[2, 3], [3, 2]])
def test_of_two_models_that_fit_alike_the_simpler_is_recommended(dimensions):
    # Two axes draw like to like. A third pattern does the reverse, which no tied axis can show.
    x = axes(np.random.default_rng(0), 10, 3)
    counts = np.rint(2000 * np.exp(x * [0.5, 0.3, -0.1] @ x.T - 0.5 * np.eye(10)))
    tied = Choices(models=[{"tied_coordinates": True}], grid={"dimensions": dimensions})
    for options in (Options(), Options(seed=1), Options(penalty=5)):
        summary = compare(counts, tied, options)
        assert summary.models[0].deviance == pytest.approx(summary.models[1].deviance)
        assert summary.models[summary.recommended].model.dimensions == 2
        assert "3 dimensions" not in summary.reason


@pytest.mark.parametrize("mean", [20, 1])
@pytest.mark.parametrize("transposed", [False, True])
def test_blocks_predict_noise_worse(mean, transposed, either_method):
    noise = np.random.default_rng(0).poisson(mean, (30, 12))
    own, other = ("row_blocks", "column_blocks")[:: 1 if transposed else -1]
    models = [
        {},
        {own: list("aaaaaabbbbbb")},
        {own: list("aaaaaabbbbbb"), other: list("abcde") * 6},
        {own: list("abcdefghijkl")},
    ]
    losses = [
        fit(noise.T if transposed else noise, dimensions=0, folds=5, **model).held_out.deviance
        for model in models
    ]
    assert losses[0] < losses[1] < losses[2]
    assert losses[3] == pytest.approx(losses[0], rel=0.05)  # Predicted from the level above.
    if mean == 20:  # A hidden cell's deviance is about 1, and what the fitting adds to that.
        assert losses[0] == pytest.approx(360 * (1 + 41 / (288 - 41)), rel=0.1)


def test_a_small_table_is_held_out_count_by_count():
    noise = np.random.default_rng(0).poisson(20, (40, 4))
    plain, exact = (
        fit(noise, dimensions=0, folds=5, **model).held_out
        for model in ({}, {"column_blocks": list("abcd")})
    )
    assert not plain.whole_cells
    assert plain.deviance == pytest.approx(5 * (160 + 43 / 4), rel=0.1)
    assert exact.deviance == pytest.approx(5 * (160 + 160 / 4), rel=0.1)


def test_two_forms_of_one_model_hold_out_the_same_counts():
    counts = tables.counts("caith")
    plain = fit(counts, dimensions=0, folds=4).held_out
    one_block = fit(counts, dimensions=0, folds=4, row_blocks=list("aaaa")).held_out
    reordered = fit(counts[::-1], rows="4321", dimensions=0, folds=4).held_out
    assert one_block.folds == pytest.approx(plain.folds, rel=1e-4)
    assert reordered.folds == pytest.approx(plain.folds)


@pytest.mark.parametrize(("name", "most"), [("caith", 3), ("occupational_status", 3)])
def test_a_gap_in_the_dimensions_does_not_lose_the_real_axes(name, most):
    summary = compare(tables.table(name), dimensions=[0, most])
    assert summary.recommended == 1


@pytest.mark.parametrize("size", [8, 9, 10])
def test_a_small_clumped_table_with_no_map_gets_none(size):
    counts = np.random.default_rng(size).negative_binomial(10, 10 / 110, (size, size))
    assert compare(counts).recommended == 0


def test_a_real_axis_beats_no_map_of_another_family():
    random = np.random.default_rng(0)
    counts = random.poisson(
        5 * np.exp(0.3 * np.outer(random.normal(size=40), random.normal(size=20)))
    )
    summary = compare(counts, models=[{"dimensions": 0}, {"family": "wordfish"}])
    assert summary.recommended == 1


def test_axes_of_equal_strength_do_not_hide_each_other():
    five_clusters = 20 + 80 * np.kron(np.eye(5), np.ones((3, 3)))
    summary = compare(np.random.default_rng(0).poisson(five_clusters))
    assert summary.recommended == 3


def test_a_huge_axis_in_a_small_clumped_table_is_real():
    random = np.random.default_rng(17)
    effects = random.normal(0, 0.5, (8, 1)) + random.normal(0, 0.5, 8)
    means = 100 * np.exp(effects + np.outer(random.normal(size=8), random.normal(size=8)))
    counts = random.poisson(random.gamma(20, means / 20))
    assert fit(counts, dimensions=1, nested=True).last_axis.is_real


@pytest.mark.parametrize("unit", [1e3, 1e6])
def test_held_out_deviance_follows_the_unit_of_large_counts(unit):
    random = np.random.default_rng(5)
    effects = random.normal(0, 0.5, (15, 1)) + random.normal(0, 0.5, 10)
    pattern = 0.4 * np.outer(random.normal(size=15), random.normal(size=10))
    amounts = random.gamma(5, 6 * np.exp(effects + pattern))
    plain, scaled = (
        np.array([line.held_out_deviance for line in compare(table).models])
        for table in (amounts, (amounts * unit).round())
    )
    assert scaled / unit == pytest.approx(plain, rel=0.1)
