"""Tables with a known truth, of random size, fullness and noise, for `benchmarks.coverage`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from egm_core import Table, fit, from_contests, from_layers, from_records
from tests.tables import interaction

NOISES = "Poisson", "scaled", "clumped"
Pick = Callable[[Any], Any]  # Some estimates, from a result or from its limits.


class Noise(NamedTuple):
    """A count's variance is scale * mean + mean^2 / theta."""

    scale: float = 1.0
    theta: float = np.inf

    @classmethod
    def of(cls, kind: str, random: Generator) -> "Noise":
        kinds = cls(), cls(scale=between(random, 2, 8)), cls(theta=between(random, 3, 30))
        return kinds[NOISES.index(kind)]

    def variances(self, means: np.ndarray) -> np.ndarray:
        return self.scale * means + means**2 / self.theta

    def counts(self, means: np.ndarray, random: Generator) -> np.ndarray:
        if self == Noise():
            return random.poisson(means)
        shapes = means**2 / (self.variances(means) - means)
        return random.poisson(random.gamma(shapes, means / shapes))


class Trial(NamedTuple):
    table: Any
    settings: dict[str, Any]
    truths: list[Any]  # One for each of the study's figures.


class Figure(NamedTuple):
    name: str
    pick: Pick
    is_signed: bool = False  # The direction of each axis is a convention.


class Study(NamedTuple):
    draw: Callable[[Generator, Noise], Trial]
    figures: list[Figure]
    noises: tuple[str, ...] = NOISES


