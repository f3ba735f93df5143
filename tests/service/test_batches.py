"""Batches, comparisons and replicates on the pool."""

import gzip
import io
import json

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from egm_core import fit
from tests import tables
from tests.harness import QUICK_DEVIANCE, QUICK_FIT, WAIT, eventually, problem_in, slow_fit

ONE_START = QUICK_FIT | {"options": {"starts": 1}}


def scaled(factor):
    return ONE_START | {"table": {"counts": (tables.counts("mental_health") * factor).tolist()}}


def counts_of(api, batch_id):
    return api.get(f"/v1/batches/{batch_id}").json()["counts"]


def test_results_come_in_order_and_a_bad_member_fails_alone(service, api):
    requests = [scaled(k + 1) for k in range(300)]
    bad = {
        3: {"table": {"counts": [[1, -2]]}},
        100: {"tabel": 1},
        200: None,
        299: {"table": {"id": "gone"}},
    }
    batch = api.batch(*(bad.get(k, request) for k, request in enumerate(requests)))
    members = api.members(batch["id"])
    assert [member["id"] for member in members] == batch["fits"]
    for k, member in enumerate(members):
        assert k in bad or member["result"]["deviance"] == pytest.approx((k + 1) * QUICK_DEVIANCE)
    assert members[3]["error"]["errors"][0]["pointer"] == "/table/counts/0/1"
    assert counts_of(api, batch["id"]) == {
        "queued": 0,
        "running": 0,
        "succeeded": 296,
        "failed": 4,
        "canceled": 0,
    }
    assert api.job(batch["fits"][7]) == members[7]
    assert api.get(f"/v1/fits/{batch['fits'][7]}/cells").json()["total"] == 24
    messages = int(service.store.hget(f"egm:batch:{batch['id']}", "cut"))
    assert messages < len(requests)  # How many share one depends on the machine's speed.
    assert problem_in(api.get(f"/v1/fits/{batch['id']}-300"), 404)


def test_members_share_an_upload_and_an_earlier_fit_that_are_then_deleted(service, api):
    table, earlier = (
        api.upload("occupational_status"),
        api.submit({"table": tables.as_json("occupational_status")}),
    )
    api.ended(earlier)
    request, key = (
        {"table": table, "start_from": earlier, "options": {"starts": 1}},
        {"Idempotency-Key": earlier},
    )
    batch = api.batch(request, request, **key)
    api.delete(f"/v1/tables/{table['id']}"), api.delete(f"/v1/fits/{earlier}")
    assert [member["result"]["deviance"] for member in api.members(batch["id"])] == pytest.approx(
        [49.890175] * 2
    )
    assert (
        api.batch(request, request, **key)["id"]
        == batch["id"]
        == api.get("/v1/batches").json()["items"][0]["id"]
    )
    assert problem_in(api.delete(f"/v1/fits/{batch['fits'][0]}"), 409)["code"] == "batch_member"
    assert api.delete(f"/v1/batches/{batch['id']}").status_code == 204
    assert service.store.keys(f"*{batch['id']}*") == []


def test_a_member_has_the_very_digits_of_the_same_fit_alone(api):
    requests = [scaled(k + 1) | {"model": {"dimensions": 1}} for k in range(12)]
    members = api.members(api.batch(*requests)["id"])
    for request, member in zip(requests, members, strict=True):
        alone = fit(request["table"]["counts"], dimensions=1, **request.get("options", {}))
        assert member["result"]["deviance"] == alone.deviance
        assert member["result"]["rows"]["coordinates"] == alone.rows.coordinates


def test_a_slow_member_holds_up_no_other_and_can_be_canceled_alone(api):
    batch = api.batch(*[ONE_START] * 60, slow_fit(), *[ONE_START] * 60)
    eventually(lambda: counts_of(api, batch["id"])["succeeded"] == 120)
    assert (
        api.post(f"/v1/fits/{api.under_way(batch['fits'][60])}/cancel").json()["status"]
        == "canceled"
    )
    ended = api.get(f"/v1/batches/{batch['id']}", headers=WAIT).json()
    assert (ended["status"], ended["counts"]["canceled"]) == ("succeeded", 1)


def test_neither_long_fits_nor_a_large_batch_starve_a_quick_fit(api):
    long_fits = [api.under_way(api.submit(slow_fit())) for _ in range(2)]
    large = api.batch(*[QUICK_FIT] * 20_000)  # Large enough to be parsed in a process of its own.
    assert api.fit(QUICK_FIT)["df"] == 8
    assert [api.post(f"/v1/fits/{job_id}/cancel").json()["status"] for job_id in long_fits] == [
        "canceled"
    ] * 2
    assert api.members(api.batch(ONE_START)["id"])[0]["status"] == "succeeded"
    canceled = api.post(f"/v1/batches/{large['id']}/cancel").json()
    assert canceled["status"] == "canceled"
    assert canceled["counts"]["canceled"] + canceled["counts"]["succeeded"] == 20_000
    assert api.job(large["fits"][-1])["status"] == "canceled"
    api.delete(f"/v1/batches/{large['id']}")


