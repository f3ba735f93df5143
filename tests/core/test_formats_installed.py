"""The parsers work with nothing but the package's own dependencies, so without pandas."""

import io
from pathlib import Path

import h5py
import hdf5plugin
import pytest

from egm_core import read_table

pytestmark = pytest.mark.quick

DATA = Path(__file__).parents[1] / "data" / "formats"


def test_spss_has_its_labels():
    table = read_table(DATA / "survey.sav", family="categorical")[0]
    assert table.columns[:4] == ("often:Never", "often:Sometimes", "often:Always", "sex:Male")


def test_duckdbs_uuids_are_labels():
    table = read_table(DATA / "duckdb_uuid.parquet")[0]
    assert (table.rows[0], table.shape) == ("00000000-0000-4000-8000-000000000001", (3, 2))


def test_hdf5_may_have_zstandard():
    with h5py.File(data := io.BytesIO(), "w") as file:
        file.create_dataset("X", data=[[1, 2], [3, 4]], **hdf5plugin.Zstd())
        for side in ("obs", "var"):
            file[f"{side}/names"] = ["a", "b"]
            file[side].attrs["_index"] = "names"
    assert read_table(data.getvalue())[0].dense().tolist() == [[1, 2], [3, 4]]
