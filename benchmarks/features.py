"""Each feature from a CSV file to its answer: in the library, by the command and over HTTP.

    python -m benchmarks.features [WORD IN A NAME]

Times are CPU seconds, at an ordinary size and at ten times it. The command's include its start.
Over HTTP they are those of the client and of all the service's processes, with the upload.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

import egm_core
from benchmarks.common import ONE_THREAD, print_table
from benchmarks.populations import scored
from benchmarks.scoring import Service
from egm_service.client import Client
from tests.harness import Served

ERRORS = {"standard_errors": "asymptotic"}
SLOPES = {"family": "rasch", "discriminations": True}
CONTESTS = {"family": "bradley_terry", "first": "home", "second": "away", "outcome": "result"}
CELLS = {"row": "row", "column": "column", "count": "count"}


def people(random: Generator, n: int, top: int = 1, n_traits: int = 1) -> pd.DataFrame:
    """Answers to 24 items."""
    traits = random.normal(size=(n, n_traits))[:, np.arange(24) % n_traits]
    return scored(traits * random.uniform(0.7, 1.6, 24), top, random)


def sampled_people(random: Generator, n: int) -> pd.DataFrame:
    region = random.integers(3, size=n)
    age = random.normal(size=n).round(3)
    abilities = random.normal(0.3 * region + 0.3 * age)
    scores = scored(np.outer(abilities, random.uniform(0.7, 1.6, 24)), 1, random)
    weights = random.lognormal(0, 0.5, n).round(3)
    return scores.assign(region=np.array(["north", "south", "west"])[region], age=age, w=weights)


def grouped_people(random: Generator, n: int) -> pd.DataFrame:
    return people(random, n).assign(region=random.choice(["north", "south"], n))


def sites(random: Generator, n: int) -> pd.DataFrame:
    """Counts of 40 species, and three measures of each site."""
    measures = random.normal(size=(n, 3)).round(3)
    logs = random.normal(0, 0.5, (n, 1)) + measures[:, :2] @ random.normal(0, 0.4, (2, 40))
    counts = pd.DataFrame(random.poisson(np.exp(0.5 + logs))).add_prefix("species ")
    counts.insert(0, "site", [f"site {k}" for k in range(n)])
    return counts.assign(slope=measures[:, 0], snow=measures[:, 1], soil=measures[:, 2])


def games(random: Generator, n: int) -> pd.DataFrame:
    """Over ten years, with 100 games for each team."""
    n_teams = n // 50
    days = np.sort(random.integers(3650, size=n))
    home = random.integers(n_teams, size=n)
    away = (home + random.integers(1, n_teams, size=n)) % n_teams
    paths = random.normal(0, 0.25, (10, n_teams)).cumsum(axis=0) + random.normal(size=n_teams)
    lead = paths[days // 365, home] - paths[days // 365, away] + random.logistic(size=n)
    dates = np.datetime64("2010-01-01") + days
    sides = {"home": [f"team {k}" for k in home], "away": [f"team {k}" for k in away]}
    return pd.DataFrame(sides | {"result": np.where(lead > 0, "H", "A"), "date": dates})


def long_counts(logs: np.ndarray, by: str, random: Generator) -> pd.DataFrame:
    """From (tables, rows, columns)."""
    table, i, j = np.indices(logs.shape).reshape(3, -1)
    labels = {"row": [f"r{k}" for k in i], "column": [f"c{k}" for k in j]}
    return pd.DataFrame(labels | {by: 2000 + table, "count": random.poisson(np.exp(logs)).ravel()})


def yearly_counts(random: Generator, n: int) -> pd.DataFrame:
    paths = random.normal(0, 0.1, (12, n, 1)).cumsum(axis=0) + random.normal(0, 0.6, (n, 1))
    return long_counts(1 + paths * random.normal(0, 0.6, 40), "year", random)


def shops(random: Generator, n: int) -> pd.DataFrame:
    pattern = np.outer(random.normal(0, 0.6, 8), random.normal(0, 0.6, 10))
    return long_counts(3 + pattern * random.uniform(0.7, 1.3, (n, 1, 1)), "shop", random)


class Feature(NamedTuple):
    name: str
    unit: str
    size: int
    draw: Callable[[Generator, int], pd.DataFrame]
    settings: dict[str, Any]


POPULATION = {"group": "region", "covariates": ["age"], "case_weight": "w", "plausible_values": 5}
FEATURES = [
    Feature(
        "Weights, groups and a regression",
        "people",
        5_000,
        sampled_people,
        SLOPES | POPULATION | ERRORS,
    ),
    Feature(
        "A test of each item for bias",
        "people",
        3_000,
        grouped_people,
        SLOPES | {"group": "region", "split": "groups"},
    ),
    Feature(
        "Ordered answers",
        "people",
        2_000,
        lambda random, n: people(random, n, 4, 2),
        {"family": "categorical", "ordered": True, "dimensions": 2} | ERRORS,
    ),
    Feature(
        "Tests of covariates",
        "sites",
        100,
        sites,
        {"covariates": ["slope", "snow", "soil"]} | ERRORS,
    ),
    Feature("Abilities that move", "games", 5_000, games, CONTESTS | {"time": "date"} | ERRORS),
    Feature(
        "A backtest",
        "games",
        5_000,
        games,
        CONTESTS | {"time": "date", "backtest_from": "2018-01-01"},
    ),
    Feature(
        "Points that move",
        "rows in 12 years",
        20,
        yearly_counts,
        CELLS | {"time": "year", "dimensions": 1} | ERRORS,
    ),
    Feature(
        "A fit for each part",
        "shops",
        100,
        shops,
        CELLS | {"by": "shop", "dimensions": 1, "align": True},
    ),
]


def own_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def call_of(interface: Any, settings: dict[str, Any]) -> Callable[..., Any]:
    """The library and the client have the same ones."""
    return partial(interface.fit_each if "by" in settings else interface.fit, progress=False)


def in_the_library(path: Path, settings: dict[str, Any]) -> float:
    if "by" in settings:  # Its pool's processes would go uncounted.
        settings = settings | {"cores": 1}
    return own_seconds(lambda: call_of(egm_core, settings)(path, **settings))


def by_the_command(path: Path, settings: dict[str, Any]) -> float:
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        values = value if isinstance(value, list) else [value]
        flags += [flag] if value is True else [f"{flag}={each}" for each in values]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "egm_service", "fit", path, *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def over_http(service: Service, path: Path, settings: dict[str, Any]) -> float:
    before = service.seconds()
    with Client(str(service.api.base_url)) as client:
        seconds = own_seconds(lambda: call_of(client, settings)(path, **settings))
    return seconds + service.seconds() - before


def measured(feature: Feature, service: Service, folder: Path) -> list[str]:
    settings = feature.settings | {"threads": 1}
    path = folder / "data.csv"
    times = []
    for size in (feature.size // 2, feature.size, 10 * feature.size):  # The first pays for imports.
        feature.draw(np.random.default_rng(size), size).to_csv(path, index=False)
        ways = in_the_library(path, settings), by_the_command(path, settings)
        times.append((*ways, over_http(service, path, settings)))
    pairs = (f"{usual:.2f}, {large:.1f}" for usual, large in zip(*times[1:], strict=True))
    return [f"{feature.name}, {feature.size:,} {feature.unit}", *pairs]


def main(word: str = "") -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        served = Served(Path(folder), **ONE_THREAD)
        try:
            service = Service(served)
            chosen = (feature for feature in FEATURES if word in feature.name)
            lines = (measured(feature, service, Path(folder)) for feature in chosen)
            print_table(("feature", "library", "command", "HTTP"), lines)
        finally:
            served.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
