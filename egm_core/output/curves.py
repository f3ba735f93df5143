"""An item's chance of each answer along the scale, the shares observed, and its information."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.data.records import answers_of
from egm_core.families import Family
from egm_core.fitted.translation import Measurement
from egm_core.model.item_response import effects_from_thresholds, score_chances, score_moments
from egm_core.schema.errors import InvalidModelError, quoted

MOST_ITEMS = 24  # More panels in one picture would be too small to read.
_CURVE_POINTS = 80  # Enough for a curve to look smooth.
_MOST_GROUPS = 8  # Of rows. More observed shares would hide the curves.
_FEWEST_IN_A_GROUP = 15  # With fewer rows, a share is mostly noise.
_LEAST_REACH = 3  # In logits. The usual range of abilities is shown even if nobody is there.
_MARGIN = 0.5  # In logits, so that the outermost persons are not on the frame.
_NO_CHANCE = -1e3  # A log rate, for an answer that has no estimate.
_DECIMALS = 6  # Places that agree to so many are the same but for rounding.


class Curves(NamedTuple):
    """One item's curves. A place is a position along the scale, such as an ability."""

    item: str
    answers: list[str]
    places: Floats
    chances: Floats  # (answers, places)
    seen_at: Floats  # The mean place of each group of rows.
    seen: Floats  # (answers, groups)


class Information(NamedTuple):
    """What a test tells of one dimension, for a person who answers every item."""

    dimension: str
    places: Floats
    information: Floats  # At each place. The standard error is one over its root.
    abilities: Floats  # Of the persons who have one.


def offers(result: Result, picture: str) -> bool:
    """Whether its family's details have what the picture draws."""
    return bool(result.details and picture in result.details.pictures)


def has_items(result: Result) -> bool:
    """Whether it measures persons and items on one scale."""
    return offers(result, "wright")


def has_curves(result: Result) -> bool:
    """Whether it has items, or categorical answers along one dimension."""
    has_answers = offers(result, "items") and bool(result.columns.blocks)
    return has_items(result) or (has_answers and result.dimensions == 1)


def measurement_of(result: Result) -> Measurement | None:
    return result.details.measurement() if result.details else None


def loads(model: Family, test: Measurement) -> Mask:
    """(items, dimensions): which each item measures."""
    if not (by_item := model.dimensions_by_item):
        return np.ones((len(test.items), 1), dtype=bool)
    return np.array([np.isin(test.dimensions, by_item[item]) for item in test.items])


def item_names(fit: Restored) -> list[str]:
    """Those whose curves can be asked for."""
    blocks = fit.design.task.table.column_blocks if has_curves(fit.result) else None
    return list(dict.fromkeys(blocks or ()))


def item_curves(fit: Restored, wanted: list[str]) -> tuple[list[Curves], int]:
    """Of those that are wanted, or else of the first few. And how many items there are."""
    table = fit.design.task.table
    blocks = np.array(table.column_blocks)
    answers = answers_of(table)
    items = item_names(fit)
    if unknown := sorted({*wanted} - {*items}):
        message = f"There is no item {quoted(unknown)}. The fit has {quoted(items)}."
        raise InvalidModelError(message, ("items",))
    if len(wanted) > MOST_ITEMS:
        raise InvalidModelError(f"Ask for at most {MOST_ITEMS} items at a time.", ("items",))
    given = table.only(table.values > 0)
    # Column j's cells are by_column[bounds[j] : bounds[j + 1]].
    by_column = np.argsort(given.column_index, kind="stable")
    bounds = given.column_index[by_column].searchsorted(np.arange(len(blocks) + 1))
    test = measurement_of(fit.result)
    effects = _score_effects(fit, test) if test else np.zeros(0)

    def curves_of(item: str) -> Curves:
        columns = np.flatnonzero(blocks == item)
        cells = np.concatenate([by_column[bounds[j] : bounds[j + 1]] for j in columns])
        rows = given.row_index[cells]
        chosen = columns.searchsorted(given.column_index[cells])
        if test:
            index = items.index(item)
            measured = loads(fit.result.model, test)[index]
            slope = test.slopes[index]
            # With time, each answer goes with the ability that the person had then.
            abilities = fit.rows.coordinates if fit.result.history else test.abilities
            row_places = abilities[:, measured] @ test.loadings[index, measured] / slope
            places = _places_around(row_places)
            chances = score_chances(effects[index, : len(columns), None], slope * places)
        else:
            row_places = fit.rows.coordinates[:, 0]
            places, chances = _category_curves(fit, rows, columns, row_places)
        seen_at, seen = _observed_shares(row_places[rows], chosen, len(columns))
        return Curves(item, [answers[j] for j in columns], places, chances, seen_at, seen)

    return [curves_of(item) for item in wanted or items[:MOST_ITEMS]], len(items)


