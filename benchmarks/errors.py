"""What standard errors and the negative binomial cost, beside the plain fit. CPU seconds."""

import sys
import time
from functools import partial

import numpy as np
from scipy.special import expit

import egm_core
from benchmarks.common import print_table
from benchmarks.fields import answers

TURNS = 3


def counts(n: int, m: int, *, theta: float = 0, missing: float = 0) -> egm_core.Table:
    random = np.random.default_rng(0)
    logs = random.normal(1, 0.5, (n, 1)) + random.normal(0, 0.5, m)
    means = np.exp(logs + 0.25 * random.normal(size=(n, 2)) @ random.normal(size=(2, m)))
    drawn = random.poisson(means * (random.gamma(theta, 1 / theta, (n, m)) if theta else 1))
    return egm_core.Table.from_counts(np.where(random.random((n, m)) < missing, np.nan, drawn))


def ordination(n: int, m: int) -> egm_core.Table:
    random = np.random.default_rng(0)
    covariates = random.normal(size=(n, 4))
    logs = random.normal(0, 0.5, m) + 0.3 * covariates[:, :2] @ random.normal(size=(2, m))
    table = egm_core.Table.from_counts(random.poisson(np.exp(logs)))
    return table.with_covariates("rows", "abcd", covariates)


def votes(n: int, m: int) -> egm_core.Table:
    random = np.random.default_rng(0)
    logits = np.outer(random.normal(size=n), random.normal(0, 2, m)) + random.normal(size=m)
    return egm_core.from_records(random.random((n, m)) < expit(logits))


def network(n: int) -> egm_core.Table:
    random = np.random.default_rng(0)
    points = random.normal(size=(n, 2))
    chances = expit(-((points[:, None] - points) ** 2).sum(axis=2) / 2)
    ties = np.triu(random.random((n, n)) < chances, 1)
    return egm_core.Table.from_counts(ties | ties.T)


ERRORS = {"standard_errors": "asymptotic"}
CLUMPED = {"distribution": "negative_binomial"}
SIZES = (500, 100), (2_000, 300), (5_000, 1_000)
# The table, the settings of both fits, and what the second adds.
WORK = {
    **{f"Errors, {n:,} by {m:,}": (partial(counts, n, m), {}, ERRORS) for n, m in SIZES},
    "Errors, 50,000 by 40": (partial(counts, 50_000, 40), {}, ERRORS),
    "Errors, 2,000 by 300, clumped": (partial(counts, 2_000, 300, theta=4), {}, ERRORS),
    "Errors, 2,000 by 300, half missing": (partial(counts, 2_000, 300, missing=0.5), {}, ERRORS),
    "Errors, an ordination of 2,000 by 200": (partial(ordination, 2_000, 200), {}, ERRORS),
    "Errors, 100 voters by 600 votes": (
        *(partial(votes, 100, 600), {"family": "categorical", "dimensions": 1}, ERRORS),
    ),
    "Errors, 435 voters by 900 votes": (
        *(partial(votes, 435, 900), {"family": "categorical", "dimensions": 1}, ERRORS),
    ),
    "Errors, joint Rasch, 5,000 by 40": (
        *(partial(answers, 5_000, 40), {"family": "rasch", "method": "joint"}, ERRORS),
    ),
    "Errors, 2,000 by 300, rows' totals fixed": (
        *(partial(counts, 2_000, 300), {"sampling": "rows"}, ERRORS),
    ),
    "Errors, a network of 800": (partial(network, 800), {"family": "network"}, ERRORS),
    **{
        f"Negative binomial, {n:,} by {m:,}": (partial(counts, n, m, theta=4), {}, CLUMPED)
        for n, m in SIZES
    },
}


def seconds(table: egm_core.Table, settings: dict) -> float:
    began = time.process_time()
    egm_core.fit(table, threads=1, **settings)
    return time.process_time() - began


def measured(name: str) -> list[str]:
    make, common, added = WORK[name]
    table = make()
    turns = [[seconds(table, common), seconds(table, common | added)] for _ in range(TURNS)]
    plain, whole = np.min(turns, axis=0)
    return [name, f"{plain:.2g} s", f"{whole:.2g} s", f"{whole / plain:.1f}"]


def main(word: str = "") -> None:
    lines = (measured(name) for name in WORK if word in name)
    print_table(("work", "the plain fit", "with it", "ratio"), lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
