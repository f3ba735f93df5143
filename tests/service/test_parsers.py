"""No upload can take the API down, whatever the library that parses it does."""

import contextlib
import gzip
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.harness import children, egm, eventually, is_running, problem_in

GOOD = b",a,b\nx,1,2\ny,3,4\n"
LARGE = b" " * 2_100_000

# Python runs this at the start of each process. It stands in for a faulty library: the first word
# of a text file says how the CSV reader is to go wrong.
FAULTY_READER = """
import csv, ctypes, os, pathlib, resource, time

def reader(lines, *arguments, sound=csv.reader, **options):
    lines = list(lines)
    word = "".join(lines[:1]).partition(" ")[0]
    if word == "segfault":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    elif word == "exit":
        os._exit(3)
    elif word == "allocate":
        raise MemoryError
    elif word == "hoard":
        kept = [bytearray(b"x") * 10_000_000 for _ in range(60)]
        time.sleep(60)
    elif word == "spin":
        sum(range(10**15))
    elif word == "wait":
        folder = pathlib.Path(__file__).parent
        (folder / f"waiting.{os.getpid()}").touch()
        while not (folder / "go").exists():
            time.sleep(0.01)
    return sound(lines, *arguments, **options)

csv.reader = reader
"""


@pytest.fixture
def start_faulty(cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_READER)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return lambda **settings: cluster.start_api(PYTHONPATH=path, **settings)


def upload(api, data):
    return api.post("/v1/tables", content=data)


def reads_a_table(api):
    return upload(api, GOOD).json()["preview"] == [[1, 2], [3, 4]]


def waiting_parser(folder):
    return int(eventually(lambda: list(folder.glob("waiting.*")))[0].suffix[1:])


def parsers(cluster):
    return [entry["pid"] for entry in cluster.api.events("helper_started")]


def test_the_matrix_market_files_that_crash_scipy_are_read_or_refused(api):
    banner = "%%MatrixMarket matrix {} integer general\n"
    unended = banner.format("coordinate") + "2 2 2\n1 1 3\n2 2 5 "
    for data in (unended, unended.replace("\n", "\n" + "%\n" * 800_000, 1)):
        assert upload(api, data).json()["preview"] == [[3, 0], [0, 5]]
    assert "2 rows by 2 columns" in egm("fit", "-", "--dimensions", 0, stdin=unended).stdout

    empty = banner.format("array") + "0 3\n"
    assert "at least one row" in problem_in(upload(api, empty), 422)["detail"]
    refused = egm("fit", "-", stdin=empty)
    assert (refused.returncode, "at least one row" in refused.stderr) == (1, True)


def test_a_short_request_with_a_long_ranking_is_not_spread_out_in_the_apis_own_process(cluster):
    api = cluster.start_api()
    request = {"table": {"rankings": [list(map(str, range(600)))]}}
    request["table"]["row_covariates"] = {"names": ["x"], "values": []}  # Refused once it is built.
    assert problem_in(api.post("/v1/fits", json=request), 422)["code"] == "invalid_table"
    assert parsers(cluster)


def test_a_crash_is_called_a_crash_and_the_next_upload_works(cluster, start_faulty):
    api = start_faulty()
    for data, cause in (
        (b"segfault " + GOOD, "Segmentation fault"),
        (gzip.compress(b"segfault " + GOOD + LARGE), "Segmentation fault"),
        (b"segfault " + GOOD + LARGE, "Segmentation fault"),
        (b"exit " + GOOD, "exit status 3"),
    ):
        problem = problem_in(upload(api, data), 500)
        assert problem["code"] == "parser_crashed"
        assert cause in problem["detail"]
        assert "memory" not in problem["detail"]
        assert reads_a_table(api)
    deaths = cluster.api.events("helper_died")
    assert [entry["status"] for entry in deaths] == [-signal.SIGSEGV] * 3 + [3]
    assert all(entry["request"] for entry in deaths)


def test_a_file_that_exhausts_memory_or_time_is_refused_for_that(start_faulty):
    api = start_faulty(EGM_MAX_PARSE_SECONDS="2", EGM_API_MEMORY_BYTES="700000000")
    for word, cause in (
        (b"allocate ", "ran out of memory"),
        (b"spin ", "limit of 2 s"),
        (b"hoard ", "EGM_API_MEMORY_BYTES"),
    ):
        assert cause in problem_in(upload(api, word + GOOD), 413)["detail"]
        assert reads_a_table(api)


def test_a_crash_spares_the_upload_beside_it(start_faulty, tmp_path):
    api = start_faulty()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(upload, api, b"wait " + GOOD)
        try:
            waiting_parser(tmp_path)
            assert upload(api, b"segfault " + GOOD).status_code == 500
        finally:
            (tmp_path / "go").touch()
    assert held.result().status_code == 201


def test_one_keys_uploads_leave_room_for_anothers_and_end_when_it_hangs_up(
    cluster, start_faulty, tmp_path
):
    url = start_faulty(EGM_API_KEYS=f"ann:{'a' * 16},bo:{'b' * 16}").base_url
    with contextlib.ExitStack() as flood:
        for body in [b"wait " + GOOD, b"wait " + GOOD + LARGE] * 3:
            connection = flood.enter_context(contextlib.closing(HTTPConnection(url.host, url.port)))
            connection.request("POST", "/v1/tables", body, {"Authorization": f"Bearer {'a' * 16}"})
        eventually(lambda: len(list(tmp_path.glob("waiting.*"))) == 2)
        bo = cluster.client(url, "b" * 16)
        assert [upload(bo, body).status_code for body in (GOOD, GOOD + LARGE)] == [201, 201]
    eventually(lambda: len(cluster.api.events("request", key="ann", status=400)) == 6)
    assert not any(is_running(int(path.suffix[1:])) for path in tmp_path.glob("waiting.*"))


def test_a_killed_parser_fails_only_the_upload_that_it_holds(cluster, start_faulty, tmp_path):
    api = start_faulty()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(upload, api, b"wait " + GOOD)
        os.kill(waiting_parser(tmp_path), signal.SIGKILL)
    assert "was killed" in problem_in(held.result(), 500)["detail"]
    assert reads_a_table(api)
    os.kill(idle := parsers(cluster)[-1], signal.SIGKILL)
    eventually(lambda: not is_running(idle))
    assert reads_a_table(api)
    (fork_server,) = children(cluster.api.popen.pid)
    for pid in (fork_server, parsers(cluster)[-1]):
        os.kill(pid, signal.SIGKILL)
        eventually(lambda pid=pid: not is_running(pid))
    assert reads_a_table(api)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_uploads_share_a_process_that_ends_with_its_api(cluster, number):
    api = cluster.start_api()
    assert [upload(api, data).status_code for data in (GOOD, b"no table", GOOD)] == [201, 422, 201]
    (helper,) = parsers(cluster)
    if sys.platform == "linux":
        assert Path(f"/proc/{helper}/oom_score_adj").read_text() == "1000\n"
    cluster.api.popen.send_signal(number)
    eventually(lambda: not any(map(is_running, parsers(cluster))))
    assert "Traceback" not in cluster.api.log
