"""The categorical, discriminant and Wordfish families."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from egm_core import EgmError, Table, fit, from_records
from tests import tables
from tests.tables import GEOMETRIES, codes, fitted, interaction, log_rates, message


def draw(logs, random):
    return random.multinomial(1, special.softmax(logs, axis=-1)).argmax(axis=-1)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_simulated_ideal_points_are_recovered(geometry):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(60, 1)), random.normal(0, 1.5, (40 * 3, 1))
    answers = draw(interaction(geometry, x, y).reshape(60, 40, 3), random)
    result = fit(
        answers, family="categorical", geometry=geometry, dimensions=1, starts=2, penalty=1
    )
    assert abs(np.corrcoef(np.ravel(result.rows.coordinates), x[:, 0])[0, 1]) > 0.9
    logs, blocks = log_rates(result), np.array(result.columns.blocks)
    labels = np.array(result.columns.labels)
    best = [labels[blocks == b][logs[:, blocks == b].argmax(axis=1)] for b in dict.fromkeys(blocks)]
    right = [[f"{k + 1}:{a}" for a in answers[:, k]] == guess for k, guess in enumerate(best)]
    assert result.details.share_correct == pytest.approx(np.mean(right))
    assert_allclose(list(result.details.share_correct_by_variable.values()), np.mean(right, axis=1))


def test_an_id_a_unanimous_vote_and_an_unchosen_category_are_named_and_change_nothing():
    given, settings = (
        tables.records("senate109_first40"),
        {"family": "categorical", "dimensions": 1, "penalty": 1, "starts": 1},
    )
    plain = fit(from_records(**given), **settings)
    answers = [[*line, "yea", f"seat {k}"] for k, line in enumerate(given["records"])]
    variables, first = [*given["columns"], "apple pie", "seat"], given["columns"][0]
    table = from_records(answers, given["rows"], variables, {first: ["yea", "nay", "present"]})
    result = fit(table, **settings)
    assert (result.deviance, result.df) == (pytest.approx(plain.deviance, rel=1e-5), plain.df)
    assert "'seat'" in message(result, "id_variable")
    assert "'apple pie'" in message(result, "unanimous")
    assert f"'{first}:present'" in message(result, "set_aside")


def cases(geometry, size):
    random = np.random.default_rng(1)
    values, points = random.normal(size=(size, 3)), np.array([[0, 1], [1, -1], [-1, -1], [2, 1.0]])
    logs = interaction(geometry, values @ [[1, 0], [0.5, 1], [0, -0.5]], points)
    classes = draw(logs, random)
    table = from_records(classes[:, None].tolist()).with_covariates("rows", "abc", values)
    return table, values, classes, special.softmax(logs, axis=1)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_simulated_class_chances_are_recovered(geometry):
    table, _, classes, chances = cases(geometry, 2000)
    result = fit(table, family="discriminant", geometry=geometry, starts=3)
    assert np.abs(fitted(result) - chances).mean() < 0.02
    confusion = np.zeros((4, 4))
    np.add.at(confusion, (classes, fitted(result).argmax(axis=1)), 1)
    assert result.details.confusion == confusion.tolist()


def test_at_full_rank_the_discriminant_is_multinomial_logistic_regression():
    table, values, classes, _ = cases("squared_distance", 300)
    design = np.column_stack([np.ones(300), values])

    def deviance(weights):
        logs = special.log_softmax(design @ np.pad(weights.reshape(4, 3), [(0, 0), (1, 0)]), axis=1)
        return -2 * logs[np.arange(300), classes].sum()

    result = fit(table, family="discriminant", dimensions=3)
    assert result.deviance == pytest.approx(optimize.minimize(deviance, np.zeros(12)).fun)
    assert result.df == 300 * 3 - 12


def test_separated_classes_get_a_finite_fit_from_a_plain_data_file():
    result = fit(from_records(**tables.records("iris")), family="discriminant")
    assert (result.estimator, result.model.target) == ("penalized", "Species")
    assert "no_finite_optimum" in codes(result)
    assert result.details.classes == ["setosa", "versicolor", "virginica"]
    assert result.details.confusion[0] == [50, 0, 0]
    assert result.details.share_correct > 0.9


def test_a_discriminant_needs_a_class_and_predictors():
    with pytest.raises(EgmError, match="row_covariates"):
        fit(from_records([["a"], ["b"]]), family="discriminant")
    with pytest.raises(EgmError, match="no variable 'kind'"):
        fit(from_records(**tables.records("iris")), family="discriminant", target="kind")


def test_simulated_wordfish_parameters_are_recovered():
    random = np.random.default_rng(2)
    positions, weights = np.linspace(-1, 1, 12), random.normal(0, 0.5, 150)
    positions /= positions.std(ddof=1)
    rates = np.exp(
        random.normal(0, 0.3, (12, 1)) + random.normal(4, 0.5, 150) + np.outer(positions, weights)
    )
    result = fit(
        Table.from_counts(random.poisson(rates)), family="wordfish", positive_labels=["12"]
    )
    details = result.details
    assert_allclose(details.positions, positions, atol=0.06)
    assert_allclose(details.word_weights, weights, atol=0.2)
    logs = np.add.outer(details.document_effects, details.word_effects) + np.outer(
        details.positions, details.word_weights
    )
    x, y = np.array(result.rows.coordinates), np.array(result.columns.coordinates)
    assert_allclose(
        logs,
        result.main_effect + np.add.outer(result.rows.effects, result.columns.effects) + x @ y.T,
    )
