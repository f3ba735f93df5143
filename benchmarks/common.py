"""What the benchmarks share."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypeVar

from egm_core import Table, read_table

_T = TypeVar("_T")

ROOT = Path(__file__).parent.parent
TABLES = ROOT / "examples" / "tables"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def example(name: str) -> Table:
    return read_table((TABLES / f"{name}.csv").read_bytes())[0]


def timed(work: Callable[..., _T], *arguments: object, **settings: object) -> tuple[float, _T]:
    began = time.perf_counter()
    outcome = work(*arguments, **settings)
    return time.perf_counter() - began, outcome


def print_table(headings: Iterable[str], lines: Iterable[Iterable[object]]) -> None:
    """As Markdown, for the docs."""
    headings = list(headings)
    print("\n|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for line in lines:
        print("|", " | ".join(map(str, line)), "|", flush=True)


class Gnm:
    """R's gnm on one thread. It stays running, so that its turns can alternate with ours."""

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            ["Rscript", Path(__file__).with_name("gnm.R")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            env=os.environ | ONE_THREAD,
        )
        for _ in range(3):  # R compiles a function on its first calls.
            self.start("caith", 1)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def start(self, name: str, dimensions: int, *, eliminate: bool = False) -> tuple[float, float]:
        """The seconds and the deviance of one random start of RC(dimensions)."""
        print(TABLES / f"{name}.csv", dimensions, eliminate, sep="\t", file=self._process.stdin)
        seconds, deviance = self._process.stdout.readline().split()
        return float(seconds), float(deviance)
