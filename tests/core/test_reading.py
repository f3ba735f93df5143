"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import io
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from egm_core import EgmError, ReadOptions, fit, read_table
from tests.files import archive, workbook

MATRIX_MARKET = b"%%MatrixMarket matrix coordinate real general\n"
ROWS, COLUMNS = ("Zürich", "NA", "São Paulo"), ("wet", "dry", "snow")
COUNTS = [[1200, 2.5, 0], [3, np.nan, 7], [5, 6, 1]]
CLEAN = ",wet,dry,snow\nZürich,1200,2.5,0\nNA,3,,7\nSão Paulo,5,6,1\n"
LONG = "city,weather,n\n" + "".join(
    f"{row},{column},{'NA' if np.isnan(count) else count}\n"
    for row, counts in zip(ROWS, COUNTS, strict=True)
    for column, count in zip(COLUMNS, counts, strict=True)
)
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").encode(),
    "thousands": CLEAN.replace("1200", '"1,200"').encode(),
    "title and empty rows": f"Days of weather,,,\n\n{CLEAN},,,\n\nSource: made up\n".encode(),
    "write.table": (
        '"wet" "dry" "snow"\n"Zürich" 1200 2.5 0\n"NA" 3 NA 7\n"São Paulo" 5 6 1\n'
    ).encode(),
    "totals": (
        ",wet,dry,snow,Total\nZürich,1200,2.5,0,1202.5\nNA,3,,7,10\nSão Paulo,5,6,1,12\n"
        "Total,1208,8.5,8,1224.5\n"
    ).encode(),
    "long": LONG.encode(),
    "gzip": gzip.compress(LONG.encode()),
    "xlsx": workbook(
        [
            ["Days of weather"],
            [],
            [None, *COLUMNS],
            *(
                [row, *(None if np.isnan(n) else n for n in own)]
                for row, own in zip(ROWS, COUNTS, strict=True)
            ),
            ["Source: made up"],
        ]
    ),
    "Matrix Market with labels": archive(
        {
            "days/matrix.mtx.gz": gzip.compress(
                MATRIX_MARKET
                + b"3 3 8\n1 1 1200\n1 2 2.5\n2 1 3\n2 2 nan\n2 3 7\n3 1 5\n3 2 6\n3 3 1\n"
            ),
            "days/features.tsv": "\n".join(f"{row}\tcity" for row in ROWS),
            "days/columns.txt": "\r\n".join(COLUMNS),
        }
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_table(way):
    table, _ = read_table(SAVED[way])
    assert (table.rows, table.columns) == (ROWS, COLUMNS)
    assert_array_equal(table.dense(), COUNTS)


def test_the_reading_says_what_was_left_out():
    assert [note.code for note in read_table(SAVED["totals"])[1].notes] == ["total_dropped"] * 2
    assert "Days of weather" in read_table(SAVED["title and empty rows"])[1].notes[0].message


@pytest.mark.parametrize(
    ("text", "option", "value", "counts"),
    [
        (";a;b\nx;1.200;2\ny;3;4", "decimal", "comma", [[1200, 2], [3, 4]]),
        ("a,b,c\n7,1,2\n3,3,4", "row_labels", False, [[7, 1, 2], [3, 3, 4]]),
        ("5,1,9,2\n2,8,3,3", "header", False, [[5, 1, 9, 2], [2, 8, 3, 3]]),
        (",a,b\nx,1,2\nTotal,3,4", "totals", "keep", [[1, 2], [3, 4]]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, option, value, counts):
    with pytest.raises(EgmError, match=f"`{option}`"):
        read_table(text.encode())
    assert_array_equal(read_table(text.encode(), ReadOptions(**{option: value}))[0].dense(), counts)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no table"),
        (MATRIX_MARKET + b"1000000 1000000 10\n" + b"1 1 1\n" * 10, "past the limit"),
        (MATRIX_MARKET + b"1000 1000 900000\n1 1 1\n", "does not hold that many"),
        (MATRIX_MARKET + b"2 2 1\n3 1 1\n", "not valid"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (archive({"a.csv": CLEAN, "b.csv": CLEAN}), "one table"),
        (archive({"xl/workbook.xml": "<"}), "damaged"),
        (b",a,b,c\nx,1,2,3\ny,3,4\nz,1,1,1", "ragged: line 3"),
        (b",a,b\nx,1,2\ny,3,-4", "negative.*'y'.*'b'"),
        (b",a,a\nx,1,2\ny,3,4", "duplicate: 'a'"),
        (b"\x00\x01\x02\x00\xff\x00\x00", "not text"),
    ],
)
def test_a_broken_file_gets_its_cause(data, words):
    with pytest.raises(EgmError, match=words):
        read_table(data)


@pytest.mark.parametrize(
    "packed",
    [gzip.compress(b"1," * 10_000), archive({"a.csv": "1," * 10_000})],
    ids=["gzip", "zip"],
)
def test_a_file_is_unpacked_only_as_far_as_the_limit(packed):
    with pytest.raises(EgmError, match="past the limit of 1,000 bytes"):
        read_table(packed, most_bytes=1_000)


def market(kind, body):
    return f"%%MatrixMarket matrix {kind}\n{body}"


DIAGONAL = market("coordinate integer general", "% Zürich\n2 2 2\n1 1 3\n2 2 5")
DIAGONALS = {
    "no last newline": DIAGONAL.encode(),
    "a last space": f"{DIAGONAL} ".encode(),
    "a last tab": f"{DIAGONAL}\t".encode(),
    "a last carriage return": f"{DIAGONAL}\r".encode(),
    "a DOS end mark": f"{DIAGONAL}\r\n\x1a".encode(),
    "carriage returns": DIAGONAL.replace("\n", "\r").encode(),
    "empty lines": ("\n" + DIAGONAL.replace("\n", "\n \n")).encode(),
    "tabs": DIAGONAL.replace(" ", "\t").encode(),
    "capitals": DIAGONAL.upper().encode(),
    "comments among the entries": DIAGONAL.replace("3\n", "3 % first\n% next\n").encode(),
    "exponents": DIAGONAL.replace("2 2 ", "2e+00 2.0 ").encode(),
    "a repeated cell": DIAGONAL.replace("2 2 2\n1 1 3", "2 2 3\n1 1 1\n1 1 +2").encode(),
    **{name: DIAGONAL.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("way", DIAGONALS)
def test_matrix_market_is_read_however_it_is_typed(way):
    table, reading = read_table(DIAGONALS[way])
    assert (reading.format, table.dense().tolist()) == ("matrix_market", [[3, 0], [0, 5]])


@pytest.mark.parametrize(
    ("kind", "body", "counts"),
    [
        ("array integer general", "2 3\n1\n2\n3\n4\n5\n6 ", [[1, 3, 5], [2, 4, 6]]),
        ("array real symmetric", "3 3\n1\n2\n3\n4\n5\n6", [[1, 2, 3], [2, 4, 5], [3, 5, 6]]),
        ("coordinate pattern general", "1 2 1\n1 2 ", [[0, 1]]),
        ("coordinate real symmetric", "2 2 2\n1 1 3\n1 2 4", [[3, 4], [4, 0]]),
        ("coordinate integer general", "1 2 2\n1 1 2.5\n1 2 1e+05", [[2.5, 100_000]]),
        ("coordinate real general", "1 3 2\n1 1 NA\n1 3 nan", [[np.nan, 0, np.nan]]),
        ("coordinate real general", "1 2 0", [[0, 0]]),
    ],
)
def test_each_kind_of_matrix_market_file_gives_its_counts(kind, body, counts):
    assert_array_equal(read_table(market(kind, body).encode())[0].dense(), counts)


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_a_long_matrix_market_file_is_read_as_scipy_wrote_it(form, symmetry):
    counts = np.random.default_rng(0).poisson(1, (300, 300)) / 3
    counts = counts + counts.T if symmetry == "symmetric" else counts[:250]
    scipy.io.mmwrite(file := io.BytesIO(), form(counts), symmetry=symmetry)
    assert_array_equal(read_table(data := file.getvalue())[0].dense(), counts)
    with pytest.raises(EgmError, match=f"Line {len(data.splitlines()) + 1} .*'the end'"):
        read_table(data + b"the end")


def test_a_listed_zero_is_observed_when_absent_cells_are_missing():
    data = market("coordinate real general", "1 3 2\n1 1 0\n1 2 4").encode()
    assert_array_equal(read_table(data, ReadOptions(absent="missing"))[0].dense(), [[0, 4, np.nan]])


@pytest.mark.parametrize(
    ("kind", "body", "words"),
    [
        ("array integer general", "0 3\n", "Line 2 .*at least one row"),
        ("array integer general", "3 0\n1\n", "Line 2 .*at least one row"),
        ("array real general", "2 2\n1 2\n3 4\n", "Line 3 .*one entry"),
        ("array real general", "1 1\n1\n2\n", "declares 1 entries.*holds more: it has 2"),
        ("array real symmetric", "2 3\n1\n2\n3\n4\n5\n", "Line 2 .*square"),
        ("array pattern general", "1 1\n", "Line 1 .*coordinate"),
        ("coordinate real", "1 1 1\n1 1 1\n", "Line 1 .*five words"),
        ("coordinate complex general", "1 1 1\n1 1 1 1\n", "Line 1 .*field"),
        ("coordinate real skew-symmetric", "2 2 1\n2 1 1\n", "Line 1 .*symmetry"),
        ("coordinate real general", "% nothing\n", "ends before"),
        ("coordinate real general", "2 2\n", "Line 2 .*rows, columns, entries"),
        ("coordinate real general", "-2 2 1\n1 1 1\n", "Line 2 .*whole numbers"),
        ("coordinate real general", "2 2 2\n1 1 1\n2 2", "Line 4 .*row column count"),
        ("coordinate real general", "2 2 1\n1 1 1 200\n", "Line 3 .*one entry"),
        ("coordinate real general", "2 2 1\n0 1 1\n", "Line 3 .*row .*from 1 to 2"),
        ("coordinate real general", "2 3 1\n1 1.5 1\n", "Line 3 .*column .*from 1 to 3"),
        ("coordinate real general", "2 2 1\n1 1 2,5\n", "Line 3 .*'1 1 2,5'.*decimal point"),
        ("coordinate real general", "2 2 1\n1 1 2\0\n", "Line 3 .*must be a number"),
        ("coordinate real general", "2 2 2\n1 1 3\n1 1 -1\n", "Line 4 .*negative"),
        ("coordinate integer general", f"2 2 1\n1 2 {10**30}\n", r"column '2' holds 1e\+30"),
        ("coordinate real general", "2 2 1\n1 2 inf\n", "row '1', column '2' holds inf"),
        ("coordinate real general", "2 2 2\n1 2 3\n1 2 nan\n", "row 1, column 2 both as missing"),
        ("coordinate real symmetric", "2 2 2\n1 2 3\n2 1 3\n", "row 2, column 1 and its mirror"),
    ],
)
def test_a_broken_matrix_market_file_gets_its_place_and_cause(kind, body, words):
    with pytest.raises(EgmError, match=words):
        read_table(market(kind, body).encode())


@pytest.mark.parametrize(
    "whole", [DIAGONAL, market("array real symmetric", "2 2\n1\n2.5\n3")], ids=["listed", "array"]
)
def test_a_matrix_market_file_damaged_anywhere_is_read_or_refused(whole):
    for k in range(len("%%MatrixMarket"), len(whole) + 1):
        for slip in ("", *" \n\r\0\x1a%-.09e", "nan", "1e999"):
            for rest in ("", whole[k:], whole[k + 1 :]):
                with suppress(EgmError):
                    read_table((whole[:k] + slip + rest).encode())


RECORDS = [
    ["person", "vote", "age"],
    ["ann", "yes", 1.5],
    ["bo", "no", None],
    ["cy", None, 2],
    ["di", "no", 2],
]


@pytest.mark.parametrize(
    "data",
    [
        b"person,vote,age\nann,yes,1.5\nbo,no,\ncy,,2\ndi,no,2.0\n",
        b"person;vote;age\nann;yes;1,5\nbo;no;NA\ncy;NA;2\ndi;no;2\n",
        workbook(RECORDS),
    ],
    ids=["commas", "semicolons", "xlsx"],
)
def test_records_become_indicators(data):
    table, _ = read_table(data, ReadOptions(layout="records"))
    assert (table.rows, table.columns) == (
        ("ann", "bo", "cy", "di"),
        ("vote:no", "vote:yes", "age:1.5", "age:2"),
    )
    assert_array_equal(table.dense(), [[0, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 1]])


def test_a_list_of_winners_and_losers_needs_no_option():
    table, reading = read_table(b"winner,loser\nann,bo\nann,bo\nbo,ann\n")
    assert reading.layout == "contests"
    assert fit(table, family="bradley_terry").details.wins == [2, 1]
    scored = b"a,b,score\nann,bo,1\nann,bo,0.5\nbo,ann,0\n"
    with pytest.raises(EgmError, match="'contests'"):
        read_table(scored)
    assert_array_equal(
        read_table(scored, ReadOptions(layout="contests"))[0].dense(), [[0, 2.5], [0.5, 0]]
    )


def test_frames_keep_their_labels():
    frame = pd.DataFrame(COUNTS, ROWS, COLUMNS)
    expected = fit(COUNTS, rows=ROWS, columns=COLUMNS, dimensions=0)
    for form in (frame, frame.convert_dtypes(), frame.astype(pd.SparseDtype(float, 0))):
        assert fit(form, dimensions=0).rows == expected.rows
    answers = pd.DataFrame(RECORDS[1:], columns=RECORDS[0]).set_index("person")
    assert fit(answers, dimensions=0).columns.labels == ["vote:no", "vote:yes", "age:1.5", "age:2"]


def same(data, clean, *codes, **options):
    table, reading = read_table(data.encode(), ReadOptions(**options))
    expected, _ = read_table(clean.encode(), ReadOptions(**options))
    assert (table.rows, table.columns) == (expected.rows, expected.columns)
    assert_array_equal(table.dense(), expected.dense())
    assert [note.code for note in reading.notes] == list(codes)


def reordered(text, *order):
    lines = [line.split(",") for line in text.splitlines()]
    return "".join(",".join(line[k] for k in order) + "\n" for line in lines)


def with_column(text, name, field):
    first, *rest = text.splitlines()
    return f"{first},{name}\n" + "".join(f"{x},{field.format(k)}\n" for k, x in enumerate(rest))


WIDE = "site,a,b,n\nx,9,2,3\ny,4,5,6\nz,7,8,1\n"
ANSWERS = "person,vote,age\n" + "".join(f"p{k},{'yn'[k % 2]},{k % 3}\n" for k in range(9))


@pytest.mark.parametrize("layout", [None, "long"])
def test_a_long_table_is_known_by_the_name_of_its_counts(layout):
    same(reordered(LONG, 2, 0, 1), LONG, "columns_chosen", layout=layout)
    same(reordered(LONG, 0, 2, 1), LONG, "columns_chosen", layout=layout)
    for extra in ("source {}", "checked", "0.{}"):
        data = with_column(LONG, "extra", extra)
        same(data, LONG, "columns_chosen", "columns_skipped", layout=layout)


def test_counts_are_not_taken_for_answers_in_silence():
    cube = "a,b,c,Freq\n" + "".join(f"{a},{b},{c},3\n" for a in "pq" for b in "rs" for c in "tu")
    with pytest.raises(EgmError, match=r"'Freq' holds counts by 'a', 'b'.*`layout`"):
        read_table(cube.encode())
    with pytest.raises(EgmError, match="'count'"):
        read_table(with_column(ANSWERS, "count", "{}").encode())


def test_labels_need_not_come_first():
    same(reordered(WIDE, 1, 2, 3, 0), WIDE, "columns_chosen")
    same(reordered(ANSWERS, 1, 2, 0), ANSWERS, "columns_chosen")
    numbered = reordered(with_column(WIDE, "id", "{}"), 4, 0, 1, 2, 3)
    same(numbered, WIDE, "columns_chosen", "columns_skipped")
    assert read_table(b"x,y,class\n5,2,a\n3,4,b\n9,1,a\n")[1].layout == "records"


@pytest.mark.parametrize(
    ("clean", "groups", "units"),
    [
        (WIDE, "Place,Values,,", ",kg,kg,kg"),
        (LONG, "Place,,Values", ",,days"),
        (ANSWERS, "Who,,Values", ",,years"),
    ],
    ids=["wide", "long", "records"],
)
def test_remarks_group_names_and_units_are_skipped(clean, groups, units):
    same(with_column(clean, "Remarks", "checked"), clean, "columns_skipped")
    same(f"{groups}\n{clean}", clean, "lines_skipped")
    same(clean.replace("\n", f"\n{units}\n", 1), clean, "lines_skipped")


def test_a_total_below_records_or_a_long_table_is_dropped():
    same(LONG + "Total,,1224.5\n", LONG, "total_dropped")
    same(ANSWERS + "Total,,9\n", ANSWERS, "total_dropped")
    same(ANSWERS + "Total,,5\n", ANSWERS, "total_dropped", totals="drop")
    with pytest.raises(EgmError, match="`totals`"):
        read_table(f"{ANSWERS}Total,,5\n".encode())
    assert len(read_table(b"damage,paid\nnone,no\nnone,yes\ntotal,yes\n")[0].rows) == 3


def test_what_is_no_answer_is_no_category():
    same(LONG.replace(",NA\n", ",NaN\n"), LONG)
    for text, codes in (("NaN", []), ("#N/A", []), ("#DIV/0!", ["errors_unanswered"])):
        same(f"{ANSWERS}q,{text},{text}\n", f"{ANSWERS}q,,\n", *codes * 2)
    assert "'about 2'" in read_table(f"{ANSWERS}q,y,about 2\n".encode())[1].notes[0].message


def test_an_accent_is_the_same_however_it_is_stored():
    apart = LONG.replace("ü", "u\u0308", 1)
    same(apart, LONG)
    assert read_table(workbook(line.split(",") for line in apart.splitlines()))[0].rows == ROWS


@pytest.mark.parametrize("typed", ["WET", "wet."])
def test_labels_that_nearly_agree_are_named(typed):
    (note,) = read_table(LONG.replace("wet", typed, 1).encode())[1].notes
    assert repr(typed) in note.message
    assert "'wet'" in note.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("eye,hair,n\na,,1\na,,2\nb,,3\nb,,4\n", "Column 'hair' is empty"),
        ("eye,hair,n\na,x,1\n,y,2\nb,x,3\nb,y,4\n", "Line 3 has an empty label in column 'eye'"),
        ("eye,a,b,c\n,1,2,3\n,4,5,6\n", "first column is empty"),
        ("eye;hair;n\na;x;2.064\na;y;2\nb;x;3\nb;y;4\n", "Line 2 holds '2.064'.*`decimal`"),
    ],
)
def test_a_refusal_names_the_place(text, words):
    with pytest.raises(EgmError, match=words):
        read_table(text.encode())


def test_a_workbook_is_read_past_its_notes_and_tells_of_formulas_without_values():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for line in ([None, "a", "b"], ["x", 1, 2], ["y", 3, "=1+3"]):
        sheet.append(line)
    book.save(file := io.BytesIO())
    reading = read_table(file.getvalue())[1]
    assert reading.sheet == "Data"
    assert [note.code for note in reading.notes] == ["formulas_not_computed", "sheet_chosen"]
