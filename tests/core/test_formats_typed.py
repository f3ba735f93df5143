"""Files whose columns have types: Parquet, h5ad, SPSS and Stata, each by its own writer."""

import datetime
import decimal
import io
import json
import struct
import uuid

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from egm_core import EgmError, TableTooLargeError, fit, read_table
from tests.files import cells_of, notes_on, read


def parquet(columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


ONE = uuid.UUID(int=1)
TWO = uuid.UUID(int=2)
MOMENT = datetime.datetime(2020, 1, 6)
LABELS = {
    "uuid": (pa.array([ONE.bytes, TWO.bytes], pa.uuid()), [str(ONE), str(TWO)]),
    "16 bytes": (pa.array([ONE.bytes, TWO.bytes], pa.binary(16)), [str(ONE), str(TWO)]),
    "text as bytes": (pa.array([b"ann", "zoë".encode()]), ["ann", "zoë"]),
    "hashes": (pa.array([b"\xff\x01", b"ab"], pa.large_binary()), ["ff01", "6162"]),
    "views": (pa.array(["ann", "bo"], pa.string_view()), ["ann", "bo"]),
    "json": (pa.array(["[1]", "[2]"], pa.json_()), ["[1]", "[2]"]),
    "bool8": (pa.array([1, 0], pa.bool8()), ["true", "false"]),
    "half floats": (pa.array(np.array([1, 2], np.float16)), ["1", "2"]),
    "long decimals": (
        pa.array(map(decimal.Decimal, (2**70, 2**70 + 1)), pa.decimal128(38)),
        [str(2**70), str(2**70 + 1)],
    ),
    "dates": (pa.array([0, 1], pa.date32()), ["1970-01-01", "1970-01-02"]),
    "times": (pa.array([0, 60 * 10**9], pa.time64("ns")), ["00:00:00", "00:01:00"]),
    "durations": (pa.array([1, 2], pa.duration("s")), ["0:00:01", "0:00:02"]),
    "months": (pa.array(pd.period_range("2020-01", periods=2, freq="M")), ["2020-01", "2020-02"]),
    "intervals": (pa.array(pd.interval_range(0, 2).array), ["(0, 1]", "(1, 2]"]),
}


@pytest.mark.parametrize("held", [parquet, pa.table])
@pytest.mark.parametrize("kind", LABELS)
def test_a_column_of_any_plain_type_gives_labels(kind, held):
    values, labels = LABELS[kind]
    table, _ = read_table(held({"who": values, "a": [1, 2], "b": [3, 4]}), id="who")
    assert list(table.rows) == labels


def test_runs_and_long_ids_beside_a_null_keep_their_values():
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], ["x", "y"])
    frame = pa.table({"row": pa.array([2**60, 2**60 + 1, None]), "column": runs, "n": [4, 5, 6]})
    assert read(frame, blank="missing") == {(str(2**60), "x"): 4, (str(2**60 + 1), "x"): 5}


@pytest.mark.parametrize("held", [parquet, pa.table, lambda columns: pa.table(columns).to_pandas()])
def test_nested_columns_are_named_in_a_note(held):
    nested = {"tags": [[1], [2]], "about": [{"k": 1}, {"k": 2}]}
    data = held({"who": ["x", "y"], "a": [1, 2], "b": [3, 4], **nested})
    assert "'tags', 'about'" in notes_on(data)["nested_columns"]
    assert read_table(data)[0].columns == ("a", "b")


def test_images_are_named_and_not_read():
    images = [np.random.default_rng(k).bytes(5_000) for k in range(2)]
    data = parquet({"who": ["x", "y"], "a": [1, 2], "b": [3, 4], "image": images})
    assert "'image'" in notes_on(data, most_bytes=6_000 + len(data))["nested_columns"]


