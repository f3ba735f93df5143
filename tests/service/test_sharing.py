"""Several keys on one service. Its Redis gives the documented rights and takes no long value."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from egm_worker.server import RIGHTS
from tests.harness import QUICK_FIT, WAIT, Cluster, eventually, problem_in, run_here, slow_fit

NAMES = ("ann", "bo", "small", "hasty", "ops")
CAP = 40_000_000
QUOTAS = {"small": {"stored_bytes": 1_500_000, "queued_members": 30}, "hasty": {"fit_seconds": 0.2}}
INDEPENDENCE = {"model": {"dimensions": 0}}


def key_of(name):
    return f"{name}-0123456789abcdef"


@pytest.fixture(scope="module")
def teams():
    with Cluster() as cluster:
        cluster.start_redis("--proto-max-bulk-len", "1mb")
        cluster.store.execute_command("ACL", "SETUSER", "egm", "on", ">p;q", *RIGHTS.split())
        cluster.settings["EGM_REDIS_URL"] += "?username=egm&password=p;q"
        url = cluster.start_api(
            EGM_API_KEYS=",".join(f"{name}:{key_of(name)}" for name in NAMES),
            EGM_OPERATORS="ops",
            EGM_MAX_QUEUED_JOBS="3",
            EGM_MAX_STORE_BYTES=str(CAP),
            EGM_QUOTAS=json.dumps(QUOTAS),
        ).base_url
        node = cluster.start_node(CELERY_BROKER_URL=f"redis+socket://{cluster.folder}/none")
        clients = {name: cluster.client(url, key_of(name)) for name in NAMES}
        yield SimpleNamespace(cluster=cluster, node=node, url=str(url), **clients)


@pytest.fixture(autouse=True)
def _deleting_everything_gives_back_every_byte(teams):
    yield
    for name in NAMES:
        for kind in ("fits", "batches", "tables"):
            getattr(teams, name).delete(f"/v1/{kind}?all=true").raise_for_status()
    figures = "stored_bytes", "reserved_bytes", "queued_members", "queued_jobs", "running_fits"
    assert {own[name] for own in teams.ops.get("/v1/usage").json()["keys"] for name in figures} == {
        0
    }
    kinds = {key.split(b":")[1].decode() for key in teams.cluster.store.keys("*")}
    assert not kinds & {"job", "batch", "table", "data", "long", "journal", "staged"}
    denied = {entry["object"] for entry in teams.cluster.store.acl_log()}
    assert denied <= {"client"}  # redis-py offers its name, and Redis 6.2 turns that down.


def upload(api, labels):
    counts = np.random.default_rng(0).integers(1, 9, size=(len(labels), 2))
    lines = (f"{label},{a},{b}\n" for label, (a, b) in zip(labels, counts, strict=True))
    return {"id": api.post("/v1/tables", content=",x,y\n" + "".join(lines)).json()["id"]}


def long_labels(count):
    return [f"r{k}".ljust(1_000, "x") for k in range(count)]


def test_a_key_with_a_full_queue_refuses_only_itself_and_an_operator_can_stop_it(teams):
    ann, bo, ops = teams.ann, teams.bo, teams.ops
    ended = ann.ended(ann.submit(QUICK_FIT))["id"]
    running = ann.under_way(ann.submit(slow_fit()))
    waiting, batch = [ann.submit(slow_fit()) for _ in range(3)], ann.batch(slow_fit())
    assert problem_in(ann.post("/v1/fits", json=QUICK_FIT), 429)["code"] == "queue_full"
    own = bo.submit(QUICK_FIT)

    usage = {one["key"]: one for one in ops.get("/v1/usage").json()["keys"]}
    assert [usage["ann"][name] for name in ("queued_jobs", "running_fits")] == [3, 1]
    assert usage["small"]["quota"]["stored_bytes"] == QUOTAS["small"]["stored_bytes"]
    assert [one["key"] for one in bo.get("/v1/usage").json()["keys"]] == ["bo"]
    assert ops.metrics()["egm_key_jobs_waiting", "ann"] == 3
    assert (ops.metrics()["egm_jobs_running",], bo.metrics()["egm_key_jobs_waiting", "bo"]) == (
        1,
        1,
    )
    assert not {"ann", "egm_jobs_running"} & {word for key in bo.metrics() for word in key}
    assert teams.cluster.api.events("request", key="ann", job=running)
    assert teams.node.events("job_ended", key="ann", job=ended)

    for refused in (bo.get("/v1/fits?key=ann"), bo.post("/v1/keys/ann/cancel")):
        assert problem_in(refused, 403)["code"] == "forbidden"
    assert [job["id"] for job in ops.get("/v1/fits?key=ann&status=running").json()["items"]] == [
        running
    ]
    assert ops.get(f"/v1/fits/{ended}").status_code == 404
    assert ops.post(f"/v1/fits/{ended}/cancel").json()["result"] is None
    as_ops = {"EGM_URL": teams.url, "EGM_API_KEY": key_of("ops")}
    assert "\nann " in run_here("usage", **as_ops).stdout
    printed = run_here("cancel", waiting[0], batch["id"], "--key", "ann", **as_ops).stdout
    assert printed == f"{waiting[0]}  canceled\n{batch['id']}  canceled\nCanceled 3.\n"
    assert bo.ended(own)["status"] == "succeeded"


def test_a_batch_is_admitted_by_its_results_and_leaves_room_for_another_key(teams):
    ann, member = teams.ann, {"table": upload(teams.ann, range(5_000))} | INDEPENDENCE
    never = problem_in(ann.post("/v1/batches", json={"fits": [member] * 600}), 422)
    assert never["code"] == "over_limit"
    blocker = ann.under_way(ann.submit(slow_fit()))
    while (answer := ann.post("/v1/batches", json={"fits": [member] * 10})).is_success:
        pass
    assert problem_in(answer, 429)["code"] == "quota_exceeded"
    assert 0.55 * CAP < ann.usage()["reserved_bytes"] < 0.75 * CAP
    own = teams.bo.batch(*[QUICK_FIT] * 5)
    ann.post(f"/v1/fits/{blocker}/cancel")
    assert {one["status"] for one in teams.bo.members(own["id"])} == {"succeeded"}


def test_results_far_past_their_estimate_fail_with_the_reason_and_keep_to_the_quota(teams):
    small = teams.small
    request = {"table": upload(small, [*range(100), *long_labels(300)])} | INDEPENDENCE
    members = small.members(small.batch(*[request] * 8)["id"])
    unstored = [job for job in members if job["error"]]
    assert 5 <= len(unstored) < 8
    while not (lone := small.ended(small.submit(request)))["error"]:
        pass
    for job in (*unstored, lone):
        assert (job["error"]["code"], "quota" in job["error"]["detail"]) == ("store_full", True)
    assert small.usage()["stored_bytes"] <= QUOTAS["small"]["stored_bytes"]


def test_a_bootstraps_replicates_count_as_its_keys_members(teams):
    request = QUICK_FIT | {"options": {"standard_errors": "bootstrap", "replicates": 31}}
    assert problem_in(teams.small.post("/v1/fits", json=request), 422)["code"] == "over_limit"
    request["options"]["replicates"] = 20
    blocker = teams.ann.under_way(teams.ann.submit(slow_fit()))
    job_id = teams.small.submit(request)
    assert problem_in(teams.small.post("/v1/fits", json=request), 429)["code"] == "queue_full"
    teams.ann.post(f"/v1/fits/{blocker}/cancel")
    assert teams.small.ended(job_id)["replicates"] == {"done": 20, "planned": 20}


def test_tables_requests_and_results_longer_than_redis_takes_come_back_whole(teams):
    ann, labels = teams.ann, long_labels(1_200)
    table = upload(ann, labels)
    assert ann.get(f"/v1/tables/{table['id']}").json()["rows"] == labels[:1_000]
    resampled = {"options": {"standard_errors": "bootstrap", "replicates": 20}}
    job = ann.ended(ann.submit({"table": table} | INDEPENDENCE | resampled))
    assert job["result"]["rows"]["labels"] == labels
    inline = {"table": {"counts": [[1, 2], [4, 3]] * 600, "rows": labels}} | INDEPENDENCE
    batch = ann.batch(inline, QUICK_FIT, inline | {"start_from": job["id"]})
    first, _, last = ann.members(batch["id"])
    assert first["result"]["rows"]["labels"] == last["result"]["rows"]["labels"] == labels
    assert ann.job(last["id"]) == last
    cells = ann.get(f"/v1/fits/{last['id']}/cells?cursor=2399").json()
    assert [(cell["row"], cell["observed"]) for cell in cells["items"]] == [(labels[-1], 3)]


def test_an_operators_cap_stops_a_fit_or_a_member_with_its_best_point(teams):
    hasty = teams.hasty
    (member,) = hasty.members(hasty.batch(slow_fit(time_limit=100), **WAIT)["id"])
    for result in (hasty.fit(slow_fit()), member["result"]):
        assert (result["convergence"]["status"], result["options"]["time_limit"]) == (
            "time_limit",
            0.2,
        )


def test_only_its_own_key_reaches_a_prediction_also_in_bulk(teams):
    job_id = teams.ann.ended(teams.ann.submit(QUICK_FIT))["id"]
    path = teams.ann.post(
        f"/v1/fits/{job_id}/predict",
        json={"cells": [["A", "well"]]},
        headers={"Prefer": "respond-async"},
    ).headers["Location"]
    assert (teams.bo.get(path).status_code, teams.bo.delete(path).status_code) == (404, 204)
    eventually(lambda: teams.ann.get(path).json()["result"])
    removed = [own.delete("/v1/predictions?all=true").json() for own in (teams.bo, teams.ann)]
    assert removed == [{"deleted": 0}, {"deleted": 1}]
