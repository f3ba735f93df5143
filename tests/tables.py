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


def effects(side, other):
    """One for each cell, with this side down the rows."""
    if side.effects is not None:
        return np.array(side.effects, dtype=float)[:, None]
    return np.array([side.block_effects[block] for block in other.blocks], dtype=float).T


def log_rates(result):
    """From the reported parameters; NaN in what was set aside."""
    x, y = (points(side, result.model.dimensions) for side in (result.rows, result.columns))
    a, b = effects(result.rows, result.columns), effects(result.columns, result.rows).T
    return result.main_effect + a + b + interaction(result.model.geometry, x, y)


def fitted(result):
    with np.errstate(over="ignore"):
        return np.exp(log_rates(result))


def glm(counts, *terms, offset=0.0):
    """The deviance, df and fitted values of a log-linear model, by reweighted least squares.

    A term is a covariate for each cell, or a level for each cell if it holds integers.
    """
    seen = ~np.isnan(counts)
    cells = [np.broadcast_to(term, counts.shape)[seen] for term in terms]
    design = (
        np.column_stack([t[:, None] == np.unique(t) if t.dtype.kind == "i" else t for t in cells])
        * 1.0
    )
    n, offset = counts[seen], np.broadcast_to(offset, counts.shape)[seen]
    logs = np.log(n + 0.5)
    for _ in range(50):
        root = np.exp(logs / 2)
        working = logs - offset + n / root**2 - 1
        logs = offset + design @ np.linalg.lstsq(design * root[:, None], working * root)[0]
    rates = np.full(counts.shape, np.nan)
    rates[seen] = np.exp(logs)
    return deviance(counts, rates), len(n) - np.linalg.matrix_rank(design), rates


def records(name):
    with (TABLES / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    return {
        "records": [line[1:] for line in lines],
        "rows": [line[0] for line in lines],
        "columns": header[1:],
    }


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
