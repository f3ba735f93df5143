"""CPU seconds of the benchmarks' fits, beside another installed release. The two take turns.

python -m benchmarks.beside_release OTHER_PYTHON [WORD IN A NAME]
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit

import egm_core

EXAMPLES = Path(__file__).parent.parent / "examples" / "tables"
EXTRA = Path(os.environ.get("EGM_TABLES", "/nowhere"))
SMALL = {"mental_health": 1, "occupational_status": 2, "author": 2, "friend": 2, "mite": 1}
TURNS, SECONDS = 3, 1.0


def read(path):
    return egm_core.read_table(path.read_bytes())[0]


def example(name):
    return read(EXAMPLES / f"{name}.csv")


def planted(shape, level, seed=0):
    random = np.random.default_rng(seed)
    x, y = (random.normal(0, 0.6, (size, 2)) for size in shape)
    return level + random.normal(0, 0.5, (shape[0], 1)) + x @ y.T, random


def counts(shape, level):
    logs, random = planted(shape, level)
    return sparse.csr_array(random.poisson(np.exp(logs)))


def single_cells():
    path = EXTRA / "pbmc_facs.mtx.gz"
    return read(path) if path.exists() else counts((8_000, 3_000), -3)


def votes():
    if (path := EXTRA / "senate109.csv").exists():
        return read(path)
    logs, random = planted((102, 645), 0)
    return egm_core.from_records(random.random(logs.shape) < expit(3 * logs))


def answers():
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 1)) - np.linspace(-2, 2, 50)
    return random.random(logits.shape) < expit(logits)


def contests():
    random = np.random.default_rng(0)
    abilities, first = random.normal(0, 0.8, 5_000), random.integers(5_000, size=200_000)
    second = (first + random.integers(1, 5_000, len(first))) % 5_000
    won = random.random(len(first)) < expit(abilities[first] - abilities[second])
    return egm_core.from_contests(zip(first, second, won * 1.0, strict=True))


def edges():
    random = np.random.default_rng(0)
    points = random.normal(0, 2, (1_200, 2))
    return random.random((1_200, 1_200)) < expit(-np.linalg.norm(points[:, None] - points, axis=2))


DISTANCE = {"geometry": "distance", "starts": 1, "penalty": 1}
DEFAULTS = [
    *((name, {}) for name in ("dune", "mite")),
    *((name, {"geometry": "distance"}) for name in ("occupational_status", "friend", "dune")),
    ("senate109_first40", {"family": "categorical"}),
    ("karate", {"family": "network", "edges": "binary", "directed": False}),
    ("iris", {"family": "discriminant"}),
]
WORK = {
    **{f"default {name} {own}": (partial(example, name), own) for name, own in DEFAULTS},
    **{
        f"{name}, starts {starts}": (partial(example, name), {"dimensions": p, "starts": starts})
        for name, p in SMALL.items()
        for starts in (1, "auto")
    },
    "friend, bootstrap": (partial(example, "friend"), {"standard_errors": "bootstrap"}),
    "friend, asymptotic": (partial(example, "friend"), {"standard_errors": "asymptotic"}),
    "author, distance": (partial(example, "author"), {"geometry": "distance", "penalty": 1}),
    "roll calls": (votes, {"family": "categorical", "penalty": 1}),
    "Rasch, joint": (answers, {"family": "rasch", "bias_correction": True}),
    "Bradley-Terry": (contests, {"family": "bradley_terry"}),
    "large binary network": (edges, {"family": "network", "edges": "binary", **DISTANCE}),
    "large distance": (partial(counts, (3_000, 1_000), -1), DISTANCE),
    "single cells": (single_cells, {"penalty": 0}),
    "single cells, 10 dimensions": (single_cells, {"dimensions": 10}),
    "single cells, 10 dimensions, penalty 1": (single_cells, {"penalty": 1, "dimensions": 10}),
}


def measure(name):
    """The mean over seeds, since the seed changes how much a search has to do."""
    make, settings = WORK[name]
    table, times = make(), []
    table = table if isinstance(table, egm_core.Table) else egm_core.Table.from_counts(table)
    egm_core.fit([[9, 2, 4], [3, 8, 4], [5, 5, 9]], dimensions=1)  # Pays for lazy imports.
    while sum(times) < SECONDS / 10 or (len(times) % 10 and times[0] < SECONDS):
        began = time.process_time()
        result = egm_core.fit(table, threads=1, seed=len(times) % 10, **settings)
        times.append(time.process_time() - began)
    print(np.mean(times), result.deviance)


def main(other, word=""):
    print("| fit | the other | this | ratio | deviances |\n|---|---|---|---|---|")
    for name in [name for name in WORK if word in name]:
        found = [
            subprocess.check_output(
                [os.path.abspath(python), "-P", __file__, "--one", name],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            ).split()
            for _ in range(TURNS)
            for python in (other, sys.executable)
        ]
        (theirs, before), (ours, after) = np.array(found, float).reshape(TURNS, 2, 2).min(axis=0)
        figures = f"{theirs:.3g} s | {ours:.3g} s | {ours / theirs:.2f} | {before:.7g}, {after:.7g}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1] == "--one" else main(*sys.argv[1:])
