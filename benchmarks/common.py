"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

from egm_core import Table, read_table

_T = TypeVar("_T")

ROOT = Path(__file__).parent.parent
TABLES = ROOT / "examples" / "tables"
# Tables that may not be redistributed. Without them, the benchmarks simulate their like.
EXTRA_TABLES = Path(os.environ.get("EGM_TABLES", ROOT.parent / "shared" / "tables"))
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
            ["Rscript", Path(__file__).parent / "peers" / "gnm.R"],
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


def in_own_process(work: Callable[..., object], *arguments: object) -> Any:
    """What a module's function returns as JSON, and the peak megabytes of a process that ran it."""
    module = sys.modules[work.__module__].__spec__.name
    program = (
        f"import json, {module} as m; found = m.{work.__name__}(*{arguments!r}); "
        "peak = [line for line in open('/proc/self/status') if 'VmHWM' in line][0].split()[1]; "
        "print(json.dumps([found, int(peak) // 1024]))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program],
        stdout=subprocess.PIPE,
        check=True,
        env=os.environ | ONE_THREAD,
    )
    return json.loads(ran.stdout.splitlines()[-1])


def peer(script: str, *arguments: object) -> Any:
    """What a script in benchmarks/peers prints as JSON. PEER_PYTHON is the Python that has them."""
    program = "Rscript" if script.endswith(".R") else os.environ.get("PEER_PYTHON", sys.executable)
    command = [program, Path(__file__).parent / "peers" / script]
    ran = subprocess.run(
        [*command, *map(str, arguments)],
        stdout=subprocess.PIPE,
        check=True,
        env=os.environ | ONE_THREAD,
    )
    return json.loads(ran.stdout.splitlines()[-1])
