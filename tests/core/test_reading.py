"""Files as people save them give the clean file's table, or a message that names the cause."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from egm_core import EgmError, ReadOptions, read_table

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
    with pytest.raises(EgmError, match=f"option {option}"):
        read_table(text.encode())
    assert_array_equal(read_table(text.encode(), ReadOptions(**{option: value}))[0].dense(), counts)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no table"),
        (b",a,b,c\nx,1,2,3\ny,3,4\nz,1,1,1", "ragged: line 3"),
        (b",a,b\nx,1,2\ny,3,-4", "negative.*'y'.*'b'"),
        (b",a,a\nx,1,2\ny,3,4", "duplicate: 'a'"),
        (b"\x00\x01\x02\x00\xff\x00\x00", "not text"),
    ],
)
def test_a_broken_file_gets_its_cause(data, words):
    with pytest.raises(EgmError, match=words):
        read_table(data)
