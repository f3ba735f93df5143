"""The best optimum is at least as good as the parameters that made the table. Is ours?"""

import numpy as np

from benchmarks.common import print_table
from egm_core import fit
from tests.tables import GEOMETRIES, deviance, simulate

TABLES = 50


def measure(geometry: str) -> list[object]:
    margins, penalised = [], 0
    for seed in range(TABLES):
        random = np.random.default_rng([seed, 1])
        shape, dimensions = random.integers(6, 16, 2), int(random.integers(1, 3))
        counts, rates = simulate(geometry, seed, shape, dimensions, random.choice([10, 50, 500]))
        result = fit(counts, geometry=geometry, dimensions=dimensions)
        margins.append(deviance(counts, rates) - result.deviance)
        penalised += result.estimator == "penalized"
    reached = sum(margin >= 0 for margin in margins)
    return [f"`{geometry}`", f"{reached} of {TABLES}", f"{min(margins):.1f}", penalised]


if __name__ == "__main__":
    headings = "geometry", "at or below the truth", "smallest margin", "penalised"
    print_table(headings, map(measure, GEOMETRIES))