def information_curves(fit: Restored) -> list[Information]:
    """For each dimension, with the other abilities known and at their means."""
    test = measurement_of(fit.result)
    assert test
    effects = _score_effects(fit, test)
    loadings = test.loadings * loads(fit.result.model, test)
    items = np.flatnonzero(~np.isnan(effects[:, 0] + test.slopes))
    is_known = ~np.isnan(test.abilities)
    means = ratio(np.nansum(test.abilities, axis=0), is_known.sum(axis=0) * 1.0)
    found = []
    for k, dimension in enumerate(test.dimensions):
        abilities = test.abilities[is_known[:, k], k]
        places = _places_around(abilities)
        slopes = loadings[items, k]
        locations = (loadings[items] @ means)[:, None] + np.outer(slopes, places - means[k])
        variances = score_moments(effects, items.repeat(len(places)), locations.ravel())[1]
        information = slopes**2 @ variances.reshape(locations.shape)
        found.append(Information(dimension, places, information, abilities))
    return found


def _score_effects(fit: Restored, test: Measurement) -> Floats:
    """(items, scores): minus infinity for a score that is not used, and NaN for no estimate."""
    assert fit.translation.score_effects
    effects = fit.translation.score_effects(fit)
    for item in np.flatnonzero(np.isfinite(effects).sum(axis=1) < 2):
        # It was not fitted, but may have been given an adjusted difficulty.
        adjusted = effects_from_thresholds(test.slopes[item] * test.thresholds[item])
        effects[item] = -np.inf
        effects[item, : len(adjusted)] = adjusted
    return effects


def _places_around(abilities: Floats) -> Floats:
    """Even places that span them."""
    known = abilities[~np.isnan(abilities)]
    first = known.min(initial=-_LEAST_REACH) - _MARGIN
    last = known.max(initial=_LEAST_REACH) + _MARGIN
    return np.linspace(first, last, _CURVE_POINTS)


def _category_curves(
    fit: Restored, rows: Indices, columns: Indices, row_places: Floats
) -> tuple[Floats, Floats]:
    """Some rows' places, and their fitted chances, (columns, places). It serves every geometry."""
    rows = rows[~np.isnan(row_places[rows])]
    rows = rows[np.argsort(row_places[rows])]
    if not len(rows):
        return np.zeros(0), np.zeros((len(columns), 0))
    even_places = np.linspace(row_places[rows[0]], row_places[rows[-1]], _CURVE_POINTS)
    nearest = row_places[rows].searchsorted(even_places).clip(max=len(rows) - 1)
    rows = rows[np.unique(nearest)]
    log_rates = fit.log_rates_at(np.tile(rows, len(columns)), np.repeat(columns, len(rows)))
    log_rates = np.nan_to_num(log_rates.reshape(len(columns), -1), nan=_NO_CHANCE)
    return row_places[rows], softmax(log_rates, axis=0)


def _observed_shares(places: Floats, chosen: Indices, n_answers: int) -> tuple[Floats, Floats]:
    """Each group's mean place, and its shares of the answers, (answers, groups).

    The groups are of about the same size. Rows at one place stay together.
    """
    known = ~np.isnan(places)
    places = places[known]
    chosen = chosen[known]
    most_groups = np.clip(len(places) // _FEWEST_IN_A_GROUP, 1, _MOST_GROUPS)
    distinct, groups = np.unique(places.round(_DECIMALS), return_inverse=True)
    if len(distinct) > most_groups:
        ranks = np.sort(groups).searchsorted(groups)
        _, groups = np.unique(ranks * most_groups // len(places), return_inverse=True)
    sizes = np.bincount(groups)
    n_groups = len(sizes)
    counts = sums(chosen * n_groups + groups, None, n_answers * n_groups)
    mean_places = ratio(sums(groups, places, n_groups), sizes * 1.0)
    return mean_places, counts.reshape(n_answers, n_groups) / sizes
