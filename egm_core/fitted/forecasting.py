"""What a family whose cells are contests offers: forecasts of fixtures, and a trial of those."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.data.fixtures import Fixtures
from egm_core.data.times import Time
from egm_core.runtime.monitor import Monitor
from egm_core.schema.base import Note
from egm_core.schema.history import Backtest, History
from egm_core.schema.parameters import Coefficients, Side


class Reported(Protocol):
    """The fields of a result from which forecasts are made."""

    rows: Side
    coefficients: Coefficients | None
    drift: float | None
    history: History | None
    details: Any


class Forecast(NamedTuple):
    chances: Floats  # (3, fixtures): that the first player wins, ties and loses. NaN if unknown.
    unknown_labels: list[str]
    notes: list[Note]


# Fits a table by the model that is on trial, with its drift or with none, from an earlier result.
Refit = Callable[[Table, bool, Any], Reported]


class Backtester(Protocol):
    """Making one refuses a table or a time that allows no backtest."""

    @property
    def first_table(self) -> Table:
        """The least data that it fits."""

    @property
    def n_refits(self) -> int: ...

    def run(self, refit: Refit, monitor: Monitor) -> Backtest: ...


class Forecasting(NamedTuple):
    forecast: Callable[[Reported, Fixtures], Forecast]
    backtester: Callable[[Time], Backtester]
