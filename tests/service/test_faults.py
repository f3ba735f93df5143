"""An accepted job is never lost, and has at most one committed result."""

import os
import signal
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from kombu.asynchronous import Hub

from egm_core import fit
from egm_worker.pool import Pool
from egm_worker.store import FORMAT_VERSION
from egm_worker.store.connection import QUEUES
from tests import tables
from tests.harness import (
    EGM,
    QUICK_DEVIANCE,
    QUICK_FIT,
    SHORT_LEASE,
    children,
    eventually,
    problem_in,
    run_here,
    slow_fit,
)


def kill_pool(node):
    for pid in children(node.popen.pid):
        os.kill(pid, signal.SIGKILL)


def test_work_waits_for_a_worker_and_survives_the_loss_of_its_message_and_of_the_api(cluster):
    api = cluster.start_api()
    assert (api.get("/readyz").status_code, api.get("/healthz").status_code) == (503, 200)
    assert run_here("worker", "--check", **cluster.settings).exit_code == 1
    job_id, canceled, batch = api.submit(QUICK_FIT), api.submit(QUICK_FIT), api.batch(QUICK_FIT)
    api.post(f"/v1/fits/{canceled}/cancel")
    assert cluster.store.delete(*(f"egm:{name}" for name in QUEUES.values()))
    cluster.api.kill()
    cluster.start_node()
    api = cluster.start_api()
    assert api.ended(job_id)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    assert (api.job(canceled)["attempts"], api.members(batch["id"])[0]["status"]) == (
        0,
        "succeeded",
    )
    assert run_here("worker", "--check", **cluster.settings).exit_code == 0


def test_a_takeover_goes_on_from_the_saved_search_to_the_same_digits(cluster):
    api, first = cluster.start_api(), cluster.start_node(**SHORT_LEASE)
    request = slow_fit(starts=400, penalty=1)
    job_id, reports = api.submit(request), []

    def is_saved():
        reports.append(api.job(job_id)["progress"])
        return cluster.store.exists(f"egm:journal:{job_id}")

    eventually(is_saved)
    saved = reports[-2]["iterations"]  # The last report may be from after the save.
    first.kill()
    cluster.start_node()
    eventually(lambda: api.job(job_id)["attempts"] == 2)
    assert eventually(lambda: api.job(job_id)["progress"])["iterations"] > 0.8 * saved
    undisturbed = fit(tables.table("friend"), **request["model"], **request["options"])
    assert api.ended(job_id)["result"]["rows"] == undisturbed.rows.model_dump()


def test_a_worker_frozen_past_its_lease_cannot_commit_when_it_thaws(cluster):
    api, frozen = cluster.start_api(), cluster.start_node(**SHORT_LEASE)
    job_id = api.under_way(api.submit(slow_fit(time_limit=4)))
    frozen.signal_group(signal.SIGSTOP)
    other = cluster.start_node()
    job = api.ended(job_id)
    frozen.signal_group(signal.SIGCONT)
    eventually(lambda: frozen.events("job_stopped") or frozen.events("job_ended", committed=False))
    assert (job["attempts"], api.job(job_id)) == (2, job)
    other.kill()
    assert api.fit(QUICK_FIT)["df"] == 8


def test_a_fit_longer_than_its_lease_runs_once_and_a_stopping_worker_finishes_it(cluster):
    api, worker = cluster.start_api(), cluster.start_worker(EGM_LEASE_SECONDS="4")
    job_id = api.under_way(api.submit(slow_fit(time_limit=6)))
    pools = [pid for node in children(worker.popen.pid) for pid in children(node)]
    for pid in pools:  # As systemd does by default.
        os.kill(pid, signal.SIGTERM)
    assert worker.stop() == 0
    job = api.job(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)


def test_a_fit_or_a_member_that_keeps_killing_its_process_fails_alone(cluster):
    api, node = cluster.start_api(), cluster.start_node()
    for submit in (
        lambda: api.submit(slow_fit()),
        lambda: api.batch(QUICK_FIT, slow_fit(), QUICK_FIT)["fits"][1],
    ):
        job_id = submit()
        for attempt in (1, 2, 3):
            eventually(lambda n=attempt, own=job_id: api.job(own)["attempts"] == n)
            kill_pool(node)
        assert api.ended(job_id)["error"]["code"] == "fit_crashed"
    members = api.members(job_id.partition("-")[0])
    assert [member["status"] for member in members] == ["succeeded", "failed", "succeeded"]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce the limit")
