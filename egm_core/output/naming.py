"""Which of many points deserve a name."""

from collections.abc import Sequence

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, Indices, sums
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, quoted

_SECTORS = 12  # A crowd is cut into these, so that names go all round it.
# With the square root, as in a test, words such as "and" lead. With none, the rarest do.
_POWER_OF_COUNTS = 3 / 8


def asked_for(wanted: Sequence[str], *sides: Sequence[str]) -> list[Indices]:
    """For each side, the positions of the labels that the user wants named."""
    distinct = set(wanted)
    if len(distinct) > limits.MAX_DRAWN_PATHS:
        raise InvalidModelError(
            f"A picture marks up to {limits.MAX_DRAWN_PATHS} labels, and `labels` names "
            f"{len(distinct):,}. Ask for fewer at a time.",
            ("labels",),
        )
    return [
        np.flatnonzero([label in distinct for label in side] if distinct else []) for side in sides
    ]


def check_labels(fit: Restored, wanted: Sequence[str]) -> None:
    """Raise an EgmError if the fit has no row or column of some name."""
    result = fit.result
    sides = result.rows.labels, result.columns.labels, fit.translation.column_names or ()
    if wanted and (unknown := sorted(set(wanted).difference(*sides))):
        raise InvalidModelError(
            f"The fit has no {quoted([label[:100] for label in unknown])}. Give `labels` that it "
            f"has, such as {quoted(result.rows.labels[:3])}.",
            ("labels",),
        )


def column_totals(fit: Restored) -> Floats:
    """For each of the result's columns. All are 1 if those are not the table's own."""
    table = fit.design.task.table
    if list(table.columns) != fit.result.columns.labels:
        return np.ones(len(fit.result.columns.labels))
    return sums(table.column_index, np.nan_to_num(table.values), len(table.columns))


def telling(gaps: Floats, totals: Floats) -> Floats:
    """How much each column says, from how far out it lies and how often it is seen."""
    return np.asarray(gaps * totals**_POWER_OF_COUNTS)


def at_both_ends(merits: Floats, each: int) -> Indices:
    """So many of the highest and of the lowest, in turn, from the outermost in."""
    known = np.flatnonzero(~np.isnan(merits))
    order = known[np.argsort(-merits[known], kind="stable")]
    return np.column_stack([order, order[::-1]]).ravel()[: min(2 * each, len(order))]


def all_round(places: Floats, totals: Floats, most_in_a_sector: int | None) -> Indices:
    """The most telling point in each direction, then the next in each, and so on."""
    gaps = places - np.median(places, axis=0)
    order = np.argsort(-telling(np.hypot(*gaps.T), totals), kind="stable")
    if most_in_a_sector is None:
        return order
    sectors = (np.arctan2(gaps[:, 1], gaps[:, 0]) / (2 * np.pi) * _SECTORS // 1)[order]
    turns = np.zeros(len(order), dtype=int)
    for sector in np.unique(sectors):
        turns[sectors == sector] = np.arange((sectors == sector).sum())
    kept = np.flatnonzero(turns < most_in_a_sector)
    return order[kept[np.argsort(turns[kept], kind="stable")]]
