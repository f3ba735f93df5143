"""Check what a table knows of each case beside its answers: a weight, and a group."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, InvalidTableError, Place, quoted

WEIGHTS_PLACE = ("table", "case_weights")
GROUPS_PLACE = ("table", "groups")


def in_order_of(rows: Labels, given: Iterable[Any] | Mapping[Any, Any], place: Place) -> list[Any]:
    """One value for each row, from a list in their order or a mapping by label."""
    if isinstance(given, Mapping):
        by_label = {str(label): value for label, value in given.items()}
        if lacking := [label for label in rows if label not in by_label]:
            raise InvalidTableError(f"`{place[-1]}` lacks {quoted(lacking)}. Give them.", place)
        return [by_label[label] for label in rows]
    values = list(given)
    if len(values) != len(rows):
        raise InvalidTableError(
            f"The table has {len(rows):,} rows, but `{place[-1]}` has {len(values):,} entries. "
            "Give one for each.",
            place,
        )
    return values


def checked_weights(given: Iterable[Any], case_name: Callable[[int], str]) -> Floats:
    """`case_name` says which case a position is, such as "row 'anna'"."""
    weights = checks.as_floats(list(given), WEIGHTS_PLACE)
    if weights.ndim != 1:
        raise InvalidTableError("Give one number for each case.", WEIGHTS_PLACE)
    if (bad := ~((weights >= 0) & (weights <= limits.MAX_COUNT))).any():
        case = int(bad.argmax())
        fault = "is missing" if np.isnan(weights[case]) else f"is {weights[case]:g}"
        raise InvalidTableError(
            f"A case weight is a number from 0 to {limits.MAX_COUNT:g}, but that of "
            f"{case_name(case)} {fault}. Correct it, or make it 0 to leave the case out.",
            (*WEIGHTS_PLACE, case),
        )
    return weights


def weights_on_counts() -> InvalidModelError:
    return InvalidModelError(
        "Case weights are for rows of answers or scores, and for contests. To weight a table of "
        "counts, add up the weights in each cell. Leave `case_weights` out.",
        WEIGHTS_PLACE,
    )


def with_mean_one(weights: Floats, frequencies: Floats | None = None) -> Floats:
    """Over the cases whose weight is positive. Each may stand for so many that are alike."""
    counted = weights > 0 if frequencies is None else frequencies * (weights > 0)
    if not counted.any():
        message = "Every case weight is 0, so there is nothing to fit. Give some cases a weight."
        raise InvalidTableError(message, WEIGHTS_PLACE)
    return np.asarray(weights / np.average(weights, weights=counted))


def design_effect(weights: Floats | None) -> float:
    """Kish's: about how many times as much an estimate varies as it would with equal weights."""
    if weights is None:
        return 1.0
    scaled = with_mean_one(weights)
    return float(scaled @ scaled / scaled.sum())


def checked_groups(given: list[Any], rows: Labels) -> Labels:
    """A label for each row. A whole number is the same group with or without a decimal point."""
    for position, group in enumerate(given):
        if group is None or group == "" or (isinstance(group, float) and np.isnan(group)):
            raise InvalidTableError(
                f"Row {rows[position]!r} has no group. Give it one, such as 'unknown', or leave "
                "the row out.",
                (*GROUPS_PLACE, position),
            )
    whole = (int(g) if isinstance(g, float) and g.is_integer() else g for g in given)
    names, numbers = checks.numbered(whole, GROUPS_PLACE)
    return tuple(map(names.__getitem__, numbers.tolist()))
