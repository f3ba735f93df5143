"""Do 95% intervals cover the truth 95% of the time, and does a comparison find the dimensions?"""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.common import print_table
from egm_core import Choices, Options, Table, compare, fit, from_records
from tests.tables import interaction

TABLES = 200
# How counts vary. Negative binomial rates vary by about a third, whatever their size.
SPREADS, FACTOR, THETA = ("as assumed", "4 times the variance", "negative binomial"), 4, 10
COPIES = 100  # A sample so many times larger stands in for the truth, where no closed form does.


class Study(NamedTuple):
    settings: dict[str, Any]
    pick: Callable[[Any], Any]  # From a result or its limits.
    draw: Callable[[np.random.Generator, int], Any]  # A table with one of the spreads.
    whole: Callable[[], Any]  # A table whose fit is the truth.
    can_clump: bool = True
    signed: bool = False  # The estimates' direction is a convention.


def spiral(size: int, turn: float = 0) -> np.ndarray:
    """Wider than it is high, so that the points and the two axes are distinct."""
    angles = turn + 2.4 * np.arange(size)
    radii = np.sqrt(np.linspace(0.1, 1, size))[:, None]
    return radii * np.column_stack([1.3 * np.cos(angles), 0.8 * np.sin(angles)])


def rates(geometry: str, x: np.ndarray, y: np.ndarray, mean: float) -> np.ndarray:
    sizes = np.add.outer(np.linspace(-0.3, 0.3, len(x)), np.linspace(0.3, -0.3, len(y)))
    return mean * np.exp(sizes + interaction(geometry, x, y))


def counts(means: np.ndarray, pick: Any, *, signed: bool = False, **settings: Any) -> Study:
    def draw(random: np.random.Generator, spread: int) -> np.ndarray:
        shapes = means / (FACTOR - 1) if spread == 1 else np.full(means.shape, THETA)
        return random.poisson(random.gamma(shapes, means / shapes) if spread else means)

    return Study(settings, pick, draw, lambda: means, signed=signed)


def contests() -> Study:
    chances = expit(np.subtract.outer(*[np.linspace(-1, 1, 10)] * 2))

    def draw(random: np.random.Generator, spread: int) -> np.ndarray:
        size = (20 - FACTOR) / (FACTOR - 1) if spread == 1 else THETA  # Beta-binomial.
        own = random.beta(size * chances, size * (1 - chances)) if spread else chances
        wins = np.triu(random.binomial(20, own), 1)
        return wins + np.triu(20 - wins, 1).T

    whole = 20 * chances * (1 - np.eye(10))
    return Study({"family": "bradley_terry"}, detail("abilities"), draw, lambda: whole)


def answers(logs: Callable[[np.ndarray], np.ndarray], pick: Any, **settings: Any) -> Study:
    """`logs` gives (people, questions, answers) from the people's points."""

    def draw(random: np.random.Generator, _: int, people: int = 500) -> Table:
        own = logs(random.normal(size=(people, 1, 1)))
        return from_records((own + random.gumbel(size=own.shape)).argmax(axis=2).tolist())

    def whole() -> Table:
        return draw(np.random.default_rng(2**32), 0, 500 * COPIES)

    return Study(settings, pick, draw, whole, can_clump=False)


def classes() -> Study:
    values = np.random.default_rng(0).normal(size=(400, 2))

    def draw(random: np.random.Generator, _: int, copies: int = 1) -> Table:
        own = np.tile(values, (copies, 1))
        logs = own @ [[1, 0, -1], [0.5, 0, -0.5]] + random.gumbel(size=(len(own), 3))
        return from_records(logs.argmax(axis=1)[:, None].tolist()).with_covariates(
            "rows", "ab", own
        )

    def slopes(found: Any) -> Any:
        return dict(dict(found.details)["weights"])["slopes"]

    def whole() -> Table:
        return draw(np.random.default_rng(2**32), 0, COPIES)

    return Study({"family": "discriminant", "dimensions": 1}, slopes, draw, whole, False, True)


def detail(name: str) -> Callable[[Any], Any]:
    return lambda found: dict(found.details)[name]


def points(found: Any) -> Any:
    return found.rows.coordinates


def association(found: Any) -> Any:
    return found.association


