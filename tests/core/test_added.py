"""What a model adds to its points is in the sentences, the listings and the downloads alike."""

import io
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest

from egm_core import Table, fit, from_contests
from egm_core.output.digits import figures
from egm_core.output.look import Names
from egm_core.output.overview import overview
from tests import tables
from tests.harness import run_here

ERRORS = {"standard_errors": "asymptotic"}
HOME = {"family": "bradley_terry", "order_effect": True, **ERRORS}
FLAGS = "--family bradley_terry --order-effect --standard-errors asymptotic"
Z = 1.959964


@cache
def baseball():
    return fit(tables.TABLES / "baseball_games.csv", **HOME)


def csv_of(result, folder):
    result.export(folder / "out.csv")
    return pd.read_csv(folder / "out.csv")


def test_the_home_advantage_is_everywhere_with_its_interval(tmp_path):
    """The published fit has 0.302, with an error of 0.131."""
    expected = pytest.approx([0.302, 0.131, 0.302 - Z * 0.131, 0.302 + Z * 0.131], abs=1e-3)
    words = "The home advantage is 0.302 (95% interval 0.0456 to 0.559)"
    result = baseball()
    assert (
        f"{words}: being first, or at home, multiplies the odds of winning by 1.35." in result.brief
    )
    assert words in result._repr_html_()
    printed = run_here("fit", tables.TABLES / "baseball_games.csv", *FLAGS.split()).stdout
    assert words in " ".join(printed.split())
    assert "home advantage 0.3023 0.1309 0.0456 0.5589" in " ".join(printed.split())

    [terms] = overview(result._fit, Names()).asked
    assert [values[0] for values in terms.columns.values()] == expected
    assert csv_of(result, tmp_path).iloc[0, 2:6].tolist() == expected
    result.export(tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(io.BytesIO((tmp_path / "out.xlsx").read_bytes()))
    assert [cell.value for cell in book["terms"][2]][1:] == expected


def test_the_tie_parameter_is_told_as_a_share_of_ties():
    games = [("a", "b", 1)] * 20 + [("a", "b", 0)] * 20 + [("a", "b", 0.5)] * 60
    result = fit(from_contests(games), family="bradley_terry", ties="davidson", **ERRORS)
    assert "The tie parameter is 3 (95% interval " in result.brief
    assert "equal players tie 60% of the time" in result.brief


def test_a_small_coefficient_keeps_its_digits():
    counts = np.array([[80, 40], [30, 60]])
    table = Table.from_counts(counts).with_cell_covariates(["gdp"], [[1e5], [0], [0], [0]])
    result = fit(table, dimensions=0, **ERRORS)
    # The log odds ratio, 1.386, and Woolf's interval, 0.807 to 1.966.
    assert "0.0000139 for gdp (95% interval 0.00000807 to 0.0000197)" in result.brief
    assert "gdp 0.0000139 0.00000296 0.00000807 0.0000197" in " ".join(result.summary().split())


def test_an_estimate_has_the_digits_that_tell_it_from_its_limits():
    assert figures(1.0004, 1.0002, 1.0006) == ["1.0004", "1.0002", "1.0006"]
    assert figures(12345.6, 0.0, 3e-9) == ["12,346", "0", "3e-09"]


def test_a_gap_and_a_split_lead_the_answer(tmp_path):
    random = np.random.default_rng(0)
    is_north = np.arange(1_000) % 2 == 1
    abilities = random.normal(0.8 * is_north)
    logits = abilities[:, None] - np.linspace(-1, 1, 8)
    answers = pd.DataFrame(1 * (random.logistic(size=logits.shape) < logits)).add_prefix("q")
    answers["side"] = np.where(is_north, "north", "east")
    result = fit(answers, family="rasch", group="side", split="groups", **ERRORS)

    lines = csv_of(result, tmp_path).set_index(["part", "label"])
    gap = lines.loc["group gaps", "north less east"]
    assert gap["gap 1 lower"] < 0.8 < gap["gap 1 upper"]
    # Each group's mean is of 500 abilities of variance 1, measured with a variance of about 0.65.
    assert gap["gap 1 se"] == pytest.approx(np.sqrt(2 * 1.65 / 500), rel=0.1)
    assert f"Against group east, the gap is {gap['gap 1']:.3g} for group north (95%" in result.brief
    assert lines.loc[("tests", "items by group"), "df"] == 7
    assert "Andersen's test finds no evidence that the items work differently" in result.brief


def test_the_interval_of_a_drift_holds_the_truth_and_a_given_drift_has_none():
    random = np.random.default_rng(1)
    paths = random.normal(0, 1, 12) + random.normal(0, 0.2, (15, 12)).cumsum(axis=0)
    times = np.repeat(np.arange(15), 400)
    first = random.integers(12, size=len(times))
    second = (first + random.integers(1, 12, size=len(times))) % 12
    won = random.logistic(size=len(times)) < paths[times, first] - paths[times, second]
    games = zip(map(str, first), map(str, second), won.astype(float), strict=True)
    table = from_contests(list(games), times=times.tolist())
    result = fit(table, family="bradley_terry")
    lower, upper = result.history.drift_limits
    assert 0.1 < lower < 0.2 < upper < 0.3
    assert f"in a unit of time (95% interval {lower:.3g} to {upper:.3g})" in result.brief
    assert "0.2 in a unit of time." in fit(table, family="bradley_terry", drift=0.2).brief


def test_a_download_has_each_label_once_and_no_empty_line(tmp_path):
    assert csv_of(baseball(), tmp_path).label.is_unique
    lsat = fit(tables.TABLES / "lsat6.csv", family="rasch", **ERRORS)
    lines = csv_of(lsat, tmp_path)
    assert lines.iloc[:, 2:].notna().any(axis=1).all()
    assert {"abilities se", "ability errors"} & {*lines} == {"abilities se"}
    assert {"abilities_se", "ability_errors"} & {*lsat.to_frame()} == {"ability_errors"}


@pytest.mark.parametrize(
    ("name", "family", "heading"),
    [("karate", "network", "out degrees"), ("iris", "discriminant", "taken for setosa")],
)
def test_listings_have_titles_of_their_own_and_a_readers_headings(name, family, heading):
    result = fit(tables.TABLES / f"{name}.csv", family=family, starts=1, penalty=1)
    listings = overview(result._fit, Names.of(result.reading)).estimates
    assert len({listing.title for listing in listings}) == len(listings)
    assert heading in listings[0].columns
