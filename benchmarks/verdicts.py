"""Status, estimator and deviance of some hundreds of fits, beside another release's.

    python -m benchmarks.verdicts OTHER [WORD IN A NAME]
    python -m benchmarks.verdicts --record [WORD IN A NAME] > RECORD.jsonl

OTHER is another release's Python, or a record. Only the fits that differ are listed. Run it before
and after a change to the search or to the verdict on escapes. Each side takes about three minutes.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import expit

import egm_core

EXAMPLES = Path(__file__).parent.parent / "examples" / "tables"
EXTRA = Path(os.environ.get("EGM_TABLES", "/nowhere"))
SAME_DEVIANCE = 1e-3  # An escape is followed only until it gains less than this share.
GEOMETRIES = "inner_product", "squared_distance", "distance"
COUNTS = [
    *("author", "caith", "dune", "friend", "hauser79", "mental_health", "mite"),
    *("occupational_status", "criminal", "gss88", "ocg1973", "mental_health_missing"),
]
BINARY = {"family": "network", "edges": "binary"}
MARGINAL = {"family": "categorical", "estimator": "marginal", "penalty": 0}
FAMILIES = [
    ("karate", BINARY | {"directed": False}),
    ("karate", BINARY | {"directed": False, "dimensions": 0}),
    ("sampson", BINARY),
    ("sampson_weighted", {"family": "network"}),
    ("iris", {"family": "discriminant"}),
    ("iris", {"family": "discriminant", "penalty": 0}),
    ("wg93", {"family": "categorical"}),
    ("wg93", MARGINAL),
    ("senate109_first40", {"family": "categorical"}),
    ("senate109_first40", MARGINAL | {"dimensions": 1}),
    ("baseball", {"family": "bradley_terry"}),
    ("citations", {"family": "bradley_terry"}),
    ("chess", {"family": "bradley_terry"}),
    ("confusions_simulated", {"family": "shepard_luce", "dimensions": 2}),
    ("hauser79", {"family": "quasi_symmetry", "dimensions": 1}),
    ("us_mobility_layers", {"family": "unidiff"}),
    ("color_layers", {"family": "unidiff"}),
    ("irish_budget_common_long", {"family": "wordfish"}),
    ("mite", {"dimensions": 1, "distribution": "negative_binomial"}),
    *(
        (name, {"family": "rasch", "discriminations": slopes})
        for name in ("lsat6", "verbal_aggression", "verbal_aggression_3")
        for slopes in (False, True)
    ),
]


def real(name):
    """None if it is not among the examples, nor in the folder that EGM_TABLES names."""
    for folder in (EXAMPLES, EXTRA):
        if (path := folder / f"{name}.csv").exists():
            return egm_core.read_table(path.read_bytes())[0]
    return None


def counts(seed, geometry, mean):
    random = np.random.default_rng(seed)
    x = random.normal(0, 0.8, (random.integers(6, 26), 1, 2))
    y = random.normal(0, 0.8, (random.integers(5, 13), 2))
    logs = (x * y).sum(axis=2) if geometry == "inner_product" else -np.linalg.norm(x - y, axis=2)
    rates = np.exp(logs + random.normal(0, 0.5, (len(x), 1)) + random.normal(0, 0.5, len(y)))
    return random.poisson(mean * rates / rates.mean())


def gradient(seed):
    """A band of counts, whose finite maxima are far out."""
    random = np.random.default_rng(seed)
    sites = np.sort(random.uniform(0, 14, random.integers(8, 30)))
    species = np.linspace(0, 14, random.integers(6, 16))
    return random.poisson(30 * np.exp(-0.5 * (sites[:, None] - species) ** 2))


def league(seed):
    random = np.random.default_rng(seed)
    abilities = random.normal(0, 1.5, 10)
    wins = np.triu(random.binomial(2, expit(abilities[:, None] - abilities)), 1)
    names = [f"p{k}" for k in range(len(wins))]
    return egm_core.Table.from_counts(wins + np.triu(2 - wins, 1).T, names, names)


def scores(seed, people, top):
    """From the generalised partial credit model."""
    random = np.random.default_rng(seed)
    slopes = random.uniform(0.6, 2.2, random.integers(5, 12))
    steps = np.sort(random.normal(size=(len(slopes), top)), axis=1)
    logs = np.cumsum(np.outer(random.normal(size=people), slopes)[:, :, None] - steps, axis=2)
    logs = np.pad(logs, ((0, 0), (0, 0), (1, 0)))
    return (logs + random.gumbel(size=logs.shape)).argmax(axis=2)


def spread_answers(seed):
    """So few people, so far apart, that some items are often never passed without the rest."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 3, (12, 1)) - random.normal(0, 3, 10)
    return 1 * (random.random(logits.shape) < expit(logits))


