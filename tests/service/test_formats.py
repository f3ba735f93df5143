"""Files that other libraries parse, through the API, the command and the client."""

import json
import struct
from pathlib import Path

import networkx as nx
import pandas as pd
import pyreadstat
import pytest

from egm_core import fit
from egm_service.client import Client
from tests.harness import run_here

XLS = Path(__file__).parents[1] / "data" / "formats" / "drinks.xls"
CAITH = pd.read_csv(Path(__file__).parents[2] / "examples" / "tables" / "caith.csv")
INDEPENDENCE = 1218.3  # Caithness's published deviance.


@pytest.fixture
def spss(tmp_path):
    pyreadstat.write_sav(CAITH, path := tmp_path / "caith.sav")
    return path


def test_spss_is_fitted_by_the_command_and_the_client(api, spss):
    printed = run_here("fit", spss, "--dimensions", 0, "--json").stdout
    assert round(json.loads(printed)["deviance"], 1) == INDEPENDENCE
    with Client(str(api.base_url)) as client:
        result = client.fit(spss, dimensions=0)
    assert (round(result.deviance, 1), result.reading.format) == (INDEPENDENCE, "spss")


def test_a_file_is_read_under_its_own_media_type(api, tmp_path):
    nx.write_graphml(nx.path_graph(3), graph := tmp_path / "graph")
    lines = CAITH.to_json(orient="records", lines=True).encode()
    for data, media_type, name in (
        (XLS.read_bytes(), "application/vnd.ms-excel", "xls"),
        (graph.read_bytes(), "application/xml", "graphml"),
        (lines, "application/jsonl", "json"),
    ):
        answer = api.post("/v1/tables", content=data, headers={"Content-Type": media_type})
        assert answer.json()["reading"]["format"] == name


def test_a_sheet_with_a_cell_past_any_extent_is_refused_and_the_api_goes_on(api):
    data = XLS.read_bytes()
    text_cell = b"\xfd\x00\x0a\x00"  # A record's type and length. Its row and column follow.
    place = data.index(text_cell, data.index(text_cell) + 20) + len(text_cell)
    vast = data[:place] + struct.pack("<HH", 65_535, 65_535) + data[place + 4 :]
    assert api.post("/v1/tables", content=vast).json()["code"] == "table_too_large"
    assert api.post("/v1/tables", content=data).status_code == 201


@pytest.mark.parametrize("as_file", [False, True])
def test_the_client_takes_covariates_in_a_frame(api, spss, as_file):
    shades = CAITH.iloc[:, :1].assign(shade=[2, 1, 3, 4])
    options = {"row_covariates": shades, "dimensions": 1, "permutations": 0}
    with Client(str(api.base_url)) as client:
        result = client.fit(spss if as_file else CAITH, **options)
    assert result.rows.weights.names == ["shade"]
    assert result.deviance == pytest.approx(fit(CAITH, **options).deviance)
