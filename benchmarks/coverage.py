"""Do 95% intervals cover the truth 95% of the time, and does a comparison find the dimensions?"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from scipy.special import expit

from benchmarks.common import print_table
from egm_core import Choices, Options, Table, compare, fit
from tests.tables import interaction

TABLES = 1_000
MODELS = {
    "RC(2), 8 by 7": {},
    "tied distance, 9 by 9": {"geometry": "distance", "tied_coordinates": True},
    "Bradley-Terry, 10 players": {"family": "bradley_terry"},
}


def spread_points(size: int, turn: float) -> np.ndarray:
    """On a spiral, wider than it is high, so that the points and the two axes are distinct."""
    angles = turn + 2.4 * np.arange(size)
    return np.sqrt(np.linspace(0.1, 1, size))[:, None] * np.column_stack(
        [1.3 * np.cos(angles), 0.8 * np.sin(angles)]
    )


def rates(name: str) -> np.ndarray:
    if "Bradley" in name:
        abilities = np.linspace(-1, 1, 10)
        return 20 * expit(abilities[:, None] - abilities) * (1 - np.eye(10))
    x, y = (
        (spread_points(9, 0),) * 2 if "tied" in name else (spread_points(8, 0), spread_points(7, 1))
    )
    sizes = np.add.outer(np.linspace(-0.3, 0.3, len(x)), np.linspace(0.3, -0.3, len(y)))
    return (600 if "tied" in name else 150) * np.exp(
        sizes + interaction(MODELS[name].get("geometry", "inner_product"), x, y)
    )


def estimates(found: object) -> dict[str, np.ndarray]:
    if found.details:
        return {"abilities": np.array(dict(found.details)["abilities"])}
    kinds = {
        "association": found.association,
        "coordinates": found.rows.coordinates + found.columns.coordinates,
        "effects": found.rows.effects + found.columns.effects,
    }
    return {kind: np.array(values, dtype=float) for kind, values in kinds.items() if values}


@cache
def truth(name: str) -> dict[str, np.ndarray]:
    """The true parameters in the normalisation of a result: those that fit the rates exactly."""
    return estimates(fit(rates(name), **MODELS[name]))


def covered(name: str, method: str, seed: int) -> dict[str, float]:
    random, means = np.random.default_rng(seed), rates(name)
    counts = random.poisson(means)
    if "Bradley" in name:
        wins = np.triu(random.binomial(20, means / 20), 1)
        counts = wins + np.triu(20 - wins, 1).T
    result, true = (
        fit(counts, standard_errors=method, starts=3, seed=seed, **MODELS[name]),
        truth(name),
    )
    lower, upper = (
        estimates(end) for end in (result.standard_errors.lower, result.standard_errors.upper)
    )
    if "coordinates" in true:  # An axis's direction is a convention.
        true = true | {
            "coordinates": true["coordinates"]
            * np.sign((true["coordinates"] * estimates(result)["coordinates"]).sum(axis=0))
        }
    return {
        kind: float(((lower[kind] <= value) & (value <= upper[kind])).mean())
        for kind, value in true.items()
    }


def finds_dimensions(seed: int) -> bool:
    random, dimensions = np.random.default_rng(seed), 1 + seed % 2
    x, y = (
        np.linalg.qr(np.column_stack([np.ones(size), random.normal(size=(size, dimensions))])).Q[
            :, 1:
        ]
        * size**0.5
        for size in (8, 7)
    )
    counts = random.poisson(100 * np.exp((x * [0.5, 0.3][:dimensions]) @ y.T))
    summary = compare(Table.from_counts(counts), Choices(), Options())
    return summary.models[summary.recommended].model.dimensions == dimensions


def main() -> None:
    method, count = (sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else ("asymptotic", TABLES)
    with ProcessPoolExecutor() as pool:
        lines = []
        for name in MODELS:
            shares = list(
                pool.map(covered, [name] * count, [method] * count, range(count), chunksize=10)
            )
            lines += [
                (name, kind, f"{np.mean([own[kind] for own in shares]):.1%}") for kind in shares[0]
            ]
        print_table((f"{count:,} tables, {method}", "estimates", "covered"), lines)
        if not sys.argv[1:]:
            print(
                "\nThe comparison chose the true dimensions in "
                f"{sum(pool.map(finds_dimensions, range(100)))} of 100 tables."
            )


if __name__ == "__main__":
    main()
