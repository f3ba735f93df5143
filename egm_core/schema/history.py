"""What a fit with time reports."""

from egm_core.schema.base import Report


class History(Report):
    """Each row or player at each of its times, sorted by label and then by time."""

    labels: list[str]
    times: list[str | int | float]
    """As they were given, with dates as ISO text."""
    coordinates: list[list[float]]
    """For contests there is one column: the ability."""
    errors: list[list[float]]
    """Of each coordinate, with the other side, or the opponents, taken as known."""
    effects: list[float | None] | None = None
    """Of counts: the row's effect at that time."""
    newcomer_mean: list[float]
    """Where a row is expected at its first time."""
    newcomer_spread: float
    """The standard deviation about that, on each axis."""
    drift_limits: list[float | None] | None = None
    """An approximate interval for a drift that was chosen. An end that is null is infinite."""


class Backtest(Report):
    """Forecasts of the contests from `backtest_from` on, each from earlier ones alone."""

    contests: int
    log_loss: float
    """Minus the mean logarithm of the chance that was given to what happened."""
    accuracy: float
    """The share of outcomes that had the highest chance."""
    static_log_loss: float
    """Of the same forecasts with no drift."""
