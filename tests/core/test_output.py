"""Pictures and exports."""

import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose

from egm_core import FAMILIES, Restored, Table, fit
from egm_core.output.files import EXPORTS, fit_picture
from tests import tables
from tests.harness import fit_by_command
from tests.service import saved_files

HOSTILE = ["<script>alert(1)</script>", "$x$", "=1+1", "a\x00b"]


def restored(table, **settings):
    return Restored(table, fit(table, **({"starts": 2} | settings)))


@pytest.mark.parametrize(("picture", "dimensions"), [("map", 2), ("map", 1), ("residuals", 1)])
def test_labels_stay_text_in_a_picture(picture, dimensions):
    own = restored(Table.from_counts(tables.counts("caith"), HOSTILE), dimensions=dimensions)
    document = ElementTree.fromstring(fit_picture(own, picture, "svg"))
    texts = [node.text for node in document.iter("{http://www.w3.org/2000/svg}text")]
    assert {"$x$", "=1+1", "a b"} <= set(texts)
    assert any(text.startswith("<script>alert(1)") for text in texts)
    assert not [node for node in document.iter() if "script" in node.tag]


def test_labels_stay_text_in_a_spreadsheet():
    result = fit(tables.counts("caith"), rows=HOSTILE, standard_errors="asymptotic")
    lines = list(csv.DictReader(io.StringIO(EXPORTS["csv"](result).decode("utf-8-sig"))))
    assert [line["label"] for line in lines[:3]] == [*HOSTILE[:2], "'=1+1"]
    assert float(lines[1]["axis 2 se"]) == result.standard_errors.rows.coordinates[1][1]
    sheet = openpyxl.load_workbook(io.BytesIO(EXPORTS["xlsx"](result)))["rows"]
    assert (sheet["A4"].value, sheet["A4"].data_type) == ("=1+1", "s")
    assert sheet["B4"].value == pytest.approx(result.rows.effects[2])


def test_arrays_hold_the_result_with_nan_for_null():
    result = fit(np.vstack([tables.counts("caith"), np.zeros(5)]))
    with np.load(io.BytesIO(EXPORTS["npz"](result)), allow_pickle=False) as arrays:
        assert_allclose(arrays["rows.coordinates"], [*result.rows.coordinates[:4], [np.nan] * 2])
        assert arrays["columns.labels"].tolist() == result.columns.labels
        assert json.loads(arrays["summary"].item())["deviance"] == result.deviance


# A table, how to fit it, and a list in the family's details with its sheet and heading.
FAMILY_CASES = {
    "egm": ("caith", {"dimensions": 0}, None),
    "bradley_terry": (
        "baseball",
        {"standard_errors": "asymptotic"},
        ("abilities", "rows", "abilities"),
    ),
    "rasch": ("lsat6", {}, ("difficulties", "items", "difficulties")),
    "categorical": ("wg93", {"penalty": 1, "starts": 1}, None),
    "network": ("karate", {"penalty": 1}, ("out_degrees", "rows", "out degrees")),
    "quasi_symmetry": ("hauser79", {"dimensions": 1}, ("asymmetry", "rows", "asymmetry")),
    "shepard_luce": ("confusions_simulated", {}, ("biases", "rows", "biases")),
    "discriminant": (
        "iris",
        {"penalty": 1, "dimensions": 1},
        ("class_points", "classes", "class points 1"),
    ),
    "unidiff": ("color_layers", {}, ("strengths", "layers", "strengths")),
    "wordfish": ("author", {}, ("word_weights", "columns", "word weights")),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_every_picture_and_export(family, tmp_path):
    name, settings, detail = FAMILY_CASES[family]
    outcome = fit_by_command(
        tables.TABLES / f"{name}.csv",
        *(f"--{picture}={tmp_path / picture}.svg" for picture in saved_files.PICTURES),
        *(f"--export={tmp_path}/result.{kind}" for kind in saved_files.EXPORT_CHECKS),
        **({"family": family, "starts": 2} | settings),
    )
    assert outcome.exit_code == 0, outcome.stderr
    result = json.loads(outcome.stdout)
    saved = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    for picture in saved_files.PICTURES:
        saved_files.check_picture(saved[f"{picture}.svg"], result)
    for kind, check in saved_files.EXPORT_CHECKS.items():
        check(saved[f"result.{kind}"], result)
    if detail:
        field, sheet, heading = detail
        values = result["details"][field]
        assert saved_files.arrays_in(saved["result.npz"])[f"details.{field}"].tolist() == values
        sheets = saved_files.sheets_in(saved["result.xlsx"])
        assert_allclose(sheets[f"{family} {sheet}".replace("_", " ")][heading], np.ravel(values))
