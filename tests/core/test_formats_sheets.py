"""xls and ods as LibreOffice saves them, merged labels, and two lines of headings."""

import bz2
import io
import lzma
import struct
import zipfile
from pathlib import Path

import pytest

from egm_core import EgmError, TableTooLargeError, read_table
from tests.files import archive, cells_of, notes_on, read, text_of, workbook

DATA = Path(__file__).parents[1] / "data" / "formats"
DRINKS = {
    "Town:young": [12, 5, 30],
    "Town:old": [25, 9, 4.125],
    "Country:young": [8, 11, 17],
    "Country:old": [31, 14, 2],  # The 31 is a formula.
}


@pytest.fixture(params=["xls", "ods"])
def book(request):
    return (DATA / f"drinks.{request.param}").read_bytes()


@pytest.mark.quick
def test_the_first_table_is_read_below_its_title_with_its_merged_labels(book):
    table, reading = read_table(book)
    assert dict(zip(table.rows, table.dense().tolist(), strict=True)) == DRINKS
    assert (reading.sheet, table.columns) == ("Drinks", ("tea", "milk", "cola"))
    assert "'Notes', 'Games', 'Errors'." in reading.notes[0].message


def record(kind, body=b""):
    """Of Excel's binary format: its kind in seven bits to a byte, its length, and itself."""
    head = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
    return bytes([*head, len(body)]) + body


def wide_string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def test_a_binary_workbook_is_read():
    sheet = record(129) + record(148, struct.pack("<4I", 0, 2, 0, 2)) + record(145)
    for i, line in enumerate([["k", "tea", "milk"], ["north", 1, 2], ["south", 3, 4.5]]):
        sheet += record(0, struct.pack("<I21x", i))
        for j, value in enumerate(line):
            is_text = isinstance(value, str)
            stored = wide_string(value) if is_text else struct.pack("<d", value)
            sheet += record(6 if is_text else 5, struct.pack("<2I", j, 0) + stored)
    listed = record(156, struct.pack("<2I", 0, 1) + wide_string("r1") + wide_string("Drinks"))
    parts = {
        "_rels/.rels": '<Relationships><Relationship Id="r0" Target="xl/workbook.bin" Type="http://'
        'schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>'
        "</Relationships>",
        "xl/workbook.bin": record(131) + record(143) + listed + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": '<Relationships><Relationship Id="r1" '
        'Target="worksheets/sheet1.bin"/></Relationships>',
        "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
    }
    table, reading = read_table(archive(parts))
    assert (reading.format, reading.sheet) == ("xlsb", "Drinks")
    assert (table.rows, table.dense().tolist()) == (("north", "south"), [[1, 2], [3, 4.5]])


def test_dates_stay_dates(book):
    times = read_table(book, sheet="Games", time="date")[0].meetings.times
    assert [label[:10] for label in times.labels] == ["2020-01-06", "2021-03-25", "2021-04-01"]


def test_an_error_in_a_cell_is_no_blank(book):
    with pytest.raises(EgmError, match="#DIV/0!"):
        read_table(book, sheet="Errors")