def test_a_batch_has_from_one_to_100_000_members(api):
    for fits in ([], [{}] * 100_001):
        assert (
            problem_in(api.post("/v1/batches", json={"fits": fits}), 422)["errors"][0]["pointer"]
            == "/fits"
        )


def test_replicates_on_the_pool_give_the_librarys_digits(service, api):
    options = {"standard_errors": "bootstrap", "replicates": 40}
    job = api.ended(api.submit(QUICK_FIT | {"options": options}))
    local = fit(tables.table("mental_health"), dimensions=1, **options).standard_errors
    assert job["result"]["standard_errors"] == local.model_dump(mode="json")
    assert (job["replicates"], job["attempts"]) == ({"done": 40, "planned": 40}, 1)


def test_canceling_a_bootstrap_stops_its_replicates(service, api):
    job_id = api.submit(
        QUICK_FIT | {"options": {"standard_errors": "bootstrap", "replicates": 100_000}}
    )
    eventually(lambda: (api.job(job_id)["replicates"] or {}).get("done"))
    assert api.post(f"/v1/fits/{job_id}/cancel").json()["status"] == "canceled"
    assert api.get("/v1/usage").json()["keys"][0]["queued_members"] == 0


def test_a_comparison_is_a_batch_with_a_summary(api):
    response = api.post("/v1/comparisons", json={"table": tables.as_json("caith")}, headers=WAIT)
    comparison = response.json()
    summary = comparison["summary"]
    best = summary["models"][summary["recommended"]]
    assert (response.status_code, best["model"]["dimensions"]) == (200, 2)
    assert api.job(comparison["fits"][best["fit"]])["result"]["deviance"] == best["deviance"]
    assert b"2 dimensions" in api.get(f"{response.headers['Location']}/summary.svg").content
    assert api.get(f"/v1/batches/{comparison['id']}").json()["counts"] == comparison["counts"]


def test_a_large_upload_is_stored_once_and_its_result_downloads_as_arrays(service, api):
    counts = sparse.coo_array(
        tables.simulate("inner_product", 0, (900, 400), mean=0.4)[0].astype(int)
    )
    scipy.io.mmwrite(file := io.BytesIO(), counts)
    table = {"id": api.post("/v1/tables", content=gzip.compress(file.getvalue())).json()["id"]}
    blobs = len(service.store.keys("egm:data:*"))
    ids = [
        api.submit({"table": table, "options": {"starts": 1, "penalty": penalty}})
        for penalty in (1, 2)
    ]
    assert len(service.store.keys("egm:data:*")) == blobs
    result = [api.ended(job_id)["result"] for job_id in ids][-1]
    with np.load(io.BytesIO(api.get(f"/v1/fits/{ids[-1]}/result.npz").content)) as arrays:
        assert arrays["rows.coordinates"].tolist() == result["rows"]["coordinates"]
        assert json.loads(arrays["summary"].item())["deviance"] == result["deviance"]


def test_a_fit_is_used_through_the_api(api):
    given, job_id = QUICK_FIT["table"], api.submit(QUICK_FIT)
    path, result = f"/v1/fits/{job_id}", api.ended(job_id)["result"]
    page = api.get(f"{path}/cells", params={"sort": "pearson", "limit": 20}).json()
    assert (
        len(api.get(f"{path}/cells", params={"cursor": page["next_cursor"]}).json()["items"]) == 4
    )
    rows = {"counts": given["counts"][:1], "columns": given["columns"]}
    placed = api.post(f"{path}/predict", json={"rows": rows}).json()["rows"]
    assert placed["coordinates"][0] == pytest.approx(result["rows"]["coordinates"][0])
    assert api.post(f"{path}/align", json={"to": job_id}).json()["disparity"] == pytest.approx(0)
    assert sum(api.get(f"{path}/contributions").json()["rows"]["deviance"]) == pytest.approx(1)
    assert api.get(f"{path}/map.png").content.startswith(b"\x89PNG")
    bad = api.post(f"{path}/predict", json={"rows": {"counts": [[-1]]}})
    assert problem_in(bad, 422)["errors"][0]["pointer"] == "/rows/counts/0/0"
    api.post(f"/v1/fits/{(canceled := api.submit(slow_fit()))}/cancel")
    assert problem_in(api.get(f"/v1/fits/{canceled}/map.svg"), 409)["code"] == "no_result"
