"""Standard errors, against other programs, closed forms and each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import EgmError, fit, from_contests, from_records
from egm_core.inference.variation import eliminated
from egm_core.kernels import jacobian
from tests import tables
from tests.tables import codes, message, simulate

FORMULA = {"standard_errors": "asymptotic"}


@pytest.mark.usefixtures("either_method")
def test_bradley_terry_errors_are_bradleyterry2s():
    errors = fit(tables.table("baseball"), family="bradley_terry", **FORMULA).standard_errors
    expected = [0.232462, 0.200919, 0.205044, 0.204157, 0.207419, 0.201604, 0.202062]
    assert_allclose(errors.details["abilities"], expected, atol=1e-5)
    assert_allclose(
        np.subtract(errors.upper.details["abilities"], errors.lower.details["abilities"]),
        2 * 1.959964 * np.array(expected),
        atol=1e-4,
    )


def test_the_jackknife_is_logmults():
    errors = fit(tables.table("caith"), standard_errors="jackknife").standard_errors
    assert errors.association == pytest.approx([0.019874, 0.014448], rel=0.02)
    assert (errors.replicates, errors.failed) == (20, 0)


@pytest.mark.parametrize("sampling", ["poisson", "multinomial", "rows"])
def test_errors_of_a_two_by_two_table_have_closed_forms(sampling):
    counts = np.array([[30, 10], [15, 45]])
    errors = fit(counts, weighting="uniform", sampling=sampling, **FORMULA).standard_errors
    assert errors.association == [pytest.approx(np.sqrt((1 / counts).sum()) / 4, rel=1e-4)]
    fixed = {"poisson": 0, "multinomial": 16 / 100, "rows": 4 / 40 + 4 / 60}[sampling]
    assert errors.main_effect == pytest.approx(np.sqrt((1 / counts).sum() - fixed) / 4, rel=1e-4)


def test_overdispersion_scales_by_pearson_over_df():
    plain, scaled = (
        fit(tables.table("author"), overdispersion=on, **FORMULA) for on in (False, True)
    )
    ratio = np.divide(
        scaled.standard_errors.rows.coordinates, plain.standard_errors.rows.coordinates
    )
    assert_allclose(ratio, np.sqrt(plain.pearson / plain.df))
    variances = np.einsum("ikk->ik", scaled.standard_errors.row_covariances)
    assert_allclose(variances, np.square(scaled.standard_errors.rows.coordinates))


def directed(nodes=12):
    x = np.random.default_rng(0).normal(size=(nodes, 1))
    return np.random.default_rng(1).poisson(
        60 * np.exp(tables.interaction("squared_distance", x, x))
    )


def cases():
    random = np.random.default_rng(0)
    values = random.normal(size=(400, 2))
    classes = (values @ [[1, 0, -1], [0.5, 0, 0]] + random.gumbel(size=(400, 3))).argmax(axis=1)
    return from_records(classes[:, None].tolist()).with_covariates("rows", "ab", values)


AGREEING = {
    "egm": (
        simulate("inner_product", 0, (6, 5), 1, 400)[0],
        {"dimensions": 1},
        lambda e: [*e.association, *e.rows.effects],
    ),
    "rows fixed": (
        simulate("inner_product", 0, (6, 5), 1, 400)[0],
        {"dimensions": 1, "sampling": "rows"},
        lambda e: e.rows.effects,
    ),
    "wordfish": (
        simulate("inner_product", 1, (5, 12), 1, 400)[0],
        {"family": "wordfish"},
        lambda e: e.details["positions"],
    ),
    "luce": (
        tables.table("confusions_simulated"),
        {"family": "shepard_luce"},
        lambda e: e.details["biases"],
    ),
    "symmetry": (
        tables.table("hauser79"),
        {"family": "quasi_symmetry"},
        lambda e: e.details["asymmetry"],
    ),
    "bradley_terry": (
        tables.table("citations"),
        {"family": "bradley_terry"},
        lambda e: e.details["abilities"],
    ),
    "network": (
        directed() + directed().T,
        {"family": "network", "directed": False, "dimensions": 1, "geometry": "squared_distance"},
        lambda e: e.rows.coordinates,
    ),
    "discriminant": (
        cases(),
        {"family": "discriminant", "dimensions": 1},
        lambda e: e.details["weights"]["slopes"],
    ),
    "rasch": (
        np.random.default_rng(0).integers(2, size=(60, 16)),
        {"family": "rasch"},
        lambda e: e.details["difficulties"],
    ),
}


@pytest.mark.parametrize("name", AGREEING)
def test_the_bootstrap_agrees_with_the_formula(name):
    table, settings, pick = AGREEING[name]
    formula, simulated = (
        fit(table, standard_errors=method, replicates=120, **settings).standard_errors
        for method in ("asymptotic", "bootstrap")
    )
    assert_allclose(pick(simulated), pick(formula), rtol=0.3)
    assert np.mean(np.divide(pick(simulated), pick(formula))) == pytest.approx(1, abs=0.15)


def test_a_rasch_ability_has_the_error_of_its_measurement():
    result = fit(AGREEING["rasch"][0], family="rasch", **FORMULA)
    assert_allclose(
        result.standard_errors.details["abilities"], result.details.ability_errors, rtol=0.02
    )


LARGE = {
    "egm": (simulate("inner_product", 0, (30, 25))[0], {}),
    "penalised": (simulate("inner_product", 0, (30, 25), 1)[0], {"dimensions": 1, "penalty": 20}),
    "wordfish": (simulate("inner_product", 1, (30, 90), 1)[0], {"family": "wordfish"}),
    "bradley_terry": (np.random.default_rng(0).poisson(5, (60, 60)), {"family": "bradley_terry"}),
    "network": (directed(40), {"family": "network", "dimensions": 1}),
    "rasch": (
        np.random.default_rng(0).integers(2, size=(120, 40)),
        {"family": "rasch", "method": "joint"},
    ),
}


def every_error(errors):
    sides = [side.coordinates for side in (errors.rows, errors.columns)]
    parts = [errors.association, errors.rows.effects, *sides, *(errors.details or {}).values()]
    return np.concatenate([np.array(part or [], dtype=float).ravel() for part in parts])


@pytest.mark.parametrize("name", LARGE)
def test_errors_without_the_whole_matrix_are_those_with_it(name, monkeypatch):
    table, settings = LARGE[name]
    whole = fit(table, starts=1, **settings, **FORMULA).standard_errors
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    monkeypatch.setattr(eliminated, "_MOST_WORK", 0)
    solved = fit(table, starts=1, **settings, **FORMULA).standard_errors
    assert_allclose(every_error(solved), every_error(whole), rtol=0.08, atol=1e-6)


def test_an_unbounded_fit_gets_a_reason_and_no_numbers():
    result = fit(
        [[9, 7, 0, 0], [6, 8, 0, 0], [0, 0, 5, 9], [0, 0, 8, 4]], dimensions=1, penalty=0, **FORMULA
    )
    assert result.standard_errors is None
    assert "no maximum" in message(result, "no_standard_errors")


@pytest.mark.parametrize("method", ["asymptotic", "bootstrap"])
def test_a_point_that_is_not_identified_gets_no_error(method):
    counts = simulate("distance", 0, mean=500)[0]
    counts[0, 1:] = np.nan
    result = fit(
        counts,
        fixed_coordinates={"columns": {str(j + 1): [j / 3] for j in range(7)}},
        standard_errors=method,
        replicates=20,
    )
    assert result.standard_errors.rows.coordinates[0] == [None]
    assert "not identified" in message(result, "no_standard_errors")


def test_points_on_a_kink_get_no_asymptotic_error():
    result = fit(
        tables.table("karate"),
        family="network",
        edges="binary",
        directed=False,
        geometry="distance",
        node_effects=False,
        starts=6,
        penalty=0.3,
        **FORMULA,
    )
    errors, labels = result.standard_errors, result.rows.labels
    assert (
        errors.rows.coordinates[labels.index("m5")],
        errors.row_covariances[labels.index("m11")],
    ) == ([None, None], None)
    assert min(errors.rows.coordinates[labels.index("m12")]) > 0
    assert "kink" in message(result, "no_standard_errors")


def test_replicates_without_a_maximum_leave_the_interval_open():
    games = from_contests([("a", "b")] * 6 + [("b", "a")] * 2)
    result = fit(games, family="bradley_terry", standard_errors="bootstrap")
    errors = result.standard_errors  # In one replicate of ten, a wins all eight.
    assert (errors.failed, errors.upper.details["abilities"][0]) == (0, None)
    assert errors.lower.details["abilities"][0] < 0
    assert "replicates_unbounded" in codes(result)


def test_a_player_with_three_games_is_not_surer_than_those_with_forty():
    counts = [[0, 12, 14, 1], [8, 0, 11, 1], [6, 9, 0, 0], [1, 0, 0, 0]]
    errors = fit(counts, family="bradley_terry", standard_errors="bootstrap").standard_errors
    *others, fourth = errors.lower.details["abilities"]
    assert fourth is None
    assert all(-1.5 < limit < 0.5 for limit in others)


def test_bootstrap_intervals_of_a_biased_estimator_hold_its_estimates():
    settings = {"family": "rasch", "method": "joint", "replicates": 60}
    result = fit(tables.table("lsat6"), standard_errors="bootstrap", **settings)
    lower, upper = (
        np.array(end.details["difficulties"])
        for end in (result.standard_errors.lower, result.standard_errors.upper)
    )
    shares = (result.details.difficulties - lower) / (upper - lower)
    assert ((shares > 0.25) & (shares < 0.75)).all()


def test_ties_narrow_the_errors_by_their_share():
    games = from_contests([("a", "b", 1.0), ("a", "b", 0.0), ("a", "b", 0.5), ("b", "a", 0.5)] * 50)
    plain, allowed = (
        fit(games, family="bradley_terry", overdispersion=on, **FORMULA).standard_errors
        for on in (False, "auto")
    )
    # Half the gap has the variance 1 / n of a fair coin, and half of that when half are ties.
    assert_allclose(plain.details["abilities"], 200**-0.5, rtol=1e-4)
    assert_allclose(allowed.details["abilities"], 400**-0.5, rtol=0.01)


def test_the_jackknife_refuses_fractions():
    with pytest.raises(EgmError, match="whole counts"):
        fit([[1.5, 2], [3, 4]], standard_errors="jackknife")
