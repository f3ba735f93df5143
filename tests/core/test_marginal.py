"""The marginal estimator, against an integral written out here and against a known truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from egm_core import (
    Choices,
    EgmError,
    Options,
    Restored,
    Result,
    Table,
    compare,
    fit,
    from_records,
    predict,
)
from egm_core.solver.reduced import integral, marginal
from tests import tables
from tests.tables import GEOMETRIES, interaction

WG93 = from_records(**tables.records("wg93"))


def survey(seed, people=600, questions=8, dimensions=1, geometry="inner_product", scale=1.0):
    """Answers, each out of three, and their true log chances."""
    fixed, random = np.random.default_rng(99), np.random.default_rng(seed)
    y = fixed.normal(0, scale, (3 * questions, dimensions))
    logs = interaction(geometry, random.normal(size=(people, dimensions)), y)
    logs = special.log_softmax(logs.reshape(people, questions, 3), axis=2)
    return (logs + random.gumbel(size=logs.shape)).argmax(axis=2), logs


def categorical(answers, **settings):
    table = answers if isinstance(answers, Table) else from_records(answers.tolist())
    return fit(table, family="categorical", **settings)


def integrated(result, table):
    """The log-likelihood, and each row's posterior mean and variance, by Gauss and Hermite."""
    z, weights = special.roots_hermitenorm(60)
    z = np.stack(np.meshgrid(z, z), axis=-1).reshape(-1, 2)
    nodes = result.law.mean + z @ np.linalg.cholesky(result.law.covariance).T
    y, blocks = np.array(result.columns.coordinates), np.array(result.columns.blocks)
    rates = np.exp(result.columns.effects + interaction(result.model.geometry, nodes, y))
    chances = rates / (rates @ (blocks[:, None] == blocks))
    joint = np.exp(table.dense() @ np.log(chances).T) * np.outer(weights, weights).ravel()
    posterior = joint / joint.sum(axis=1, keepdims=True)
    means = posterior @ nodes
    return np.log(joint.sum(axis=1) / (2 * np.pi)).sum(), means, posterior @ nodes**2 - means**2


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_reported_parameters_give_the_likelihood_and_the_posteriors(geometry):
    result = categorical(WG93, geometry=geometry, starts=1, standard_errors="asymptotic")
    log_likelihood, means, variances = integrated(result, WG93)
    close = 0.05 if geometry == "distance" else 2e-3  # The distance's kink is rounded off.
    assert (result.estimator, result.p_value) == ("marginal", None)
    assert result.log_likelihood == pytest.approx(log_likelihood, rel=close / 50)
    assert_allclose(result.rows.coordinates, means, atol=close)
    assert_allclose(result.standard_errors.rows.coordinates, np.sqrt(variances), atol=close)
    assert result.deviance == pytest.approx(tables.deviance(WG93.dense(), tables.fitted(result)))
    assert result.bic == pytest.approx(-2 * result.log_likelihood + result.parameters * np.log(871))
    assert "marginal maximum likelihood" in result.methods


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_new_row_is_placed_as_a_fitted_one_with_its_answers(geometry):
    result = categorical(WG93, geometry=geometry, starts=1)
    stored = Restored(WG93, Result.model_validate_json(result.model_dump_json()))
    own = tables.records("wg93")
    new = from_records(own["records"][:20], columns=own["columns"])
    placed = predict(stored, rows=new).rows.coordinates
    assert_allclose(placed, result.rows.coordinates[:20], atol=1e-8)


@pytest.mark.parametrize(
    ("geometry", "dimensions"), [*((geometry, 2) for geometry in GEOMETRIES), ("inner_product", 4)]
)
def test_simulated_chances_are_recovered(geometry, dimensions):
    answers, truth = survey(0, 800, 16, dimensions, geometry, 1.5 if geometry == "distance" else 1)
    table = from_records(answers.tolist())
    order = np.argsort([3 * int(q) + int(a) for q, a in (c.split(":") for c in table.columns)])

    def error(result):
        logs = tables.log_rates(result)[:, order].reshape(truth.shape)
        return np.mean((np.exp(logs) - np.exp(truth)) ** 2)

    found = categorical(table, geometry=geometry, dimensions=dimensions, starts=2)
    assert error(found) < 0.6 * error(categorical(table, dimensions=0))


