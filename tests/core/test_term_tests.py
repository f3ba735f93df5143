"""Tests of covariates, and the errors of a constrained map's weights."""

import csv
import io
import traceback
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import egm_core
from egm_core import Host, Model, Options, Table, fit, fit_model
from egm_core.data.records import from_records
from egm_core.fitted.fit import Fit
from egm_core.inference import line_jackknife, null_residuals, permutation_tests
from egm_core.inference.variation import iterative
from egm_core.kernels import jacobian
from egm_core.model.design import prepare
from egm_core.output.exports import result_csv
from egm_core.output.term_tests import what_matters
from egm_core.runtime.monitor import Monitor
from egm_core.schema.term_tests import TermTest
from egm_core.solver import nested
from tests import tables

ERRORS = {"standard_errors": "asymptotic"}


def by_term(result):
    return {test.term: test for test in result.tests}


def gradient(seed, n=40, m=12, strength=0.4):
    """Counts that follow the first of two covariates and an unmeasured one; and the two."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(n, 2))
    x = z[:, 0] + 0.4 * random.normal(size=n)
    logs = 2 + random.normal(0, 0.3, (n, 1)) + strength * np.outer(x, np.linspace(-1, 1, m))
    return random.poisson(np.exp(logs)) * 1.0, z


def constrained(counts, z, side="rows"):
    return Table.from_counts(counts).with_covariates(side, ["real", "idle"][: z.shape[1]], z)


def inertia(counts, z):
    """The total times the inertia that canonical correspondence analysis explains."""
    rows = counts.sum(axis=1)
    expected = np.outer(rows, counts.sum(axis=0)) / counts.sum()
    pearson = (counts - expected) / np.sqrt(expected)
    design = np.column_stack([np.ones(len(z)), z]) * np.sqrt(rows)[:, None]
    return ((design @ np.linalg.lstsq(design, pearson)[0]) ** 2).sum()


def test_the_statistic_is_the_inertia_that_a_term_adds():
    counts, z = gradient(0)
    tests = by_term(fit(constrained(counts, z), dimensions=1))
    assert [(name, test.df) for name, test in tests.items()] == [
        ("real", 1),
        ("idle", 1),
        ("all", 2),
    ]

    assert_allclose(tests["all"].statistic, inertia(counts, z))
    assert_allclose(tests["idle"].statistic, inertia(counts, z) - inertia(counts, z[:, :1]))
    assert tests["real"].p_value == 0.001


def test_the_p_value_is_the_share_of_all_arrangements_that_do_as_well():
    counts, z = gradient(1, n=6, strength=0.1)
    every = np.array([inertia(counts, z[list(order), :1]) for order in permutations(range(6))])
    [test] = fit(constrained(counts, z[:, :1]), dimensions=1, permutations=9_999).tests
    assert test.p_value == pytest.approx(np.mean(every >= every[0]), abs=0.015)


def test_a_covariate_of_noise_is_not_significant_and_its_weight_has_no_error():
    p_values = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        table = constrained(random.poisson(5, (40, 20)), random.normal(size=(40, 1)))
        result = fit(table, dimensions=1, **ERRORS)
        p_values.append(result.tests[0].p_value)
        errors = result.standard_errors
        is_withheld = p_values[-1] > 0.05
        assert ("no_association" in tables.codes(result)) == is_withheld
        assert ("no evidence" in result.brief) == is_withheld
        for figures in (errors, errors.lower, errors.upper):
            assert (figures.rows.weights["slopes"] == [[None]]) == is_withheld
            assert (figures.association == [None]) == is_withheld
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_answers_with_a_covariate_of_noise_show_no_association():
    given = tables.records("wg93")
    noise = np.random.default_rng(0).normal(size=(len(given["rows"]), 1))
    table = from_records(**given).with_covariates("rows", ["noise"], noise)
    result = fit(table, family="categorical", dimensions=1, estimator="maximum_likelihood")
    assert "no_association" in tables.codes(result)


def test_the_order_and_the_way_round_of_the_table_do_not_matter():
    counts, z = gradient(2)
    rows = np.array([f"site {k}" for k in range(len(z))])
    order = np.random.default_rng(0).permutation(len(z))
    variants = [
        Table.from_counts(counts, rows=rows).with_covariates("rows", ["a", "b"], z),
        Table.from_counts(counts[order], rows=rows[order]).with_covariates(
            "rows", ["a", "b"], z[order]
        ),
        Table.from_counts(counts.T, columns=rows).with_covariates("columns", ["a", "b"], z),
    ]
    found = [[test.p_value for test in fit(table, dimensions=1).tests] for table in variants]
    assert found[0] == found[1] == found[2]
    assert fit(variants[0], dimensions=1, seed=1).tests[1].p_value != found[0][1]
    assert fit(variants[0], dimensions=1, permutations=0).tests is None
    with pytest.raises(egm_core.EgmError, match="under 19 `permutations`"):
        fit(variants[0], permutations=9)


def test_a_text_covariate_is_one_term_and_a_repeated_one_has_no_test():
    counts, z = gradient(3)
    levels = np.arange(len(z)) % 3
    values = np.column_stack([z[:, 0], 2 * z[:, 0], levels == 1, levels == 2])
    table = Table.from_counts(counts).with_covariates("rows", ["z", "twice", "b", "c"], values)
    named = table.row_covariates._replace(variables=("z", "twice", "soil", "soil"))
    tests = by_term(fit(replace(table, row_covariates=named), dimensions=1))
    assert {name: test.df for name, test in tests.items()} == {"z": 1, "soil": 2, "all": 3}
    assert_allclose(tests["soil"].statistic, inertia(counts, values) - inertia(counts, z[:, :1]))


def test_names_say_whose_they_are_where_both_sides_have_covariates():
    counts, z = gradient(4)
    traits = np.column_stack([np.linspace(-1, 1, 12), np.arange(12) % 2])
    table = constrained(counts, z).with_covariates("columns", ["real", "odd"], traits)
    result = fit(table, dimensions=1, **ERRORS)
    tests = by_term(result)
    assert list(tests) == [
        "real (rows)",
        "idle",
        "all (rows)",
        "real (columns)",
        "odd",
        "all (columns)",
    ]
    assert max(tests["real (rows)"].p_value, tests["real (columns)"].p_value) < 0.01
    assert set(result.to_frame("details").part) == {"row weights", "column weights"}


@pytest.mark.parametrize("cause", ["gaps", "offsets", "cell covariate", "blocks"])
def test_what_the_rest_of_the_model_explains_is_not_put_down_to_a_covariate(cause):
    """The counts are the null model's own means, in a pattern that follows the covariate."""
    z = np.linspace(-1, 1, 20)
    pattern = np.outer(z, np.linspace(-1, 1, 8))
    counts = 50 * np.outer(np.exp(z), np.arange(1, 9))
    model = {}
    if cause == "gaps":
        counts[pattern > 0.3] = np.nan
    elif cause == "blocks":
        counts[z > 0] = counts[z > 0, ::-1]
        model = {"row_blocks": ["low"] * 10 + ["high"] * 10}
    else:
        counts *= np.exp(pattern)
    table = constrained(counts, z[:, None])
    if cause == "offsets":
        model = {"offsets": {"cells": pattern.tolist()}}
    if cause == "cell covariate":
        table = table.with_cell_covariates(["pattern"], pattern.reshape(-1, 1))
    assert by_term(fit(table, dimensions=1, **model))["real"].statistic < 1e-6


