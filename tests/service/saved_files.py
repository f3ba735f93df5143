"""Open a fit's pictures and exports, and hold them against its result as JSON."""

import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

PICTURES = ("map", "trace", "residuals")
SIDES = ("rows", "columns")


def texts_in(svg):
    nodes = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [node.text for node in nodes]


def check_picture(svg, result):
    caption = f"deviance {result['deviance']:,.1f} on {result['df']:,} df"
    assert any(caption in text for text in texts_in(svg))


def columns_of(side):
    """What a spreadsheet must hold under each heading. A point that is null has empty cells."""
    axes = range(max(len(point or ()) for point in side["coordinates"]))
    columns = {f"axis {k + 1}": [point and point[k] for point in side["coordinates"]] for k in axes}
    return columns | ({"effect": side["effects"]} if side["effects"] else {})


def check_csv(data, result):
    lines = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))
    assert float(lines[-1]["statistic"]) == result["deviance"]
    # Other families list each label once, in their own terms.
    for side in SIDES if result["model"]["family"] in ("egm", "categorical") else ():
        own = [line for line in lines if line["part"] == side]
        assert [line["label"] for line in own] == result[side]["labels"]
        for heading, values in columns_of(result[side]).items():
            assert [float(line[heading]) if line[heading] else None for line in own] == values


def sheets_in(data):
    """Each sheet's columns, by heading."""
    book = openpyxl.load_workbook(io.BytesIO(data))
    return {
        sheet.title: {heading: values for heading, *values in sheet.iter_cols(values_only=True)}
        for sheet in book
    }


def check_xlsx(data, result):
    sheets = sheets_in(data)
    facts = dict(zip(sheets["fit"]["label"], sheets["fit"]["value"], strict=True))
    assert (facts["deviance"], facts["df"], facts["model family"]) == (
        pytest.approx(result["deviance"]),
        result["df"],
        result["model"]["family"],
    )
    for side in SIDES:
        assert sheets[side]["label"] == result[side]["labels"]
        for heading, values in columns_of(result[side]).items():
            assert sheets[side][heading] == pytest.approx(values)
    messages = sheets.get("notes", {}).get("message", [])
    assert messages == [note["message"] for note in result["notes"]]


def arrays_in(data):
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return dict(arrays)


def check_npz(data, result):
    arrays = arrays_in(data)
    summary = json.loads(arrays["summary"].item())
    assert (summary["deviance"], summary["df"]) == (result["deviance"], result["df"])
    assert result["model"].items() <= summary["model"].items()
    for side in SIDES:
        assert arrays[f"{side}.labels"].tolist() == result[side]["labels"]
        for heading, values in columns_of(result[side]).items():
            saved = (
                arrays[f"{side}.effects"]
                if heading == "effect"
                else arrays[f"{side}.coordinates"][:, int(heading.split()[1]) - 1]
            )
            assert_array_equal(saved, np.array(values, dtype=float))


EXPORT_CHECKS = {"csv": check_csv, "xlsx": check_xlsx, "npz": check_npz}
