"""A single-cell table of 63 million cells, beside PyPI's fastglmpca. Add 10 for ten dimensions."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import scipy.io
from scipy import sparse

from benchmarks.common import EXTRA_TABLES, in_own_process, peer, print_table, timed
from egm_core import Host, Model, Options, Table, fit, fit_model, read_table
from egm_core.kernels.base import Stage
from egm_core.kernels.swept.kernel import SweptKernel
from egm_core.model.design import prepare
from egm_core.runtime.monitor import Monitor
from egm_core.solver.quasi_newton.first_guess import with_effects

SHAPE = (16_791, 3_774)
COUNTED = 2_700_000
REPEATS = 9
TIME_LIMITS = (0.01, 1, 2, 3, 4)


def scattered(cells: float, counted: float) -> Table:
    """For timing sweeps: these multiples of the cells, and of the cells that have a count."""
    random, shape = np.random.default_rng(0), [round(size * cells**0.5) for size in SHAPE]
    places = [
        random.integers(size, size=round(COUNTED * counted), dtype=np.int32) for size in shape
    ]
    return Table.from_counts(sparse.coo_array((np.ones(len(places[0]), np.int8), places), shape))


def simulate(path: Path) -> None:
    random = np.random.default_rng(0)
    a, b = random.normal(-4.6, 2, SHAPE[0]), random.normal(0, 0.5, SHAPE[1])
    x, y = (random.normal(0, 0.6, (size, 4)) * [1, 0.8, 0.6, 0.4] for size in SHAPE)
    parts = [
        sparse.csr_array(random.poisson(np.exp(a[k : k + 500, None] + b + x[k : k + 500] @ y.T)))
        for k in range(0, SHAPE[0], 500)
    ]
    scipy.io.mmwrite(path, sparse.vstack(parts))


def whole_fit(path: str, dimensions: int, threads: int) -> tuple[float, float]:
    table = read_table(Path(path).read_bytes())[0]
    seconds, result = timed(fit, table, dimensions=dimensions, penalty=0, threads=threads)
    return seconds, result.deviance


def limited_fit(path: str, limit: float) -> tuple[float, float]:
    """The seconds to a result, and the most between two chances to cancel."""
    table, times = read_table(Path(path).read_bytes())[0], [time.perf_counter()]
    options = Options(penalty=0, threads=1, time_limit=limit)
    fit_model(table, Model(), options, Host(lambda _: times.append(time.perf_counter())))
    times.append(time.perf_counter())
    return times[-1] - times[0], float(np.diff(times).max())


def sweeps(cases: list[tuple[float, float, str]]) -> list[float]:
    """The quickest of five for each case. They take turns, since the machine's speed drifts."""
    kernels = []
    for cells, counted, geometry in cases:
        table = scattered(cells, counted)
        design = prepare(Model(geometry=geometry).translate(table).task, Options())
        kernel = SweptKernel(design.problem, Monitor(Options(threads=1)))
        start = np.random.default_rng(0).normal(0, 0.5, (1, kernel.layout.size))
        kernels.append((kernel, with_effects(kernel, start)[0]))
    times = [
        [timed(kernel.evaluate, theta, Stage(1, 0.03), single=True)[0] for kernel, theta in kernels]
        for _ in range(5)
    ]
    return np.min(times, axis=0).tolist()


def two_processes(path: Path) -> float:
    """The seconds of two fits at once. Shared cores give less than double to any program."""
    with ThreadPoolExecutor(2) as pool:
        return max(pool.map(lambda _: in_own_process(whole_fit, str(path), 2, 1)[0][0], "ab"))


def fits(path: Path, dimensions: int) -> None:
    theirs, runs = peer("glmpca.py", path, dimensions), {1: [], 2: []}
    side_by_side = []
    for _ in range(REPEATS if dimensions == 2 else 3):
        for threads, own in runs.items():
            own.append(in_own_process(whole_fit, str(path), dimensions, threads))
        if dimensions == 2:
            side_by_side.append(two_processes(path))
    seconds = {threads: median(found[0] for found, _ in own) for threads, own in runs.items()}
    print_table(
        (f"{path.name}, {dimensions} dimensions", "seconds", "deviance", "peak MB", "times faster"),
        [
            ("fastglmpca, 15 iterations", f"{theirs:.1f}", "", "", ""),
            *(
                (
                    f"whole fit, {threads} thread(s)",
                    f"{seconds[threads]:.1f}",
                    f"{own[0][0][1]:,.0f}",
                    max(peak for _, peak in own),
                    f"{theirs / seconds[threads]:.1f}",
                )
                for threads, own in runs.items()
            ),
        ],
    )
    print(f"\nTwo threads are {seconds[1] / seconds[2]:.2f} times as fast as one.")
    if side_by_side:
        pairs = sorted(one[0][0] / two[0][0] for one, two in zip(runs[1], runs[2], strict=True))
        print("Pair by pair:", *(f"{ratio:.2f}" for ratio in pairs))
        most = 2 * seconds[1] / median(side_by_side)
        print(f"Two separate processes get {most:.2f} times as much done.")


def stopping(path: Path) -> None:
    found = [in_own_process(limited_fit, str(path), limit)[0] for limit in TIME_LIMITS]
    print_table(
        ("time_limit", "seconds to the result", "longest wait for a cancel"),
        [
            (limit, f"{seconds:.2f}", f"{wait:.2f}")
            for limit, (seconds, wait) in zip(TIME_LIMITS, found, strict=True)
        ],
    )


def scaling() -> None:
    cases = [(*size, "inner_product") for size in ((1, 1), (10, 1), (10, 10))]
    (*seconds, distance), _ = in_own_process(sweeps, [*cases, (1, 1, "distance")])
    print(f"\nA distance sweep takes {distance / seconds[0]:.1f} times an inner product's.")
    peaks = [in_own_process(sweeps, [case])[1] for case in cases]
    print_table(
        ("cells", "non-zeros", "seconds a sweep", "times the first", "peak MB"),
        [
            (f"{c} x", f"{n} x", f"{s:.2f}", f"{s / seconds[0]:.1f}", peak)
            for (c, n, _), s, peak in zip(cases, seconds, peaks, strict=True)
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if not (table := EXTRA_TABLES / "pbmc_facs.mtx.gz").exists():
            simulate(table := Path(folder) / "simulated.mtx")
        fits(table, int(sys.argv[1]) if sys.argv[1:] else 2)
        if not sys.argv[1:]:
            stopping(table)
            scaling()
