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


def test_sigint_lets_a_fit_end_and_it_survives_a_restart_with_nothing_on_path(serve, tmp_path):
    first = serve("--drain-seconds", 50, PATH="")
    job_id = first.api.under_way(first.api.submit(slow_fit(time_limit=2)))
    first.signal_group(signal.SIGINT)
    assert first.popen.wait(60) == 0
    assert not any(map(is_running, first.pids()))
    assert "bundled" in (tmp_path / "data folder" / "server").read_text()
    job = serve().api.job(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)


def test_a_part_that_dies_is_started_again(serve):
    served = serve(**SHORT_LEASE)
    for part in ("redis", "api", "worker"):
        job_id = served.api.under_way(served.api.submit(slow_fit(time_limit=2)))
        os.kill(served.pids(part=part)[0], signal.SIGKILL)
        eventually(lambda part=part: len(served.pids(part=part)) == 2)
        eventually(lambda: served.api.get("/readyz").is_success)
        assert served.api.ended(job_id)["status"] == "succeeded"


def test_the_printed_curl_line_works_and_the_folder_and_the_port_are_taken(serve, tmp_path):
    served = serve()
    same_folder = egm("serve", "--port", 0, "--data-dir", tmp_path / "data folder")
    assert (same_folder.returncode, "Another egm" in same_folder.stderr) == (1, True)
    same_port = egm("serve", "--port", served.api.base_url.port, "--data-dir", tmp_path / "other")
    assert (same_port.returncode, "--port" in same_port.stderr) == (1, True)
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    line, environment = served.wait_for(r"\n(curl .*)\n")[1], os.environ | {"no_proxy": "*"}
    printed = subprocess.run(line, shell=True, capture_output=True, env=environment).stdout
    assert json.loads(printed)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)


def test_a_given_redis_is_used_instead_of_a_private_one(serve, cluster, tmp_path):
    job_id = serve(**cluster.settings).api.submit(QUICK_FIT)
    assert cluster.store.exists(f"egm:job:{job_id}")
    assert not (tmp_path / "data folder").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux ends a child with its parent")
def test_killing_everything_leaves_no_orphan_and_loses_no_job(serve):
    first = serve(**SHORT_LEASE)
    ids = [
        first.api.under_way(first.api.submit(slow_fit(time_limit=2))),
        first.api.submit(slow_fit(starts=30, max_iterations=3)),
    ]
    pids = [*first.pids(), *(child for pid in first.pids() for child in children(pid))]
    first.kill()
    eventually(lambda: not any(map(is_running, pids)))
    second = serve(**SHORT_LEASE)
    assert [second.api.ended(job_id)["status"] for job_id in ids] == ["succeeded"] * 2
