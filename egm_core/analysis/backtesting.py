"""`options.backtest_from`: refit the earlier data, and score the forecasts of the later."""

from collections.abc import Callable

from egm_core.analysis.result import Result
from egm_core.data import Table
from egm_core.families import Family, Translation
from egm_core.fitted.forecasting import Backtester
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, InvalidModelError
from egm_core.schema.options import Options
from egm_core.schema.progress import Status

Fitter = Callable[[Monitor, Table, Family, Options, Result | None], tuple[Result, object]]

_PLACE = ("options", "backtest_from")
# The options that bear on the estimates. A refit needs no errors and no tests.
_OF_A_REFIT = ("seed", "starts", "estimator", "penalty", "max_iterations", "time_limit", "threads")


def backtester_for(translation: Translation, model: Family, options: Options) -> Backtester | None:
    """If one is asked for. It raises an EgmError if it cannot be had."""
    if options.backtest_from is None:
        return None
    if not translation.backtester:
        raise InvalidModelError(
            "A backtest is of contests. Set `family` to 'bradley_terry', or leave `backtest_from` "
            "out.",
            _PLACE,
        )
    backtester = translation.backtester(options.backtest_from)
    try:
        model.translate(backtester.first_table)
    except EgmError as error:
        raise InvalidModelError(
            f"The contests before {options.backtest_from!r} cannot be fitted alone, so set "
            f"`backtest_from` later. {error}",
            _PLACE,
        ) from None
    return backtester


def add_backtest(
    result: Result, backtester: Backtester, model: Family, monitor: Monitor, fit: Fitter
) -> None:
    """In place. `model` is as it was asked for, so that a refit chooses its own drift."""
    options = Options(**{name: getattr(result.options, name) for name in _OF_A_REFIT})
    still = model.model_copy(update={"drift": 0.0})

    def refit(table: Table, drifts: bool, earlier: Result | None) -> Result:
        with monitor.limited():
            monitor.check_in()
        found, _ = fit(monitor.aside(options), table, model if drifts else still, options, earlier)
        if found.convergence.status is Status.TIME_LIMIT:
            raise OutOfTimeError
        return found

    try:
        result.backtest = backtester.run(refit, monitor)
    except OutOfTimeError:
        message = "The time ran out before the backtest ended. Raise `time_limit`."
        result.notes.append(Note(code="no_backtest", message=message))
