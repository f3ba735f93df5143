"""An accepted job is never lost, and has at most one committed result."""

import os
import signal
import subprocess

import pytest

from egm_worker.store import FORMAT_VERSION
from egm_worker.store.connection import QUEUE
from tests.harness import QUICK_DEVIANCE, QUICK_FIT, egm, eventually, slow_fit


def children(process):
    listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True)
    pairs = [tuple(map(int, line.split())) for line in listed.stdout.splitlines()]
    return [pid for pid, parent in pairs if parent == process.popen.pid]


def test_a_job_waits_for_a_worker_and_survives_the_loss_of_its_message(cluster):
    api = cluster.start_api()
    assert (api.get("/readyz").status_code, api.get("/healthz").status_code) == (503, 200)
    assert egm("worker", "--check", **cluster.settings).returncode == 1
    job_id, canceled = api.submit(QUICK_FIT), api.submit(QUICK_FIT)
    api.post(f"/v1/fits/{canceled}/cancel")
    assert cluster.store.delete(QUEUE) == 1
    cluster.start_worker()
    assert api.ended(job_id)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    assert api.job(canceled)["attempts"] == 0
    assert egm("worker", "--check", **cluster.settings).returncode == 0


def test_another_worker_takes_over_from_a_killed_one(cluster):
    api, worker = cluster.start_api(), cluster.start_worker()
    job_id = api.under_way(api.submit(slow_fit(time_limit=2)))
    worker.kill()
    cluster.start_worker()
    job = api.ended(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)


def test_a_fit_longer_than_its_lease_runs_once_and_a_stopping_worker_finishes_it(cluster):
    api, worker = cluster.start_api(), cluster.start_worker()
    job_id = api.under_way(api.submit(slow_fit(time_limit=6)))
    cluster.start_worker()
    assert worker.stop() == 0
    job = api.job(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)


def test_a_fit_that_keeps_killing_its_process_fails_and_the_worker_goes_on(cluster):
    api, worker = cluster.start_api(), cluster.start_worker()
    job_id = api.submit(slow_fit())
    for attempt in (1, 2, 3):
        eventually(lambda n=attempt: api.job(job_id)["attempts"] == n)
        for pid in children(worker):
            os.kill(pid, signal.SIGKILL)
    job = api.ended(job_id)
    assert (job["status"], job["error"]["code"]) == ("failed", "fit_crashed")
    assert api.fit(QUICK_FIT)["df"] == 8


def test_jobs_and_the_worker_survive_restarts_of_redis(cluster):
    api, worker = cluster.start_api(), cluster.start_worker()
    ids = []
    for _ in range(3):
        ids += [api.submit(slow_fit(time_limit=0.2)) for _ in range(3)]
        cluster.redis.kill()
        refused = api.get(f"/v1/fits/{ids[0]}")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        cluster.start_redis()
    assert {api.ended(job_id)["status"] for job_id in ids} == {"succeeded"}
    assert worker.popen.poll() is None


def test_a_record_from_a_newer_release_is_refused_and_kept(cluster):
    api = cluster.start_api()
    key = f"egm:job:{(job_id := api.submit(QUICK_FIT))}"
    assert int(cluster.store.hget(key, "format")) == FORMAT_VERSION
    cluster.store.hset(key, "format", FORMAT_VERSION + 1)
    cluster.start_worker()
    assert api.fit(QUICK_FIT)["df"] == 8
    assert api.job(job_id)["code"] == "newer_format"
    assert cluster.store.hget(key, "status") == b"queued"
