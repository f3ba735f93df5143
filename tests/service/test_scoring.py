"""Fits that are kept ready, files that are scored, and who may be served by which fit."""

import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from egm_core import Restored, Result, Table, predict
from egm_service.api import costs
from egm_service.api.bodies import FitSubmission
from egm_service.client import Client
from egm_service.local.private_redis import private_redis
from egm_worker.ready import ReadyFits, Shelf
from egm_worker.store import Connection, JobStore, NotFoundError
from tests import tables
from tests.harness import QUICK_FIT, WAIT, problem_in, run_here

CSV = {"Accept": "text/csv"}
LATER = {"Prefer": "respond-async"}
TABLE = QUICK_FIT["table"]
FIRST_ROW = {"rows": {"counts": TABLE["counts"][:1], "columns": TABLE["columns"]}}
LISTED = b"n,hair,eye,wave\n" + b"".join(
    f"{count},{hair},{eye},1\n".encode()
    for eye, line in zip(TABLE["rows"], TABLE["counts"], strict=True)
    for hair, count in zip(TABLE["columns"], line, strict=True)
)


def lines_in(response):
    assert response.raise_for_status().headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.text)))


def fitted(api, request):
    job = api.ended(api.submit(request))
    return job["id"], job["result"]


@pytest.fixture(scope="module")
def listed_fit(service):
    """Of a list whose roles no guess would find. Its upload is gone."""
    api = service.http
    roles = {"row": "eye", "column": "hair", "count": "n", "ignore": "wave"}
    upload = api.post("/v1/tables", content=LISTED, params=roles).json()["id"]
    found = fitted(api, QUICK_FIT | {"table": {"id": upload}})
    api.delete(f"/v1/tables/{upload}")
    return found


def test_a_file_is_read_with_the_fits_roles_and_answered_as_a_table(api, listed_fit):
    fit_id, result = listed_fit
    path = f"/v1/fits/{fit_id}/predict"
    file = LISTED + b"3,green,F,1\n"
    response = api.post(path, content=file, headers=CSV)
    lines = lines_in(response)
    assert [line["label"] for line in lines] == TABLE["rows"]
    points = [[float(line["axis_1"])] for line in lines]
    assert np.allclose(points, result["rows"]["coordinates"], atol=1e-6)
    assert "unknown_labels" in response.headers["Note-Codes"]
    assert api.post(path, content=file).json()["unknown_labels"] == ["green"]
    assert "'green'" in problem_in(api.post(f"{path}?strict=true", content=file), 422)["detail"]

    job = api.post(path, content=file, headers=LATER)
    assert job.json()["fit"] == fit_id
    assert lines_in(api.get(job.headers["Location"], headers=WAIT | CSV)) == lines
    api.delete(job.headers["Location"])

    faulty = problem_in(api.post(f"{path}?layout=tall", content=file), 422)
    assert faulty["errors"][0]["parameter"] == "layout"
    problem_in(api.post(f"{path}?row=eye", json=FIRST_ROW), 422)
    problem_in(api.post(path, content=json.dumps(FIRST_ROW)), 415)


def test_a_large_file_goes_to_a_worker_and_comes_back_as_a_table(api, listed_fit):
    fit_id, result = listed_fit
    first = dict(zip(TABLE["columns"], TABLE["counts"][0], strict=True))
    file = pd.DataFrame(first, index=[f"new {k}" for k in range(2_500)]).to_csv().encode()
    lines = lines_in(api.post(f"/v1/fits/{fit_id}/predict", content=file, headers=CSV))
    assert (len(lines), lines[-1]["label"]) == (2_500, "new 2499")
    assert float(lines[-1]["axis_1"]) == pytest.approx(result["rows"]["coordinates"][0][0])


def test_the_client_and_the_command_score_by_name(api, listed_fit, tmp_path):
    fit_id, result = listed_fit
    api.put("/v1/names/scored", json={"fit": fit_id}).raise_for_status()
    expected = result["rows"]["coordinates"]
    wide = pd.DataFrame(TABLE["counts"], TABLE["rows"], TABLE["columns"])
    with Client(str(api.base_url)) as client:
        for rows in (LISTED, pd.read_csv(io.BytesIO(LISTED)), wide, tables.table("mental_health")):
            found = client.predict("@scored", rows, strict=True)
            assert (found.fit, found.rows.labels) == (fit_id, TABLE["rows"])
            assert np.allclose(found.rows.coordinates, expected, atol=1e-6)
    (tmp_path / "new.csv").write_bytes(LISTED)
    printed = run_here(
        "predict", "@scored", tmp_path / "new.csv", "--server", api.base_url, "--json"
    )
    assert np.allclose(json.loads(printed.stdout)["rows"]["coordinates"], expected, atol=1e-6)
    assert api.get("/v1/fits/@scored/contributions").headers["Fit-Id"] == fit_id
    assert api.post(f"/v1/fits/{fit_id}/align", json={"to": "@scored"}).is_success
    api.delete("/v1/names/scored")


def test_fixtures_are_forecast_from_a_file(api):
    contests = [["a", "b"]] * 3 + [["b", "a"]]
    fit_id, _ = fitted(api, {"table": {"contests": contests}, "model": {"family": "bradley_terry"}})
    path = f"/v1/fits/{fit_id}/predict"
    for prefer in ({}, {"Prefer": "respond-async, wait=50"}):
        (line,) = lines_in(api.post(path, content=b"home,away\nb,a\n", headers=CSV | prefer))
        assert (line["first"], float(line["win"])) == ("b", pytest.approx(1 / 4))


