"""The errors of a fit with time: of the points at their last times, and of what contests share."""

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.fitted.history import last_errors
from egm_core.fitted.noise import quantile
from egm_core.inference.quantities import Intervals, Quantities, errors_from, no_errors
from egm_core.inference.slopes import slopes_along
from egm_core.inference.variability import Variability
from egm_core.model.design import Design
from egm_core.model.points import ROWS
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.history import History
from egm_core.schema.uncertainty import StandardErrors

_ONLY_ROWS = "With time, only the rows' points have errors. Those take the columns as known."


def check_options_over_time(design: Design) -> None:
    """Refuse what would take a row's times as independent, or hide some of them at random."""
    options = design.options
    walk = design.problem.walk
    assert walk
    if walk.timeline.source.side == ROWS and not design.problem.predictor.map.present:
        message = "This table has too few rows or columns for a map, so nothing can move."
        raise InvalidModelError(f"{message} Leave the time out.", ("table",))
    remedies = {
        "standard_errors": (options.standard_errors not in (None, "asymptotic"), "'asymptotic'"),
        "estimator": (options.estimator not in ("auto", "penalized"), "'auto'"),
        "folds": (options.folds, None),
        "nested": (options.nested, None),
        "plausible_values": (options.plausible_values, None),
    }
    for name, (is_refused, value) in remedies.items():
        if is_refused:
            remedy = f"Set it to {value}" if value else "Leave it out"
            advice = " Judge models by `backtest_from`." * (name in ("folds", "nested"))
            message = f"This `{name}` does not go with time. {remedy}.{advice}"
            raise InvalidModelError(message, ("options", name))
    if options.penalty != "auto" and not (options.penalty and design.problem.predictor.map.present):
        raise InvalidModelError(
            "With time, `drift` holds the points, and `penalty` is only a ridge above 0 on a map's "
            "columns. Leave `penalty` out.",
            ("options", "penalty"),
        )


def errors_over_time(
    variability: Variability, history: History
) -> tuple[StandardErrors, list[Note]]:
    fit = variability.fit
    quantities = Quantities(fit)
    deviations = slopes_along(
        quantities, variability.variation, variability.spread.directions.sampled
    )
    at_last = last_errors(fit, history)
    errors = np.full(len(quantities.values), np.nan)
    if fit.dimensions:
        quantities.points(errors, 0)[...] = at_last
    else:
        deviations = _with_abilities(quantities, deviations, at_last[:, 0], errors)
    noise = variability.noise
    reach = errors * quantile(noise, fit.design.options.confidence)
    intervals = Intervals(quantities.values, quantities.values - reach, quantities.values + reach)
    found = quantities.report(errors, deviations, noise, intervals)
    covariances = listed(at_last[:, : fit.dimensions, None] ** 2 * np.eye(fit.dimensions))
    known = zip(covariances, np.isfinite(at_last[:, 0]).tolist(), strict=True)
    found.row_covariances = [matrix if is_known else None for matrix, is_known in known]
    return found, [no_errors(_ONLY_ROWS)] if fit.dimensions else []


def _with_abilities(
    quantities: Quantities, deviations: Floats, at_last: Floats, errors: Floats
) -> Floats:
    """Fill in the `errors` of contests. Gives the deviations with one more for each player."""
    row_effects, column_effects, abilities = quantities.centred
    deviations[:, np.concatenate([row_effects, column_effects, abilities])] = 0
    errors[:] = errors_from(deviations)
    errors[row_effects] = at_last
    errors[abilities] = at_last[~np.isnan(at_last)]
    if len(abilities) > limits.MAX_SQUARE_REPORT:  # Then ranks get no intervals.
        return deviations
    of_players = np.zeros((len(abilities), len(errors)))
    of_players[np.arange(len(abilities)), abilities] = errors[abilities]
    return np.vstack([deviations, of_players])