def test_an_object_of_answers_is_opened():
    lines = [("p1", {"q1": 1, "q2": 0}), ("p2", {"q1": 0, "q2": 1}), ("p3", {"q1": 1, "q2": 1})]
    frame = pd.DataFrame(lines, columns=["subject_id", "responses"])
    expected = {(who, f"{q}:{x}"): 1 for who, answers in lines for q, x in answers.items()}
    assert read(frame.to_json(orient="records", lines=True), family="rasch") == expected
    assert read(parquet(frame), family="rasch") == expected


def test_jsons_lists_are_named_in_a_note_or_in_the_refusal():
    line = '{"a": "x", "b": "y", "n": 2, "turns": %s}\n'
    assert "'turns'" in notes_on(line % "null" + line % "[1]")["nested_columns"]
    with pytest.raises(EgmError, match="'answers' holds lists"):
        read_table(b'{"id": "x", "answers": [1]}\n{"id": "y", "answers": [0]}')


def h5ad(folder, genes=("g1", "g2"), **options):
    def index(labels):
        return pd.Index(labels, dtype=object)

    obs = pd.DataFrame({"type": pd.Categorical(index(["A", "B", "A"]))}, index(["c1", "c2", "c3"]))
    var = pd.DataFrame({"gene_ids": ["E1", "E2"]}, index(genes), dtype=object)
    cells = anndata.AnnData(np.array([[1, 2], [3, 4], [5, 6]]), obs, var)
    cells.write_h5ad(
        path := folder / "cells.h5ad", convert_strings_to_categoricals=False, **options
    )
    return path


def test_anndata_0_7s_categories_are_read_as_their_names(tmp_path):
    with h5py.File(path := h5ad(tmp_path), "r+") as file:  # To the layout of that release.
        file.move("obs/type/categories", "obs/__categories/type")
        file.move("obs/type/codes", "obs/codes")
        del file["obs/type"]
        file.move("obs/codes", "obs/type")
        file["obs/type"].attrs["categories"] = file["obs/__categories/type"].ref
    assert read_table(path, where="type!=B")[0].rows == ("c1", "c3")
    assert read_table(path, covariates="type")[0].row_covariates.names == ("type:B",)


def test_an_h5ad_compressed_with_zstandard_is_read(tmp_path):
    path = h5ad(tmp_path, compression=hdf5plugin.FILTERS["zstd"])
    assert cells_of(read_table(path)[0])["c3", "g2"] == 6


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_gene_names_give_way_to_an_id(tmp_path):
    path = h5ad(tmp_path, genes=("g", "g"))
    with pytest.raises(EgmError, match=r"`id`.*'gene_ids'"):
        read_table(path)
    assert read(path, id="gene_ids", where="type=B") == {("c2", "E1"): 3, ("c2", "E2"): 4}


def test_cells_that_lack_a_covariate_can_be_skipped_and_its_logarithm_taken():
    obs = pd.DataFrame({"depth": [1, None, 100]}, pd.Index(["c1", "c2", "c3"], dtype=object))
    cells = anndata.AnnData(np.ones((3, 2)), obs)
    table = read_table(cells, log_covariates="depth", skip_incomplete=True)[0]
    assert table.rows == ("c1", "c3")
    assert table.row_covariates.values.ravel() == pytest.approx([0, np.log(100)])


def test_bioms_taxonomy_merges_its_rows_at_a_rank():
    taxa = [["Bacteria", "A", "x"], ["Bacteria", "B", "y"], ["Bacteria", "A", "z"]]
    counts = np.array([[1, 2], [3, 4], [5, 6]])
    rows = [{"id": f"otu{k}", "metadata": {"taxonomy": ranks}} for k, ranks in enumerate(taxa)]
    sides = {"rows": rows, "columns": [{"id": "s1"}, {"id": "s2"}]}
    first = json.dumps({"matrix_type": "dense", "data": counts.tolist(), **sides}).encode()
    with h5py.File(second := io.BytesIO(), "w") as file:
        file["observation/ids"] = [row["id"] for row in rows]
        file["sample/ids"] = ["s1", "s2"]
        file["observation/metadata/taxonomy"] = taxa
        parts = {"data": counts.ravel(), "indices": [0, 1] * 3, "indptr": [0, 2, 4, 6]}
        for name, values in parts.items():
            file[f"observation/matrix/{name}"] = values
    for data in (first, second.getvalue()):
        table = read_table(data, taxon_rank="phylum")[0]
        assert table.rows == ("Bacteria;A", "Bacteria;B")
        assert table.dense().tolist() == [[6, 8], [3, 4]]


