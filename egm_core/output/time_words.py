"""What a summary says of a fit with time: its period, its drift, who leads, and its backtest."""

from collections.abc import Iterator

from egm_core.analysis.result import Result
from egm_core.output import added, added_words, paths
from egm_core.output.digits import figure
from egm_core.output.labels import inline
from egm_core.schema.history import Backtest, History
from egm_core.schema.wording import counted


def period(history: History) -> str:
    """Such as "from 1937 to 2021"."""
    times = list(paths.moments(history))
    return f"from {times[0]} to {times[-1]}" if len(times) > 1 else f"at the one time {times[0]}"


def drift(result: Result) -> str:
    """Such as "0.2 in a year"."""
    return f"{figure(result.drift or 0)}{_in_a_unit(result)}"


def _in_a_unit(result: Result) -> str:
    assert result.history
    return " in a year" if paths.has_dates(result.history) else " in a unit of time"


def standing(result: Result) -> str | None:
    """A clause on who leads at the last time. None if the fit has no ranks."""
    ranked = paths.leaders(result)
    if not ranked:
        return None
    names = [inline(label) for label in ranked[:3]]
    clause = f"at the last time, {names[0]} has the highest estimate"
    leagues = result.details.leagues_of_rows() if result.details else []
    if len({*leagues} - {None}) > 1:
        clause += " in the largest league"
    return f"{clause}, followed by {' and '.join(names[1:])}" if names[1:] else clause


def sentences(result: Result) -> list[str]:
    """On the drift, the absent and the backtest. A fit without time has none."""
    if not result.history:
        return []
    subject = "An ability" if paths.are_abilities(result) else "A point"
    estimate = added.drift(result)
    if estimate and estimate.value:
        size = added_words.with_interval(result, estimate, _in_a_unit(result))
        movement = f"{subject} drifts with a standard deviation of {size}."
    elif estimate and estimate.upper:
        movement = f"The drift is {added_words.with_interval(result, estimate)}, so nothing moves."
    else:
        movement = "The drift is 0, so nothing moves."
    found = [movement]
    if absent := count_absent(result):
        verb = "has" if absent == 1 else "have"
        found.append(f"{counted(absent, 'player')} {verb} long been absent, and {verb} no rank.")
    if backtest := result.backtest:
        found.append(f"Forecasts from earlier data alone had {_scores(backtest)}.")
    return found


def facts(result: Result) -> Iterator[tuple[str, str]]:
    if not (history := result.history):
        return
    yield "Time", f"{period(history)}, {len(history.labels):,} estimates in the history"
    yield "Drift", drift(result)
    yield "Newcomers' spread", f"{history.newcomer_spread:.3g}"
    if absent := count_absent(result):
        yield "Absent", counted(absent, "player")
    if result.backtest:
        yield "Backtest", _scores(result.backtest)


def count_absent(result: Result) -> int:
    return sum(map(bool, dict(result.details or ()).get("absent") or ()))


def _scores(backtest: Backtest) -> str:
    return (
        f"a log loss of {backtest.log_loss:.3f} ({backtest.static_log_loss:.3f} with no drift), "
        f"and {backtest.accuracy:.1%} of {counted(backtest.contests, 'outcome')} right"
    )
