"""Times, neutral ground and periods, on their way into a table."""

import io
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import egm_core
from egm_core import EgmError, Table, from_contests, from_periods, from_records, read_table
from egm_core.data import records
from egm_core.data.packing import pack
from egm_core.data.time_scale import on_scale_of, times_from

PLACE = ("table", "times")
DAYS = ["2021-03-25", "2020-01-06", "2021-03-25"]
NAN = np.nan


def games(*times, header="when"):
    """The winner of each is the loser of the next."""
    lines = (f"{k};{k + 1};{time}".replace(";", "p;", 2) for k, time in enumerate(times))
    return "\n".join([f"winner;loser;{header}", *lines]).encode()


def times_of(table):
    times = table.times or table.meetings.times
    return [times.labels[k] for k in times.of_lines]


def by_label(table):
    cells = pd.DataFrame(table.dense(), table.rows, table.columns)
    return cells.sort_index().sort_index(axis=1)


@pytest.mark.parametrize(
    "values",
    [
        DAYS,
        [date.fromisoformat(day) for day in DAYS],
        [datetime.fromisoformat(day).replace(tzinfo=UTC) for day in DAYS],
        np.array(DAYS, dtype="datetime64[D]"),
        list(np.array(DAYS, dtype="datetime64[ns]")),
        pd.Series(pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo")),
        pa.array(DAYS).cast(pa.date32()),
        pl.Series(DAYS).str.to_date(),
        np.array([20210325, 20200106, 20210325]),
    ],
)
def test_dates_of_any_type_count_in_years(values):
    times = times_from(values, PLACE)
    assert times.labels == ("2020-01-06", "2021-03-25")
    assert times.of_lines.tolist() == [1, 0, 1]
    assert_allclose(times.values - 2020, np.array([5, 366 + 31 + 28 + 24]) / 365.25)


def test_whole_numbers_stay_whole():
    for values in ([3, 1.5, "3.0"], np.array([3, 1.5, 3])):
        assert repr(times_from(values, PLACE).labels) == "(1.5, 3)"


@pytest.mark.parametrize(
    ("values", "words", "position"),
    [
        (["2020-01-06", 5, "2020-01-07"], "not a date", 1),
        ([1, 2, "2020-01-07"], "not a number", 2),
        ([1, None], "missing", 1),
        (np.array([1, 1, NAN]), "missing", 2),
        (pd.to_datetime(["2020-01-06", None]), "missing", 1),
        (["2020-01-06", "2020-02-30"], "'2020-02-30'", 1),
        ([1, True], "'True'", 1),
        ([1, 1e300], "limit", 1),
    ],
)
def test_a_bad_time_is_refused_with_its_place(values, words, position):
    with pytest.raises(EgmError, match=words) as refusal:
        times_from(values, PLACE)
    assert refusal.value.faults[0][0] == (*PLACE, position)


def test_further_times_go_on_the_tables_scale():
    dates = times_from(["2014-01-01", "2020-01-06"], PLACE)
    further = on_scale_of(dates, [20200106, 2014, "2014", date(2020, 1, 6)], PLACE)
    assert_array_equal(further, dates.values[[1, 0, 0, 1]])
    rounds = times_from([1, 2], PLACE)
    assert on_scale_of(rounds, ["2.5", 20200106], PLACE).tolist() == [2.5, 20200106]
    for times, value in ((rounds, "2020-01-06"), (dates, 7)):
        with pytest.raises(EgmError, match="the table's times"):
            on_scale_of(times, [value], PLACE)


@pytest.mark.parametrize(
    "written",
    [
        ("20200106", "20210325"),
        ("2020/1/6", "2021/3/25"),
        ("6/1/2020", "25/3/2021"),
        ("01-06-20", "03-25-21"),
        ("06.01.2020 00:00", "25.03.2021 0:00:00"),
        ("1/6/2020 12:00 AM", "3/25/2021 12:00:00 am"),
        ("06-Jan-20", "25-MAR-21"),
        ("Monday, January 6th, 2020", "Thu, 25 Mar 2021 01:00:00 +0100"),
        ("2020-01-05T19:00-05:00", "2021-03-25 00:00:00 UTC"),
    ],
)
def test_dates_are_read_as_people_write_them(written):
    assert times_of(read_table(games(*written), time="when")[0]) == ["2020-01-06", "2021-03-25"]


def test_times_of_day_centuries_and_decimal_commas():
    table = read_table(games("30/7/66 3:15 PM", "1/1/02"), time="when")[0]
    assert times_of(table) == ["1966-07-30T15:15:00", "2002-01-01"]
    assert times_of(read_table(games("1,5", "2"), time="when")[0]) == [1.5, 2]


def test_a_spreadsheets_and_a_frames_own_dates():
    lines = [("a", "b", datetime(2020, 1, 6)), ("a", "b", datetime(2020, 2, 1, 18, 30))]
    book = openpyxl.Workbook()
    for line in [("winner", "loser", "when"), *lines]:
        book.active.append(line)
    book.save(file := io.BytesIO())
    frame = pd.DataFrame(lines, columns=["winner", "loser", "when"])
    for data in (file.getvalue(), frame, pa.table(frame)):
        assert times_of(read_table(data, time="when")[0]) == ["2020-01-06", "2020-02-01T18:30:00"]


def test_a_spreadsheets_serial_numbers_are_dates_under_such_a_name():
    table, reading = read_table(games(43836, "43836,75", header="match_date"), time="3")
    assert times_of(table) == ["2020-01-06", "2020-01-06T18:00:00"]
    assert reading.notes[0].code == "serial_dates"
    assert times_of(read_table(games(43836, 43837, header="update"), time="3")[0]) == [43836, 43837]


def test_an_order_that_nothing_settles_must_be_given():
    data = games("01/02/2020", "03/04/2020")
    with pytest.raises(EgmError, match=r"Line 2.*'01/02/2020'.*`date_format`"):
        read_table(data, time="when")
    firsts = {"day_first": "2020-02-01", "month_first": "2020-01-02", "%d/%m/%Y": "2020-02-01"}
    for date_format, first in firsts.items():
        assert times_of(read_table(data, time="when", date_format=date_format)[0])[0] == first
    with pytest.raises(EgmError, match="format with a year"):
        read_table(data, time="when", date_format="dd/mm/yyyy")


@pytest.mark.parametrize("bad", ["31/02/2020", "1/25/2020", "soon", "", "NA", "7"])
def test_a_files_bad_date_is_refused_with_its_line(bad):
    with pytest.raises(EgmError, match=f"Line 4, column 'when' holds '{bad}'"):
        read_table(games("13/1/2020", "14/1/2020", bad), time="when")


def test_eight_digits_that_are_no_date_among_dates_are_refused():
    with pytest.raises(EgmError, match=r"Line 4.*'20201399', which is no date"):
        read_table(games(20200106, 20200107, 20201399), time="when")


def test_dates_are_used_only_when_asked_for():
    table, reading = read_table(games(*DAYS))
    assert table.meetings.times is None
    assert "`time`" in reading.notes[-1].message
    assert not read_table(games(*DAYS), ignore="when")[1].notes


def test_contests_meet_only_at_one_time_and_ground():
    table = from_contests(["ab"] * 4, times=[1, 2, 2, 2], neutral=[False, False, True, True])
    for own in (table, read_table(pack(table))[0]):
        assert times_of(own) == [1, 2, 2]
        assert own.meetings.neutral.tolist() == [False, False, True]
        assert own.meetings.outcomes[:, 0].tolist() == [1, 1, 2]
    for wrong in ({"times": [1]}, {"neutral": [True]}, {"neutral": [True, None]}):
        with pytest.raises(EgmError, match=f"`{next(iter(wrong))}`"):
            from_contests(["ab", "ba"], **wrong)


def test_a_column_called_neutral_is_refused_only_if_asked_for():
    kept = read_table(games("Yes", "0", "TRUE", header="Neutral"))[0].meetings
    assert (kept.neutral.tolist(), kept.outcomes[:, 0].tolist()) == ([True, False, True], [1, 1, 1])
    odd = games("yes", "partly", header="neutral")
    table, reading = read_table(odd)
    assert (table.meetings.neutral, reading.neutral, reading.ignore) == (None, None, ["neutral"])
    with pytest.raises(EgmError, match=r"Line 3.*'partly'"):
        read_table(odd, neutral="neutral")


@pytest.mark.parametrize(
    "settings", [{}, {"ties": "davidson"}, {"covariates": "rest", "case_weight": "w"}]
)
def test_neutral_changes_no_fit_without_an_order_effect(settings):
    random = np.random.default_rng(0)
    pairs = [random.choice(list("abcde"), 2, replace=False) for _ in range(300)]
    frame = pd.DataFrame(pairs, columns=["home", "away"]).assign(
        result=random.choice([0, 0.5, 1], 300),
        rest=random.integers(2, size=300),
        w=random.uniform(0.5, 2, 300),
        neutral=random.random(300) < 0.3,
    )
    roles = {"first": "home", "second": "away", "outcome": "result", "family": "bradley_terry"}
    kept, dropped = (
        egm_core.fit(data, **roles, **settings, standard_errors="asymptotic")
        for data in (frame, frame.drop(columns="neutral"))
    )
    assert (kept.df, kept.deviance) == (dropped.df, pytest.approx(dropped.deviance))
    assert_allclose(
        kept.standard_errors.details["abilities"], dropped.standard_errors.details["abilities"]
    )


def test_a_set_is_a_row_at_each_of_its_times():
    choices = [("a", "ab"), ("b", "ab"), ("a", "ba")]
    table = egm_core.from_choices(choices, times=[2, 1, 2], case_weights=[1, 2, 3])
    assert times_of(table) == [2, 1]
    assert read_table(pack(table))[0].dense().tolist() == [[2, 0], [0, 1]]
    ranked = read_table(b"1st,2nd,3rd,t\na,b,c,1\na,b,c,2\n", family="bradley_terry", time="t")[0]
    assert times_of(ranked) == [1, 1, 2, 2]


def test_what_a_period_lacks_is_missing_in_a_matrix_and_zero_in_a_list():
    early = Table.from_counts([[1, 0]], "a", "xy")
    late = Table.from_cells([("b", "z", 2), ("a", "x", 3)])
    table = read_table(pack(from_periods({"10": late, 9: early})))[0]
    assert table.rows == ("a (9)", "b (10)", "a (10)")
    assert (table.owners, times_of(table)) == (tuple("aba"), [9, 10, 10])
    assert_array_equal(table.dense(), [[1, 0, NAN], [0, 0, 2], [3, 0, 0]])


def test_periods_with_columns_of_their_own_stay_sparse():
    table = from_periods(
        {t: Table.from_counts(np.eye(2), "ab", [f"x{t}", f"y{t}"]) for t in range(50)}
    )
    assert len(table.values) == 200
    assert_array_equal(table.dense()[2, :5], [NAN, NAN, 1, 0, NAN])


def test_records_pool_their_categories_and_keep_their_times():
    early = from_records([[2, 1]], "a", "qr")
    table = from_periods({1: early, 2: from_records([[10], [0]], "ab", "q")})
    assert table.columns == ("q:0", "q:2", "q:10", "r:1")
    numbers = records.as_numbers(table)
    assert_array_equal(numbers.dense(), [[2, 1], [10, NAN], [0, NAN]])
    for own in (numbers, records.as_records(numbers), records.only_variables(table, {"q"})):
        assert (own.owners, times_of(own)) == (tuple("aab"), [1, 2, 2])


def test_a_stated_order_holds_in_all_periods():
    stated = from_records([["low"]], "a", "q", {"q": ["low", "high"]})
    table = from_periods({1: from_records([["high"]], "a", "q"), 2: stated})
    assert (table.columns, table.ordered_variables) == (("q:low", "q:high"), ("q",))
    with pytest.raises(EgmError, match="`categories`"):
        from_periods({1: from_records([["mid"]], "a", "q"), 2: stated})


LIST = b"who,what,t,n\na,x,1,1\na,y,1,2\nb,x,1,3\nb,y,1,4\na,x,2,5\na,y,2,6\n"
WIDE = b"who,t,x,y\na,1,1,2\nb,1,3,4\na,2,5,6\n"
TURNED = b"what,t,a,b\nx,1,1,3\ny,1,2,4\nx,2,5,\ny,2,6,\n"


@pytest.mark.parametrize(
    ("data", "roles"),
    [
        (LIST, {}),
        (LIST, {"row": "what", "column": "who", "count": "n", "transpose": True}),
        (LIST + b"Total,x,1,4\nTotal,y,1,6\nTotal,x,2,5\nTotal,y,2,6\n", {}),
        (LIST, {"row": "who", "column": "what", "answer": "n"}),
        (LIST, {"row": "what", "column": "who", "answer": "n", "transpose": True}),
        (WIDE, {}),
        (b"who,t,x,y,Total\na,1,1,2,3\nb,1,3,4,7\na,2,5,6,11\n", {"id": "who"}),
        (WIDE, {"id": "who", "family": "rasch"}),
        (TURNED, {"id": "what", "transpose": True}),
        (TURNED, {"id": "what", "transpose": True, "layout": "records"}),
    ],
)
def test_every_layout_gives_the_same_rows_in_periods(data, roles):
    table = records.as_numbers(read_table(pack(read_table(data, time="t", **roles)[0]))[0])
    cells = by_label(table)
    assert list(cells.index) == ["a (1)", "a (2)", "b (1)"]
    assert cells.to_numpy().tolist() == [[1, 2], [5, 6], [3, 4]]
    assert sorted(zip(table.owners, times_of(table), strict=True)) == [("a", 1), ("a", 2), ("b", 1)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: read_table(LIST, time="t", row="who", column="what", layer="n"), "layers"),
        (lambda: read_table(WIDE, time="t", id="who", covariates="x"), "no covariates"),
        (lambda: read_table(WIDE + b"a,2.0,1,1\n", time="t", id="who"), "Line 5 is a second"),
        (lambda: read_table(LIST, time="t", family="network"), "do not move"),
        (lambda: from_periods({1: [[1]]}).with_covariates("rows", "z", [[1]]), "no covariates"),
        (lambda: from_periods({1: egm_core.from_layers({"u": [[1]]})}), "no layers"),
        (lambda: egm_core.from_layers({"u": from_periods({1: [[1]]})}), "has times"),
        (lambda: from_periods({1: [[1]], "1.0": [[2]]}), "Two periods"),
        (lambda: from_periods({1: [[1]], 2: from_records([["a"]])}), "one form"),
    ],
)
def test_what_cannot_go_with_time_is_refused(make, words):
    with pytest.raises(EgmError, match=words):
        make()


def test_a_saved_table_with_damaged_times_is_refused():
    table = from_periods({1: [[1]], 2: [[2]]})
    for damage in ({"values": np.array([2.0, 1])}, {"of_lines": np.array([0, 2])}):
        with pytest.raises(EgmError, match="damaged"):
            read_table(pack(replace(table, times=table.times._replace(**damage))))
