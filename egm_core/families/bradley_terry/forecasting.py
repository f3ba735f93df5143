"""The family's forecasts and its backtest, as a translation hands them over."""

from functools import partial

from egm_core.data import Table
from egm_core.families.bradley_terry.backtest import ContestBacktester
from egm_core.families.bradley_terry.forecasts import forecast
from egm_core.fitted.forecasting import Forecasting


def forecasting_of(table: Table) -> Forecasting:
    return Forecasting(partial(forecast, table), partial(ContestBacktester, table))
