"""Groups, a latent regression and ordered answers beside R's mirt and TAM, and a large assessment.

Each is a whole fit with errors. Ours also has its tests, and every person's estimates.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import egm_core
from benchmarks.common import in_own_process, peer, print_table

ERRORS = {"standard_errors": "asymptotic"}
SLOPES = {"family": "rasch", "discriminations": True}


def scored(locations: np.ndarray, top: int, random: np.random.Generator) -> pd.DataFrame:
    """Generalised partial credit, from (people, items) locations."""
    steps = np.sort(random.normal(size=(locations.shape[1], top)), axis=1)
    logs = np.pad(np.cumsum(locations[..., None] - steps, axis=2), ((0, 0), (0, 0), (1, 0)))
    return pd.DataFrame((logs + random.gumbel(size=logs.shape)).argmax(axis=2)).add_prefix("q")


def groups(random: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
    group = random.integers(3, size=5_000)
    abilities = random.normal(0.4 * group, 1 + 0.15 * group)
    scores = scored(np.outer(abilities, random.uniform(0.7, 1.8, 30)), 1, random)
    return scores.assign(group=group + 1), SLOPES | {"group": "group"}


def regression(random: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
    covariates = pd.DataFrame(random.normal(size=(5_000, 5))).add_prefix("z")
    abilities = covariates @ [0.4, 0.3, -0.2, 0.1, 0] + random.normal(size=5_000)
    scores = scored(np.outer(abilities, random.uniform(0.7, 1.8, 30)), 1, random)
    return scores.join(covariates), SLOPES | {"covariates": list(covariates)}


def ordered(random: np.random.Generator) -> tuple[pd.DataFrame, dict[str, Any]]:
    traits = random.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 2_000)
    locations = traits[:, np.arange(16) % 2] * random.uniform(0.6, 1.5, 16)
    return scored(locations, 4, random), {"family": "categorical", "ordered": True, "dimensions": 2}


def fitted(frame: pd.DataFrame, settings: dict[str, Any]) -> tuple[float, float]:
    began = time.process_time()
    fit = egm_core.fit(frame, **settings, **ERRORS, threads=1)
    return time.process_time() - began, fit.log_likelihood


def assessment(people: int) -> float:
    """The seconds for 100 items in 10 booklets of 30, with weights and 30 covariates."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(people, 30))).add_prefix("z")
    covariates = list(frame)
    abilities = frame.to_numpy() @ random.normal(0, 0.1, 30) + random.normal(size=people)
    booklets = random.integers(10, size=people)
    columns = {"weight": random.lognormal(0, 0.5, people)}
    for item in range(100):
        logits = random.uniform(0.7, 1.8) * (abilities - random.normal())
        passed = random.logistic(size=people) < logits
        columns[f"q{item}"] = np.where((item // 10 - booklets) % 10 < 3, passed, np.nan).astype(
            "f4"
        )
    frame = frame.join(pd.DataFrame(columns))
    del columns
    return fitted(frame, SLOPES | {"case_weight": "weight", "covariates": covariates})[0]


def main() -> None:
    fitted(*groups(np.random.default_rng(1)))  # The imports, which R's times leave out too.
    lines = []
    for work, programs in {groups: "mirt TAM", regression: "mirt TAM", ordered: "mirt"}.items():
        frame, settings = work(np.random.default_rng(0))
        seconds, log_likelihood = fitted(frame, settings)
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder) / "scores.csv", index=False)
            for program in programs.split():
                theirs, their_likelihood = peer("mirt_tam.R", program, work.__name__, path)
                gain = f"{log_likelihood - their_likelihood:+.3f}"
                lines.append(
                    [work.__name__, f"{seconds:.2f}", program, f"{theirs / seconds:.1f}", gain]
                )
    print_table(
        ["fit", "our seconds", "peer", "times faster", "our log-likelihood less theirs"], lines
    )
    sizes = {people: in_own_process(assessment, people) for people in (20_000, 200_000)}
    print_table(
        ["people", "seconds", "peak MB, with the frame"],
        ([people, f"{seconds:.1f}", megabytes] for people, (seconds, megabytes) in sizes.items()),
    )


if __name__ == "__main__":
    main()