def between(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def size(random: Generator, low: int, high: int) -> int:
    return int(between(random, low, high))


def margins(random: Generator, shape: tuple[int, ...], mean: float) -> np.ndarray:
    """Of one table, or of several layers."""
    *layers, n, m = shape
    spread = random.uniform(0.2, 1)
    logs = random.normal(0, spread, (n, 1)) + random.normal(0, spread, m)
    logs = logs + random.normal(0, 0.3, (*layers, n, 1)) + random.normal(0, 0.3, (*layers, 1, m))
    return np.exp(logs) * mean / np.exp(logs).mean()


def axes(random: Generator, lines: int, count: int) -> np.ndarray:
    """Uncorrelated, with mean 0 and variance 1."""
    drawn = np.column_stack([np.ones(lines), random.uniform(-1, 1, (lines, count))])
    return np.linalg.qr(drawn).Q[:, 1:] * lines**0.5


def clear_map(
    random: Generator, noise: Noise, shape: Callable[[], tuple[int, ...]], dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means with no map, and strengths that are 1.5 to 3.5 times what noise would show."""
    while True:
        plain = margins(random, shape(), between(random, 2, 200) * noise.scale)
        *layers, n, m = plain.shape
        faintest = (n**0.5 + m**0.5) * noise.variances(plain).sum() ** 0.5 / plain.sum()
        faintest *= np.prod(layers) ** 0.5  # Each layer's own map is to be clear.
        strengths = faintest * between(random, 1.5, 3.5) * 1.6 ** np.arange(dimensions)[::-1]
        if strengths.max() < 0.7:
            return plain, strengths


def two_way(random: Generator, noise: Noise, dimensions: int) -> np.ndarray:
    def shape() -> tuple[int, int]:
        return size(random, 12, 60), size(random, 10, 30)

    plain, strengths = clear_map(random, noise, shape, dimensions)
    x, y = (axes(random, lines, dimensions) for lines in plain.shape)
    return plain * np.exp(x * strengths @ y.T)


def square(random: Generator, noise: Noise, geometry: str = "inner_product") -> np.ndarray:
    plain, strengths = clear_map(random, noise, lambda: (size(random, 10, 30),) * 2, 1)
    x = axes(random, len(plain), 1) * strengths**0.5
    return plain * np.exp(interaction(geometry, x, x))


def undirected(random: Generator, noise: Noise) -> np.ndarray:
    means = square(random, noise)
    return 2 * np.sqrt(means * means.T)


def distances(random: Generator, noise: Noise) -> np.ndarray:
    n = size(random, 9, 20)
    angles = 2.4 * np.arange(n)  # A spiral keeps the points apart.
    x = np.sqrt(np.linspace(0.1, 1, n))[:, None] * np.c_[3 * np.cos(angles), 1.8 * np.sin(angles)]
    plain = margins(random, (n, n), between(random, 200, 3000) * noise.scale)
    return plain * np.exp(interaction("distance", x, x))


def texts(random: Generator, noise: Noise) -> np.ndarray:
    """With very uneven words."""
    n, m = size(random, 12, 30), size(random, 60, 150)
    logs = random.normal(0, 0.4, (n, 1)) + random.normal(0, 1.3, m)
    logs += axes(random, n, 1) * random.normal(0, 0.5, m)
    return np.exp(logs) * between(random, 8, 40) * noise.scale


def sparse(random: Generator, noise: Noise) -> np.ndarray:
    """Most such tables have no maximum."""
    n, m = size(random, 25, 60), size(random, 15, 30)
    strength = random.uniform(0.7, 1.1)
    plain = margins(random, (n, m), between(random, 0.4, 1) * noise.scale)
    return plain * np.exp(strength * axes(random, n, 1) @ axes(random, m, 1).T)


def layered(random: Generator, noise: Noise) -> np.ndarray:
    def shape() -> tuple[int, int, int]:
        return size(random, 2, 8), size(random, 7, 16), size(random, 7, 14)

    plain, strengths = clear_map(random, noise, shape, 1)
    x, y = (axes(random, lines, 1) for lines in plain.shape[1:])
    return plain * np.exp(random.uniform(0.8, 1.3, (len(plain), 1, 1)) * (x * strengths @ y.T))


def circling(random: Generator, noise: Noise) -> np.ndarray:
    plain, strengths = clear_map(random, noise, lambda: (size(random, 10, 25),) * 2, 1)
    u, v = axes(random, len(plain), 2).T
    pairs = random.normal(0, 0.3, plain.shape)
    return plain * np.exp(pairs + pairs.T + strengths * (np.outer(v, u) - np.outer(u, v)))


def as_table(counts: np.ndarray) -> Table:
    if counts.ndim == 2:
        return Table.from_counts(counts)
    return from_layers({f"layer {k}": as_table(layer) for k, layer in enumerate(counts)})


def of_counts(
    rates: Callable[[Generator, Noise], np.ndarray], *figures: Figure, **settings: Any
) -> Study:
    """The truth is the fit of the means themselves."""

    def draw(random: Generator, noise: Noise) -> Trial:
        means = rates(random, noise)
        counts = noise.counts(means, random)
        if settings.get("directed") is False:
            counts = np.triu(counts) + np.triu(counts, 1).T
        exact = settings | {"estimator": "maximum_likelihood", "overdispersion": False}
        if "distribution" in exact:
            exact["distribution"] = "poisson"
        truth = fit(as_table(means), starts=2, **exact)
        return Trial(as_table(counts), settings, [figure.pick(truth) for figure in figures])

    return Study(draw, list(figures))


def gravity(random: Generator, noise: Noise) -> Trial:
    n = size(random, 9, 45)
    places = random.random((n, 2))
    far = np.log(np.linalg.norm(places[:, None] - places, axis=2) + 0.05)
    flows = noise.counts(margins(random, (n, n), between(random, 5, 500)) * np.exp(-far), random)
    table = Table.from_counts(np.where(np.eye(n), np.nan, flows))
    table = table.with_cell_covariates(["distance"], far.reshape(-1, 1))
    return Trial(table, {"dimensions": 0}, [[-1]])


def ordination(random: Generator, noise: Noise) -> Trial:
    """The sites' points are exact functions of two covariates."""
    plain, strengths = clear_map(random, noise, lambda: (size(random, 20, 60), 15), 1)
    values = axes(random, len(plain), 2)
    means = plain * np.exp(values @ [[0.8], [0.6]] * strengths @ axes(random, 15, 1).T)
    exact, table = (
        Table.from_counts(cells).with_covariates("rows", "ab", values)
        for cells in (means, noise.counts(means, random))
    )
    truth = fit(exact, dimensions=1, starts=2, overdispersion=False)
    return Trial(table, {"dimensions": 1}, [POINTS.pick(truth), EFFECTS.pick(truth)])


def binary_network(random: Generator, _: Noise) -> Trial:
    n = size(random, 30, 70)
    strength = random.uniform(0.8, 2)
    x = axes(random, n, 1) * strength**0.5
    sociable = random.normal(random.uniform(-0.6, 0), 0.3, (n, 1))
    ties = np.triu(random.random((n, n)) < expit(sociable + sociable.T + x @ x.T), 1)
    settings = {"family": "network", "edges": "binary", "directed": False, "dimensions": 1}
    return Trial(1 * (ties | ties.T), settings | {"weighting": "uniform"}, [x])


def season(random: Generator, noise: Noise, *, home: float = 0.0, tied: float = 0.0) -> Trial:
    """A pairing's games share a form of the day: beta-binomial noise."""
    n, games = size(random, 8, 25), size(random, 9, 30)
    abilities = axes(random, n, 1)[:, 0] * random.uniform(0.3, 0.8)
    first, second = np.nonzero(1 - np.eye(n) if home else np.tri(n, k=-1))
    chances = expit(abilities[first] - abilities[second] + home)
    if noise != Noise():
        shapes = noise.theta if noise.scale == 1 else (games - noise.scale) / (noise.scale - 1)
        chances = random.beta(shapes * chances, shapes * (1 - chances))
    drawn = random.random((games, len(first)))
    ties = tied * 2 * np.minimum(chances, 1 - chances)  # They leave the expected score alone.
    scores = (drawn < chances - ties / 2) / 2 + (drawn < chances + ties / 2) / 2
    names = np.array([f"p{k:02}" for k in range(n)])
    lines = zip(np.tile(names[first], games), np.tile(names[second], games), scores.ravel())  # noqa: B905
    table = from_contests([(str(a), str(b), float(score)) for a, b, score in lines])
    truth = abilities[[int(name[1:]) for name in table.rows]]
    settings = {"family": "bradley_terry", "order_effect": bool(home)}
    return Trial(table, settings, [truth, home] if home else [truth])


def scores(random: Generator, _: Noise, *, sloped: bool = False) -> Trial:
    people, items = size(random, 300, 2000), size(random, 6, 25)
    difficulties = axes(random, items, 1)[:, 0] * 0.8
    slopes = random.uniform(0.7, 1.6, items) if sloped else np.ones(items)
    chances = expit(slopes * (random.normal(size=(people, 1)) - difficulties))
    table = 1 * (random.random(chances.shape) < chances)
    settings = {"family": "rasch", "discriminations": sloped}
    return Trial(table, settings, [slopes if sloped else difficulties])


def survey(random: Generator, _: Noise) -> Trial:
    """A sample fifty times as large stands in for the truth."""
    slopes = random.uniform(0.6, 1.4, (size(random, 5, 10), 1))
    effects = random.normal(0, 0.4, (len(slopes), 3))

    def answers(people: int) -> Table:
        logs = effects + random.normal(size=(people, 1, 1)) * slopes * [-1, 0, 1]
        return from_records((logs + random.gumbel(size=logs.shape)).argmax(axis=2).tolist())

    settings = {"family": "categorical", "dimensions": 1}
    people = size(random, 200, 800)
    truth = fit(answers(50 * people), starts=1, **settings)
    return Trial(answers(people), settings, [truth.association])


def classes(random: Generator, _: Noise) -> Trial:
    values = random.normal(size=(size(random, 200, 1000), 2))
    logs = values @ np.outer(random.uniform(0.4, 1, 2), [1, 0, -1])
    settings = {"family": "discriminant", "dimensions": 1}
    chances = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    truth = fit(Table.from_counts(chances).with_covariates("rows", "ab", values), **settings)
    chosen = (logs + random.gumbel(size=logs.shape)).argmax(axis=1)
    table = from_records(chosen[:, None].tolist()).with_covariates("rows", "ab", values)
    return Trial(table, settings, [WEIGHTS.pick(truth)])


def detail(name: str, *, is_signed: bool = False) -> Figure:
    return Figure(name.replace("_", " "), lambda found: dict(found.details)[name], is_signed)


ASSOCIATION = Figure("association", lambda found: found.association)
POINTS = Figure("points", lambda found: [x or [None] for x in found.rows.coordinates], True)
PLANE = POINTS._replace(pick=lambda found: [x or [None] * 2 for x in found.rows.coordinates])
EFFECTS = Figure("rows' effects", lambda found: found.rows.effects)
BY_LAYER = Figure("layers' association", lambda found: found.layers.association)
STRENGTHS = Figure("strengths", lambda found: dict(found.details)["strengths"][1:])
SKEW = Figure("association", lambda found: found.skew.association)
COEFFICIENT = Figure("coefficient", lambda found: found.coefficients.values)
WEIGHTS = Figure("weights", lambda found: dict(dict(found.details)["weights"])["slopes"], True)
TIED = {"tied_coordinates": True}
ONLY_TRIALS = NOISES[:1]

STUDIES = {
    "RC(1)": of_counts(lambda *given: two_way(*given, 1), ASSOCIATION, POINTS, dimensions=1),
    "RC(2)": of_counts(lambda *given: two_way(*given, 2), ASSOCIATION, PLANE, dimensions=2),
    "Negative binomial": of_counts(
        lambda *given: two_way(*given, 1),
        ASSOCIATION,
        POINTS,
        dimensions=1,
        distribution="negative_binomial",
    ),
    "Penalised": of_counts(sparse, ASSOCIATION, POINTS, dimensions=1, estimator="penalized"),
    "Tied map": of_counts(square, ASSOCIATION, POINTS, dimensions=1, **TIED),
    "Tied distances": of_counts(distances, PLANE, geometry="distance", **TIED),
    "Ordination": Study(ordination, [POINTS, EFFECTS]),
    "Wordfish": of_counts(texts, detail("positions", is_signed=True), family="wordfish"),
    "Shared layers": of_counts(
        lambda *given: layered(*given), ASSOCIATION, dimensions=1, layer_association="shared"
    ),
    "Scaled layers": of_counts(layered, BY_LAYER, POINTS, dimensions=1),
    "Separate layers": of_counts(layered, BY_LAYER, dimensions=1, layer_association="separate"),
    "UNIDIFF": of_counts(layered, STRENGTHS, family="unidiff"),
    "Skew": of_counts(circling, SKEW, family="quasi_symmetry", skew=True),
    "Quasi-symmetry": of_counts(
        square, detail("asymmetry"), detail("symmetric"), family="quasi_symmetry"
    ),
    "Shepard-Luce": of_counts(
        distances, detail("biases"), detail("similarities"), family="shepard_luce"
    ),
    "Undirected network": of_counts(
        undirected, POINTS, family="network", directed=False, dimensions=1
    ),
    "Binary network": Study(binary_network, [POINTS], ONLY_TRIALS),
    "Gravity": Study(gravity, [COEFFICIENT]),
    "Contests with ties": Study(lambda *given: season(*given, tied=0.3), [detail("abilities")]),
    "Contests at home": Study(
        lambda *given: season(*given, home=0.3), [detail("abilities"), detail("order_effect")]
    ),
    "Rasch": Study(scores, [detail("difficulties")], ONLY_TRIALS),
    "2PL": Study(
        lambda *given: scores(*given, sloped=True), [detail("discriminations")], ONLY_TRIALS
    ),
    "Survey": Study(survey, [ASSOCIATION], ONLY_TRIALS),
    "Discriminant": Study(classes, [WEIGHTS], ONLY_TRIALS),
}
