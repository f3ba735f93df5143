"""The CPU time and the size of large fits' pictures: `python -m benchmarks.pictures`."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit

import egm_core
from egm_core.notebook.results import FittedModel

QUICK = {"starts": 1, "penalty": 1, "max_iterations": 30}  # A picture's cost is the same.


def cases() -> Iterator[tuple[str, FittedModel, list[str]]]:
    """A description, a fit, and the pictures to draw of it."""
    random = np.random.default_rng(0)

    def counts(n_rows: int, n_columns: int, dimensions: int) -> np.ndarray:
        rows = random.normal(size=(n_rows, dimensions))
        return random.poisson(np.exp(1 + 0.4 * rows @ random.normal(size=(dimensions, n_columns))))

    yield "100,000 rows", egm_core.fit(counts(100_000, 12, 2), **QUICK), ["map"]
    yield "600 rows", egm_core.fit(counts(600, 30, 1), dimensions=1, **QUICK), ["positions"]
    speeches = egm_core.fit(counts(20, 100_000, 1), family="wordfish", **QUICK)
    yield "100,000 words", speeches, ["words", "column_positions"]
    chances = expit(random.normal(size=(50_000, 1)) - np.linspace(-2, 2, 20))
    scores = 1 * (random.random(chances.shape) < chances)
    yield "50,000 persons", egm_core.fit(scores, family="rasch"), ["wright"]
    answers = counts(50_000, 8, 2).clip(max=4)
    yield "50,000 respondents", egm_core.fit(answers, family="categorical", **QUICK), ["map"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for description, fit, pictures in cases():
            fit.save_plot(Path(folder, "warm.svg"), "trace")  # Imports, and restoring the fit.
            for name in pictures:
                start = time.process_time()
                fit.save_plot(path := Path(folder, "picture.svg"), name)
                seconds = time.process_time() - start
                print(f"{name} of {description}: {seconds:.1f} s, {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