@pytest.mark.parametrize(
    "model",
    [
        {"family": "wordfish"},
        {"dimensions": 1, "distribution": "negative_binomial"},
        {"dimensions": 1, "geometry": "distance"},
        {"dimensions": 2, "penalty": 5},
        {"dimensions": 1, "column_blocks": ["a", "b"] * 6},
    ],
    ids=str,
)
def test_every_kind_of_map_tells_the_real_covariate_from_noise(model):
    result = fit(constrained(*gradient(5)), **model, **ERRORS)
    assert by_term(result)["real"].p_value < 0.01 < by_term(result)["idle"].p_value
    assert result.standard_errors.rows.weights["slopes"][0][0] > 0


def test_a_network_of_like_with_like_has_its_nodes_permuted():
    random = np.random.default_rng(0)
    z = random.normal(size=(40, 2))
    chances = 1 / (1 + np.exp((z[:, :1] - z[:, 0]) ** 2 / 2))
    edges = np.triu(random.random((40, 40)) < chances, 1)
    table = constrained(1.0 * (edges | edges.T), z)
    result = fit(table, family="network", geometry="squared_distance", dimensions=1, **ERRORS)
    assert list(by_term(result)) == ["real", "idle", "all"]
    assert by_term(result)["real"].p_value < 0.01 < by_term(result)["idle"].p_value
    errors = result.standard_errors
    assert errors.rows.weights == errors.columns.weights
    assert errors.lower.rows.weights["slopes"][1][0] < 0 < errors.upper.rows.weights["slopes"][1][0]


