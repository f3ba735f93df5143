"""Goodman's RC model on five classic tables, beside R's gnm (Debian: r-cran-gnm)."""

from statistics import fmean, geometric_mean

from benchmarks.common import Gnm, example, print_table, timed
from egm_core import fit

CASES = {"mental_health": 1, "occupational_status": 2, "author": 2, "friend": 2, "mite": 1}
STARTS = 10
REPEATS = 5


def measure(gnm: Gnm, name: str, dimensions: int) -> tuple[list[float], list[str]]:
    table = example(name)
    fit(table, dimensions=dimensions)
    plain, eliminated, single, default = [], [], [], []
    for seed in range(STARTS):
        plain.append(gnm.start(name, dimensions))
        eliminated.append(gnm.start(name, dimensions, eliminate=True)[0])
        for _ in range(REPEATS):
            single.append(timed(fit, table, dimensions=dimensions, seed=seed, starts=1))
        default.append(timed(fit, table, dimensions=dimensions, seed=seed))
    theirs, ours = fmean(seconds for seconds, _ in plain), fmean(seconds for seconds, _ in default)
    one = fmean(seconds for seconds, _ in single)
    ratios = [theirs / one, fmean(eliminated) / one, STARTS * theirs / ours]
    times = [f"{1000 * seconds:,.1f} ms" for seconds in (theirs, one, ours)]
    best, worst = min(d for _, d in plain), max(result.deviance for _, result in default)
    lone = max(result.deviance for _, result in single)
    deviances = [f"{deviance:.3f}" for deviance in (best, worst, lone)]
    return ratios, [f"`{name}` RC({dimensions})", *times, *deviances]


def main() -> None:
    with Gnm() as gnm:
        measured = [measure(gnm, name, dimensions) for name, dimensions in CASES.items()]
    headings = (
        "table",
        "a gnm start",
        "`starts: 1`",
        "default",
        "gnm's best of 10",
        "the default's worst",
        "`starts: 1`'s worst",
    )
    print_table(headings, [line for _, line in measured])
    ratios = [(line[0], found) for found, line in measured]
    columns = zip(*(found for found, _ in measured), strict=True)
    ratios.append(("geometric mean", list(map(geometric_mean, columns))))
    headings = (
        "`starts: 1` against a start",
        "the same with `eliminate`",
        "default against 10 starts",
    )
    print_table(
        ("times faster", *headings),
        [(name, *(f"{r:.1f}" for r in found)) for name, found in ratios],
    )


if __name__ == "__main__":
    main()
