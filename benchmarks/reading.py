"""Time and memory to read large files. An argument multiplies their numbers of lines."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import in_own_process, print_table
from egm_core import read_table

LINES = 2_000_000


def measure(path: str, family: str) -> float:
    began = time.process_time()
    read_table(Path(path), family=family, most_bytes=2_000_000_000)
    return time.process_time() - began


def frames(lines: int):
    rng = np.random.default_rng(0)

    def labels(stem: str, count: int, codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, [f"{stem}{k}" for k in range(count)])

    i, j = rng.integers(5_000, size=lines), rng.integers(1, 5_000, size=lines)
    sides = {"row": labels("r", 5_000, i), "column": labels("c", 5_000, j)}
    long = pd.DataFrame(sides | {"count": rng.poisson(3, lines)})
    yield "Long table", "egm", long, ("csv", "parquet", "jsonl")
    yield "Long table of distinct amounts", "egm", long.assign(count=rng.random(lines)), ("csv",)
    players = {"model_a": labels("m", 5_000, i), "model_b": labels("m", 5_000, (i + j) % 5_000)}
    outcome = np.array(["model_a", "model_b", "tie"])[j % 3]
    yield "Contests", "bradley_terry", pd.DataFrame(players | {"winner": outcome}), ("csv", "dta")
    ends = rng.integers(200_000, size=(lines, 2))
    yield "Edges", "network", pd.DataFrame(ends, columns=["source", "target"]), ("csv",)
    person, item = np.divmod(np.arange(lines), 100)
    answers = pd.DataFrame({"id": person, "item": labels("q", 100, item), "resp": j % 2})
    yield "One answer a line", "rasch", answers, ("csv",)
    wide = pd.DataFrame(rng.poisson(3, (lines // 100, 200))).add_prefix("c")
    yield "Wide, 200 columns", "egm", wide.reset_index(names="id"), ("csv",)


def timings(lines: int, folder: Path):
    for name, family, frame, kinds in frames(lines):
        for kind in kinds:
            path = folder / f"table.{kind}"
            if kind == "jsonl":
                frame.to_json(path, orient="records", lines=True)
            elif kind == "dta":
                frame.to_stata(path, write_index=False)
            else:
                getattr(frame, f"to_{kind}")(path, index=False)
            seconds, megabytes = in_own_process(measure, str(path), family)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            yield name, kind, f"{len(frame):,}", size, f"{seconds:.1f} s", f"{megabytes} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ("file", "format", "lines", "size", "processor time", "peak memory"),
            timings(int(LINES * float([*sys.argv, 1][1])), Path(scratch)),
        )
