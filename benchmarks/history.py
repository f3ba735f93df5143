"""Histories of ability beside whr, their forecasts beside Elo's, and a large simulated league.

    python -m benchmarks.history [football] [court] [backtest] [league]

All but the league need `internationals` and `supreme_court` in the folder EGM_TABLES.
"""

import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

import egm_core
from benchmarks.common import EXTRA_TABLES, in_own_process, peer, print_table

FOOTBALL = {"family": "bradley_terry", "time": "date", "ties": "davidson", "order_effect": True}
DRIFT = 0.2
BACKTEST_FROM = "2014-01-01"
ELO_POINTS = 400 / np.log(10)  # In a unit of log odds.
DAYS = 365.25


def internationals() -> pd.DataFrame:
    return pd.read_csv(EXTRA_TABLES / "internationals.csv.gz", keep_default_na=False)


def fitted(data: Any, **settings: Any) -> tuple[float, egm_core.FittedModel]:
    """The CPU seconds include reading the data."""
    began = time.process_time()
    fit = egm_core.fit(data, **settings, threads=1)
    return time.process_time() - began, fit


def football() -> None:
    games = internationals()
    fitted(games[:500], **FOOTBALL)  # The imports, which the peer's time leaves out too.
    given_seconds, given = fitted(games, **FOOTBALL, drift=DRIFT)
    chosen_seconds, chosen = fitted(games, **FOOTBALL)
    dates = pd.to_datetime(games.date)
    lines = games[["home_team", "away_team"]].assign(
        winner=np.array(["W", "D", "B"])[np.sign(games.home_score - games.away_score) + 1],
        day=(dates - dates.min()).dt.days,
        advantage=~games.neutral * given.details.order_effect * ELO_POINTS,
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "games.json").write_text(json.dumps(lines.to_numpy().tolist()))
        theirs, ratings = peer("whr_history.py", path, (DRIFT * ELO_POINTS) ** 2 / DAYS)
    agreement = pd.Series(ratings).corr(pd.Series(given.details.abilities, given.rows.labels))
    seconds = {
        "whr, 50 iterations": theirs,
        f"ours with errors, at a drift of {DRIFT}": given_seconds,
        f"ours with errors, choosing a drift of {chosen.drift:.2f}": chosen_seconds,
    }
    print_table(
        ["the whole history", "seconds", "share of whr's"],
        ([name, f"{taken:.2f}", f"{taken / theirs:.2f}"] for name, taken in seconds.items()),
    )
    print(f"\nThe last abilities correlate {agreement:.3f} with whr's.")


def court() -> None:
    roles = {"row": "justice", "column": "case", "answer": "vote", "time": "term"}
    path = EXTRA_TABLES / "supreme_court.csv.gz"
    seconds, fit = fitted(path, **roles, family="categorical", dimensions=1)
    print_table(["court's points", "seconds"], [[len(fit.history.labels), f"{seconds:.1f}"]])


def elo_gaps(games: pd.DataFrame, k: float, home: float) -> np.ndarray:
    """The home side's lead in points before each game. Games of one day do not see each other."""
    ratings = dict.fromkeys([*games.home_team, *games.away_team], 0.0)
    shares = (np.sign(games.home_score - games.away_score) + 1) / 2
    columns = games.date, games.home_team, games.away_team, games.neutral, shares
    gaps = []
    changes: list[tuple[str, float]] = []
    today = None
    for date, first, second, neutral, share in zip(*columns, strict=True):
        if date != today:
            for team, change in changes:
                ratings[team] += change
            changes = []
            today = date
        gaps.append(ratings[first] - ratings[second] + home * (not neutral))
        change = k * (share - 1 / (1 + 10 ** (-gaps[-1] / 400)))
        changes += [(first, change), (second, -change)]
    return np.array(gaps)


def elo_score(games: pd.DataFrame, k: float, home: float) -> tuple[float, float]:
    """The log loss and the accuracy, with Davidson's nu and a slope fitted to the scored games."""
    later = (games.date >= BACKTEST_FROM).to_numpy()
    gaps = elo_gaps(games, k, home)[later] / ELO_POINTS
    outcomes = np.sign(games.home_score - games.away_score).to_numpy()[later] + 1

    def chances(parameters: np.ndarray) -> np.ndarray:
        slope, log_nu = parameters
        weights = np.exp([-slope * gaps / 2, np.full(len(gaps), log_nu), slope * gaps / 2])
        return weights / weights.sum(axis=0)

    best = minimize(lambda at: -np.log(np.choose(outcomes, chances(at))).mean(), [1.0, 0.0])
    return best.fun, (chances(best.x).argmax(axis=0) == outcomes).mean()


def backtest() -> None:
    games = internationals().sort_values("date", kind="stable")
    seconds, fit = fitted(games, **FOOTBALL, backtest_from=BACKTEST_FROM)
    grid = product((20, 25, 30, 35, 40, 50, 60), (50, 75, 100, 125))
    (loss, accuracy), k, home = min((elo_score(games, *pair), *pair) for pair in grid)
    ours = fit.backtest
    print_table(
        [f"{ours.contests:,} games from {BACKTEST_FROM}", "log loss", "accuracy"],
        [
            [f"ours, in {seconds:.1f} s", f"{ours.log_loss:.4f}", f"{ours.accuracy:.3f}"],
            ["ours with no drift", f"{ours.static_log_loss:.4f}", ""],
            [f"Elo, tuned on them: K {k}, home {home}", f"{loss:.4f}", f"{accuracy:.3f}"],
        ],
    )


def simulated(n_games: int, n_players: int) -> tuple[float, float, int]:
    """The seconds, the drift found and the abilities, for ten years of daily games."""
    random = np.random.default_rng(0)
    n_days = 3_650
    seats = random.integers(n_players, size=n_games)
    seats = np.append(seats, (seats + random.integers(1, n_players, size=n_games)) % n_players)
    days = np.tile(random.integers(n_days, size=n_games), 2)
    order = np.lexsort((days, seats))
    is_first = np.diff(seats[order], prepend=-1) > 0
    years = np.diff(days[order], prepend=0).clip(0) / DAYS
    steps = random.normal(0, np.where(is_first, 1, DRIFT * np.sqrt(years)))
    abilities = np.empty(2 * n_games)
    abilities[order] = pd.Series(steps).groupby(seats[order]).cumsum()
    won = random.random(n_games) < expit(abilities[:n_games] - abilities[n_games:])
    first, second = seats.reshape(2, -1)
    columns = {"winner": np.where(won, first, second), "loser": np.where(won, second, first)}
    frame = pd.DataFrame(columns | {"year": days[:n_games] / DAYS})
    del seats, days, order, years, steps, abilities, columns
    seconds, fit = fitted(
        frame, family="bradley_terry", winner="winner", loser="loser", time="year"
    )
    return seconds, fit.drift, len(fit.history.labels)


def league() -> None:
    def line(n_games: int, n_players: int) -> list[str]:
        (seconds, drift, entries), megabytes = in_own_process(simulated, n_games, n_players)
        sizes = [f"{size:,}" for size in (n_games, n_players, entries)]
        return [*sizes, f"{drift:.3f}", f"{seconds:.1f}", megabytes]

    print_table(
        ["games", "players", "abilities", f"drift (truly {DRIFT})", "seconds", "peak MB"],
        (line(n_games, n_games // 40) for n_games in (200_000, 2_000_000)),
    )


if __name__ == "__main__":
    for study in (football, court, backtest, league):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
