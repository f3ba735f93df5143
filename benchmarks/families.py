"""Time and memory of the families at a size and at a tenth of it. The peer is PyPI's choix."""

import tempfile

import numpy as np
from scipy.special import expit

from benchmarks.common import EXTRA_TABLES, in_own_process, peer, print_table, timed
from egm_core import fit, from_contests, from_records, read_table
from egm_core.data.records import only_variables


def roll_calls(share: float) -> tuple[float, str]:
    if (path := EXTRA_TABLES / "senate109.csv").exists():
        table, name = read_table(path.read_bytes())[0], "`senate109`"
    else:
        random = np.random.default_rng(0)
        logits = random.normal(size=(102, 2)) @ random.normal(0, 2, (2, 645))
        table, name = from_records(random.random(logits.shape) < expit(logits)), "simulated senate"
    votes = list(dict.fromkeys(table.column_blocks))[:: round(1 / share)]
    seconds, _ = timed(fit, only_variables(table, set(votes)), family="categorical", threads=1)
    return seconds, f"{name}, {len(votes)} votes in 2 dimensions"


def rasch(share: float) -> tuple[float, str]:
    random, persons = np.random.default_rng(0), round(20_000 * share)
    scores = random.random((persons, 50)) < expit(
        random.normal(size=(persons, 1)) - np.linspace(-2, 2, 50)
    )
    return timed(fit, scores, family="rasch", threads=1)[
        0
    ], f"Rasch, {persons:,} people by 50 items"


def survey(share: float) -> tuple[float, str]:
    random, people = np.random.default_rng(0), round(100_000 * share)
    logs = (random.normal(size=(people, 2)) @ random.normal(size=(2, 150))).reshape(people, 50, 3)
    table = from_records((logs + random.gumbel(size=logs.shape)).argmax(axis=2).tolist())
    seconds, _ = timed(fit, table, family="categorical", threads=1)
    return seconds, f"A survey of {people:,} people and 50 questions, in 2 dimensions"


def arena(share: float) -> tuple[float, str]:
    import pandas as pd  # It would add to the other fits' memory.

    random, size = np.random.default_rng(0), round(2_000_000 * share)
    strengths, first = random.normal(size=300), random.integers(300, size=size)
    second, styles = (first + random.integers(1, 300, size)) % 300, random.normal(size=(2, size))
    gaps = strengths[first] - strengths[second] + 0.3 + 0.2 * styles[0]
    logs = np.outer(gaps, [0.5, 0, -0.5]) + random.gumbel(size=(size, 3))
    columns = {"first": first, "second": second, "outcome": 1 - logs.argmax(axis=1) / 2}
    frame = pd.DataFrame(columns | {"u": styles[0], "v": styles[1]})
    model = {"family": "bradley_terry", "order_effect": True, "ties": "davidson", "threads": 1}
    seconds, _ = timed(fit, frame, covariates=["u", "v"], standard_errors="asymptotic", **model)
    return seconds, f"{size:,} contests with order, ties, 2 covariates and errors, from a frame"


def contests(share: float) -> np.ndarray:
    """Winners and losers."""
    random, players = np.random.default_rng(0), round(5_000 * share)
    abilities, first = random.normal(0, 0.8, players), random.integers(players, size=40 * players)
    second = (first + random.integers(1, players, len(first))) % players
    won = random.random(len(first)) < expit(abilities[first] - abilities[second])
    return np.where(
        won[:, None], np.column_stack([first, second]), np.column_stack([second, first])
    )


def abilities(listed: list[list[int]]) -> np.ndarray:
    result = fit(from_contests(listed), family="bradley_terry", threads=1)
    return np.array(result.details.abilities)[np.argsort(list(map(int, result.rows.labels)))]


def bradley_terry(share: float) -> tuple[float, str]:
    seconds, found = timed(abilities, listed := contests(share).tolist())
    return seconds, f"Bradley-Terry, {len(found):,} players and {len(listed):,} contests"


def main() -> None:
    measured = [
        in_own_process(work, share)
        for work in (roll_calls, survey, rasch, arena, bradley_terry)
        for share in (0.1, 1)
    ]
    print_table(
        ("default fit", "seconds", "peak MB"),
        [(name, f"{seconds:.2f}", peak) for (seconds, name), peak in measured],
    )
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file, contests=(played := contests(1)), abilities=abilities(played.tolist()))
        file.flush()
        theirs, ours = peer("choix_methods.py", file.name), measured[-1][0][0]
    print_table(
        (
            "choix, of the methods that came near its fastest",
            "seconds",
            "largest difference",
            "we are faster by",
        ),
        [
            (name, f"{seconds:.1f}", f"{gap:.0e}", f"{seconds / ours:.1f}")
            for name, (seconds, gap) in theirs.items()
        ],
    )


if __name__ == "__main__":
    main()
