"""A data folder of format 1 opens whole. Its README says how it was made."""

import contextlib
import json
import math
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import fit
from egm_service.local.private_redis import private_redis
from egm_worker.running import take_turn
from egm_worker.settings import Settings
from egm_worker.store import BatchStore, Connection, JobStore, Leases, Overview, Worker
from egm_worker.store.records import new_id
from tests import tables
from tests.harness import QUICK_DEVIANCE, Served, holds
from tests.service import saved_files

FOLDER = tables.ROOT / "tests" / "data" / "format_1"
RECORDED = json.loads((FOLDER / "answers.json").read_text())
FITS = {
    "mental_health": "/v1/fits/32ec8a9b16064d2029726bdccdd58a0b",
    "upload": "/v1/fits/ffb27bfaccc14782cf4bed1458acd070",
    "member": "/v1/fits/9e3dcff226a90fed4a72f74c944c6809-0",
    "contests": "/v1/fits/680d99d8323594449fec92ec6f205020",
    "classes": "/v1/fits/c6de95b3f167c8118e3c75bd92a0e23c",
}
MAPPED_TABLES = {"mental_health": "mental_health", "upload": "caith", "member": "caith"}
COMPARISON = "/v1/comparisons/a0dd2e080aa8846712c96d718ca334b7"
UPLOAD = "8f6a7985700aacea00027d0eb1b22aa7"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    shutil.copytree(FOLDER / "data", folder / "data folder")
    served = Served(folder)
    with served.api:
        yield served.api
    served.stop()


def result_of(name):
    return RECORDED["answers"][FITS[name]]["result"]


def check_cells(api, name, observed, fitted):
    """NaN marks what is not a cell."""
    rows, columns = (result_of(name)[side]["labels"] for side in saved_files.SIDES)
    served = np.full((3, len(rows), len(columns)), np.nan)
    for cell in api.get(f"{FITS[name]}/cells").json()["items"]:
        place = rows.index(cell["row"]), columns.index(cell["column"])
        served[:, *place] = cell["observed"], cell["fitted"], cell["pearson"]
    assert_allclose(served, [observed, fitted, (observed - fitted) / np.sqrt(fitted)], atol=1e-5)


def predicted(api, name, **request):
    return api.post(f"{FITS[name]}/predict", json=request).raise_for_status().json()


def test_every_record_gives_the_answer_that_it_gave(api):
    for path, answer in RECORDED["answers"].items():
        assert holds(api.get(path).json(), answer), path