def test_case_weights_that_follow_a_covariate_do_not_make_it_significant():
    p_values = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        z = random.normal(size=(60, 1))
        table = constrained(random.poisson(5, (60, 8)), z)
        table = replace(table, case_weights=1 + 3 * z[:, 0] ** 2)
        options = Options(permutations=99)
        translation = Model(dimensions=0).translate(replace(table, case_weights=None))
        design = prepare(replace(translation.task, table=table), options)
        monitor = Monitor(options)
        fitted = Fit.of(translation, design, nested.estimate(design, monitor), monitor)
        p_values += [test.p_value for test in permutation_tests.permutation_tests(fitted)]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15


def test_the_ways_for_large_tables_agree_with_those_for_small(monkeypatch):
    counts, z = gradient(6, n=150)
    offsets = {"cells": np.random.default_rng(0).normal(0, 0.1, counts.shape).tolist()}
    settings = {"dimensions": 1, "offsets": offsets, **ERRORS}
    small = fit(constrained(counts, z), **settings)
    monkeypatch.setattr(null_residuals, "_MOST_HELD_CELLS", 0)
    monkeypatch.setattr(null_residuals, "_HELD_FOR_A_COUNT", 0)
    monkeypatch.setattr(permutation_tests, "_WORK_WANTED", 0)
    monkeypatch.setattr(line_jackknife, "_MOST_SLOPES", 0)
    by_leverage = fit(constrained(counts, z), **settings)
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    for large in (by_leverage, fit(constrained(counts, z), **settings)):
        for one, other in zip(large.tests, small.tests, strict=True):
            assert one.statistic == pytest.approx(other.statistic)
            assert one.p_value == pytest.approx(other.p_value, rel=0.5)
        errors = [result.standard_errors.rows.weights["slopes"] for result in (large, small)]
        assert_allclose(*errors, rtol=0.05)


def test_permuting_can_be_canceled(monkeypatch):
    class CanceledError(Exception):
        pass

    def cancel_when_permuting(_):
        if any(frame.name == "_p_value" for frame in traceback.extract_stack()):
            raise CanceledError

    table = constrained(*gradient(0, n=2_000, strength=0.1))
    monkeypatch.setattr("egm_core.runtime.monitor._REPORT_EVERY_SECONDS", 0)
    with pytest.raises(CanceledError):
        fit_model(table, Model(dimensions=1), Options(), Host(cancel_when_permuting))


@pytest.mark.parametrize("m", [12, 45], ids=["tall", "wide"])
def test_the_errors_of_weights_are_near_those_of_refitting_without_each_row(m):
    counts, z = gradient(7, n=30, m=m)
    result = fit(constrained(counts, z), dimensions=1, **ERRORS)
    slopes = np.ravel(result.rows.weights.slopes)
    refits = []
    for row in range(30):
        table = constrained(np.delete(counts, row, axis=0), np.delete(z, row, axis=0))
        real, idle = np.ravel(fit(table, dimensions=1, permutations=0).rows.weights.slopes)
        refits.append(idle / real * slopes[0])  # Free of each refit's own scale and sign.
    errors = result.standard_errors
    error = errors.rows.weights["slopes"][1][0]
    assert error == pytest.approx(np.std(refits) * 29**0.5, rel=0.1)
    reach = errors.upper.rows.weights["slopes"][1][0] - slopes[1]
    assert reach == pytest.approx(error * stats.t.ppf(0.975, 27))


def test_standardized_weights_do_not_depend_on_units():
    counts, z = gradient(8)
    result = fit(constrained(counts, z * [1_000, 0.01]), dimensions=1, **ERRORS)
    plain = fit(constrained(counts, z / z.std(axis=0, ddof=1)), dimensions=1, **ERRORS)
    assert_allclose(result.rows.weights.standardized, plain.rows.weights.slopes, rtol=1e-5)
    expected = plain.standard_errors.rows.weights["slopes"]
    assert_allclose(result.standard_errors.rows.weights["standardized"], expected, rtol=1e-3)
    frame = result.to_frame("details")
    assert_allclose(frame.standardized_1_se[1:], np.ravel(expected), rtol=1e-3)


def test_a_level_that_is_seen_once_has_no_error():
    counts, z = gradient(9)
    z[:, 1] = np.arange(len(z)) == 0
    result = fit(constrained(counts, z), dimensions=1, **ERRORS)
    real, lone = result.standard_errors.rows.weights["slopes"]
    assert real[0] > 0
    assert lone == [None]
    assert "single row" in tables.message(result, "no_standard_errors")


