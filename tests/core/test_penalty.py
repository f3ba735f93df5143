"""The penalty that a fit with no maximum is given."""

import numpy as np
import pytest

from egm_core import Options, Table, fit
from egm_core.kernels.base import Stage
from egm_core.model.design import prepare
from egm_core.model.task import Task
from egm_core.runtime.monitor import Monitor
from egm_core.schema.specification import Specification
from egm_core.solver import leave_one_out
from egm_core.solver.choice import method_for
from egm_core.solver.runs import Effort, Run
from egm_core.solver.starts import Starts
from tests import tables
from tests.tables import deviance, fitted, simulate

BINARY = {"family": "network", "edges": "binary", "directed": False}


def rearranged_fits(counts, **model):
    """Under other seeds and labels, in other orders, and transposed."""
    random = np.random.default_rng(0)
    for seed in range(3):
        rows = random.permutation(len(counts))
        columns = rows if "edges" in model else random.permutation(counts.shape[1])
        table = counts[rows][:, columns]
        yield fit(table.T if seed % 2 else table, seed=seed, estimator="penalized", **model)


@pytest.mark.parametrize(
    ("counts", "model"),
    [
        (tables.counts("karate"), BINARY),
        (tables.counts("dune"), {}),
        (simulate("inner_product", 1, (15, 15), mean=1)[0], {}),
    ],
    ids=["karate", "dune", "square"],
)
def test_the_seed_and_the_arrangement_leave_the_penalty_alone(counts, model):
    results = list(rearranged_fits(counts, **model))
    for result in results[1:]:
        assert result.penalty == pytest.approx(results[0].penalty, rel=0.15)
        assert result.association == pytest.approx(results[0].association, rel=0.1)


@pytest.mark.parametrize("by_line", [False, True])
def test_one_step_predicts_a_cell_as_a_fit_without_it_does(by_line, monkeypatch):
    counts = simulate("inner_product", 2, (16, 12), 1, mean=8)[0]
    settings = {"dimensions": 1, "penalty": 2, "starts": 1}
    whole = fit(counts, **settings)
    predictions = np.empty(counts.shape)
    for cell in np.ndindex(counts.shape):
        hidden = counts.copy()
        hidden[cell] = np.nan
        predictions[cell] = fitted(fit(hidden, start_from=whole, **settings))[cell]

    if by_line:
        monkeypatch.setattr(leave_one_out, "_MOST_EXACT_WORK", 0)
    design = prepare(Task(Table.from_counts(counts), Specification(dimensions=1)), Options())
    method = method_for(design.problem.solved(), Monitor(Options()), 100)
    run = Run(Starts(method, 0).spectral()[0])
    method.minimise([run], Stage(2.0), Effort(1e-9, 100))
    losses = leave_one_out.losses(method.kernel, run.theta, Stage(2.0))
    assert whole.deviance < 0.65 * deviance(counts, predictions)
    assert losses.sum() == pytest.approx(deviance(counts, predictions), rel=0.2)


def test_the_penalty_of_a_sparse_table_is_near_the_prior_that_made_it(either_method):
    counts, rates = simulate("inner_product", 0, (60, 40), mean=0.6)
    result = fit(counts, estimator="penalized", starts=1)
    assert result.penalty == pytest.approx(1 / 0.7**2, rel=0.5)
    known = ~np.isnan(fitted(result))
    no_map = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    assert deviance(rates[known], fitted(result)[known]) < 0.6 * deviance(rates, no_map)


def test_clumped_counts_get_a_heavy_penalty():
    """Ten-fold cross-validation of these mites does best near 30, and at 3 worse than no map."""
    assert 15 < fit(tables.table("mite"), estimator="penalized", starts=1).penalty < 60


POSITIONS = np.linspace(-1.6, 1.6, 12)


def texts(word_spread, overuse):
    """Rare words mark a scale, and one document has its own way with a few common words."""
    random = np.random.default_rng(0)
    rare = 1.5 * np.exp(np.outer(POSITIONS, random.normal(0, word_spread, 300)))
    common = np.full((12, 6), 300.0)
    common[5] *= np.exp([overuse, -overuse] * 3)
    clumps = random.gamma(1, 1, rare.shape)
    return random.poisson(np.hstack([rare * clumps, common]))


def agreement(result):
    return abs(np.corrcoef(result.details.positions, POSITIONS)[0, 1])


@pytest.mark.parametrize(
    ("counts", "large"), [(texts(0.45, 0.65), False), (texts(0.35, 0.54), True)]
)
def test_a_penalty_that_would_turn_the_scale_is_lowered(counts, large, monkeypatch):
    if large:
        monkeypatch.setattr(leave_one_out, "_MOST_SLOPES", 0)
    assert agreement(fit(counts, family="wordfish", penalty=30)) < 0.5
    result = fit(counts, family="wordfish", estimator="penalized")
    assert agreement(result) > 0.85
    assert "lowered" in result.methods


def test_a_turned_scale_that_predicts_much_better_is_said_to_be_turned():
    result = fit(texts(0.35, 0.5), family="wordfish", estimator="penalized")
    assert agreement(result) < 0.5
    assert "other axes" in result.methods


def test_a_small_table_of_large_counts_keeps_its_map():
    """It has 64 cells for about 50 parameters, and a deviance of 31.2 as its points run off."""
    model = {"geometry": "squared_distance", "row_blocks": list("aaaabbbb")}
    result = fit(tables.table("occupational_status"), estimator="penalized", starts=2, **model)
    assert result.deviance < 1.2 * 31.2


@pytest.mark.parametrize("unit", [0.0101, 1000, 1010.1])
def test_the_unit_of_the_counts_does_not_change_a_penalised_map(unit):
    counts = tables.counts("dune")
    plain, scaled = (fit(table, dimensions=1) for table in (counts, counts * unit))
    assert plain.penalty > 0
    assert scaled.association[0] == pytest.approx(plain.association[0], rel=0.12)
