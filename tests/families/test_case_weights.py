"""Rows of answers and of scores that have sampling weights, under every estimator."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import egm_core
from egm_core import EgmError, Table, from_records
from egm_core.inference.variation import by_case

DIFFICULTIES = np.linspace(-1, 1, 12)
CLASS_SLOPES = np.array([-1.0, 0.0, 1.0])


def scores(random, n, slopes=1.0):
    logits = slopes * (random.normal(size=(n, 1)) - DIFFICULTIES)
    return (random.random(logits.shape) < expit(logits)) * 1.0


def chosen(random, logits):
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=-1)


def answers(random, n, n_questions=10, dimensions=1):
    """Question k follows axis k modulo the dimensions, and has three answers."""
    points = random.normal(size=(n, dimensions))[:, np.arange(n_questions) % dimensions]
    return chosen(random, points[..., None] * CLASS_SLOPES * 1.2)


def classes(random, n):
    """Two predictors, and then the class."""
    values = random.normal(size=(n, 2))
    return np.column_stack([values, chosen(random, (values @ [1, 0.5])[:, None] * CLASS_SLOPES)])


def records(data):
    return from_records(data.tolist())


def with_predictors(data):
    return records(data[:, 2:]).with_covariates("rows", ["u", "v"], data[:, :2])


RASCH = {"family": "rasch"}
MAP = {"family": "categorical", "dimensions": 1}
PENALISED = {"estimator": "penalized", "penalty": 1.0}
MODELS = {
    "conditional": (scores, Table.from_counts, RASCH),
    "marginal": (scores, Table.from_counts, RASCH | {"method": "marginal"}),
    "joint": (scores, Table.from_counts, RASCH | {"method": "joint"}),
    "marginal map": (answers, records, MAP),
    "penalised map": (answers, records, MAP | PENALISED),
    "egm": (answers, records, {"dimensions": 1, "weighting": "uniform"} | PENALISED),
    "exact covariates": (classes, with_predictors, MAP | {"estimator": "maximum_likelihood"}),
    "discriminant": (classes, with_predictors, {"family": "discriminant", "dimensions": 1}),
}
every_model = pytest.mark.parametrize("name", MODELS)


def sample(name, n=120, seed=0):
    random = np.random.default_rng(seed)
    return MODELS[name][0](random, n), random.lognormal(sigma=0.7, size=n)


def fitted(name, data, weights=None, **settings):
    _, as_table, model = MODELS[name]
    table = as_table(data)
    table = table if weights is None else table.with_case_weights(weights)
    return egm_core.fit(table, **(model | settings))


def estimates(figures):
    """The items' difficulties, or the columns' points with no regard to their direction."""
    details = dict(figures.details or ())
    if "difficulties" in details:
        return np.array(details["difficulties"], dtype=float)
    return np.abs(np.array(figures.columns.coordinates, dtype=float).ravel())


@every_model
def test_equal_weights_of_any_size_give_the_unweighted_fit(name):
    data, _ = sample(name)
    plain = fitted(name, data)
    weighted = fitted(name, data, np.full(len(data), 10.0))
    assert_allclose(estimates(weighted), estimates(plain), atol=1e-4)
    figures = {"deviance", "log_likelihood", "aic", "bic"}
    assert weighted.model_dump(include=figures) == pytest.approx(plain.model_dump(include=figures))


@every_model
def test_whole_weights_give_the_fit_of_repeated_rows(name):
    data, _ = sample(name)
    times = np.random.default_rng(1).integers(1, 5, len(data))
    plain = {"estimator": "marginal", "penalty": 0} if name == "marginal map" else {}
    weighted = fitted(name, data, times, **plain)
    # Beside more rows, a ridge must be heavier to leave the same map.
    heavier = {"penalty": times.mean() ** 0.5} if "penalty" in MODELS[name][2] else {}
    repeated = fitted(name, data.repeat(times, axis=0), **heavier, **plain)
    blur = 1e-3
    assert_allclose(estimates(weighted), estimates(repeated), atol=blur)
    assert weighted.deviance * times.mean() == pytest.approx(repeated.deviance, rel=blur)
    assert weighted.log_likelihood * times.mean() == pytest.approx(
        repeated.log_likelihood, rel=blur
    )


@pytest.mark.parametrize("geometry", ["inner_product", "squared_distance"])
def test_rows_that_answer_alike_share_a_point_and_its_error_whatever_their_weights(geometry):
    data, weights = sample("penalised map")
    data[1] = data[0]
    weights[:2] = 0.001, 5
    settings = {"geometry": geometry, "penalty": "auto", "standard_errors": "asymptotic"}
    fit = fitted("penalised map", data, weights, **settings)
    points = fit.rows.coordinates
    errors = fit.standard_errors.rows.coordinates
    assert_allclose(points[0], points[1], atol=1e-4)
    assert_allclose(errors[0], errors[1], rtol=0.1)
    assert_allclose(fit.predict(records(data)).rows.coordinates, points, atol=1e-3)


@pytest.mark.parametrize("name", ["penalised map", "marginal map", "discriminant"])
def test_cells_are_listed_as_observed_and_the_weights_give_back_the_likelihood(name):
    data, weights = sample(name)
    fit = fitted(name, data, weights)
    cells = fit.to_frame("cells")
    of_cells = (weights / weights.mean())[[fit.rows.labels.index(row) for row in cells["row"]]]
    assert set(cells["observed"]) == {0, 1}
    assert cells["fitted"].sum() == pytest.approx(cells["observed"].sum())
    logs = of_cells @ (cells["observed"] * np.log(cells["fitted"]))
    assert fit.deviance == pytest.approx(-2 * logs)
    first = cells.iloc[0]
    assert fit.predict(cells=[(first["row"], first["column"])]).cells == pytest.approx(
        [first["fitted"]]
    )


@every_model
def test_a_case_of_weight_0_is_as_if_deleted_and_is_still_placed(name, tmp_path):
    data, weights = sample(name)
    weights[:10] = 0
    fit = fitted(name, data, weights, standard_errors="asymptotic")
    without = fitted(name, data[10:], weights[10:], standard_errors="asymptotic")
    assert_allclose(estimates(fit), estimates(without), atol=1e-4)
    assert_allclose(estimates(fit.standard_errors), estimates(without.standard_errors), rtol=0.02)
    assert fit.bic == pytest.approx(without.bic)
    assert not any(
        "has no estimates" in note.message for note in fit.notes if "'1'" in note.message
    )

    fit.save(tmp_path / "fit.egm")
    opened = egm_core.load(tmp_path / "fit.egm")
    as_new = opened.predict(MODELS[name][1](data)).rows.coordinates
    is_ability = name in ("conditional", "joint")  # A new person's point is not the map's.
    own = np.c_[opened.details.abilities] if is_ability else opened.rows.coordinates
    assert_allclose(own[:10], as_new[:10], atol=1e-6)
    assert opened.rows.coordinates[0][0] in opened.to_frame("points").iloc[0].tolist()


def test_the_map_shows_a_case_of_weight_0():
    data, weights = sample("penalised map", 40)
    weights[:10] = 0
    drawn, whole = (
        fitted("penalised map", data, given, dimensions=2).plot() for given in (weights, None)
    )
    n_drawn, n_whole = (
        sum(len(marks.get_offsets()) for marks in axes.collections) for axes in (drawn, whole)
    )
    assert n_drawn == n_whole


def test_a_case_of_weight_0_is_placed_with_its_group():
    data, weights = sample("marginal map", 200)
    data[1] = data[0]
    weights[:2] = 0
    groups = np.where(data.sum(axis=1) > 10, "high", "low")
    groups[:2] = "high", "low"
    table = records(data).with_groups(groups.tolist())
    fit = egm_core.fit(table.with_case_weights(weights), **MAP)
    assert_allclose(fit.rows.coordinates[:2], fit.predict(table).rows.coordinates[:2], atol=1e-6)
    assert abs(fit.rows.coordinates[0][0] - fit.rows.coordinates[1][0]) > 0.1


@every_model
def test_the_sandwich_agrees_with_leaving_out_and_with_resampling_whole_cases(name):
    data, weights = sample(name, 150)
    sandwich, robust, jackknife, bootstrap = (
        estimates(
            fitted(name, data, weights, standard_errors=method, replicates=60).standard_errors
        )
        for method in ("asymptotic", "robust", "jackknife", "bootstrap")
    )
    assert_allclose(robust, sandwich, rtol=0.25)
    assert np.median(jackknife / sandwich) == pytest.approx(1.05, abs=0.12)
    assert np.median(bootstrap / sandwich) == pytest.approx(1.05, abs=0.2)


@pytest.mark.parametrize(
    "limits", [{"_MOST_WORK": 0, "_GROUPS": 60}, {"_MOST_SHARED": 10}], ids=["groups", "iterative"]
)
def test_the_ways_of_a_large_table_agree_with_the_exact_sandwich(limits, monkeypatch):
    data, weights = sample("penalised map", 1_500 if "_MOST_SHARED" in limits else 300)
    data = data[:, :4] if "_MOST_SHARED" in limits else data
    settings = {"dimensions": 2 if "_MOST_SHARED" in limits else 1, "standard_errors": "asymptotic"}
    exact = fitted("penalised map", data, weights, **settings)
    for limit, value in limits.items():
        monkeypatch.setattr(by_case, limit, value)
    rough = fitted("penalised map", data, weights, **settings)
    ratios = estimates(rough.standard_errors) / estimates(exact.standard_errors)
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_a_logistic_regression_has_the_textbook_sandwich():
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(300), random.normal(size=300)])
    y = random.random(300) < expit(x[:, 1])
    weights = random.lognormal(size=300)
    beta = np.zeros(2)
    for _ in range(20):
        chances = expit(x @ beta)
        bread = np.linalg.inv(x.T @ (x * (weights * chances * (1 - chances))[:, None]))
        pulls = x * (weights * (y - chances))[:, None]
        beta += bread @ pulls.sum(axis=0)
    error = np.linalg.norm(pulls @ bread[1])

    table = records(y[:, None] * 1).with_covariates("rows", ["x"], x[:, 1:])
    known = {"columns": dict(zip(table.columns, [[0], [1]], strict=True))}
    fit = egm_core.fit(
        table.with_case_weights(weights),
        dimensions=1,
        fixed_coordinates=known,
        standard_errors="asymptotic",
    )
    assert fit.rows.weights.slopes[0][0] == pytest.approx(beta[1], rel=1e-5)
    assert fit.standard_errors.rows.weights["slopes"][0][0] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("name", ["conditional", "marginal", "joint"])
def test_intervals_cover_when_the_chance_of_being_sampled_depends_on_the_answers(name):
    covered = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        population = scores(random, 700)
        chances = np.where(population[:, 0] > population[:, -1], 0.2, 0.8)
        drawn = random.random(700) < chances
        fit = fitted(name, population[drawn], 1 / chances[drawn], standard_errors="asymptotic")
        errors = fit.standard_errors
        covered += [
            (errors.lower.details["difficulties"] < DIFFICULTIES)
            & (errors.upper.details["difficulties"] > DIFFICULTIES)
        ]
    assert 0.91 < np.mean(covered) < 0.985


def test_criteria_charge_for_the_design_effect_and_the_result_says_so():
    data, _ = sample("marginal", 200)
    fit = fitted("marginal", data, [1, 3] * 100, standard_errors="asymptotic")
    effect = (0.5**2 + 1.5**2) / 2
    misfit = -2 * fit.log_likelihood
    assert fit.aic == pytest.approx(misfit + 2 * fit.parameters * effect)
    assert fit.bic == pytest.approx(misfit + fit.parameters * effect * math.log(200 / effect))
    assert "cases were weighted" in fit.methods
    assert "a sandwich by case" in fit.methods
    assert "in effect 160 cases" in fit.summary()


@pytest.mark.parametrize("estimator", ["auto", "penalized"])
def test_a_comparison_finds_the_dimensions_under_skewed_weights(estimator):
    random = np.random.default_rng(0)
    table = records(answers(random, 500, 12, dimensions=2))
    table = table.with_case_weights(random.lognormal(size=500))
    found = egm_core.compare(table, family="categorical", estimator=estimator)
    assert found.best.dimensions == 2


@pytest.mark.parametrize("has_slopes", [False, True])
def test_a_comparison_finds_whether_items_have_slopes_under_skewed_weights(has_slopes):
    random = np.random.default_rng(0)
    table = Table.from_counts(scores(random, 1_000, np.tile([0.4, 2], 6) if has_slopes else 1))
    table = table.with_case_weights(random.lognormal(size=1_000))
    found = egm_core.compare(table, family="rasch", grid={"discriminations": [False, True]})
    assert found.best.model.discriminations == has_slopes


def test_folds_hold_out_whole_answers_and_weight_their_loss():
    """With no map, an answer's chance is its weighted share, which folds change little."""
    data, weights = sample("penalised map", 400)
    weights *= 1 + 5 * (data[:, 0] == 0)
    weights /= weights.mean()
    fit = egm_core.fit(records(data).with_case_weights(weights), dimensions=0, folds=5)
    totals = np.einsum("i,ikc->kc", weights, data[..., None] == np.arange(3))
    deviance = -2 * (totals * np.log(softmax(np.log(totals), axis=1))).sum()
    assert fit.deviance == pytest.approx(deviance)
    assert deviance < fit.held_out.deviance < 1.05 * deviance


@pytest.mark.parametrize("family", ["egm", "discriminant", "wordfish"])
def test_a_table_of_counts_refuses_weights(family):
    table = Table.from_counts([[5, 1, 2], [2, 4, 3], [1, 2, 6], [3, 3, 1]])
    table = table.with_covariates("rows", ["x"], [[0], [1], [2], [4]])
    with pytest.raises(EgmError, match="add up the weights in each cell"):
        egm_core.fit(table.with_case_weights([1, 2, 3, 4]), family=family)
