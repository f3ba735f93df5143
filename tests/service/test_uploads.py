"""The API and the command take the reader's options, and tell what was chosen."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from egm_service.cli import main
from tests.harness import problem_in

ORDERS = (
    "area,age,drink,sold,shop\n"
    "Town,young,tea,9,x\nTown,young,juice,4,y\nTown,old,tea,-9,x\nTown,old,juice,15,x\n"
    "Country,old,tea,21,y\nCountry,old,juice,2,x\n"
)
ROLES = {"row": ["area", "age"], "column": "drink", "count": "sold", "missing": ["-9"]}


def test_an_upload_takes_roles_and_its_reading_can_be_sent_back(api):
    refused = api.post("/v1/tables", params=ROLES | {"count": "sales"}, content=ORDERS)
    assert "'sales'" in problem_in(refused, 422)["detail"]
    table = api.post("/v1/tables", params=ROLES, content=ORDERS).json()
    assert table["rows"] == ["Town:young", "Town:old", "Country:old"]
    assert table["preview"] == [[9, 4], [None, 15], [21, 2]]
    reading = table["reading"]
    assert (ROLES | {"ignore": ["shop"], "layout": "long"}).items() <= reading.items()
    assert [own["role"] for own in reading["preview"]] == [
        "row",
        "row",
        "column",
        "count",
        "ignore",
    ]
    query = {
        name: value
        for name, value in reading.items()
        if value is not None and name not in ("format", "preview", "notes")
    }
    turned = api.post("/v1/tables", params=query | {"transpose": True}, content=ORDERS).json()
    assert turned["preview"] == [[9, None, 21], [4, 15, 2]]


def test_an_empty_value_in_the_query_is_a_value(api):
    games = "home,away,winner\na,b,a\nb,a,\n"
    assert api.post("/v1/tables?tie=", content=games).json()["preview"] == [[0, 1.5], [0.5, 0]]


@pytest.mark.parametrize("remote", [False, True])
def test_the_command_takes_roles_as_flags_and_a_folder_as_its_file(api, tmp_path, remote):
    (tmp_path / "orders.csv").write_text(ORDERS)
    pd.read_csv(tmp_path / "orders.csv").to_parquet(tmp_path / "orders.parquet")
    (tmp_path / "orders.csv").unlink()
    flags = "--row area --row age --column drink --count sold --missing -9 --dimensions 0 --json"
    arguments = ["fit", str(tmp_path), *flags.split(), *["--server", str(api.base_url)] * remote]
    result = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
    assert (result["rows"]["labels"][0], result["total"]) == ("Town:young", 9 + 4 + 15 + 21 + 2)
