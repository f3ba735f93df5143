"""The chances of fixtures, from a result alone."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from egm_core.arrays import Floats, Mask, pieces
from egm_core.data import Covariates, Table
from egm_core.data.checks import positions
from egm_core.data.fixtures import Fixtures
from egm_core.data.meetings import Meetings
from egm_core.data.new_covariates import coded_as
from egm_core.data.time_scale import on_scale_of
from egm_core.data.times import Time, Times
from egm_core.fitted.forecasting import Forecast, Reported
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.history import History

_N_NODES = 40  # Chances are right to 1e-4 where a gap's standard deviation is 4, and 1e-8 at 2.
_FIXTURES_AT_ONCE = 2_000  # Their values at every node stay in the cache.
_PLACE = ("cell_covariates",)


class Beliefs(NamedTuple):
    """A normal law for each of some abilities."""

    means: Floats
    variances: Floats
    is_known: Mask  # Whether the fit has that player.


def forecast(table: Table, result: Reported, fixtures: Fixtures) -> Forecast:
    """`table` is the one that was fitted. It tells only how covariates and times are coded."""
    shifts = order_effects(result, fixtures.neutral) + _covariate_effects(table, result, fixtures)
    labels = [*fixtures.first, *fixtures.second]
    notes = []
    if result.history:
        scale = table.meetings.times if table.meetings else table.times
        assert scale
        times = np.tile(_times_of(fixtures, scale), 2)
        beliefs = abilities_at(result.history, scale, result.drift or 0.0, labels, times)
    else:
        beliefs = _still_abilities(result, labels)
        if fixtures.times:
            message = "The fit has no time, so the forecasts are the same at any `time`."
            notes.append(Note(code="time_not_used", message=message))

    first, second = beliefs.means.reshape(2, -1)
    variances = beliefs.variances.reshape(2, -1).sum(axis=0)
    chances = averaged_chances(first - second + shifts, variances, result.details.tie_parameter)
    unknown = list(dict.fromkeys(labels[k] for k in np.flatnonzero(~beliefs.is_known)))
    if unknown:
        treatment = " Each is taken for a newcomer." if result.history else ""
        message = f"The fit has no estimate for {quoted(unknown)}.{treatment}"
        notes.append(Note(code="unknown_labels", message=message))
    return Forecast(chances, unknown, notes)


def chances_at(advantages: Floats, tie_parameter: float | None) -> Floats:
    """Of a win, a tie and a loss, (3, *advantages.shape): e^(g/2) : nu : e^(-g/2)."""
    # Each is divided by the favourite's, so that none overflows.
    root = np.exp(-np.abs(advantages) / 2)
    underdog = root * root
    is_favourite = advantages >= 0
    win = np.where(is_favourite, 1, underdog)
    loss = np.where(is_favourite, underdog, 1)
    tie = (tie_parameter or 0) * root
    return np.asarray(np.array([win, tie, loss]) / (win + tie + loss))


def averaged_chances(advantages: Floats, variances: Floats, tie_parameter: float | None) -> Floats:
    """(3, fixtures): over a normal law of each advantage, by Gauss-Hermite quadrature."""
    if not variances.any():
        return chances_at(advantages, tie_parameter)
    nodes, weights = _quadrature()
    chances = np.empty((3, len(advantages)))
    for part in pieces(0, len(advantages), _FIXTURES_AT_ONCE):
        at_nodes = advantages[part, None] + np.outer(np.sqrt(variances[part]), nodes)
        chances[:, part] = chances_at(at_nodes, tie_parameter) @ weights
    return chances


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """The nodes and the weights of a standard normal law."""
    nodes, weights = hermegauss(_N_NODES)
    return nodes, weights / weights.sum()


def abilities_at(
    history: History, scale: Times, drift: float, labels: Sequence[str], times: Floats
) -> Beliefs:
    """That of labels[k] at times[k]. Entries are found by bisection, so a long history is cheap.

    `scale` has the fitted table's times, among which the history's are.
    Beyond a player's first or last entry, the variance grows by drift^2 in each unit of time.
    Between two, the mean and the error are interpolated, and a Brownian bridge's variance added.
    """

    @cache
    def value_of(time: Time) -> float:
        return float(scale.values[bisect_left(scale.labels, time)])

    @cache
    def entries_of(label: str) -> tuple[int, int]:
        return bisect_left(history.labels, label), bisect_right(history.labels, label)

    def neighbours(label: str, time: float) -> tuple[float, ...]:
        """The time, the ability and the error of the entry before, and of the one after."""
        start, end = entries_of(label)
        if start == end:
            return 2 * (np.nan, history.newcomer_mean[0], history.newcomer_spread)
        following = bisect_right(history.times, time, start, end, key=value_of)
        return *entry(max(following - 1, start)), *entry(min(following, end - 1))

    def entry(k: int) -> tuple[float, float, float]:
        return value_of(history.times[k]), history.coordinates[k][0], history.errors[k][0]

    found = np.array(list(map(neighbours, labels, times.tolist()))).reshape(-1, 2, 3)
    (earlier, later), abilities, errors = found.T
    is_known = ~np.isnan(earlier)
    is_between = later > earlier
    elapsed = np.nan_to_num(np.abs(times - earlier))
    shares = np.divide(elapsed, later - earlier, out=np.zeros(len(times)), where=is_between)
    weights = np.array([1 - shares, shares])
    variances = (weights * errors).sum(axis=0) ** 2 + drift**2 * elapsed * (1 - shares)
    return Beliefs((weights * abilities).sum(axis=0), variances, is_known)


def _still_abilities(result: Reported, labels: Sequence[str]) -> Beliefs:
    """Of the first players and then the second. NaN if unknown, or if the two do not compare."""
    found = positions(labels, result.rows.labels)  # With -1, a label gets the None at the end.
    abilities = np.array([*result.details.abilities, None], dtype=float)[found]
    first_leagues, second_leagues = np.array([*result.details.leagues, None], dtype=float)[
        found
    ].reshape(2, -1)
    compares = np.tile(first_leagues == second_leagues, 2)
    means = np.where(compares, abilities, np.nan)
    return Beliefs(means, np.zeros(len(labels)), ~np.isnan(abilities))


def _times_of(fixtures: Fixtures, scale: Times) -> Floats:
    """Each fixture's, on the fitted table's scale. By default it is the latest in the data."""
    if not (asked := fixtures.times):
        return np.full(len(fixtures.first), scale.values[scale.of_lines.max()])
    return on_scale_of(scale, asked.labels, ("time",))[asked.of_lines]


def order_effects(result: Reported, neutral: Mask | None) -> Floats | float:
    """What the order adds to each first player's advantage."""
    order_effect: float = result.details.order_effect or 0.0
    return order_effect if neutral is None else order_effect * ~neutral


