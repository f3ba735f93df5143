"""What the layers below a result may read of one, and a trial of its forecasts."""

from collections.abc import Callable
from typing import Any, Protocol

from egm_core.data import Table
from egm_core.runtime.monitor import Monitor
from egm_core.schema.history import Backtest, History
from egm_core.schema.laws import RowLaw
from egm_core.schema.options import Options
from egm_core.schema.parameters import Coefficients, Layers, Side, SkewPlane
from egm_core.schema.scoring import Scoring


class Reported(Protocol):
    """The fields of a result from which predictions are made."""

    options: Options
    penalty: float
    dispersion: float | None
    rows: Side
    law: RowLaw | None
    layers: Layers | None
    skew: SkewPlane | None
    scoring: Scoring | None
    coefficients: Coefficients | None
    drift: float | None
    history: History | None
    details: Any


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
