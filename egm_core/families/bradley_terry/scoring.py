"""The chances of fixtures, from a result alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import Covariates, Table
from egm_core.data.checks import positions
from egm_core.data.fixtures import Fixtures
from egm_core.data.new_covariates import coded_as
from egm_core.data.time_scale import on_scale_of
from egm_core.families.bradley_terry.forecasts import (
    averaged_chances,
    coefficients_of,
    order_effects,
)
from egm_core.families.bradley_terry.paths import Beliefs, Paths
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.describing import coding_of
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.fitted_map import covariates_from
from egm_core.fitted.prediction.labels import LabelIndex
from egm_core.fitted.prediction.new_lines import no_map
from egm_core.fitted.prediction.portions import Circumstances
from egm_core.fitted.prediction.scorer import ContestScorer, PlacedLines
from egm_core.schema import limits
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.scoring import Coding

_PLACE = ("cell_covariates",)


class _OfContests(Report):
    """The family's part of a result's `scoring`."""

    coding: Coding | None  # Of the contests' covariates.
    latest: float | None  # The latest time in the data. Dates count in years.


def for_scoring(table: Table) -> dict[str, Any]:
    meetings = table.meetings
    times = meetings.times if meetings else table.times
    named = meetings and Covariates(
        meetings.names, meetings.values, meetings.variables, meetings.baselines
    )
    latest = float(times.values[times.of_lines.max()]) if times else None
    return _OfContests(coding=coding_of(named), latest=latest).model_dump()


class Forecaster(ContestScorer):
    def __init__(self, result: Reported) -> None:
        assert result.scoring
        stated = _OfContests.model_validate(result.scoring.family)
        details = result.details
        self.covariates = covariates_from(stated.coding)
        self.has_time = bool(result.history)
        self._latest = stated.latest
        self._coefficients = coefficients_of(result, stated.coding.names if stated.coding else ())
        self._order_effect = details.order_effect
        self._tie_parameter = details.tie_parameter
        self._paths = Paths(result.history, result.drift or 0.0) if result.history else None
        self._players = LabelIndex(result.rows.labels)
        # With position -1, a label gets the NaN at the end.
        self._abilities = np.array([*details.abilities, None], dtype=float)
        self._leagues = np.array([*details.leagues, None], dtype=float)

    def place(
        self, rows: Table | None, columns: Table | None, circumstances: Circumstances
    ) -> PlacedLines:
        raise no_map(side=0 if rows else 1)

    def chances(self, fixtures: Fixtures, findings: Findings) -> Floats:
        shifts = order_effects(self._order_effect, fixtures.neutral) + self._covariates(fixtures)
        labels = [*fixtures.first, *fixtures.second]
        if self._paths:
            beliefs = self._paths.at(labels, np.tile(self._times(fixtures), 2))
            findings.unknown_is_taken_for = "a newcomer"
        else:
            beliefs = self._still_abilities(labels)
            if fixtures.times:
                message = "The fit has no time, so the forecasts are the same at any `time`."
                findings.notes.append(Note(code="time_not_used", message=message))
        findings.unknown([labels[k] for k in np.flatnonzero(~beliefs.is_known)], ("cells",))
        first, second = beliefs.means.reshape(2, -1)
        variances = beliefs.variances.reshape(2, -1).sum(axis=0)
        return averaged_chances(first - second + shifts, variances, self._tie_parameter)

    def _still_abilities(self, labels: Sequence[str]) -> Beliefs:
        """Of the first players and then the second. NaN if unknown, or if they do not compare."""
        found = self._players.find(labels)
        abilities = self._abilities[found]
        first_leagues, second_leagues = self._leagues[found].reshape(2, -1)
        means = np.where(np.tile(first_leagues == second_leagues, 2), abilities, np.nan)
        return Beliefs(means, np.zeros(len(labels)), ~np.isnan(abilities))

    def _times(self, fixtures: Fixtures) -> Floats:
        """Each fixture's, on the fitted table's scale. By default it is the latest in the data."""
        assert self._paths
        if not (asked := fixtures.times):
            return np.full(len(fixtures.first), self._latest)
        return on_scale_of(self._paths.scale, asked.labels, ("time",))[asked.of_lines]

    def _covariates(self, fixtures: Fixtures) -> Floats | float:
        """What the fixtures' covariates add to each first player's advantage."""
        fitted = self.covariates
        given = fixtures.covariates
        if not fitted:
            if given:
                message = "The fit has no covariates of contests. Leave `cell_covariates` out."
                raise InvalidModelError(message, _PLACE)
            return 0.0
        given = given or Covariates((), np.zeros((len(fixtures.first), 0)))
        _check_complete(given)
        coded = coded_as(fitted, given, _PLACE)
        variables = dict(zip(fitted.names, fitted.variables or fitted.names, strict=True))
        coefficients = self._coefficients
        if unknown := [name for name in coded.names if name not in variables]:
            raise InvalidModelError(
                f"The fit has no covariate {quoted(unknown)}. It has {quoted(fitted.names)}. "
                "Correct `cell_covariates`.",
                (*_PLACE, "names"),
            )
        if lacking := [variables[name] for name in coefficients if name not in coded.names]:
            raise InvalidModelError(
                f"The fit has the covariate {quoted(list(dict.fromkeys(lacking)))}, and the "
                "fixtures do not. Give its values in `cell_covariates`, even if they are 0.",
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
