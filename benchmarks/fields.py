"""Each field's usual fit, from a frame, beside that field's fastest program. CPU seconds."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import egm_core
from benchmarks.common import peer, print_table


def contests(size: int, players: int, ties: float, style: float = 0) -> pd.DataFrame:
    random, names = np.random.default_rng(0), np.array([f"model-{k:03}" for k in range(players)])
    abilities, first = random.normal(0, 0.8, players), random.integers(players, size=size)
    second, styles = (first + random.integers(1, players, size)) % players, random.normal(size=size)
    won = random.random(size) < expit(abilities[first] - abilities[second] + style * styles)
    winner = np.where(random.random(size) < ties, "tie", np.where(won, "model_a", "model_b"))
    columns = {"model_a": names[first], "model_b": names[second], "winner": winner}
    return pd.DataFrame(columns | ({"style": styles} if style else {}))


def answers(people: int, items: int, *, slopes: bool = False) -> pd.DataFrame:
    random = np.random.default_rng(0)
    logits = random.normal(size=(people, 1)) - np.linspace(-2, 2, items)
    logits *= random.uniform(0.7, 1.8, items) if slopes else 1
    right = (random.random(logits.shape) < expit(logits)) * 1
    return pd.DataFrame(right, columns=[f"q{k:02}" for k in range(items)])


def flows(countries: int, years: int) -> pd.DataFrame:
    random, names = np.random.default_rng(0), np.array([f"c{k:03}" for k in range(countries)])
    year, i, j = np.indices((years, countries, countries)).reshape(3, -1)
    x, sizes = random.normal(size=(4, len(i))), random.normal(size=(2, years, countries))
    logs = 2 + sizes[0, year, i] + sizes[1, year, j] + [0.5, -0.3, 0.2, 0] @ x
    trade = random.poisson(np.exp(logs) * random.gamma(2, 0.5, len(i)))
    frame = pd.DataFrame({"exporter": names[i], "importer": names[j], "trade": trade})
    frame[["x0", "x1", "x2", "x3"]] = x.T
    return (frame.assign(year=2000 + year) if years > 1 else frame)[i != j]


def ranking(frame: pd.DataFrame) -> list:
    result = egm_core.fit(frame, family="bradley_terry", threads=1)
    return np.array(result.details.abilities)[np.argsort(result.rows.labels)].tolist()


def styled(frame: pd.DataFrame) -> list:
    settings = {"order_effect": True, "covariates": ["style"], "standard_errors": "asymptotic"}
    result = egm_core.fit(frame, family="bradley_terry", threads=1, **settings)
    return [result.details.order_effect, *result.coefficients.values]


def rasch(frame: pd.DataFrame) -> list:
    result = egm_core.fit(frame, family="rasch", standard_errors="asymptotic", threads=1)
    return result.details.difficulties


def two_parameters(frame: pd.DataFrame) -> list:
    settings = {"discriminations": True, "standard_errors": "asymptotic"}
    return egm_core.fit(frame, family="rasch", threads=1, **settings).details.discriminations


def gravity(frame: pd.DataFrame) -> list:
    roles = {"row": "exporter", "column": "importer", "count": "trade"}
    roles |= {"covariates": ["x0", "x1", "x2", "x3"]} | (
        {"layer": "year"} if "year" in frame else {}
    )
    result = egm_core.fit(frame, **roles, dimensions=0, standard_errors="robust", threads=1)
    return result.coefficients.values + result.standard_errors.coefficients.values


WORK = {
    "1.7 million contests among 130 players": (
        *(lambda: contests(1_700_000, 130, 0.3), ranking, "evalica_ranking.py"),
    ),
    "20,000 contests among 60, with order, a covariate and errors": (
        *(lambda: contests(20_000, 60, 0, 0.3), styled, "bradleyterry2.R"),
    ),
    "Rasch with errors, 5,000 by 40": (lambda: answers(5_000, 40), rasch, "psychotools.R"),
    "2PL with errors and abilities, 5,000 by 40": (
        *(lambda: answers(5_000, 40, slopes=True), two_parameters, "mirt_2pl.py"),
    ),
    "Gravity with robust errors, 200 by 200": (lambda: flows(200, 1), gravity, "pyfixest_ppml.py"),
    "Gravity panel, 200 by 200 by 20": (lambda: flows(200, 20), gravity, "pyfixest_ppml.py"),
}


def measured(name: str, folder: Path) -> list[str]:
    make, fit, script = WORK[name]
    frame, times = make(), []
    if script.endswith(".R"):
        frame.to_csv(path := folder / "data.csv", index=False)
    else:
        frame.to_parquet(path := folder / "data.parquet")
    while sum(times) < 3 and len(times) < 5:
        began = time.process_time()
        estimates = fit(frame)
        times.append(time.process_time() - began)
    seconds, theirs = peer(script, path)
    gap, ours = np.abs(np.subtract(estimates, theirs)).max(), min(times)
    return [
        name,
        script,
        f"{seconds:.3g} s",
        f"{ours:.3g} s",
        f"{seconds / ours:.1f}",
        f"{gap:.0e}",
    ]


def main(word: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = (measured(name, Path(folder)) for name in WORK if word in name)
        print_table(
            ("fit", "peer", "its time", "ours", "times faster", "largest difference"), lines
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
