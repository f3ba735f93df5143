"""The largest sizes that the limits promise, each beside a tenth of it. It takes ten minutes."""

import sys
import time
from collections.abc import Callable

import numpy as np
from scipy import sparse

import egm_core
from benchmarks.common import in_own_process, print_table
from benchmarks.fields import answers, two_parameters
from egm_core.output import files


def sparse_counts(rows: int, columns: int, fill: float) -> egm_core.Table:
    random = np.random.default_rng(0)
    y, parts = random.normal(0, 0.6, (2, columns)).astype(np.float32), []
    for first in range(0, rows, 10_000):
        x = random.normal(0, 0.6, (min(10_000, rows - first), 2)).astype(np.float32)
        rates = np.exp(x @ y) * (fill / 1.15)
        parts.append(sparse.csr_array(random.random(rates.shape, np.float32) < rates))
    return egm_core.Table.from_counts(sparse.vstack(parts))


def survey(people: int) -> egm_core.Table:
    import pandas as pd

    random = np.random.default_rng(0)
    x = random.normal(size=(people, 2))
    pull = (x @ random.normal(0, 0.7, (2, 4)) + random.gumbel(size=(people, 4)) for _ in range(10))
    chosen = {f"q{k}": own.argmax(axis=1) for k, own in enumerate(pull)}
    return egm_core.from_records(pd.DataFrame(chosen))


def fitted(rows: int) -> egm_core.FittedModel:
    return egm_core.fit(sparse_counts(rows, 200, 0.3), threads=1)


def _exports(result: egm_core.FittedModel) -> None:
    for kind in ("csv", "xlsx"):
        files.EXPORTS[kind](result)


# What to make, what to time, and at what size.
WORK: dict[str, tuple[Callable, Callable, int]] = {
    "A default fit of 2,000 columns, 2.4% filled": (
        lambda rows: sparse_counts(rows, 2_000, 0.024),
        lambda table: egm_core.fit(table, threads=1),
        1_000_000,
    ),
    "A survey of 10 questions": (
        survey,
        lambda table: egm_core.fit(table, family="categorical", threads=1),
        1_000_000,
    ),
    "A 2PL of 100 people with errors, by its items": (
        lambda items: answers(100, items, slopes=True),
        two_parameters,
        10_000,
    ),
    "A fit of 200 columns with errors": (
        lambda rows: sparse_counts(rows, 200, 0.3),
        lambda table: egm_core.fit(table, standard_errors="asymptotic", threads=1),
        50_000,
    ),
    "A comparison on 200 columns": (
        lambda rows: sparse_counts(rows, 200, 0.3),
        lambda table: egm_core.compare(table, threads=1),
        20_000,
    ),
    "Placing new rows of 200 columns": (
        lambda rows: (fitted(2_000), sparse_counts(rows, 200, 0.3)),
        lambda both: both[0].predict(rows=both[1]),
        100_000,
    ),
    "Export to CSV and xlsx": (fitted, _exports, 50_000),
}


def measure(name: str, rows: int) -> float:
    make, work, _ = WORK[name]
    given, began = make(rows), time.process_time()
    work(given)
    return time.process_time() - began


def measured(name: str) -> list[str]:
    rows = WORK[name][2]
    found = (in_own_process(measure, name, size) for size in (rows, rows // 10))
    return [name, f"{rows:,}", *(f"{seconds:.3g} s, {peak:,} MB" for seconds, peak in found)]


if __name__ == "__main__":
    lines = (measured(name) for name in WORK if "".join(sys.argv[1:]) in name)
    print_table(("work", "size", "CPU time and peak memory", "at a tenth of the size"), lines)
