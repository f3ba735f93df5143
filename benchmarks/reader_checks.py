"""Processor time to read ordinary files that the checks of values look at. Run it in two checkouts.

An argument multiplies the numbers of lines.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.common import print_table
from egm_core import read_table

LINES = 1_000_000


def frames(lines: int) -> Iterator[tuple[str, dict[str, str], pd.DataFrame]]:
    rng = np.random.default_rng(0)

    def labels(stem: str, count: int) -> pd.Categorical:
        return pd.Categorical.from_codes(
            rng.integers(count, size=lines), [f"{stem}{k}" for k in range(count)]
        )

    def labelled(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values).add_prefix("c").add_prefix("r", axis=0).reset_index(names="who")

    long = pd.DataFrame({"a": labels("r", 5_000), "b": labels("c", 5_000)})
    yield "Long table", {}, long.assign(k=rng.poisson(3, lines))
    by_year = long.assign(year=labels("y", 10), k=rng.poisson(3, lines))
    yield "Long table, years added up", {"row": "a", "column": "b", "count": "k"}, by_year
    yield (
        "Tall table, 8 columns",
        {},
        labelled(rng.poisson(rng.gamma(1, 3, (lines, 1)), (lines, 8))),
    )
    yield "Wide table, 5,000 columns", {}, labelled(rng.poisson(2, (lines // 500, 5_000)))
    yield "Test, 8 items", {"family": "rasch"}, labelled(rng.integers(2, size=(lines, 8)))
    survey = pd.DataFrame({f"q{k}": labels("answer ", 5) for k in range(8)})
    yield "Survey, 8 questions", {"family": "categorical"}, survey
    votes = labelled(rng.integers(1, 4, (lines // 2_000, 5_000)))
    yield "Votes, 5,000 roll calls", {"family": "categorical"}, votes


def timings(lines: int) -> Iterator[tuple[str, ...]]:
    for name, options, frame in frames(lines):
        data = frame.to_csv(index=False).encode()
        began = time.process_time()
        read_table(data, **options)
        yield name, f"{len(frame):,}", f"{time.process_time() - began:.2f} s"


if __name__ == "__main__":
    print_table(
        ("file", "lines", "processor time"),
        timings(int(LINES * float([*sys.argv, 1][1]))),
    )
