"""The command's start and a batch of small fits, beside another installed release.

python -m benchmarks.interfaces OTHER_PYTHON [command | batch]
"""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import httpx
import numpy as np

from benchmarks.common import ONE_THREAD, TABLES, example, print_table

FITS, TURNS = 3_000, 5
# As after an ordinary install, compiled files are kept.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | ONE_THREAD


def egm(python: str, *words: object) -> list[str]:
    return [os.path.join(os.path.dirname(python), "egm"), *map(str, words)]


def command(python: str, *words: object) -> float:
    """CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(egm(python, *words), check=True, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def batch(python: str) -> float:
    """Wall seconds from submission to the end, on two workers."""
    random = np.random.default_rng(0)
    means = [example(name).dense() for name in ("mental_health", "caith", "hauser79")]
    tables = (random.poisson(means[k % 3]).tolist() for k in range(FITS))
    fits = [{"table": {"counts": counts}, "model": {"dimensions": 1}} for counts in tables]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90) as api,
        subprocess.Popen(
            egm(python, "serve", "--port", port, "--data-dir", folder, "--workers", 2),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=ENVIRONMENT,
        ) as service,
    ):
        try:
            while service.poll() is None:
                with suppress(httpx.TransportError):
                    if api.get("/readyz").is_success:
                        break
                time.sleep(0.2)
            return min(_timed(api, fits) for _ in range(2))
        finally:
            service.terminate()


def _timed(api: httpx.Client, fits: list[dict]) -> float:
    began, found = time.perf_counter(), api.post("/v1/batches", json={"fits": fits}).json()
    while found["status"] != "succeeded":
        found = api.get(f"/v1/batches/{found['id']}", headers={"Prefer": "wait=30"}).json()
    assert found["counts"]["succeeded"] == len(fits)
    return time.perf_counter() - began


WORK = {
    "command, --help": (TURNS, lambda python: command(python, "--help")),
    "command, fit": (TURNS, lambda python: command(python, "fit", TABLES / "caith.csv")),
    f"batch of {FITS:,} fits": (1, batch),
}


def measured(name: str, other: str) -> list[str]:
    turns, work = WORK[name]
    theirs, ours = np.min([[work(other), work(sys.executable)] for _ in range(turns)], axis=0)
    return [name, f"{theirs:.3g} s", f"{ours:.3g} s", f"{theirs / ours:.2f}"]


def main(other: str, word: str = "") -> None:
    lines = (measured(name, other) for name in WORK if word in name)
    print_table(("work", "the other", "this", "times faster"), lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
