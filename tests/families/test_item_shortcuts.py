"""What makes large tests and surveys quick, against the same figures found the long way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from egm_core import Table, fit, from_records
from egm_core.inference.shortcut import passing
from egm_core.inference.variation import stand_ins
from tests.core.test_marginal import survey
from tests.families.test_rasch import simulate

SLOPES = np.linspace(0.6, 2, 14)
DIFFICULTIES = np.tile([-1.0, 0.3, 1.2, -0.2, 0.7, -1.5, 0.0], 2)
TWO_PARAMETERS = {"family": "rasch", "discriminations": True}


def scores(people, steps=(0.0,), missing=0.0):
    random = np.random.default_rng(0)
    thresholds = SLOPES[:, None] * (DIFFICULTIES[:, None] + steps)
    given = simulate(SLOPES * random.normal(size=(people, 1)), thresholds, seed=1)
    return np.where(random.random(given.shape) < missing, np.nan, given)


def test_abilities_that_are_read_off_a_curve_solve_their_equations():
    given = scores(1500)
    details = fit(Table.from_counts(given), **TWO_PARAMETERS).details
    slopes = np.array(details.discriminations)

    def chances(ability):
        return special.expit(slopes * (ability - np.array(details.difficulties)))

    def information(ability):
        return slopes**2 @ (chances(ability) * (1 - chances(ability)))

    def score(ability, answers, is_warm):
        p = chances(ability)
        warm = slopes**3 @ (p * (1 - p) * (1 - 2 * p)) / (2 * information(ability))
        return slopes @ (answers - p) + is_warm * warm

    found = [
        (details.abilities, details.ability_errors),
        (details.warm_abilities, details.warm_errors),
    ]
    for person in np.flatnonzero(~np.array(details.extreme_persons))[::10]:
        for is_warm, (abilities, errors) in enumerate(found):
            ability = optimize.brentq(score, -15, 15, (given[person], is_warm), xtol=1e-12)
            assert abilities[person] == pytest.approx(ability, abs=1e-6)
            assert errors[person] == pytest.approx(information(ability) ** -0.5, abs=1e-6)


@pytest.mark.parametrize("missing", [0, 0.002, 0.3])
def test_the_likelihood_is_the_integral_however_many_booklets_there_are(missing):
    given = scores(300, missing=missing)
    result = fit(Table.from_counts(given), **TWO_PARAMETERS)
    z, weights = special.roots_hermitenorm(100)
    logits = np.array(result.details.discriminations) * (z[:, None] - result.details.difficulties)
    logs = (given == 1) @ special.log_expit(logits).T + (given == 0) @ special.log_expit(-logits).T
    expected = np.log(np.exp(logs) @ weights / weights.sum()).sum()
    assert result.log_likelihood == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("table", "model"),
    [
        (Table.from_counts(scores(400, (-0.5, 0.5), 0.1)), {"family": "rasch"}),
        (Table.from_counts(scores(400, (-0.5, 0.5), 0.1)), TWO_PARAMETERS),
        (from_records(survey(0, 400, 10, 2)[0].tolist()), {"family": "categorical"}),
    ],
)
def test_errors_from_probing_the_blocks_are_those_from_every_move(table, model, monkeypatch):
    def errors():
        found = fit(table, **model, starts=1, standard_errors="asymptotic").standard_errors
        thresholds = (found.details or {}).get("thresholds", [])
        parts = found.main_effect, found.columns.effects, found.columns.coordinates, thresholds
        return np.concatenate([np.ravel(np.array(part, float)) for part in parts])

    probed = errors()
    monkeypatch.setattr(passing, "_WORTHWHILE", np.inf)
    assert_allclose(probed, errors(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("n_anchors", [1, 2])
def test_a_joint_fit_with_anchors_is_identified(n_anchors):
    given = scores(80)
    anchors = {str(item + 1): DIFFICULTIES[item] for item in range(n_anchors)}
    result = fit(Table.from_counts(given), family="rasch", method="joint", anchors=anchors)
    n_persons = (np.ptp(given, axis=1) > 0).sum()
    assert "not_identified" not in [note.code for note in result.notes]
    assert result.parameters == n_persons + len(SLOPES) - n_anchors


@pytest.mark.parametrize("n_long", [3, 60])
def test_the_few_who_took_a_long_form_have_the_posteriors_of_a_fine_grid(n_long):
    random = np.random.default_rng(n_long)
    difficulties = np.linspace(-1.5, 1.5, 90)
    logits = random.normal(0, 2, (1500, 1)) - difficulties
    given = (random.logistic(size=logits.shape) < logits) * 1.0
    is_asked = random.random(given.shape) < 0.1
    given[n_long:][~is_asked[n_long:]] = np.nan
    asked = {"method": "marginal", "forms": False, "standard_errors": "asymptotic"}
    result = fit(Table.from_counts(given), family="rasch", **asked)

    details = result.details
    grid = np.linspace(-15, 15, 3001)
    fitted = grid[:, None] - details.difficulties
    logs = given[:n_long] @ fitted.T - np.logaddexp(0, fitted).sum(axis=1)
    logs -= (grid - details.ability_mean[0]) ** 2 / details.ability_covariance[0][0] / 2
    chances = special.softmax(logs, axis=1)
    means = chances @ grid
    spreads = np.sqrt(chances @ grid**2 - means**2)
    assert_allclose(np.ravel(result.rows.coordinates[:n_long]), means, atol=2e-3)
    assert_allclose(np.ravel(result.standard_errors.rows.coordinates[:n_long]), spreads, rtol=5e-3)


def test_the_stand_ins_have_each_form_in_its_share(monkeypatch):
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(8000, 1)) + random.normal(0, 0.7, 60)
    given = (logits + random.logistic(size=logits.shape) > 0) * 1.0
    given[np.arange(8000) % 8 != 3, 15:] = np.nan

    def error():
        result = fit(Table.from_counts(given), **TWO_PARAMETERS, standard_errors="asymptotic")
        return result.standard_errors.main_effect

    by_a_few = error()
    monkeypatch.setattr(stand_ins, "_ROWS", len(given))
    assert by_a_few == pytest.approx(error(), rel=0.05)


@pytest.mark.parametrize("missing", [0.0, 0.5])
def test_the_stand_ins_weigh_as_much_as_the_rows_that_they_stand_for(monkeypatch, missing):
    weights = np.random.default_rng(0).lognormal(0, 0.8, 3000)
    table = Table.from_counts(scores(3000, missing=missing)).with_case_weights(weights)

    def error():
        asked = {"forms": False, "standard_errors": "asymptotic"}
        return fit(table, **TWO_PARAMETERS, **asked).standard_errors.main_effect

    by_a_few = error()
    monkeypatch.setattr(stand_ins, "_ROWS", len(weights))
    assert by_a_few == pytest.approx(error(), rel=0.05)


def test_the_errors_of_a_surveys_groups_are_those_that_all_its_rows_give(monkeypatch):
    random = np.random.default_rng(0)
    groups = random.integers(3, size=800)
    ages = random.normal(size=(800, 1))
    traits = random.normal(size=(800, 1)) + (groups[:, None] + ages) / 2
    answers = random.binomial(2, special.expit(traits + random.normal(size=10)))
    table = from_records(answers).with_groups(groups).with_covariates("rows", ["age"], ages)
    table = table.with_case_weights(random.lognormal(0, 0.8, 800))

    def errors():
        result = fit(table, family="categorical", dimensions=1, standard_errors="asymptotic")
        law = result.standard_errors.law
        parts = law.mean, law.groups.means, law.groups.gaps, law.weights["slopes"]
        return np.concatenate([np.ravel(part) for part in parts])

    by_a_few = errors()
    monkeypatch.setattr(stand_ins, "_ROWS", len(answers))
    assert_allclose(by_a_few, errors(), rtol=0.01, atol=1e-4)


def test_one_row_with_nearly_all_the_weight_is_not_the_only_stand_in(monkeypatch):
    table = from_records(scores(600)).with_case_weights([1e6] + [1] * 599)

    def errors():
        result = fit(table, family="categorical", dimensions=1, standard_errors="asymptotic")
        return result.standard_errors.association

    by_a_few = errors()
    monkeypatch.setattr(stand_ins, "_ROWS", 600)
    assert_allclose(by_a_few, errors(), rtol=0.05)
