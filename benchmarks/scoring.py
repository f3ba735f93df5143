"""What a prediction costs, in the processor time of all of the service's processes.

python -m benchmarks.scoring [ROWS_OF_THE_LARGE_FIT]
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from pydantic_core import to_json

from benchmarks.common import ONE_THREAD, print_table
from egm_core import Table, from_records
from egm_core.data.packing import pack
from tests.harness import Served

FITS_IN_TURN = 20
CALLS = 2_000  # The kernel counts processor time in hundredths of a second.
MANY_ROWS = 100_000
LARGE_FIT_ROWS = 200_000
JSON = {"Content-Type": "application/json"}
WAIT = {"Prefer": "wait=55"}


def counts(n_rows: int, n_columns: int, seed: int) -> np.ndarray:
    """From a map in two dimensions, whose columns are the same for every seed."""
    columns = np.random.default_rng(0).normal(0, 0.6, (2, n_columns))
    random = np.random.default_rng([seed, 1])
    return random.poisson(np.exp(0.5 + random.normal(0, 0.6, (n_rows, 2)) @ columns))


def answers(n_rows: int, n_columns: int, seed: int) -> np.ndarray:
    """From a Rasch model."""
    random = np.random.default_rng([seed, 1])
    logits = random.normal(size=(n_rows, 1)) - np.linspace(-1.5, 1.5, n_columns)
    return (random.logistic(size=logits.shape) < logits) * 1


class Kind(NamedTuple):
    name: str
    model: dict[str, Any]
    draw: Callable[[int, int, int], np.ndarray]
    shape: tuple[int, int]
    n_fits: int = FITS_IN_TURN


class Service:
    def __init__(self, served: Served) -> None:
        self.api = served.api
        self._process = psutil.Process(served.popen.pid)

    def seconds(self) -> float:
        """Of every process so far, with those that have ended."""
        total = 0.0
        for process in (self._process, *self._process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total

    def cost(self, calls: Sequence[Callable[[], Any]], times: int) -> float:
        """Seconds for each call, when they are made in turn."""
        before = self.seconds()
        for call in islice(cycle(calls), times):
            call().raise_for_status()
        return (self.seconds() - before) / times

    def upload(self, matrix: np.ndarray, family: str) -> dict[str, str]:
        table = from_records(matrix) if family == "categorical" else Table.from_counts(matrix)
        return {"id": self.api.post("/v1/tables", content=pack(table)).json()["id"]}

    def fit(self, kind: Kind, seed: int) -> str:
        """The path at which it predicts."""
        table = self.upload(kind.draw(*kind.shape, seed), kind.model["family"])
        request = {"table": table, "model": kind.model, "options": {"starts": 1}}
        path = f"/v1/fits/{self.api.submit(request)}"
        while (job := self.api.get(path, headers=WAIT).json())["status"] in ("queued", "running"):
            pass
        assert job["result"], job
        return f"{path}/predict"

    def poster(self, path: str, request: Any) -> Callable[[], Any]:
        body = to_json(request)
        return lambda: self.api.post(path, content=body, headers=JSON)


def one_row(service: Service, kind: Kind) -> list[str]:
    """A line of the table: the first call for a fit, the later ones, and those over /healthz."""
    form = "records" if kind.model["family"] == "categorical" else "counts"
    columns = [str(k + 1) for k in range(kind.shape[1])]
    paths = [service.fit(kind, seed) for seed in range(kind.n_fits)]
    rows = kind.draw(FITS_IN_TURN, kind.shape[1], FITS_IN_TURN).tolist()
    calls = [
        service.poster(path, {"rows": {form: [row], "rows": ["new"], "columns": columns}})
        for path, row in zip(cycle(paths), rows)
    ]
    first = service.cost(calls, kind.n_fits)
    health = service.cost([lambda: service.api.get("/healthz")], CALLS)
    later = service.cost(calls, CALLS)
    fits = f"{kind.n_fits} of {kind.shape[0]:,} by {kind.shape[1]:,}"
    milliseconds = (f"{1000 * seconds:.2f}" for seconds in (first, later, health))
    return [kind.name, fits, *milliseconds, f"{later / health:.1f}"]


def many_rows(service: Service, kind: Kind) -> list[str]:
    """A line of the table: as an upload that is there already, and as a CSV file."""
    path = service.fit(kind, seed=0)
    matrix = kind.draw(MANY_ROWS, kind.shape[1], 1)
    upload = service.upload(matrix, kind.model["family"])
    header = ",".join(["id", *(str(k + 1) for k in range(kind.shape[1]))])
    lines = (f"new {k},{','.join(map(str, row))}" for k, row in enumerate(matrix.tolist()))
    file = "\n".join([header, *lines]).encode()
    calls = (
        service.poster(path, {"rows": upload}),
        lambda: service.api.post(path, content=file, headers={"Accept": "text/csv"}),
    )
    return [kind.name, str(kind.shape[1]), *(f"{service.cost([call], 1):.1f}" for call in calls)]


def main(large_fit_rows: int = LARGE_FIT_ROWS) -> None:
    plain = Kind("Counts", {"family": "egm"}, counts, (500, 30))
    rasch = Kind("Rasch", {"family": "rasch"}, answers, (500, 30))
    kinds = [
        plain,
        plain._replace(shape=(1_000, 500)),
        plain._replace(shape=(large_fit_rows, 100), n_fits=1),
        rasch,
        Kind("Categorical", {"family": "categorical", "dimensions": 1}, answers, (500, 30)),
    ]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        served = Served(Path(folder), **ONE_THREAD)
        try:
            service = Service(served)
            print_table(
                ["one new row", "fits in turn", "first call, ms", "later", "/healthz", "ratio"],
                (one_row(service, kind) for kind in kinds),
            )
            print_table(
                [f"{MANY_ROWS:,} new rows", "columns", "uploaded, s", "from CSV to CSV, s"],
                (many_rows(service, kind) for kind in (plain._replace(shape=(500, 100)), rasch)),
            )
        finally:
            served.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
