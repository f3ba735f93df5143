"""`egm serve`: everything on one machine."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.harness import (
    QUICK_DEVIANCE,
    QUICK_FIT,
    SHORT_LEASE,
    Served,
    children,
    egm,
    eventually,
    is_running,
    slow_fit,
)


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*arguments, **settings):
        started.append(Served(tmp_path, *arguments, **settings))
        return started[-1]

    yield start
    for served in started:
        served.api.close()
        served.stop()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_printed_curl_line_works(serve):
    line = serve().wait_for(r"\n(curl .*)\n")[1]
    environment = os.environ | {"no_proxy": "*"}
    printed = subprocess.run(line, shell=True, capture_output=True, env=environment).stdout
    assert json.loads(printed)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)


@pytest.mark.parametrize("bare", [False, True], ids=["as installed", "with nothing on PATH"])
def test_results_survive_a_restart(serve, tmp_path, bare):
    first = serve(**({"PATH": ""} if bare else {}))
    job = first.api.ended(first.api.submit(QUICK_FIT))
    first.signal_group(signal.SIGINT)
    assert first.popen.wait(60) == 0
    assert not any(map(is_running, first.pids()))
    if bare:
        assert "bundled" in (tmp_path / "data folder" / "server").read_text()
    assert job["status"] == "succeeded"
    assert serve().api.job(job["id"]) == job


def test_a_part_that_dies_is_started_again(serve):
    served = serve(**SHORT_LEASE)
    for part in ("redis", "api", "worker"):
        job_id = served.api.under_way(served.api.submit(slow_fit(time_limit=4)))
        os.kill(served.pids(part=part)[0], signal.SIGKILL)
        eventually(lambda part=part: len(served.pids(part=part)) == 2)
        eventually(lambda: served.api.get("/readyz").is_success)
        assert served.api.ended(job_id)["status"] == "succeeded"


def test_a_folder_or_a_port_in_use_is_refused(serve, tmp_path):
    served = serve()
    same_folder = egm("serve", "--port", 0, "--data-dir", tmp_path / "data folder")
    assert (same_folder.returncode, "Another egm" in same_folder.stderr) == (1, True)
    same_port = egm("serve", "--port", served.api.base_url.port, "--data-dir", tmp_path / "other")
    assert (same_port.returncode, "--port" in same_port.stderr) == (1, True)
    assert served.api.fit(QUICK_FIT)["df"] == 8


def test_a_given_redis_is_used_instead_of_a_private_one(serve, cluster, tmp_path):
    job_id = serve(**cluster.settings).api.submit(QUICK_FIT)
    assert cluster.store.exists(f"egm:job:{job_id}")
    assert not (tmp_path / "data folder").exists()


@pytest.mark.parametrize("part", ["api", "worker"])
def test_a_part_says_which_setting_is_wrong_without_printing_it(part):
    assert "EGM_REDIS_URL" in egm(part).stderr
    refused = egm(part, EGM_REDIS_URL="reddis://:hunter2@localhost")
    assert (refused.returncode, "hunter2" in refused.stderr) == (1, False)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux ends a child with its parent")
def test_killing_everything_leaves_no_orphan_and_loses_no_job(serve):
    first = serve(**SHORT_LEASE)
    ids = [
        first.api.under_way(first.api.submit(slow_fit(time_limit=4))),
        first.api.submit(slow_fit(starts=30, max_iterations=3)),
    ]
    pids = [*first.pids(), *(child for pid in first.pids() for child in children(pid))]
    first.kill()
    eventually(lambda: not any(map(is_running, pids)))
    second = serve(**SHORT_LEASE)
    assert [second.api.ended(job_id)["status"] for job_id in ids] == ["succeeded"] * 2


def test_sigterm_lets_a_running_fit_end(serve):
    first = serve("--drain-seconds", 50)
    job_id = first.api.under_way(first.api.submit(slow_fit(time_limit=4)))
    assert first.stop() == 0
    job = serve().api.job(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)