def test_a_repeated_async_prediction_gets_its_first_job_though_the_name_has_moved(api, listed_fit):
    first, second = listed_fit[0], fitted(api, QUICK_FIT)[0]
    path = "/v1/fits/@moving/predict"
    keyed = LATER | {"Idempotency-Key": "nightly scores"}
    jobs = []
    for fit_id in (first, second):
        api.put("/v1/names/moving", json={"fit": fit_id}).raise_for_status()
        jobs.append(api.post(path, json=FIRST_ROW, headers=keyed))
    assert len({job.json()["id"] for job in jobs}) == 1
    assert {(job.json()["fit"], job.headers["Fit-Id"]) for job in jobs} == {(first, first)}
    other = api.post(path, json=FIRST_ROW | {"strict": True}, headers=keyed)
    assert other.json()["code"] == "idempotency_conflict"
    api.delete(jobs[0].headers["Location"])
    api.delete("/v1/names/moving")


def test_a_fit_is_served_without_its_table_and_to_its_own_key_until_it_is_deleted(service, api):
    counts = np.array(TABLE["counts"]) * 7  # A table that no other fit shares.
    fit_id, result = fitted(api, QUICK_FIT | {"table": TABLE | {"counts": counts.tolist()}})
    path = f"/v1/fits/{fit_id}/predict"
    table = f"egm:data:{service.store.hget(f'egm:job:{fit_id}', 'holds').decode()}"
    service.store.rename(table, "hidden")
    try:
        answers = [api.post(path, json=FIRST_ROW).raise_for_status().json() for _ in range(2)]
    finally:
        service.store.rename("hidden", table)
    assert answers[0] == answers[1]
    assert answers[0]["rows"]["coordinates"][0] == pytest.approx(result["rows"]["coordinates"][0])

    ready = ReadyFits(connection := Connection(service.settings["EGM_REDIS_URL"]), 10**6)
    ready.made("default", fit_id, lambda _: None)
    assert (ready.kept("default", fit_id).id, ready.kept("another", fit_id)) == (fit_id, None)
    with pytest.raises(NotFoundError):
        ready.made("another", fit_id, lambda _: None)
    connection.close()
    api.delete(f"/v1/fits/{fit_id}")
    problem_in(api.post(path, json=FIRST_ROW), 404)
    problem_in(api.post(path, content=LISTED), 404)


def test_a_batchs_member_is_served_until_its_batch_is_deleted(api):
    batch = api.batch(QUICK_FIT)
    (member,) = api.members(batch["id"])
    path = f"/v1/fits/{member['id']}/predict"
    assert [api.post(path, json=FIRST_ROW).json()["fit"] for _ in range(2)] == [member["id"]] * 2
    api.delete(f"/v1/batches/{batch['id']}")
    problem_in(api.post(path, json=FIRST_ROW), 404)


def test_a_shelf_keeps_what_was_used_last_within_its_bytes():
    shelf = Shelf(100)
    for key in "abc":
        shelf.put(key, key, 30)
    shelf.get("a")
    shelf.put("d", "d", 40)
    assert ([shelf.get(key) for key in "abcd"], shelf.bytes) == (["a", None, "c", "d"], 100)


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_every_fit_that_an_earlier_release_stored_gives_its_own_rows_points(folder, tmp_path):
    shutil.copytree(tables.ROOT / "tests" / "data" / folder / "data", tmp_path, dirs_exist_ok=True)
    n_checked = 0
    with private_redis(tmp_path) as server:
        ready = ReadyFits(connection := Connection(server.url), 10**8)
        for key in connection.client.scan_iter("egm:job:*"):
            tenant, status, fit = connection.client.hmget(key, "tenant", "status", "fit")
            if status != b"succeeded" or fit:
                continue
            names = tenant.decode(), key.decode().rpartition(":")[2]
            scorer = ready.made(*names, lambda _: None).scorer
            restored: Restored = JobStore(connection).restored(*names)
            result: Result = restored.result
            if result.model.family == "egm" and result.convergence.status == "converged":
                placed = predict(scorer, rows=restored.given_table).rows
                assert np.allclose(placed.coordinates, result.rows.coordinates, atol=1e-4)
                n_checked += 1
        connection.close()
    assert n_checked


@pytest.mark.parametrize(
    ("table", "model"),
    [
        ({"counts": [[0] * 600, [100] * 600]}, {"family": "rasch"}),
        ({"records": [[0] * 600, [100] * 600]}, {"family": "rasch"}),
        ({"layers": {str(k): {"cells": [[k + 1, k + 1, 1], [0, 0, 1]]} for k in range(60)}}, {}),
        ({"periods": {str(k): {"cells": [[k, k, 1]]} for k in range(300)}}, {}),
    ],
)
def test_a_small_body_that_makes_a_large_task_does_not_count_as_light(table, model):
    request = FitSubmission(table=table, model=model)
    built: Table = request.table.build(None)
    assert costs.of_building(request.table) + costs.of_checking(built, request.model) > 16_000