OFTEN = {1: "Never", 2: "Sometimes", 3: "Always", 9: "Refused"}
SEXES = {1: "Male", 2: "Female"}
SURVEY = {
    "id": [11, 12, 13, 14, 15, 16],
    "q1": [3, 1, 2, 9, 1, 3],
    "q2": [1, 2, 3, 3, None, 2],
    "q3": [1, 2, 2, 3, 1, 1],
    "sex": [1, 2, 2, 1, 2, 1],
}
SURVEY_LABELS = {"q1": OFTEN, "q2": OFTEN, "q3": OFTEN, "sex": SEXES}


def saved(folder, suffix, columns, **about):
    getattr(pyreadstat, f"write_{suffix}")(pd.DataFrame(columns), path := folder / "file", **about)
    return path.read_bytes()


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    about = {"variable_value_labels": SURVEY_LABELS, "missing_ranges": {"q1": [9]}}
    return saved(tmp_path_factory.mktemp("spss"), "sav", SURVEY, compress=True, **about)


def test_answers_have_their_labels_in_the_order_of_their_codes(survey):
    table, reading = read_table(survey, family="categorical")
    assert table.columns[:4] == ("q1:Never", "q1:Sometimes", "q1:Always", "q2:Never")
    assert {column for row, column in cells_of(table) if row == "14"} == {
        *("q2:Always", "q3:Always", "sex:Male")
    }
    assert table.ordered_variables == ("q1", "q2", "q3", "sex")
    assert (reading.format, "'Refused'" in reading.notes[0].message) == ("spss", True)


def test_options_take_a_code_or_its_label(survey):
    options = {"not_missing": "Refused", "missing": "3", "where": "sex!=2"}
    table, _ = read_table(survey, family="categorical", **options)
    assert table.rows == ("11", "14", "16")
    assert [column for column in table.columns if column.startswith("q1")] == ["q1:Refused"]


def test_recode_takes_codes_or_labels(survey):
    for change in ("2..3=often", "Sometimes,Always=often"):
        table = read_table(survey, family="categorical", recode=change)[0]
        assert table.dense()[:, table.columns.index("q3:often")].tolist() == [0, 1, 1, 1, 0, 0]


def test_a_tests_codes_are_its_scores_and_a_group_has_its_labels(survey):
    table, _ = read_table(survey, family="rasch", group="sex", where="q3!=Always")
    assert (table.columns[:3], len(table.rows)) == (("q1:1", "q1:2", "q1:3"), 5)
    assert list(table.groups) == ["Male", "Female", "Female", "Female", "Male"]
    with pytest.raises(EgmError, match="'sex'"):
        read_table(survey, family="rasch")


def test_a_scale_with_labels_at_its_ends_keeps_its_order(tmp_path):
    columns = {"a": [1, 2, 10, 2], "b": [1, 2, 3, 3]}
    labels = {"a": {1: "Worst", 10: "Best"}, "b": {1: "No", 2: "No", 3: "Yes"}}
    data = saved(tmp_path, "dta", columns, variable_value_labels=labels, version=12)
    assert read_table(data, family="categorical")[0].columns == (
        *("a:Worst", "a:2", "a:Best", "b:No (1)", "b:No (2)", "b:Yes"),
    )


