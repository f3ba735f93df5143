"""One file of 100,000 stores: its upload, its batch, its frames, an append, and the API's memory.

python -m benchmarks.parts [PARTS]
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from benchmarks.common import print_table, timed
from tests.harness import WAIT, Client, Cluster
from tests.shops import as_csv, purchases

PARTS = 100_000
_LOOK_EVERY_SECONDS = 0.05


def memory_of(api: psutil.Process) -> int:
    """With its helpers. Pages that they share count once."""
    total = 0
    for process in (api, *api.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def measured(cluster: Cluster, work: Callable[[], Any]) -> tuple[Any, str, str]:
    """What it gives, its seconds, and the API's most megabytes meanwhile."""
    api = psutil.Process(cluster.api.popen.pid)
    sizes = [memory_of(api)]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_LOOK_EVERY_SECONDS):
            sizes.append(memory_of(api))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, outcome = timed(work)
    finally:
        done.set()
        watcher.join()
    return outcome, f"{seconds:.1f}", f"{max(sizes) / 1e6:,.0f}"


def posted(api: Client, path: str, **how: Any) -> Any:
    return api.post(path, timeout=None, **how).raise_for_status().json()


def downloaded(api: Client, path: str) -> int:
    with api.stream("GET", path, timeout=None) as response:
        return sum(map(len, response.raise_for_status().iter_raw()))


def fitted(cluster: Cluster, api: Client, path: str) -> None:
    cluster.start_worker(processes=2)
    while (batch := api.get(path, headers=WAIT).json())["status"] != "succeeded":
        pass
    assert not batch["counts"]["failed"]


def main(n_parts: int) -> None:
    frame = purchases(n_parts)
    data = as_csv(frame)
    new_lines = as_csv(frame[:20])
    print(f"{n_parts:,} parts in {len(frame):,} lines, {len(data) / 1e6:.0f} MB of CSV")
    del frame
    lines = []
    with Cluster() as cluster:
        api = cluster.start_redis().start_api()

        def step(name: str, work: Callable[[], Any]) -> Any:
            outcome, *figures = measured(cluster, work)
            lines.append([name, *figures])
            return outcome

        query = {"by": "store"}
        table = step("Upload", lambda: posted(api, "/v1/tables", content=data, params=query))
        query = {"append_to": table["id"]}
        step("Append", lambda: posted(api, "/v1/tables", content=new_lines, params=query))
        request = {"table": {"id": table["id"]}}
        batch = step("Submit the batch", lambda: posted(api, "/v1/batches", json=request))
        path = f"/v1/batches/{batch['id']}"
        step("Fit, with two processes", lambda: fitted(cluster, api, path))
        for name in (
            "summary.csv",
            "summary.parquet",
            "summary.xlsx",
            "points.csv",
            "points.parquet",
        ):
            step(f"`{name}`", lambda name=name: downloaded(api, f"{path}/{name}"))
    print_table(["step", "seconds", "the API's MB"], lines)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else PARTS)