def test_shuffled_answers_give_a_weak_map_that_no_comparison_wants():
    answers = np.array(tables.records("wg93")["records"])
    shuffled = from_records(np.random.default_rng(0).permuted(answers, axis=0).tolist())
    assert categorical(shuffled).association[0] < 0.4 * categorical(WG93).association[0]
    choices = Choices(models=[{"family": "categorical"}], grid={"dimensions": [0, 1, 2]})
    real, noise = (compare(table, choices, Options()) for table in (WG93, shuffled))
    assert (real.recommended, noise.recommended) == (2, 0)
    assert real.models[2].held_out_deviance < real.models[0].held_out_deviance


def test_errors_of_each_kind_are_the_spread_over_surveys():
    def strength(seed, **settings):
        random = np.random.default_rng(seed)
        logs = random.normal(size=(300, 1, 1)) * np.linspace(0.7, 1.5, 8)[:, None] * [-1, 0, 1]
        answers = (logs + random.gumbel(size=logs.shape)).argmax(axis=2)
        return categorical(answers, dimensions=1, starts=1, **settings)

    spread = np.std([strength(seed).association[0] for seed in range(100)])
    for kind in ("asymptotic", "robust", "bootstrap", "jackknife"):
        errors = strength(0, standard_errors=kind, replicates=80).standard_errors
        assert errors.association[0] == pytest.approx(spread, rel=0.25), kind


def test_unanswered_questions_leave_a_row_nearer_the_centre():
    answers = survey(0)[0].tolist()
    answers += [answers[0][:1] + [None] * 7]
    result = fit(from_records(answers), family="categorical", standard_errors="asymptotic")
    errors = np.array(result.standard_errors.rows.coordinates)[:, 0]
    assert errors.argmax() == 600


@pytest.mark.parametrize(
    ("settings", "estimator"),
    [
        ({}, "marginal"),
        ({"dimensions": 0}, "maximum_likelihood"),
        ({"penalty": 1}, "penalized"),
        ({"estimator": "penalized"}, "penalized"),
        ({"estimator": "marginal", "penalty": 3}, "marginal"),
    ],
)
def test_the_options_choose_the_estimator(settings, estimator):
    result = categorical(survey(0, 80, 4)[0], starts=1, **settings)
    assert result.estimator == estimator
    assert result.penalty == settings.get("penalty", result.penalty)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"estimator": "marginal"}, "the columns have no blocks"),
        ({"estimator": "maximum_likelihood", "penalty": 1}, "has no penalty"),
        ({"estimator": "penalized", "penalty": 0}, "above 0"),
        ({"standard_errors": "robust", "overdispersion": True}, "already"),
    ],
)
def test_impossible_combinations_are_refused(settings, words):
    with pytest.raises(EgmError, match=words):
        fit(tables.table("caith"), **settings)


def test_the_shortcuts_of_a_large_survey_change_little(monkeypatch):
    answers, settings = survey(0, 1500, 12, 2)[0], {"starts": 1, "standard_errors": "asymptotic"}
    monkeypatch.setattr(integral, "_MOST_IN_DOUBLE", np.inf)
    monkeypatch.setattr(marginal, "_MOST_WORK", np.inf)
    exact = categorical(answers, **settings)
    monkeypatch.setattr(integral, "_MOST_IN_DOUBLE", 0)
    monkeypatch.setattr(marginal, "_MOST_WORK", 0)
    quick = categorical(answers, **settings)
    assert quick.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.01)
    assert_allclose(quick.rows.coordinates, exact.rows.coordinates, atol=5e-3)
    errors = (result.standard_errors.columns.coordinates for result in (quick, exact))
    assert_allclose(*errors, rtol=0.15)
