"""A history is drawn, listed and described with its own numbers. Those here are made by hand."""

import csv
from datetime import UTC, date, datetime
from itertools import combinations

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

from egm_core import EgmError, Table, fit
from egm_core.output import exports
from egm_core.schema.history import Backtest, History
from tests.core.test_pictures import panels
from tests.service.saved_files import texts_in

DAYS = ["2019-12-31", "2020-02-29", "2021-06-01"]
PLAYERS = [f"p{k:02}" for k in range(30)]


def with_history(result, paths, drift=0.25):
    """`paths` has, for each label, its point at each of its times. Every error is 0.1."""
    entries = [(label, *entry) for label in sorted(paths) for entry in paths[label].items()]
    labels, times, points = zip(*entries, strict=True)
    points = np.array(points, dtype=float).reshape(len(entries), -1)
    result.drift = drift
    result.history = History(
        labels=labels,
        times=times,
        coordinates=points.tolist(),
        errors=np.full(points.shape, 0.1).tolist(),
        newcomer_mean=[0] * points.shape[1],
        newcomer_spread=1,
    )
    return result


def league(players=PLAYERS, times=DAYS):
    """Each wins two of three games against every earlier one, so the last is the best."""
    pairs = list(combinations(players, 2))
    winners = [name for low, high in pairs for name in (high, high, low)]
    losers = [name for low, high in pairs for name in (low, low, high)]
    result = fit(pd.DataFrame({"winner": winners, "loser": losers}), family="bradley_terry")
    paths = {
        name: {time: k / 100 + step for step, time in enumerate(times)}
        for k, name in enumerate(players)
    }
    return with_history(result, paths)


def mapped(paths, dimensions=1):
    counts = np.random.default_rng(0).poisson(20, (len(paths), 8))
    return with_history(fit(counts, rows=list(paths), dimensions=dimensions, starts=1), paths)


def names(panel):
    return [text.get_text() for text in panel.texts]


def assert_names_apart(panel):
    panel.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in panel.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(panel.figure.bbox.contains(*box.max) for box in boxes)


def test_the_ten_leaders_are_drawn_against_dates_with_their_bands():
    result = league()
    result.details.ranks[result.rows.labels.index("p29")] = None  # As for one who is absent.
    assert result.pictures[0] == "history"
    [panel] = panels(result, "history")
    assert names(panel) == PLAYERS[28:18:-1]
    assert_names_apart(panel)
    assert [str(day.date()) for day in dates.num2date(panel.lines[0].get_xdata())] == DAYS
    assert_allclose(panel.lines[0].get_ydata(), [0.28, 1.28, 2.28])
    band = panel.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [0.28 - 0.196, 2.28 + 0.196], atol=1e-4)


def test_labels_choose_the_paths_and_wrong_ones_are_refused():
    result = league()
    assert names(panels(result, "history", labels="p03")[0]) == ["p03"]
    assert_names_apart(panels(result, "history", labels=PLAYERS[:24])[0])
    with pytest.raises(EgmError, match="has no 'nobody'"):
        panels(result, "history", labels=["p03", "nobody"])
    with pytest.raises(EgmError, match="room for 24 paths"):
        panels(result, "history", labels=PLAYERS)


def test_names_stay_apart_on_a_users_own_small_axes():
    assert_names_apart(league().plot("history", Figure((4, 1.6), layout="constrained").subplots()))


def test_paths_that_end_early_or_at_once_are_all_named():
    paths = {f"r{k}": {1990: 0, 1995: 0} for k in range(8)}
    paths |= {"long": {1990: -1, 2020: 1}, "once": {2000: 0.5}}
    [panel] = panels(mapped(paths), "history")
    assert sorted(names(panel)) == sorted(paths)
    assert_names_apart(panel)


def test_without_ranks_the_longest_paths_are_drawn_and_then_those_that_moved():
    paths = {f"r{k:02}": {1: 0, 2: k} for k in range(15)} | {"long": {1: 0, 2: 0, 3: 0}}
    [panel] = panels(mapped(paths), "history")
    assert set(names(panel)) == {"long", *(f"r{k:02}" for k in range(6, 15))}


def test_each_of_the_first_three_axes_has_a_panel():
    paths = {f"r{k}": {1: np.arange(4), 2: np.arange(4) + k} for k in range(7)}
    drawn = panels(mapped(paths, dimensions=4), "history", labels=["r5"])
    assert [list(panel.lines[0].get_ydata()) for panel in drawn] == [[0, 5], [1, 6], [2, 7]]


