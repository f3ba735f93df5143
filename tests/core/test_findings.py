"""A summary claims nothing that the errors do not support."""

import numpy as np
import pytest

from egm_core import Table, fit, from_layers
from tests import tables

ERRORS = {"standard_errors": "asymptotic"}
PATTERN = np.array([[1.0, 0, -1], [0, 0, 0], [-1, 0, 1]])


def unidiff(strengths, size, **settings):
    layers = {name: size * np.exp(strength * PATTERN) for name, strength in strengths.items()}
    rounded = {name: counts.round() for name, counts in layers.items()}
    return fit(from_layers(rounded), family="unidiff", overdispersion=False, **settings)


@pytest.mark.parametrize(
    ("strengths", "size", "words"),
    [
        ({"a": 0.5, "b": 0.6}, 20, "the intervals set no layer's association apart from the rest."),
        ({"a": 0.5, "b": 0.6}, 20_000, ": the association is strongest in b and weakest in a."),
        ({"a": 0.3, "b": 0.9, "c": 0.91}, 2_000, ": the association is weakest in a."),
        ({"a": 0.8, "b": -0.02}, 100, "strongest in a and weakest in b."),
        ({"a": 0.8, "b": -0.3}, 2_000, "in b, and the direction differs between layers."),
        ({"a": 0.02, "b": 0.8}, 100, "strongest in b and weakest in a."),
    ],
)
def test_layers_differ_only_where_their_intervals_do(strengths, size, words):
    assert words in unidiff(strengths, size, **ERRORS).brief


def test_without_errors_it_speaks_of_estimates():
    assert "as estimated, the association is strongest" in unidiff({"a": 0.5, "b": 0.6}, 20).brief


def test_relative_strengths_do_not_depend_on_the_first_layer():
    weak_first = unidiff({"a": 0.04, "b": 0.76}, 5_000, **ERRORS)
    strong_first = unidiff({"b": 0.76, "a": 0.04}, 5_000, **ERRORS)
    assert weak_first.details.relative_strengths == pytest.approx([0.1, 1.9], abs=1e-3)
    errors = [x.standard_errors.details["relative_strengths"] for x in (weak_first, strong_first)]
    assert errors[0] == pytest.approx(errors[1][::-1], rel=1e-3)


def test_items_that_chance_orders_are_not_called_hardest():
    answers = np.random.default_rng(0).random((60, 6)) < 0.5
    assert "hardest" not in fit(answers, family="rasch", **ERRORS).brief
    lsat = fit(tables.TABLES / "lsat6.csv", family="rasch", **ERRORS)
    assert ": Q3 is the hardest item, and Q1 the easiest" in lsat.brief


def test_a_first_rank_needs_a_clear_lead():
    wins = np.array([[0, 3, 4], [2, 0, 3], [1, 2, 0]])
    assert "ranks first" not in fit(wins, family="bradley_terry", **ERRORS).brief
    assert ": 1 ranks first and 3 last" in fit(100 * wins, family="bradley_terry", **ERRORS).brief


def test_the_ends_of_a_scale_need_to_stand_apart():
    x = np.linspace(-1, 1, 4)
    for size, is_clear in ((3, False), (3_000, True)):
        counts = (size * np.exp(0.5 * np.outer(x, x))).round()
        result = fit(counts, dimensions=1, overdispersion=False, **ERRORS)
        assert ("the scale runs from" in result.brief) == is_clear


@pytest.mark.parametrize(("size", "may_be_zero"), [(1, True), (10, False)])
def test_a_coefficient_comes_with_its_interval(size, may_be_zero):
    counts = size * np.array([[8, 4], [3, 6]])
    table = Table.from_counts(counts).with_cell_covariates(["z"], [[1], [0], [0], [0]])
    lower = np.log(4) - 1.959964 * np.sqrt((1 / counts).sum())  # Woolf's.
    lead = fit(table, dimensions=0, **ERRORS).brief
    assert f"95% interval {lower:.3g} to" in lead
    assert ("may be 0" in lead) == may_be_zero
