"""Advice about matrices, graphs, SPSS, parts, appended lines and fixtures gives what was meant."""

import io

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy import sparse

from egm_core import EgmError, ReadOptions, fit, read_table
from egm_core.data.reading.lines import uploads
from tests.core.test_parts import appended
from tests.core.test_reading_formats import compressed, fixed, hdf5
from tests.files import cells_of, text_of

COUNTS = {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 3, ("b", "y"): 4}
MATRIX = np.array([[1, 2], [3, 4]])
LIST = {"row": "r", "column": "c", "count": "n"}
SURVEY = {"family": "categorical"}
ASKED = b"id,q,w\na,no,x\nb,yes,y\n"
SAID = cells_of(read_table(ASKED + b"c,no,y\n", **SURVEY)[0])


def annotated(rows=("a", "b"), **facts):
    obs = pd.DataFrame({"name": ["a", "b"], **facts}, pd.Index(rows, dtype=object))
    var = pd.DataFrame({"kind": ["u", "v"]}, pd.Index(["x", "y"], dtype=object))
    return anndata.AnnData(MATRIX, obs, var)


def genomes():
    labels = {"genes": fixed("ab"), "barcodes": fixed("xy")}
    contents = {}
    for name, counts in (("hg19", MATRIX), ("mm10", 2 * MATRIX)):
        contents |= compressed(name, sparse.csc_array(counts))
        contents |= {f"{name}/{path}": own for path, own in labels.items()}
    return hdf5(contents)


def graph():
    return nx.DiGraph([(*cell, {"n": n, "colour": "red"}) for cell, n in COUNTS.items()])


def graphml():
    nx.write_graphml(graph(), file := io.BytesIO())
    return file.getvalue()


def flows():
    lines = [(*cell, year, n * (year == 1)) for cell, n in COUNTS.items() for year in (1, 2)]
    return text_of(["from", "to", "year", "n"], lines).encode()


# What makes the data, what was said, words of the advice, what is then said, and the table.
CASES = {
    "no such matrix": (annotated, {"matrix": "raw"}, "one of 'X'", {"matrix": "X"}, COUNTS),
    "two genomes": (genomes, {}, "Set `matrix`", {"matrix": "hg19"}, COUNTS),
    "a group of the columns": (
        annotated,
        {"group": "kind"},
        "an annotation of the rows",
        {"group": "name"},
        COUNTS,
    ),
    "merged taxa with covariates": (
        lambda: annotated(("B;p", "B;q"), depth=[1.0, 2.0]),
        {"taxon_rank": 1, "covariates": "depth"},
        "Leave those out",
        {"taxon_rank": 1},
        {("B", "x"): 4, ("B", "y"): 6},
    ),
    "no such attribute": (graph, {"count": "m"}, "`count` names", {"count": "n"}, COUNTS),
    "an attribute of text": (
        graphml,
        {"count": "colour"},
        "another attribute",
        {"count": "n"},
        COUNTS,
    ),
    "nodes of no kind": (
        lambda: nx.Graph([("a", "b")]),
        {"two_mode": True},
        "leave it out",
        {},
        {("a", "b"): 1, ("b", "a"): 1},
    ),
    "flows by year": (
        flows,
        {},
        "others are added up",
        {"row": "from", "column": "to", "count": "n"},
        COUNTS,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_following_the_advice_gives_the_table(case):
    make, said, advice, then, meant = CASES[case]
    with pytest.raises(EgmError, match=advice):
        read_table(make(), **said)
    assert cells_of(read_table(make(), **then)[0]) == meant


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_repeated_names_are_told_apart_by_the_annotation_that_is_offered():
    with pytest.raises(EgmError, match=r"set `id` .* of 'name'"):
        read_table(annotated(("c", "c")))
    assert cells_of(read_table(annotated(("c", "c")), id="name")[0]) == COUNTS


def test_an_spss_file_in_another_encoding_opens_with_the_one_that_is_offered(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"k": ["a~a", "b"], "x": [1, 3]}), path := tmp_path / "f")
    data = path.read_bytes().replace(b"a~a", "aäa".encode("cp1252"))
    with pytest.raises(EgmError, match="such as to cp1252"):
        read_table(data)
    assert cells_of(read_table(data, encoding="cp1252")[0]) == {("aäa", "x"): 1, ("b", "x"): 3}


@pytest.mark.parametrize(
    ("new", "given", "advice", "corrected", "then"),
    [
        (b"d,no,x\nc,no,y\n", {}, "its header", b"id,q,w\nc,no,y\n", {}),
        (b"id,q,w,z\nc,no,y,1\n", {}, "Remove them", b"id,q,w\nc,no,y\n", {}),
        (b"c,no\n", {"header": False}, "same columns", b"c,no,y\n", {"header": False}),
        (b"id,q,w\na,no,y\n", {}, "ids of their own", b"id,q,w\nc,no,y\n", {}),
        (b"id,q,w\nc,no,y\n", {"id": "q"}, "Leave `id` out", b"id,q,w\nc,no,y\n", {}),
        (annotated(), {}, "a long table", b"id,q,w\nc,no,y\n", {}),
    ],
    ids=range(6),
)
def test_lines_are_appended_once_the_advice_is_followed(new, given, advice, corrected, then):
    with pytest.raises(EgmError, match=advice):
        appended(ASKED, new, given=given, **SURVEY)
    assert cells_of(appended(ASKED, corrected, given=then, **SURVEY).table) == SAID


@pytest.mark.parametrize(
    ("value", "advice", "then"),
    [
        ("", "`blank` to 'missing'", {"blank": "missing"}),
        ("v" * 2_000, "Shorten it", {"where": "n!=9"}),
        ("v", "with `where`", {"where": "g=u"}),
    ],
    ids=["blank", "long", "too many"],
)
def test_a_part_is_read_once_the_advice_is_followed(value, advice, then):
    lines = [*(("u", *cell, n) for cell, n in COUNTS.items()), (value, "a", "x", 9)]
    data = text_of(["g", "r", "c", "n"], lines).encode()
    with pytest.raises(EgmError, match=advice):
        uploads.read_upload(data, ReadOptions(by="g", **LIST), most_parts=1)
    parts = uploads.read_upload(data, ReadOptions(by="g", **LIST, **then), most_parts=1).parts
    assert cells_of(parts.read(0)[0]) == COUNTS


def test_fixtures_are_forecast_once_their_players_are_named():
    games = b"winner,loser\n" + b"ann,bo\n" * 3 + b"bo,ann\n"
    result = fit(games, family="bradley_terry")
    fixtures = b"day,hemma,borta\nMon,ann,bo\n"
    with pytest.raises(EgmError, match="`first` and `second`"):
        result.predict(fixtures)
    found = result.predict(fixtures, first="hemma", second="borta")
    assert found == result.predict(b"first,second\nann,bo\n")
