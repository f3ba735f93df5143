"""Weights, groups, covariates and the order of answers, from files and frames."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import egm_core
from egm_core import EgmError, Table, read_table
from egm_core.data.packing import pack
from egm_core.data.reading.new_lines import FitsReading, choices_of, read_new_lines
from egm_core.data.records import as_numbers, only_variables
from egm_core.notebook.calls import fit_settings
from egm_core.notebook.source import Source
from egm_worker.requests import MatrixTable

CASES = b"""id,q1,q2,q3,wt,sex,area,age
a,1,0,1,0.5,f,north,30
b,0,0,1,1.5,m,south,41
c,1,1,0,2.25,f,west,52
d,0,1,1,0,m,north,25
"""
ROLES = {"case_weight": "wt", "group": "sex", "covariates": ["area", "age"]}
WORDS = b"id,q1,q2,pet\na,often,never,cat\nb,never,never,dog\nc,often,,cat\n"
ORDER = ["never", "sometimes", "often"]


def frame():
    return pd.read_csv(io.BytesIO(CASES))


def listed():
    return frame().melt(["id", "wt", "sex", "area", "age"], var_name="item", value_name="response")


def assert_has_the_cases(table):
    assert table.case_weights.tolist() == [0.5, 1.5, 2.25, 0]
    assert table.groups == ("f", "m", "f", "m")
    assert table.row_covariates.by_variable() == {"area": [0, 1], "age": [2]}
    assert table.row_covariates.values.tolist() == [[0, 0, 30], [1, 0, 41], [0, 1, 52], [0, 0, 25]]


@pytest.mark.parametrize("family", ["rasch", "categorical"])
@pytest.mark.parametrize(
    "data",
    [lambda: CASES, frame, listed, lambda: pl.read_csv(CASES), lambda: pa.table(frame())],
)
def test_every_source_gives_the_cases_and_packing_keeps_them(data, family):
    table, reading = read_table(data(), family=family, **ROLES)
    assert (reading.case_weight, reading.group) == ("wt", "sex")
    assert_has_the_cases(table)
    assert_has_the_cases(as_numbers(table))
    unpacked = read_table(pack(table))[0]
    assert_has_the_cases(unpacked)
    assert unpacked.row_covariates.baselines == (("area", "north"),)


def test_a_matrix_of_scores_has_cases_and_its_total_is_none():
    data = CASES + b"Total,2,2,3,,,,\n"
    assert_has_the_cases(read_table(data, layout="wide", **ROLES)[0])


def test_anndata_has_them_in_obs():
    anndata = pytest.importorskip("anndata")
    cases = frame().set_index("id")
    data = anndata.AnnData(cases[["q1", "q2", "q3"]].to_numpy(), obs=cases.iloc[:, 3:])
    assert_has_the_cases(read_table(data, **ROLES)[0])
    assert read_table(data, **ROLES, where="sex=f")[0].case_weights.tolist() == [0.5, 2.25]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b"1.5", b"-1", "Line 3.*'wt'.*make it 0"),
        (b"1.5", b"", "Line 3.*'wt'.*missing weight"),
        (b"1.5", b"heavy", "Line 3.*'wt'.*not a number"),
        (b"1.5,m", b"1.5,", "Line 3.*'sex'.*`where` to 'sex!='"),
        (b"41", b"NA", "Line 3.*'age'.*`where` to 'age!=NA'"),
    ],
)
def test_a_bad_field_is_refused_with_its_place(old, new, said):
    with pytest.raises(EgmError, match=said):
        read_table(CASES.replace(old, new), family="rasch", **ROLES)


@pytest.mark.parametrize("gap", ["", "NA"])
def test_the_remedy_for_a_gap_works(gap):
    data = CASES.replace(b"41", gap.encode())
    assert read_table(data, family="rasch", where=f"age!={gap}", **ROLES)[0].rows == tuple("acd")


def test_a_case_has_one_weight():
    lines = listed()
    lines.loc[5, "wt"] = 9
    with pytest.raises(EgmError, match="Row 6 gives 'b' other weights"):
        read_table(lines, family="rasch", **ROLES)


def test_a_list_of_counts_has_no_cases():
    with pytest.raises(EgmError, match="`group` does not apply"):
        read_table(b"r,c,n,g\na,x,1,u\nb,y,2,v\n", row="r", column="c", count="n", group="g")


@pytest.mark.parametrize("name", ["weight", "wt", "w_1", "pweight", "TOTWGT", "W_FSTUWT"])
@pytest.mark.parametrize("family", ["rasch", "categorical", None])
def test_a_weight_is_no_question(name, family):
    data = frame().rename(columns={"wt": name}).drop(columns=["sex", "area", "age"])
    with pytest.raises(EgmError, match=r"`case_weight`.*`ignore`"):
        read_table(data, family=family)
    read_table(data, family=family, covariates=name)
    read_table(data, family="discriminant")


def test_answers_take_the_stated_order():
    table = read_table(WORDS, family="categorical", answer_order=ORDER)[0]
    assert table.columns[:3] == ("q1:never", "q1:sometimes", "q1:often")
    assert table.dense()[0].tolist() == [0, 0, 1, 1, 0, 0, 1, 0]
    assert read_table(pack(table))[0].ordered_variables == ("q1", "q2")
    assert only_variables(table, {"q2", "pet"}).ordered_variables == ("q2",)
    stated = egm_core.from_records([["b", "x"]], categories={"1": ["b", "a"]})
    assert stated.ordered_variables == ("1",)


@pytest.mark.parametrize("family", ["rasch", None])
def test_ordered_words_are_scores(family):
    table = read_table(WORDS, family=family, answer_order=",".join(ORDER), ignore="pet")[0]
    np.testing.assert_array_equal(as_numbers(table).dense(), [[2, 0], [0, 0], [2, np.nan]])


@pytest.mark.parametrize("answer", ["Often", "some times", "always"])
@pytest.mark.parametrize("family", ["rasch", "categorical"])
def test_an_unlisted_answer_is_named(answer, family):
    data = WORDS.replace(b"c,often", b"c," + answer.encode())
    with pytest.raises(EgmError, match=f"'q1'.*'{answer}'"):
        read_table(data, family=family, answer_order=ORDER, ignore="pet")


def test_text_in_a_request_is_one_term():
    given = {"names": ["soil", "pH"], "values": [["sand", 5], ["clay", 6], ["peat", 4]]}
    request = MatrixTable.model_validate({"counts": [[1, 2]] * 3, "row_covariates": given})
    covariates = request.build(None).row_covariates
    assert covariates.names == ("soil:peat", "soil:sand", "pH")
    assert covariates.variables == ("soil", "soil", "pH")
    assert covariates.values.tolist() == [[0, 1, 5], [0, 0, 6], [1, 0, 4]]


def test_a_word_among_numbers_makes_no_indicators():
    with pytest.raises(EgmError, match="must be numbers"):
        Table.from_counts([[1, 2]] * 3).with_covariates("rows", ["pH"], [[5], ["NA"], [4]])


def test_new_rows_with_fewer_levels_land_where_the_fitted_ones_did():
    counts = np.random.default_rng(0).poisson(20, (9, 4))
    sites = pd.DataFrame(counts, index=list("abcdefghi"), columns=list("wxyz"))
    sites["soil"] = ["clay", "peat", "sand"] * 3
    fit = egm_core.fit(sites, covariates="soil", dimensions=1)
    for kept in ([0], [1], [1, 2], [0, 2]):
        placed = fit.predict(sites.iloc[kept]).rows.coordinates
        np.testing.assert_allclose(placed, np.array(fit.rows.coordinates)[kept], atol=1e-8)
    with pytest.raises(EgmError, match="'loam', which the fit never saw"):
        fit.predict(sites.iloc[:1].assign(soil="loam"))


def test_new_rows_need_no_weights():
    reading = Source.of(frame(), None, None, {"family": "rasch", **ROLES}).reading
    fitted = FitsReading(choices_of(reading), variables=["q1", "q2", "q3"])
    for new in (frame(), frame().drop(columns="wt")):
        table, _ = read_new_lines(new, fitted, {})
        assert table.groups == ("f", "m", "f", "m")
        assert set(table.column_blocks) == {"q1", "q2", "q3"}


@pytest.mark.parametrize(
    ("split", "group", "meant"), [("sex", "sex", "groups"), ("median", None, "median")]
)
def test_split_may_name_a_column(split, group, meant):
    roles, model, _ = fit_settings(frame(), {"family": "rasch", "split": split})
    assert (roles.get("group"), model.split) == (group, meant)
