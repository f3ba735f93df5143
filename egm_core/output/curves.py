"""An item's chance of each answer along the scale, and the shares that were observed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.data.records import answers_of
from egm_core.schema.errors import InvalidModelError, quoted

MOST_ITEMS = 24
_STEPS, _GROUPS, _FEWEST_IN_A_GROUP = 80, 8, 15


class Curves(NamedTuple):
    item: str
    answers: list[str]
    places: Floats
    chances: Floats  # (answers, places)
    seen_at: Floats  # The mean place of each group of rows.
    seen: Floats  # (answers, groups)


def has_items(result: Result) -> bool:
    """Whether it measures persons and items on one scale."""
    return hasattr(result.details, "difficulties")


def has_curves(result: Result) -> bool:
    answers = hasattr(result.details, "share_correct") and bool(result.columns.blocks)
    return has_items(result) or (answers and result.dimensions == 1)


def loads(result: Result) -> Mask:
    """(items, dimensions): which each item measures."""
    details: Any = result.details
    if not (pattern := getattr(result.model, "pattern", None)):
        return np.ones((len(details.items), 1), dtype=bool)
    own = [np.atleast_1d(pattern[item]) for item in details.items]
    return np.array([np.isin(details.dimensions, names) for names in own])


def item_curves(fit: Restored, wanted: list[str]) -> tuple[list[Curves], int]:
    """Of those that are wanted, or else of the first few. And how many items there are."""
    table, details = fit.design.task.table, fit.result.details
    blocks, answers = np.array(table.column_blocks), answers_of(table)
    items: list[str] = list(dict.fromkeys(table.column_blocks or ()))
    if unknown := sorted({*wanted} - {*items}):
        message = f"There is no item {quoted(unknown)}. The fit has {quoted(items)}."
        raise InvalidModelError(message, ("items",))
    if len(wanted) > MOST_ITEMS:
        raise InvalidModelError(f"Ask for at most {MOST_ITEMS} items at a time.", ("items",))
    given = table.only(table.values > 0)
    order = np.argsort(given.column_index, kind="stable")
    bounds = given.column_index[order].searchsorted(np.arange(len(blocks) + 1))
    abilities = np.array(getattr(details, "abilities", ()), dtype=float)

    def each() -> Iterator[Curves]:
        for item in wanted or items[:MOST_ITEMS]:
            columns = np.flatnonzero(blocks == item)
            cells = np.concatenate([order[bounds[j] : bounds[j + 1]] for j in columns])
            rows, chosen = given.row_index[cells], columns.searchsorted(given.column_index[cells])
            if has_items(fit.result):
                k = items.index(item)
                at = abilities.reshape(len(table.rows), -1)[:, pattern[k]].sum(axis=1)
                places, chances = _of_scores(details, k, at)
            else:
                at = fit.rows.coordinates[:, 0]
                places, chances = _of_answers(fit, rows, columns, at)
            seen = _observed(at[rows], chosen, len(columns))
            yield Curves(item, [answers[j] for j in columns], places, chances, *seen)

    pattern = loads(fit.result) if has_items(fit.result) else np.zeros(0, dtype=bool)
    return list(each()), len(items)


def _of_scores(details: Any, item: int, abilities: Floats) -> tuple[Floats, Floats]:
    steps = details.thresholds[item] if details.thresholds else [details.difficulties[item]]
    slope = details.discriminations[item] if details.discriminations else 1
    known = abilities[~np.isnan(abilities)]
    places = np.linspace(known.min(initial=-3) - 0.5, known.max(initial=3) + 0.5, _STEPS)
    gains = np.array(slope, dtype=float) * (places - np.array(steps, dtype=float)[:, None])
    return places, softmax(np.vstack([0 * places, gains.cumsum(axis=0)]), axis=0)


def _of_answers(
    fit: Restored, rows: Indices, columns: Indices, at: Floats
) -> tuple[Floats, Floats]:
    """The fitted chances of the rows themselves, which serves for every geometry."""
    rows = rows[~np.isnan(at[rows])]
    rows = rows[np.argsort(at[rows])]
    if not len(rows):
        return np.zeros(0), np.zeros((len(columns), 0))
    evenly = at[rows].searchsorted(np.linspace(at[rows[0]], at[rows[-1]], _STEPS))
    rows = rows[np.unique(evenly.clip(max=len(rows) - 1))]
    logs = fit.log_rates_at(np.tile(rows, len(columns)), np.repeat(columns, len(rows)))
    return at[rows], softmax(np.nan_to_num(logs.reshape(len(columns), -1), nan=-1e3), axis=0)


def _observed(places: Floats, chosen: Indices, count: int) -> tuple[Floats, Floats]:
    """In groups of about the same size. Rows at one place stay together."""
    places, chosen = places[known := ~np.isnan(places)], chosen[known]
    wanted = np.clip(len(places) // _FEWEST_IN_A_GROUP, 1, _GROUPS)
    distinct, group = np.unique(places.round(6), return_inverse=True)
    if len(distinct) > wanted:
        ranks = np.sort(group).searchsorted(group)
        group = np.unique(ranks * wanted // len(places), return_inverse=True)[1]
    sizes = np.bincount(group)
    shares = sums(chosen * len(sizes) + group, None, count * len(sizes)).reshape(count, len(sizes))
    return ratio(sums(group, places, len(sizes)), sizes * 1.0), shares / sizes
