"""One key floods the service in each of many ways. How long does another key's small work take?

python -m benchmarks.floods [WORDS]    # Only the floods whose names have these words.
"""

import contextlib
import io
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http.client import HTTPConnection
from typing import Any

import numpy as np
import psutil

from benchmarks.common import print_table, timed
from tests.harness import QUICK_FIT, WAIT, Client, Cluster, eventually

KEYS = {"flood": "flood-0123456789abcdef", "small": "small-0123456789abcdef"}
SETTINGS = {
    "EGM_API_KEYS": ",".join(f"{name}:{key}" for name, key in KEYS.items()),
    "EGM_API_MEMORY_BYTES": "1200000000",
    "EGM_MAX_STORE_BYTES": "200000000",
    "EGM_MAX_QUEUED_JOBS": "50",
    "EGM_MAX_QUEUED_MEMBERS": "20000",
}
Request = tuple[str, str, Any]  # A method, a path, and bytes or what is to be JSON.


def csv_of(rows: int, columns: int) -> bytes:
    counts = np.random.default_rng(0).poisson(3, (rows, columns))
    header = ",".join(["", *(f"c{j}" for j in range(columns))])
    lines = np.column_stack([np.arange(rows), counts])
    np.savetxt(file := io.BytesIO(), lines, "r%d" + ",%d" * columns, header=header, comments="")
    return file.getvalue()


def floods(api: Client) -> dict[str, list[Request]]:
    large_file, independence = csv_of(20_000, 200), {"model": {"dimensions": 0}}
    large, tall = (
        {"id": api.post("/v1/tables", content=own).json()["id"]}
        for own in (large_file, csv_of(5_000, 4))
    )
    brief = {"table": large, "options": {"time_limit": 3, "starts": 1, "penalty": 1}}
    fitted = f"/v1/fits/{api.ended(api.submit(brief))['id']}"
    results = api.batch(*[{"table": large} | independence] * 10, **WAIT)["id"]
    square = {"counts": np.random.default_rng(0).poisson(3, (60, 60)).tolist()}
    inline = {"table": {"counts": np.random.default_rng(0).poisson(3, (15_000, 200)).tolist()}}

    def long_fit(seconds: float) -> Request:
        options = {"starts": 1000, "time_limit": seconds}
        model = {"geometry": "distance"}
        return "POST", "/v1/fits", {"table": square, "model": model, "options": options}

    def batch(member: Any, size: int) -> Request:
        return "POST", "/v1/batches", {"fits": [member] * size}

    bootstrap = QUICK_FIT | {"options": {"standard_errors": "bootstrap", "replicates": 20_000}}
    eightfold = brief | {"table": {"tables": dict.fromkeys("abcdefgh", large)}}
    return {
        "Nothing": [],
        "60 fits of 3 s": [long_fit(3)] * 60,
        "60 fits of 1.9 s": [long_fit(1.9)] * 60,
        "40 batches of 500": [batch(QUICK_FIT, 500)] * 40,
        "A bootstrap of 20,000": [("POST", "/v1/fits", bootstrap)],
        "Batches that fill the store": [batch({"table": tall} | independence, 100)] * 20,
        "4 predictions of 20,000 rows": [("POST", f"{fitted}/predict", {"rows": large})] * 4,
        "16 fits of 4 million cells": [("POST", "/v1/fits", brief)] * 16,
        "4 fits that name it 8 times": [("POST", "/v1/fits", eightfold)] * 4,
        "12 bodies of 9 MB": [("POST", "/v1/fits", json.dumps(brief | inline).encode())] * 12,
        "20 uploads of 1.4 MB": [("POST", "/v1/tables", csv_of(3_400, 200))] * 20,
        "6 uploads of 8 MB": [("POST", "/v1/tables", large_file)] * 6,
        "8 last pages of cells": [("GET", f"{fitted}/cells?sort=deviance&cursor=3999000", b"")] * 8,
        "20 pictures": [("GET", f"{fitted}/map.png", b"")] * 20,
        "40 unread batch results": [("GET", f"/v1/batches/{results}/results", b"")] * 40,
    }


def small_work(api: Client) -> dict[str, Callable[[], object]]:
    fitted, small_file = api.ended(api.submit(QUICK_FIT))["id"], csv_of(6, 4)

    def ends(path: str, request: Any) -> Callable[[], object]:
        def work() -> None:
            answer = api.post(f"/v1/{path}", json=request, headers=WAIT)
            assert answer.status_code == 200, answer.text
            assert answer.json().get("status", "succeeded") == "succeeded", answer.text

        return work

    bootstrap = {"options": {"standard_errors": "bootstrap", "replicates": 50}}
    return {
        "fit": ends("fits", QUICK_FIT),
        "batch of 50": ends("batches", {"fits": [QUICK_FIT] * 50}),
        "comparison": ends("comparisons", {"table": QUICK_FIT["table"]}),
        "bootstrap": ends("fits", QUICK_FIT | bootstrap),
        "prediction": ends(f"fits/{fitted}/predict", {"cells": [["A", "well"]]}),
        "upload": lambda: api.post("/v1/tables", content=small_file).raise_for_status(),
    }


@contextlib.contextmanager
def flooding(api: Client, requests: list[Request]) -> Iterator[None]:
    """Each has a connection of its own, whose answer is never read. At the end they hang up."""
    since = {"created_after": datetime.now(UTC).isoformat()}
    headers = {"Authorization": api.headers["Authorization"]}

    def send(connection: HTTPConnection, method: str, path: str, body: Any) -> None:
        kind = {} if path == "/v1/tables" else {"Content-Type": "application/json"}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, headers | kind)

    with contextlib.ExitStack() as stack:
        for request in requests:
            own = HTTPConnection(api.base_url.host, api.base_url.port)
            stack.callback(own.close)
            send(own, *request)
        time.sleep(1.5 * bool(requests))
        yield
    time.sleep(0.5)
    for kind in ("fits", "batches", "tables"):
        api.delete(f"/v1/{kind}", params=since).raise_for_status()
    eventually(lambda: not api.usage()["running_fits"])


@contextlib.contextmanager
def peaks(cluster: Cluster) -> Iterator[list[int]]:
    """The most memory of the API with its helpers, and of Redis."""
    most, done, api = [0, 0], threading.Event(), psutil.Process(cluster.api.popen.pid)

    def watch() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [api, *api.children(recursive=True)]
                most[0] = max(most[0], sum(own.memory_info().rss for own in family))
            most[1] = max(most[1], cluster.store.info("memory")["used_memory"])

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield most
    finally:
        done.set()
        watcher.join()


def main(words: list[str]) -> None:
    with Cluster(**SETTINGS) as cluster:
        url = cluster.start_redis().start_api().base_url
        cluster.start_worker(processes=2)
        flooder, small = (cluster.client(url, key) for key in KEYS.values())
        work, lines = small_work(small), []
        for name, requests in floods(flooder).items():
            if not words or any(word in name for word in words):
                with peaks(cluster) as most, flooding(flooder, requests):
                    seconds = [f"{timed(one)[0]:.2f}" for one in work.values()]
                lines.append([name, *seconds, *(f"{size / 1e6:.0f}" for size in most)])
                print(*lines[-1], file=sys.stderr)
        print_table(["seconds, beside", *work, "API, MB", "Redis, MB"], lines)


if __name__ == "__main__":
    main(sys.argv[1:])
