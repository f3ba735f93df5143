"""One use of each library that the other quick tests leave out, whichever its version."""

import io
import json

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from scipy import sparse

from egm_core import fit
from tests import tables
from tests.files import workbook
from tests.harness import QUICK_DEVIANCE, QUICK_FIT, run_here

pytestmark = pytest.mark.quick

GIVEN = QUICK_FIT["table"]
LINES = [["group", *GIVEN["columns"]]]
LINES += [[label, *counts] for label, counts in zip(GIVEN["rows"], GIVEN["counts"], strict=True)]


def as_parquet():
    columns = {name: values for name, *values in zip(*LINES, strict=True)}
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    return file.getvalue()


def as_10x():
    matrix = sparse.csc_array(np.array(GIVEN["counts"]).T)
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    labels = {"barcodes": "rows", "features/name": "columns", "features/id": "columns"}
    parts |= {name: np.array(GIVEN[side], dtype="S") for name, side in labels.items()}
    with h5py.File(file := io.BytesIO(), "w") as written:
        for name, values in parts.items():
            written[f"matrix/{name}"] = values
    return file.getvalue()


FILES = {
    "xlsx": lambda: workbook(LINES),
    "Parquet": as_parquet,
    "HDF5": as_10x,
    "UTF-16": lambda: "\n".join("\t".join(map(str, line)) for line in LINES).encode("utf-16"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_and_fitted(api, name):
    table = api.post("/v1/tables", content=FILES[name]()).raise_for_status().json()
    result = api.fit(QUICK_FIT | {"table": {"id": table["id"]}})
    assert result["deviance"] == pytest.approx(QUICK_DEVIANCE)


def test_a_fit_is_drawn_exported_followed_and_counted(api):
    path = f"/v1/fits/{api.ended(api.submit(QUICK_FIT))['id']}"
    starts = {"map.png": b"\x89PNG", "result.xlsx": b"PK", "events": b"event: succeeded"}
    for name, start in starts.items():
        assert api.get(f"{path}/{name}").content.startswith(start)
    assert b"impaired" in api.get(f"{path}/map.svg").content
    assert api.metrics()["egm_jobs_total", "succeeded"] >= 1
    assert api.get("/docs").is_success


def test_either_solver_gives_the_published_fit_and_its_errors(either_method):
    result = fit(tables.table("mental_health"), dimensions=1, standard_errors="asymptotic")
    assert result.deviance == pytest.approx(QUICK_DEVIANCE, abs=1e-4)
    assert 0.02 < result.standard_errors.association[0] < 0.03


def test_the_command_prints_a_fit(tmp_path):
    file = tables.TABLES / "mental_health.csv"
    printed = run_here("fit", file, "--dimensions", 1, "--export", tmp_path / "fit.csv").stdout
    assert ("3.5706 on 8 df" in printed, (tmp_path / "fit.csv").exists()) == (True, True)
    assert json.loads(run_here("fit", file, "--json").stdout)["df"] == 3