@pytest.mark.parametrize("is_real", [True, False])
def test_a_discriminant_analysis_has_the_same_errors_in_its_details(is_real):
    random = np.random.default_rng(1)
    z = random.normal(size=(150, 2))
    classes = (z[:, 0] * is_real + random.logistic(size=150) > 0) * 1
    result = fit(constrained(np.eye(2)[classes], z), family="discriminant", **ERRORS)
    errors = result.standard_errors
    assert errors.details["weights"] == errors.rows.weights
    assert (errors.rows.weights["slopes"][0] != [None]) == is_real


def uniform_association():
    scores = np.outer(range(6), range(4)).reshape(-1, 1)
    return tables.table("mental_health").with_cell_covariates(["uniform"], scores)


def test_a_cell_covariate_has_the_published_wald_statistic():
    """Uniform association in these data is 0.091 with an error of 0.015 (Agresti, 2002)."""
    [test] = fit(uniform_association(), dimensions=0).tests
    assert (test.term, test.df, test.method) == ("uniform", 1, "wald")
    assert test.statistic**0.5 == pytest.approx(0.091 / 0.015, rel=0.02)


@pytest.mark.parametrize(
    "options",
    [ERRORS, {"standard_errors": "robust"}, {"standard_errors": "robust", "clusters": "row"}],
)
def test_a_wald_test_agrees_with_the_interval(options):
    random = np.random.default_rng(0)
    z = random.normal(size=(300, 1))
    counts = random.negative_binomial(2, 2 / (2 + 30 * np.exp(0.05 * z.reshape(20, 15))))
    table = Table.from_counts(counts).with_cell_covariates(["z"], z)
    [test] = fit(table, dimensions=0, **options).tests
    errors = fit(table, dimensions=0, confidence=1 - test.p_value, **options).standard_errors
    assert errors.lower.coefficients.values[0] == pytest.approx(0, abs=1e-6)


def test_a_text_cell_covariate_is_one_term_whatever_its_first_level():
    random = np.random.default_rng(0)
    levels = np.eye(3)[random.integers(3, size=80)]
    table = Table.from_counts(random.poisson(30, (10, 8)))
    one, other = (
        fit(table.with_cell_covariates(["tie:b", "tie:c"], values), dimensions=0).tests
        for values in (levels[:, 1:], levels[:, :2])
    )
    assert [(test.term, test.df) for test in one] == [("tie", 2)]
    assert one[0].statistic == pytest.approx(other[0].statistic)
    products = table.with_cell_covariates(["x:y", "x:z"], random.normal(size=(80, 2)))
    assert list(by_term(fit(products, dimensions=0))) == ["x:y", "x:z"]


def test_a_large_fit_tests_its_coefficients_with_one_solve_for_each(monkeypatch):
    expected = fit(uniform_association(), dimensions=0).tests[0].statistic
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    monkeypatch.delattr(iterative, "_probes")
    assert fit(uniform_association(), dimensions=0).tests[0].statistic == pytest.approx(
        expected, rel=0.01
    )


def test_tests_are_in_summaries_frames_exports_and_saved_fits(tmp_path):
    result = fit(constrained(*gradient(0)), dimensions=1)
    assert "real (p = 0.001) matters; there is no evidence that idle (p = " in result.brief
    assert "999 permutations" in result.methods
    assert "p value" in result.summary()
    assert list(result.to_frame("tests").term) == ["real", "idle", "all"]
    lines = csv.DictReader(io.StringIO(result_csv(result).decode("utf-8-sig")))
    assert [line["df"] for line in lines if line["part"] == "tests"] == ["1", "1", "2"]
    result.save(tmp_path / "fit.egm")
    assert egm_core.load(tmp_path / "fit.egm").tests == result.tests
    with pytest.raises(egm_core.EgmError, match="no tests"):
        fit(tables.table("caith")).to_frame("tests")


@pytest.mark.parametrize(
    ("p_values", "words"),
    [
        ({"groups": 0.0001}, "The groups' means differ (p < 0.001)."),
        ({"groups": 0.3}, "There is no evidence that the groups' means differ (p = 0.300)."),
        ({"age": 0.02}, "By its test, age (p = 0.020) matters."),
        (
            {"a": 0.04, "b": 0.9, "all": 0.2},
            "There is no evidence that the covariates matter (together, p = 0.200).",
        ),
        (
            {"a": 0.3, "b": 0.4, "all": 0.002},
            "Together the covariates matter (p = 0.002). With the other terms allowed for, there "
            "is no evidence that a (p = 0.300) or b (p = 0.400) matters.",
        ),
    ],
)
def test_the_summary_claims_only_what_the_tests_show(p_values, words):
    tests = [
        TermTest(term=term, statistic=1, df=1, p_value=p_value, method="wald")
        for term, p_value in p_values.items()
    ]
    assert what_matters(egm_core.Result.model_construct(tests=tests)) == words