def cases():
    """Each is a name, a maker of the table, and settings. `swept` forces the large tables' way."""
    for name, geometry, dimensions in product(COUNTS, GEOMETRIES, (1, 2)):
        settings = {"geometry": geometry, "dimensions": dimensions}
        if geometry == "squared_distance":  # With both effects it is the inner product.
            settings["column_effects"] = False
        yield name, partial(real, name), settings
    for name, settings in FAMILIES:
        yield name, partial(real, name), settings
    for seed, mean in product(range(12), (0.7, 3, 30)):
        name = f"counts {seed} of mean {mean}"
        table = partial(counts, seed, "inner_product", mean)
        settings = {"dimensions": 1 + seed % 2}
        yield name, table, settings
        yield name, table, settings | {"penalty": 0}
        yield name, table, settings | {"swept": True, "starts": 2}
        if seed < 6:
            yield name, table, settings | {"swept": True, "starts": 1, "penalty": 0}
            yield name, table, settings | {"row_effects": False}
            table = partial(counts, seed, "distance", 5 * mean)
            yield name, table, settings | {"geometry": "distance"}
            yield name, table, settings | {"geometry": "distance", "starts": 4, "penalty": 0}
    for seed, swept in product(range(10), (False, True)):
        if seed < 4 or not swept:
            yield f"gradient {seed}", partial(gradient, seed), {"dimensions": 1, "swept": swept}
        yield f"league {seed}", partial(league, seed), {"family": "bradley_terry", "swept": swept}
    for seed in range(20):
        yield f"spread answers {seed}", partial(spread_answers, seed), {"family": "rasch"}
    for seed, people, top in product(range(5), (15, 60, 1000), (1, 4)):
        name = f"scores {seed} of {people} up to {top}"
        for slopes in (False, True):
            settings = {"family": "rasch", "discriminations": slopes}
            yield name, partial(scores, seed, people, top), settings


def outcome(table, swept=False, **settings):
    began = time.process_time()
    with ExitStack() as stack:
        if swept:
            stack.enter_context(patch("egm_core.kernels.choice.fits_densely", lambda _: False))
        try:
            result = egm_core.fit(table, threads=1, **settings)
        except (egm_core.EgmError, ValueError) as error:
            return {"verdict": type(error).__name__, "deviance": 0, "seconds": 0}
    ridge = " with a ridge" if result.penalty and result.estimator != "penalized" else ""
    return {
        "verdict": f"{result.estimator}{ridge}, {result.convergence.status}",
        "deviance": result.deviance,
        "seconds": time.process_time() - began,
    }


def record(word=""):
    for name, make, settings in cases():
        title = f"{name} {settings}"
        if word in title and (table := make()) is not None:
            yield {"name": title} | outcome(table, **settings)


def read(other, word):
    if other.endswith(".jsonl"):
        text = Path(other).read_text(encoding="utf-8")
    else:
        command = [os.path.abspath(other), "-P", __file__, "--record", word]
        text = subprocess.check_output(command, text=True)
    return {line["name"]: line for line in map(json.loads, text.splitlines())}


def compare(theirs, ours):
    changes = Counter()
    seconds = np.zeros(2)
    for after in ours:
        if not (before := theirs.get(after["name"])):
            continue
        seconds += before["seconds"], after["seconds"]
        if before["verdict"] != after["verdict"]:
            change = "verdict"
        elif np.isclose(after["deviance"], before["deviance"], SAME_DEVIANCE, SAME_DEVIANCE):
            change = "same"
        else:
            change = "lower" if after["deviance"] < before["deviance"] else "higher"
        changes[change] += 1
        if change != "same":
            both = (f"{line['verdict']}, {line['deviance']:.6g}" for line in (before, after))
            print(f"{change:8}{after['name']}: {' -> '.join(both)}", flush=True)
    print(f"{dict(changes)}; CPU seconds {seconds[0]:.1f} -> {seconds[1]:.1f}")


def main(other, word=""):
    if other == "--record":
        for line in record(word):
            print(json.dumps(line), flush=True)
    else:
        compare(read(other, word), record(word))


if __name__ == "__main__":
    main(*sys.argv[1:])