def test_queued_work_is_done_and_the_upload_can_be_fitted(api):
    assert api.ended(RECORDED["queued"])["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    assert api.members(RECORDED["queued_batch"])[0]["status"] == "succeeded"
    again = api.fit({"table": {"id": UPLOAD}})
    assert again["deviance"] == pytest.approx(result_of("upload")["deviance"])


@pytest.mark.parametrize("name", FITS)
def test_a_stored_fit_has_its_pictures_and_exports(api, name):
    path, result = FITS[name], result_of(name)
    for picture in saved_files.PICTURES:
        saved_files.check_picture(svg := api.get(f"{path}/{picture}.svg").content, result)
        if picture != "trace":
            labels = {*result["rows"]["labels"], *result["columns"]["labels"]}
            assert labels <= set(saved_files.texts_in(svg))
    first = api.get(f"{path}/overview").json()["pictures"][0]
    assert api.get(f"{path}/{first}.png").content.startswith(b"\x89PNG")
    for kind, check in saved_files.EXPORT_CHECKS.items():
        check(api.get(f"{path}/result.{kind}").content, result)


@pytest.mark.parametrize("name", MAPPED_TABLES)
def test_a_stored_map_gives_the_cells_and_predictions_of_its_formula(api, name):
    result, given = result_of(name), tables.as_json(MAPPED_TABLES[name])
    (a, x), (b, y) = (
        (np.array(result[side]["effects"]), np.array(result[side]["coordinates"]))
        for side in saved_files.SIDES
    )
    fitted = np.exp(result["main_effect"] + a[:, None] + b + x @ y.T)
    check_cells(api, name, np.array(given["counts"]), fitted)
    own_row = {"counts": given["counts"][:1], "rows": ["new"], "columns": given["columns"]}
    answer = predicted(api, name, rows=own_row, cells=[[given["rows"][1], given["columns"][2]]])
    assert answer["cells"] == pytest.approx([fitted[1, 2]])
    assert_allclose(answer["rows"]["coordinates"], x[:1], atol=1e-4)


def test_stored_contests_give_the_share_of_wins(api):
    wins = np.array([[np.nan, 2], [1, np.nan]])
    check_cells(api, "contests", wins, wins)
    answer = predicted(api, "contests", cells=[["a", "b"], ["b", "a"]])
    assert answer["cells"] == pytest.approx([2 / 3, 1 / 3])
    arrays = saved_files.arrays_in(api.get(f"{FITS['contests']}/result.npz").content)
    assert_allclose(arrays["details.abilities"], [math.log(2) / 2, -math.log(2) / 2])


def test_two_stored_classes_give_a_logistic_regression(api):
    classes, z = np.eye(2)[[0, 1, 0, 1, 0]], np.array([[1.0], [2], [3], [4], [2]])
    i, j = np.indices(classes.shape)
    chances = tables.glm(classes, i, j, z * j)[2]
    check_cells(api, "classes", classes, chances)
    cases = predicted(api, "classes", cases={"names": ["z"], "values": [[1], [4]]})["rows"]
    assert_allclose(list(cases["probabilities"].values()), chances[[0, 3]].T, atol=1e-5)


def test_a_stored_comparison_has_its_files_and_its_members(api):
    counts = tables.counts("caith")
    independence = tables.glm(counts, *np.indices(counts.shape))[0]
    recorded = RECORDED["answers"][COMPARISON]
    sheet = saved_files.sheets_in(api.get(f"{COMPARISON}/summary.xlsx").content)["model"]
    deviances = [independence, recorded["summary"]["models"][1]["deviance"]]
    assert (sheet["deviance"], sheet["df"]) == (pytest.approx(deviances), [12, 6])
    assert b"1 dimension" in api.get(f"{COMPARISON}/summary.svg").content
    for member, deviance in zip(recorded["fits"], deviances, strict=True):
        cells = api.get(f"/v1/fits/{member}/cells").json()["items"]
        assert sum(cell["deviance"] ** 2 for cell in cells) == pytest.approx(deviance)


def test_work_that_was_running_is_taken_over(tmp_path):
    ids = json.loads((FOLDER / "running.json").read_text())
    with (
        private_redis(shutil.copytree(FOLDER / "running", tmp_path / "data")) as server,
        contextlib.closing(Connection(server.url)) as connection,
    ):
        store, jobs, batches = connection.client, JobStore(connection), BatchStore(connection)
        leases = Leases(connection, Settings(redis_url=server.url), Worker("new", 1))
        while not leases.upgrade():
            pass
        use = Overview(connection).snapshot().tenants["ann"]
        assert (use.members, use.stored > 10_000) == (1, True)
        held = store.zrange("egm:leases", 0, -1)
        leases.sweep()
        store.zadd("egm:leases", dict.fromkeys(held, 0), xx=True)  # Time passes.
        leases.sweep()
        while store.exists("egm:turns"):
            take_turn(leases, new_id())

        assert batches.get("ann", ids["batch"]).counts["succeeded"] == 4
        assert [jobs.get("ann", ids[name]).attempts for name in ("fit", "queued")] == [2, 1]
        assert jobs.result("ann", ids["fit"]).deviance > 0
        settings = {"starts": 1, "standard_errors": "bootstrap", "replicates": 300}
        wanted = fit(tables.counts("mental_health"), dimensions=1, **settings).standard_errors
        found = jobs.result("ann", ids["bootstrap"]).standard_errors
        assert found == wanted
        for name, job_id in ids.items():
            (batches if name == "batch" else jobs).delete("ann", job_id)
        use = Overview(connection).snapshot().tenants["ann"]
        assert (use.stored, use.reserved, use.members, store.keys("egm:data:*")) == (0, 0, 0, [])
