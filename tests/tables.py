"""The example tables, and the model's formula written out without any of the product's code."""

import csv
from pathlib import Path

import numpy as np
from scipy.special import xlogy

from egm_core import Table

ROOT = Path(__file__).parent.parent
TABLES = ROOT / "examples" / "tables"
GEOMETRIES = ["inner_product", "squared_distance", "distance"]


def as_json(name):
    with (TABLES / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    counts = [[float(value) if value else None for value in line[1:]] for line in lines]
    return {"counts": counts, "rows": [line[0] for line in lines], "columns": header[1:]}


def table(name):
    return Table.from_counts(**as_json(name))


def counts(name):
    return np.array(as_json(name)["counts"], dtype=float)


def interaction(geometry, x, y):
    if geometry == "inner_product":
        return x @ y.T
    squared = ((x[:, None] - y) ** 2).sum(axis=2)
    return -squared / 2 if geometry == "squared_distance" else -np.sqrt(squared)


def points(side, dimensions):
    listed = [[np.nan] * dimensions if point is None else point for point in side.coordinates]
    return np.array(listed).reshape(len(listed), dimensions)


def fitted(result):
    """Rates from the reported parameters; NaN in what was set aside."""
    x, y = (points(side, result.model.dimensions) for side in (result.rows, result.columns))
    a, b = (np.array(side.effects, dtype=float) for side in (result.rows, result.columns))
    with np.errstate(over="ignore"):
        return np.exp(
            result.main_effect + a[:, None] + b + interaction(result.model.geometry, x, y)
        )


def deviance(observed, rates):
    used = ~np.isnan(observed) & ~(np.isnan(rates) & (observed == 0))
    n, rates = observed[used], rates[used]
    return 2 * (xlogy(n, n) - xlogy(n, rates) - n + rates).sum()


def simulate(geometry, seed, shape=(9, 7), dimensions=2, mean=60.0):
    """Poisson counts, and the true rates."""
    random = np.random.default_rng(seed)
    x, y = (random.normal(0, 0.7, (size, dimensions)) for size in shape)
    a, b = (random.normal(0, 0.4, size) for size in shape)
    rates = np.exp(a[:, None] + b + interaction(geometry, x, y))
    rates *= mean / rates.mean()
    return random.poisson(rates).astype(float), rates


def codes(result):
    return [note.code for note in result.notes]


def message(result, code):
    return " ".join(note.message for note in result.notes if note.code == code)
