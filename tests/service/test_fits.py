"""A job's life, through HTTP, Redis and a Celery worker."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from egm_core import fit
from tests import tables
from tests.harness import QUICK_DEVIANCE, QUICK_FIT, WAIT, slow_fit


def test_a_waiting_client_gets_the_published_answer(api):
    response = api.post("/v1/fits", json=QUICK_FIT, headers=WAIT)
    job = response.json()
    assert (response.status_code, job["status"], job["attempts"]) == (200, "succeeded", 1)
    assert (job["result"]["deviance"], job["result"]["df"]) == (pytest.approx(QUICK_DEVIANCE), 8)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert api.get(response.headers["Location"]).json() == job


def test_the_service_and_the_library_give_the_same_digits(api):
    served = api.fit({"table": tables.as_json("caith")})
    local = fit(tables.table("caith")).model_dump(mode="json")
    assert served | {"convergence": None} == local | {"convergence": None}


def test_cells_give_the_same_fit_as_a_matrix(api):
    given = QUICK_FIT["table"]
    cells = [
        [row, column, count / 2]
        for row, counts in zip(given["rows"], given["counts"], strict=True)
        for column, count in zip(given["columns"], counts, strict=True)
    ]
    result = api.fit(QUICK_FIT | {"table": {"cells": cells * 2}})
    assert result["rows"] == api.fit(QUICK_FIT)["rows"]


def test_a_wait_that_runs_out_gives_202_and_a_cancel_frees_the_worker(api):
    responses = [
        api.post("/v1/fits", json=slow_fit(), headers={"Prefer": "wait=0.1"}) for _ in "ab"
    ]
    assert [response.status_code for response in responses] == [202, 202]
    for response in responses:
        job_id = api.under_way(response.json()["id"])
        first, again = (api.post(f"/v1/fits/{job_id}/cancel").json() for _ in range(2))
        assert (first["status"], first["result"]) == ("canceled", None)
        assert again == first
    assert api.fit(slow_fit(max_iterations=1, starts=30))["df"]  # Both processes were busy.


def test_canceling_an_ended_job_leaves_it_alone(api):
    job = api.ended(api.submit(QUICK_FIT))
    assert api.post(f"/v1/fits/{job['id']}/cancel").json() == job


def test_a_time_limit_succeeds_with_the_best_point_so_far(api):
    assert api.fit(slow_fit(time_limit=0.2))["convergence"]["status"] == "time_limit"


def test_deleting_removes_every_trace_and_may_be_repeated(service, api):
    before = set(service.store.keys("egm:*:*"))
    request = slow_fit() | {"table": {"counts": (tables.counts("friend") + 1).tolist()}}
    job_id = api.under_way(api.submit(request, **{"Idempotency-Key": "deleted"}))
    assert [api.delete(f"/v1/fits/{job_id}").status_code for _ in range(2)] == [204, 204]
    assert api.get(f"/v1/fits/{job_id}").status_code == 404
    left = set(service.store.keys("egm:*:*")) - before
    assert not [
        key for key in left if key.split(b":")[1] in (b"job", b"data", b"idempotency", b"journal")
    ]


def test_jobs_are_listed_newest_first_without_results(api):
    ids = [api.submit(QUICK_FIT) for _ in range(5)]
    api.ended(ids[-1])
    first = api.get("/v1/fits", params={"limit": 3}).json()
    api.submit(QUICK_FIT)  # A newcomer does not shift the pages.
    second = api.get("/v1/fits", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert first["items"][0]["result"] is None
    assert api.get("/v1/fits", params={"limit": 1000}).json()["next_cursor"] is None


def test_an_idempotency_key_makes_one_job_even_in_a_race(api):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    with ThreadPoolExecutor(8) as pool:
        (job_id,) = set(pool.map(lambda _: api.submit(QUICK_FIT, **key), range(8)))
    job = api.ended(job_id)
    assert job["attempts"] == 1
    assert api.post("/v1/fits", json=QUICK_FIT, headers=key | WAIT).json() == job
    other = api.post("/v1/fits", json=QUICK_FIT | {"options": {"seed": 1}}, headers=key)
    assert (other.status_code, other.json()["code"]) == (422, "idempotency_conflict")


def jobs_in(events):
    assert events.headers["content-type"].startswith("text/event-stream")
    for line in events.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            job = json.loads(line.removeprefix("data: "))
            assert job["status"] == name
            yield job


def test_events_follow_a_fit_to_its_end(cluster):
    api = cluster.start_api()
    with api.stream("GET", f"/v1/fits/{api.submit(QUICK_FIT)}/events") as events:
        jobs = jobs_in(events)
        assert next(jobs)["status"] == "queued"
        cluster.start_node()
        assert [job["status"] for job in jobs][-1] == "succeeded"


def test_events_report_progress_until_a_cancel(api):
    path = f"/v1/fits/{api.submit(slow_fit())}"
    with api.stream("GET", f"{path}/events") as events:
        jobs = jobs_in(events)
        reports = list(islice((job for job in jobs if job["progress"]), 3))
        api.post(f"{path}/cancel")
        assert [job["status"] for job in jobs][-1] == "canceled"
    assert [job["status"] for job in reports] == ["running"] * 3
    iterations = [job["progress"]["iterations"] for job in reports]
    assert iterations == sorted(iterations)


def test_an_uploaded_table_is_fitted_and_outlives_its_upload(api):
    data = (tables.TABLES / "mental_health.csv").read_bytes()
    response = api.post("/v1/tables", params={"filename": "health.csv"}, content=data)
    table = response.json()
    assert (response.status_code, table["shape"], table["filename"]) == (201, [6, 4], "health.csv")
    assert api.get(response.headers["Location"]).json() == table
    assert api.get("/v1/tables").json()["items"][0] == table

    request, key = QUICK_FIT | {"table": {"id": table["id"]}}, {"Idempotency-Key": table["id"]}
    job_id = api.submit(request, **key)
    assert api.delete(response.headers["Location"]).status_code == 204
    assert api.ended(job_id)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    assert api.submit(request, **key) == job_id
    assert api.post("/v1/fits", json=request).json()["errors"][0]["pointer"] == "/table/id"


def test_the_service_describes_itself(api):
    assert len(api.get("/v1/models").json()["models"]) == 24
    assert api.get("/healthz").json() == {"status": "alive"}
    assert api.get("/readyz").json() == {"status": "ready", "workers": 1}
    assert "https://" not in api.get("/docs").text


def test_cell_covariates_go_with_a_list_or_an_upload_and_are_kept_for_prediction(api):
    table = tables.as_json("mental_health")
    cells = [
        [row, column, table["counts"][i][j], i * j]
        for j, column in enumerate(table["columns"])
        for i, row in enumerate(table["rows"])
    ]
    upload = api.post("/v1/tables", content=(tables.TABLES / "mental_health.csv").read_bytes())
    forms = (
        ({"cells": [cell[:3] for cell in cells]}, [cell[3:] for cell in cells]),
        ({"id": upload.json()["id"]}, [[i * j] for i in range(6) for j in range(4)]),
    )
    for form, values in forms:
        request = {
            "table": form | {"cell_covariates": {"names": ["uniform"], "values": values}},
            "model": {"dimensions": 0},
        }
        job = api.post("/v1/fits", json=request, headers={"Prefer": "wait=60"}).json()
        assert job["result"]["coefficients"]["values"] == [pytest.approx(0.0907, abs=1e-4)]
        asked = {"cells": [cell[:2] for cell in cells]}
        rates = api.post(f"/v1/fits/{job['id']}/predict", json=asked).json()["cells"]
        gaps = [(rate - cell[2]) * cell[3] for rate, cell in zip(rates, cells, strict=True)]
        assert sum(gaps) == pytest.approx(0, abs=1e-4)
        assert "covariates,uniform" in api.get(f"/v1/fits/{job['id']}/result.csv").text


def test_contests_rankings_and_two_modes_go_through_the_service(api):
    def fitted(table, **model):
        request = {"table": table, "model": model, "options": {"standard_errors": "bootstrap"}}
        request["options"]["replicates"] = 20
        return api.post("/v1/fits", json=request, headers={"Prefer": "wait=60"}).json()

    text = (tables.TABLES / "baseball_games.csv").read_text()
    games = [line.split(",") for line in text.splitlines()]
    contests = [[first, second, float(outcome)] for first, second, outcome in games[1:]]
    home = {"names": ["home"], "values": [[1]] * len(contests)}
    job = fitted({"contests": contests, "cell_covariates": home}, family="bradley_terry")
    assert job["result"]["coefficients"]["values"] == [pytest.approx(0.3023, abs=1e-4)]
    assert min(job["result"]["standard_errors"]["lower"]["details"]["ranks"]) == 1
    fixture = {"cells": [games[1][:2]], "cell_covariates": home | {"values": [[1]]}}
    chances = api.post(f"/v1/fits/{job['id']}/predict", json=fixture).json()
    assert sum(own for [own] in chances["details"].values()) == pytest.approx(1)
    for path in ("map.svg", "result.xlsx", "cells", "contributions"):
        assert api.get(f"/v1/fits/{job['id']}/{path}").status_code == 200
    job = fitted({"rankings": [["a", "b"], ["b", "a"]], "counts": [30, 10]}, family="bradley_terry")
    assert job["result"]["details"]["abilities"] == pytest.approx([0.5493, -0.5493], abs=1e-4)
    edges = [["a", "X", 30], ["a", "Y", 10], ["b", "X", 10], ["b", "Y", 30]]
    job = fitted({"edges": edges}, family="network", dimensions=0)
    assert (job["result"]["deviance"], job["result"]["df"]) == (pytest.approx(20.93, abs=0.01), 1)


def test_layers_are_fitted_paged_and_predicted(api):
    data = (tables.TABLES / "color_layers.csv").read_bytes()
    uploaded = api.post("/v1/tables", content=data).json()
    assert uploaded["reading"]["layer"] == "layer"
    request = {"table": {"id": uploaded["id"]}, "model": {"dimensions": 1}}
    job = api.post("/v1/fits", json=request, headers=WAIT).json()
    assert job["result"]["deviance"] == pytest.approx(236.479711)  # From logmult 0.7.4.
    cell = api.get(f"/v1/fits/{job['id']}/cells").json()["items"][0]
    where = [cell["row"], cell["column"], cell["layer"]]
    assert where == ["Blue", "Fair", "Caithness"]
    predicted = api.post(f"/v1/fits/{job['id']}/predict", json={"cells": [where]}).json()
    assert predicted["cells"] == [pytest.approx(cell["fitted"])]
    layers = {"a": {"counts": [[1, 2], [3, 4]]}, "b": {"counts": [[1, 2], [3, -4]]}}
    refusal = api.post("/v1/fits", json={"table": {"layers": layers}})
    assert refusal.status_code == 422
    assert "/table/layers/b/counts/1/1" in refusal.text
