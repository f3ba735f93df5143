"""How often do 95% intervals hold the truth, over tables of random size, fullness and noise?"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.common import print_table
from benchmarks.studies import NOISES, STUDIES, Noise
from egm_core import fit

_MOST_WITHHELD = 0.05  # A larger share of tables with no interval is reported.


def covered(name: str, kind: str, method: str, seed: int) -> list[float]:
    """For each figure, the share of one table's intervals that hold the truth. NaN with none."""
    study = STUDIES[name]
    random = np.random.default_rng([seed, NOISES.index(kind)])
    table, settings, truths = study.draw(random, Noise.of(kind, random))
    result = fit(table, standard_errors=method, threads=1, **settings)
    errors = result.standard_errors
    if not errors:
        return [np.nan] * len(truths)
    shares = []
    for figure, given in zip(study.figures, truths, strict=True):
        parts = result, errors, errors.lower, errors.upper
        found, error, lower, upper = (np.array(figure.pick(part), dtype=float) for part in parts)
        truth = np.array(given, dtype=float)
        if figure.is_signed:
            truth = truth * np.sign(np.nansum(truth * found, axis=0))
        missed = ((truth < lower) | (truth > upper))[~np.isnan(error + truth)]
        shares.append(1 - missed.mean() if missed.size else np.nan)
    return shares


def _percentage(shares: np.ndarray) -> str:
    withheld = np.isnan(shares).mean()
    text = f"{np.nanmean(shares):.1%}"
    return f"{text} ({withheld:.0%} null)" if withheld > _MOST_WITHHELD else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--method", default="asymptotic")
    parser.add_argument("--tables", type=int, default=200, help="for each kind of noise")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.tables)

    def lines(pool: ProcessPoolExecutor) -> Iterator[list[str]]:
        for name in args.studies:
            study = STUDIES[name]
            trials = (partial(covered, name, kind, args.method) for kind in study.noises)
            shares = np.array([list(pool.map(trial, seeds, chunksize=5)) for trial in trials])
            for k, figure in enumerate(study.figures):
                texts = [_percentage(by_noise[:, k]) for by_noise in shares]
                yield [f"{name}: {figure.name}", *texts, *[""] * (len(NOISES) - len(texts))]

    with ProcessPoolExecutor(args.processes) as pool:
        print_table((f"{args.tables:,} tables, {args.method}", *NOISES), lines(pool))


if __name__ == "__main__":
    main()