def test_a_fit_that_exhausts_its_memory_fails_and_the_worker_goes_on(cluster):
    api, node = (
        cluster.start_api(),
        cluster.start_node(EGM_FIT_MEMORY_BYTES="700000000", OPENBLAS_NUM_THREADS="1"),
    )
    cells = np.random.default_rng(0).integers(15_000, size=(60_000, 3)).tolist()
    job = api.ended(
        api.submit({"table": {"cells": cells, "absent": "missing"}, "model": {"dimensions": 50}})
    )
    assert (job["error"]["code"], job["attempts"]) == ("out_of_memory", 1)
    assert (api.fit(QUICK_FIT)["df"], node.popen.poll()) == (8, None)


def test_jobs_and_the_worker_survive_restarts_of_redis(cluster):
    api, node = cluster.start_api(), cluster.start_node(**SHORT_LEASE)
    ids = []
    for _ in range(3):
        ids += [api.submit(slow_fit(time_limit=0.2)) for _ in range(3)]
        cluster.redis.kill()
        refused = api.get(f"/v1/fits/{ids[0]}")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        cluster.start_redis()
    assert {api.ended(job_id)["status"] for job_id in ids} == {"succeeded"}
    assert node.popen.poll() is None


def test_a_fit_outlasts_a_redis_that_is_away_frozen_or_full_and_each_shows(cluster):
    api, node = cluster.start_api(), cluster.start_node(EGM_LEASE_SECONDS="4")
    old, job_id = api.submit(QUICK_FIT), api.under_way(api.submit(slow_fit(time_limit=2)))
    cluster.redis.kill()
    time.sleep(5)  # Longer than the fit and its lease.
    cluster.start_redis()
    job = api.ended(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)

    eventually(lambda: cluster.api.events("store_ready"))
    outages = len(cluster.api.events("store_unavailable"))
    cluster.redis.signal_group(signal.SIGSTOP)
    assert problem_in(api.get("/readyz"), 503)["code"] == "store_unavailable"
    assert api.metrics()["egm_redis_up",] == 0
    eventually(lambda: len(cluster.api.events("store_unavailable")) > outages)
    cluster.redis.signal_group(signal.SIGCONT)
    eventually(lambda: api.get("/readyz").is_success and api.get("/v1/fits").is_success)

    job_id = api.under_way(api.submit(slow_fit(time_limit=2)))
    cluster.store.config_set("maxmemory", 1)
    for refused in (api.post("/v1/fits", json=QUICK_FIT), api.get("/readyz")):
        assert problem_in(refused, 503)["code"] == "store_full"
        assert "Retry-After" in refused.headers
    assert api.metrics()["egm_store_full",] == 1
    eventually(lambda: cluster.api.events("store_full"))
    assert api.delete(f"/v1/fits/{old}").status_code == 204
    job = api.ended(job_id)
    assert (job["error"], job["attempts"], node.popen.poll()) == (None, 1, None)
    cluster.store.config_set("maxmemory", 0)
    assert api.fit(QUICK_FIT)["df"] == 8


def test_a_process_that_ends_while_redis_is_away_does_not_end_its_worker():
    """Celery watches a process, sees it end, and watches again on reconnecting."""
    sentinel, other_end = os.pipe()
    process, hub = SimpleNamespace(_popen=SimpleNamespace(sentinel=sentinel)), Hub()
    pool = object.__new__(Pool.Pool)
    pool._track_child_process(process, hub)
    assert len(hub.readers) == 1
    pool._untrack_child_process(process, hub)
    pool._track_child_process(process, hub)
    assert not hub.readers
    hub.close()
    os.close(sentinel)
    os.close(other_end)


def test_a_graceful_stop_hands_its_job_back_at_once_and_costs_no_attempt(cluster):
    api = cluster.start_api()
    worker = cluster.start(*EGM, "worker", "--workers", 1, "--drain-seconds", 0.2)
    cluster.callback(worker.stop)
    job_id = api.under_way(api.submit(slow_fit()))
    assert worker.stop() == 0
    job = api.job(job_id)
    assert (job["status"], job["attempts"], api.usage()["running_fits"]) == ("queued", 0, 0)


def test_a_record_from_a_newer_release_is_refused_and_kept(cluster):
    api = cluster.start_api()
    key = f"egm:job:{(job_id := api.submit(QUICK_FIT))}"
    assert int(cluster.store.hget(key, "format")) == FORMAT_VERSION
    cluster.store.hset(key, "format", FORMAT_VERSION + 1)
    cluster.start_node()
    assert api.fit(QUICK_FIT)["df"] == 8
    assert api.job(job_id)["code"] == "newer_format"
    assert cluster.store.hget(key, "status") == b"queued"