RC = rates("inner_product", spiral(12), spiral(10, 1), 100)
TIED = rates("distance", spiral(9), spiral(9), 600)
SQUARE = rates("squared_distance", spiral(12), spiral(12), 150)
TEXTS = rates("inner_product", spiral(12)[:, :1], spiral(60, 1)[:, :1], 10)
ITEMS, SLOPES = np.linspace(-1.5, 1.5, 10)[:, None], np.linspace(0.7, 1.5, 10)[:, None]
DISTANCES = {"geometry": "distance", "tied_coordinates": True}
STUDIES = {
    "`egm` RC(2): association": counts(RC, association),
    "`egm` RC(2): points": counts(RC, points, signed=True),
    "`egm` tied distance: points": counts(TIED, points, signed=True, **DISTANCES),
    "`egm` negative binomial: points": counts(
        RC, points, signed=True, distribution="negative_binomial"
    ),
    "`wordfish`: positions": counts(TEXTS, detail("positions"), signed=True, family="wordfish"),
    "`quasi_symmetry`: asymmetry": counts(SQUARE, detail("asymmetry"), family="quasi_symmetry"),
    "`shepard_luce`: biases": counts(TIED, detail("biases"), family="shepard_luce"),
    "`network`: points": counts(SQUARE, points, signed=True, family="network"),
    "`bradley_terry`: abilities": contests(),
    "`rasch`: difficulties": answers(
        lambda x: (x - ITEMS) * [0, 1], detail("difficulties"), family="rasch"
    ),
    "`rasch` 2PL: discriminations": answers(
        lambda x: SLOPES * (x - ITEMS) * [0, 1],
        detail("discriminations"),
        family="rasch",
        discriminations=True,
    ),
    "`categorical`: association": answers(
        lambda x: SLOPES * (x - ITEMS / 3) * [-1, 0, 1],
        association,
        family="categorical",
        dimensions=1,
    ),
    "`discriminant`: weights": classes(),
}


@cache
def truth(name: str) -> np.ndarray:
    study = STUDIES[name]
    return np.array(study.pick(fit(study.whole(), threads=1, **study.settings)), dtype=float)


def covered(name: str, method: str, spread: int, seed: int) -> float:
    """The share of one table's intervals that hold the truth. NaN if it has none."""
    study, true = STUDIES[name], truth(name)
    table = study.draw(np.random.default_rng(seed), spread)
    result = fit(table, standard_errors=method, starts=3, seed=seed, **study.settings)
    if not (errors := result.standard_errors):
        return np.nan
    found, lower, upper = (
        np.array(study.pick(own), dtype=float) for own in (result, errors.lower, errors.upper)
    )
    true = true * (np.sign((true * found).sum(axis=0)) if study.signed else 1)
    given = ~np.isnan(lower + upper)
    return float(((lower <= true) & (true <= upper))[given].mean()) if given.any() else np.nan


def finds_dimensions(seed: int) -> bool:
    random, dimensions = np.random.default_rng(seed), 1 + seed % 2
    x, y = (
        np.linalg.qr(np.column_stack([np.ones(size), random.normal(size=(size, dimensions))])).Q[
            :, 1:
        ]
        * size**0.5
        for size in (8, 7)
    )
    drawn = random.poisson(100 * np.exp((x * [0.5, 0.3][:dimensions]) @ y.T))
    summary = compare(Table.from_counts(drawn), Choices(), Options())
    return summary.models[summary.recommended].model.dimensions == dimensions


def main() -> None:
    method, count = (sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else ("asymptotic", TABLES)
    with ProcessPoolExecutor() as pool:

        def share(name: str, spread: int) -> str:
            if spread and not STUDIES[name].can_clump:
                return ""
            each = pool.map(partial(covered, name, method, spread), range(count), chunksize=10)
            return f"{np.nanmean(list(each)):.1%}"

        lines = ((name, *(share(name, k) for k in range(len(SPREADS)))) for name in STUDIES)
        print_table((f"{count:,} tables, {method}", *SPREADS), lines)
        if not sys.argv[1:]:
            print(
                "\nThe comparison chose the true dimensions in "
                f"{sum(pool.map(finds_dimensions, range(100)))} of 100 tables."
            )


if __name__ == "__main__":
    main()