def test_a_workbook_that_is_cut_short_is_refused(book):
    with pytest.raises(EgmError, match="workbook"):
        read_table(book[: len(book) // 2])


@pytest.mark.parametrize(
    "cell",
    [
        '<table:table-cell table:number-columns-repeated="16000" office:value-type="float" '
        'office:value="1"/>',
        '<table:table-cell table:number-columns-repeated="9" office:value-type="string">'
        f"<text:p>{'x' * 30_000}</text:p></table:table-cell>",
    ],
    ids=["cells", "texts"],
)
def test_a_sheet_that_claims_a_vast_extent_is_refused(cell):
    with zipfile.ZipFile(io.BytesIO((DATA / "drinks.ods").read_bytes())) as saved:
        parts = {name: saved.read(name) for name in saved.namelist()}
    rows = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    first = b"<table:table-row "
    parts["content.xml"] = parts["content.xml"].replace(first, rows.encode() + first, 1)
    with pytest.raises(TableTooLargeError):
        read_table(archive(parts), most_bytes=1_000_000)


@pytest.mark.parametrize("inner", [[2020, 2021] * 2, [1, 2, 3, 4], ["young", "old"] * 2])
@pytest.mark.parametrize("last", ["Country", 1990])
@pytest.mark.parametrize("corner", [["Area", "Year"], [None, None]])
def test_labels_beside_those_merged_down_may_be_numbers(inner, last, corner):
    outer = ["Town" if last == "Country" else 1980, None, last, None]
    lines = [[a, b, *counts] for a, b, counts in zip(outer, inner, DRINKS.values(), strict=True)]
    data = workbook([[*corner, "tea", "milk", "cola"], *lines], ["A2:A3", "A4:A5"])
    assert read(data)[f"{last}:{inner[3]}", "tea"] == 31


ANSWERS = [["Yes", "Poor", "Good"], ["No", "Good", "Good"], ["No", "Poor", "Poor"]] * 4
CASES = [[700 + k, *answers] for k, answers in enumerate(ANSWERS)]


def variables_in(data, **options):
    data = data.encode() if isinstance(data, str) else data
    table = read_table(data, family="categorical", **options)[0]
    return list(dict.fromkeys(table.column_blocks)), len(table.rows)


@pytest.mark.parametrize("plain", ["Response", ""])
def test_a_grids_question_is_joined_to_its_parts(plain):
    lines = [["Respondent", "Visited?", "Rate", ""], ["", plain, "Hours", "Staff"], *CASES]
    expected = ["Visited?", "Rate:Hours", "Rate:Staff"], 12
    assert variables_in(text_of(None, lines)) == expected
    assert variables_in(workbook(lines, ["C1:D1"])) == expected
    assert variables_in(workbook(lines, ["A1:A2", "C1:D1"])) == expected


def test_response_is_no_case_below_a_title_or_without_ids():
    lines = [["Respondent", "a", "b", "c"], ["", *["Response"] * 3], *CASES]
    titled = [["Library survey", "Spring", "", ""], *lines]
    for arranged in (titled, [line[1:] for line in lines], [line[::-1] for line in lines]):
        names, n_cases = variables_in(text_of(None, arranged))
        assert (sorted(names), n_cases) == (["a", "b", "c"], 12)


def test_groups_above_names_that_differ_are_skipped():
    scores = [[case, *map(len, answers)] for case, *answers in CASES]
    text = text_of(["id", "Part 1", "", "Part 2"], [["", "a", "b", "c"], *scores])
    assert variables_in(text) == (["a", "b", "c"], 12)


def test_ticked_boxes_repeat_their_own_heading():
    ticks = [[k, "Milk" * (k % 2), "Tea" * (k % 3 > 0)] for k in range(1, 9)]
    text = text_of(["id", "Drinks", ""], [["", "Milk", "Tea"], *ticks])
    assert variables_in(text) == (["Drinks:Milk", "Drinks:Tea"], 8)


def test_the_wording_below_short_names_is_no_case():
    text = text_of(["id", "a", "b", "c"], [["Number", "Visited?", "Hours?", "Staff?"], *CASES])
    assert variables_in(text) == (["a", "b", "c"], 12)
    assert variables_in(text, header_lines=1)[1] == 13
    assert variables_in(text, header_lines=2) == (["a:Visited?", "b:Hours?", "c:Staff?"], 12)


@pytest.mark.parametrize(
    "first",
    [["Ann", *["absent"] * 3], ["p0", "Maybe", "Fair", "Fine"], ["Ann", "Poor", "Yes", "No"]],
)
def test_a_first_case_with_odd_answers_is_a_case(first):
    cases = [[f"p{case}", *answers] for case, *answers in CASES]
    text = text_of(["id", "a", "b", "c"], [first, *cases])
    assert variables_in(text)[1] == 13


def test_prose_with_no_space_after_its_hash_is_a_comment():
    text = "#calls made in one week\n#by the six desks here\n1 2 3\n2 3 4\n3 1 5\n3 2 1\n"
    assert read(text, family="network") == read(text[text.index("1 2 3") :], family="network")
    assert "'#calls made in one week'" in notes_on(text, family="network")["lines_skipped"]


@pytest.mark.parametrize("module", [bz2, lzma])
def test_bzip2_and_xz_are_unpacked_as_far_as_the_limit(module):
    assert cells_of(read_table(module.compress(b",a,b\nx,1,2\ny,3,4\n"))[0])["y", "b"] == 4
    with pytest.raises(TableTooLargeError):
        read_table(module.compress(b"1" * 10_000), most_bytes=1_000)


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"RDX3\nX\n\0\0\0\3", "R data"),
        (b"HEADER RECORD*******LIBRARY", "SAS"),
        (b"ARROW1\0\0", "Feather"),
        (b"<!DOCTYPE html>\n<table>", "web page"),
        (b"DL n=5 format=edgelist1\n", "UCINET"),
        (b"digraph G {\n a -> b\n}", "DOT"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(start, name):
    with pytest.raises(EgmError, match=name):
        read_table(start)