def coefficients_of(result: Reported, meetings: Meetings | None) -> dict[str, float]:
    """Of the contests' covariates, without those that the fit found redundant."""
    if not (meetings and result.coefficients):
        return {}
    named = zip(result.coefficients.names, result.coefficients.values, strict=True)
    return {name: value for name, value in named if name in meetings.names and value is not None}


def _covariate_effects(table: Table, result: Reported, fixtures: Fixtures) -> Floats | float:
    """What the fixtures' covariates add to each first player's advantage."""
    meetings = table.meetings
    given = fixtures.covariates
    if not (meetings and meetings.names):
        if given:
            message = "The fit has no covariates of contests. Leave `cell_covariates` out."
            raise InvalidModelError(message, _PLACE)
        return 0.0
    fitted = Covariates(meetings.names, meetings.values, meetings.variables, meetings.baselines)
    given = given or Covariates((), np.zeros((len(fixtures.first), 0)))
    _check_complete(given)
    coded = coded_as(fitted, given, _PLACE)
    variables = dict(zip(fitted.names, fitted.variables or fitted.names, strict=True))
    coefficients = coefficients_of(result, meetings)
    if unknown := [name for name in coded.names if name not in variables]:
        raise InvalidModelError(
            f"The fit has no covariate {quoted(unknown)}. It has {quoted(fitted.names)}. Correct "
            "`cell_covariates`.",
            (*_PLACE, "names"),
        )
    if lacking := [variables[name] for name in coefficients if name not in coded.names]:
        raise InvalidModelError(
            f"The fit has the covariate {quoted(list(dict.fromkeys(lacking)))}, and the fixtures "
            "do not. Give its values in `cell_covariates`, even if they are 0.",
            _PLACE,
        )
    values = coded.values[:, positions(coefficients, coded.names)]
    return np.asarray(values @ list(coefficients.values()))


def _check_complete(covariates: Covariates) -> None:
    if (bad := np.argwhere(~(np.abs(covariates.values) < limits.MAX_COVARIATE))).size:
        line, column = map(int, bad[0])
        name = (covariates.variables or covariates.names)[column]
        raise InvalidTableError(
            f"In fixture {line + 1:,}, the covariate {name!r} is missing or too large. Fill it in, "
            "or leave that fixture out.",
            (*_PLACE, "values", line),
        )