def test_statas_missing_letters_are_unanswered(tmp_path):
    columns = {"q": [1, "a", 2, 1], "r": [1, 2, 2, 1]}
    about = {"variable_value_labels": {"q": {1: "Yes", 2: "No", "a": "Refused"}}}
    data = saved(tmp_path, "dta", columns, missing_user_values={"q": ["a"]}, **about)
    assert read_table(data, family="categorical")[0].columns[:3] == ("q:Yes", "q:No", "r:1")
    kept = read_table(data, family="categorical", not_missing=".a")[0]
    assert kept.columns[:3] == ("q:Yes", "q:No", "q:Refused")


SPSS_DAY = (datetime.date(2020, 4, 1) - datetime.date(1582, 10, 14)).days * 86_400
STATA_DAY = (datetime.date(2020, 4, 1) - datetime.date(1960, 1, 1)).days


@pytest.mark.parametrize(
    ("suffix", "display", "number"),
    [
        ("sav", "EDATE10", SPSS_DAY),
        ("sav", "MOYR8", SPSS_DAY),
        ("dta", "%tdDD/NN/CCYY", STATA_DAY),
        ("dta", "%tc", STATA_DAY * 86_400_000),
        ("dta", "%tw", 60 * 52 + 13),
        ("dta", "%tm", 60 * 12 + 3),
        ("dta", "%tq", 60 * 4 + 1),
    ],
)
def test_a_date_is_a_date_in_any_display(tmp_path, suffix, display, number):
    columns = {"day": [float(number)] * 2, "winner": ["a", "b"], "loser": ["b", "a"]}
    data = saved(tmp_path, suffix, columns, variable_format={"day": display})
    assert read_table(data, time="day")[0].meetings.times.labels == ("2020-04-01",)


def test_labelled_codes_are_the_sides_of_a_published_table(tmp_path):
    """Caithness's eyes and hair, whose deviance under independence is 1218.3."""
    wide = pd.read_csv("examples/tables/caith.csv", index_col=0)
    eye, hair = np.indices(wide.shape).reshape(2, -1)
    columns = {"eye": eye, "hair": hair, "n": wide.to_numpy().ravel()}
    labels = {"eye": dict(enumerate(wide.index)), "hair": dict(enumerate(wide.columns))}
    result = fit(saved(tmp_path, "sav", columns, variable_value_labels=labels), dimensions=0)
    assert (round(result.deviance, 1), result.rows.labels) == (1218.3, list(wide.index))


def test_a_portable_file_is_read(tmp_path):
    data = saved(tmp_path, "por", {"EYE": ["x", "y"], "A": [1, 2], "B": [3, 4]})
    assert read_table(data)[0].dense().tolist() == [[1, 3], [2, 4]]


def test_cases_that_are_claimed_or_compressed_count_against_the_limits(tmp_path):
    small = saved(tmp_path, "dta", SURVEY, version=12)
    with pytest.raises(TableTooLargeError, match="fields"):
        read_table(small[:6] + struct.pack("<i", 2**31 - 1) + small[10:])
    zeros = saved(tmp_path, "sav", {"a": [0] * 20_000, "b": [0] * 20_000}, compress=True)
    unstated = zeros[:80] + struct.pack("<i", -1) + zeros[84:]
    with pytest.raises(TableTooLargeError, match="100,000 bytes"):
        read_table(unstated, most_bytes=100_000)


def test_a_file_that_is_cut_short_is_refused(survey):
    with pytest.raises(EgmError, match="SPSS file"):
        read_table(survey[:-60])


def test_stata_that_is_cut_among_its_labels_is_refused_or_noted(tmp_path):
    labels = {"variable_value_labels": {"sex": SEXES}}
    with pytest.raises(EgmError, match="cut short"):
        read_table(saved(tmp_path, "dta", SURVEY, **labels)[:-70])
    old = saved(tmp_path, "dta", SURVEY, version=12, **labels)[:-10]
    assert "'sex'" in notes_on(old, family="categorical", missing="9")["labels_lacking"]
