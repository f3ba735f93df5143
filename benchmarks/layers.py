"""Layered and skew fits with default options, beside ten starts of R's gnm, and alone when large.

python -m benchmarks.layers
"""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ONE_THREAD, TABLES, print_table, timed
from egm_core import fit, read_table

MODELS: dict[str, dict[str, Any]] = {
    "shared1": {"dimensions": 1, "layer_association": "shared"},
    "scaled1": {"dimensions": 1},
    "scaled2": {"dimensions": 2},
    "unidiff": {"family": "unidiff"},
}
SKEW: dict[str, dict[str, Any]] = {"skew": {"family": "quasi_symmetry", "skew": True}}


def simulated(folder: Path, layers: int, size: int) -> Path:
    """From a scaled map in two dimensions."""
    random = np.random.default_rng(0)
    u, v = random.normal(size=(2, size, 2))
    lines = ["row,column,layer,count"]
    for k in range(layers):
        a, b = random.normal(1.5, 0.5, (2, size))
        counts = random.poisson(
            np.exp(a[:, None] + b + u * random.uniform([0.3, -0.1], [0.7, 0.3]) @ v.T)
        )
        lines += [f"r{i},c{j},t{k},{count}" for (i, j), count in np.ndenumerate(counts)]
    (path := folder / f"simulated {layers} x {size} x {size}.csv").write_text("\n".join(lines))
    return path


def ours(path: Path, name: str) -> tuple[float, float]:
    seconds, found = timed(fit, read_table(path)[0], threads=1, **(MODELS | SKEW)[name])
    return seconds, found.deviance


def beside_gnm(path: Path, names: Iterable[str]) -> Iterator[list[str]]:
    for name in names:
        command = ["Rscript", Path(__file__).parent / "peers" / "gnm_layers.R", path, name, "10"]
        theirs, best = map(
            float, subprocess.check_output(command, env=os.environ | ONE_THREAD).split()
        )
        seconds, deviance = min(ours(path, name) for _ in range(2))
        figures = f"{seconds:.2f}", f"{theirs:.2f}", f"{theirs / seconds:.0f}"
        yield [path.stem, name, *figures, f"{deviance:.3f}", f"{best:.3f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = TABLES / "us_mobility_layers.csv", simulated(Path(folder), 10, 10)
        headings = "table", "model", "egm, s", "gnm, s", "ratio", "deviance", "gnm's"
        squares = TABLES / "hauser79.csv", TABLES / "occupational_status.csv"
        cases = [*product(paths, [MODELS]), *product(squares, [SKEW])]
        print_table(headings, (line for case in cases for line in beside_gnm(*case)))
        large = simulated(Path(folder), 30, 40)
        lines = ([large.stem, name, f"{ours(large, name)[0]:.1f}"] for name in MODELS)
        print_table(headings[:3], lines)


if __name__ == "__main__":
    main()