def test_a_long_history_makes_a_small_picture_and_a_short_summary(tmp_path):
    result = league(PLAYERS[:3], times=range(40_000))
    result.save_plot(tmp_path / "long.svg", "history")
    assert (tmp_path / "long.svg").stat().st_size < 300_000
    assert panels(result, "history")[0].lines[0].get_xdata()[[0, -1]].tolist() == [0, 39_999]
    assert len(result.summary().splitlines()) < 70
    assert "119,980 more" in result.summary()


def test_labels_stay_text(tmp_path):
    odd = ["<b>&", "$x^$", "=1+1", "_under"]
    result = league(odd)
    result.save_plot(tmp_path / "odd.svg", "history", groups=dict.fromkeys(odd, "_all"))
    assert {*odd, "_all"} <= set(texts_in((tmp_path / "odd.svg").read_bytes()))


@pytest.mark.parametrize(
    ("times", "first"),
    [
        (DAYS, date(2019, 12, 31)),
        (["2020-01-06", "2020-01-06T10:30:00"], datetime(2020, 1, 6)),
        (
            ["2020-01-06T10:00:00+02:00", "2020-01-07T00:00:00Z"],
            datetime(2020, 1, 6, 8, tzinfo=UTC),
        ),
        ([1, 2], 1),
        ([1, 2.5], 1.0),
    ],
)
def test_a_frame_has_dates_as_dates(times, first):
    result = league(PLAYERS[:3], times)
    frame = result.to_frame("history", "polars")
    assert frame.columns == ["label", "time", "ability", "ability_se"]
    assert frame.row(0) == ("p00", first, 0, 0.1)
    kind = result.to_frame("history", "pandas")["time"].dtype.kind
    assert kind == ("M" if isinstance(first, date) else np.dtype(type(first)).kind)
    assert len(panels(result, "history")[0].lines) == 3


def test_a_fit_without_time_has_no_history():
    result = fit([[1, 2], [3, 4]], dimensions=0)
    assert "history" not in result.pictures
    with pytest.raises(EgmError, match="role `time`"):
        result.to_frame("history")


def test_exports_have_the_history_over_as_many_sheets_as_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "_MOST_SHEET_ROWS", 5)
    result = league(PLAYERS[:3])
    result.export(tmp_path / "out.csv")
    lines = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    history = [line for line in lines if line["part"] == "history"]
    assert [line["time"] for line in history] == DAYS * 3
    assert history[-1]["ability"] == "2.02"
    result.export(tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    sheets = [list(sheet.values)[1:] for sheet in book if sheet.title.startswith("history")]
    assert list(map(len, sheets)) == [5, 4]
    assert sheets[1][-1] == ("p02", datetime(2021, 6, 1), 2.02, 0.1)


@pytest.mark.parametrize("time", ["1872-11-30", "2020-01-06T10:00:00+00:00"])
def test_times_that_a_spreadsheet_cannot_hold_are_text(tmp_path, time):
    league(PLAYERS[:3], [time]).export(tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx")["history"]["B2"].value == time


def test_the_brief_has_the_period_the_leaders_the_drift_and_the_backtest():
    result = league()
    result.backtest = Backtest(contests=1200, log_loss=0.61, accuracy=0.7, static_log_loss=0.65)
    assert result.brief == (
        "The Bradley-Terry model was fitted to 30 players, from 2019-12-31 to 2021-06-01: at the "
        "last time, p29 has the highest estimate, followed by p28 and p27. An ability drifts with "
        "a standard deviation of 0.25 in a year. Forecasts from earlier data alone had a log loss "
        "of 0.610 (0.650 with no drift), and 70.0% of 1,200 outcomes right."
    )
    assert "0.25 in a unit of time" in league(times=[1, 2])._repr_html_()


def scores():
    random = np.random.default_rng(0)
    return Table.from_counts((random.normal(size=(80, 1)) > random.logistic(size=(80, 6))) * 1)


def test_a_tables_own_groups_colour_it_unasked_if_they_are_few():
    def colours(n_groups, **choices):
        table = scores().with_groups([f"g{k % n_groups}" for k in range(80)])
        panel = panels(fit(table, family="rasch"), "ranking", **choices)[0]
        return {to_hex(colour) for colour in panel.collections[0].get_facecolors()}

    assert len(colours(2)) == 2
    assert len(colours(2, group_by="none")) == 1
    assert len(colours(10)) == 1
    assert len(colours(10, group_by="groups")) == 10


def test_a_model_with_discriminations_is_not_called_raschs():
    brief = fit(scores(), family="rasch", discriminations=True).brief
    assert brief.startswith("The two-parameter logistic")
