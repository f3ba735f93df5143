"""Pivot tables and their kin state a label once, and leave it blank on the lines below."""

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, identify
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK

_MOST_LEVELS = 6


def fill_down(roles: Roles) -> None:
    """Only where the blanks cannot well be unanswered questions, or labels that were forgotten."""
    frame = roles.frame
    first = roles.frame.columns[0]
    is_known = frame.is_pivot or bool(frame.levels)
    for depth in range(2, min(_MOST_LEVELS, len(frame.columns) - 1) + 1):
        levels = frame.columns[:depth]
        rest = frame.columns[depth:]
        if identify(levels[:-1]) and (first.kinds()[:-1] != BLANK).all():
            return
        if not any(column.blanks.any() for column in levels[:-1]):
            continue
        if (is_known or _is_outline(levels, rest)) and (filled := _filled(levels)):
            for column, whole in zip(levels, filled, strict=True):
                column.change(whole.cells)
            frame.levels = depth
            message = f"An empty label in {roles.show(levels[:-1])} was taken from the line above."
            roles.note("labels_filled", message)
            return


def _is_outline(levels: list[Column], rest: list[Column]) -> bool:
    """Each outer label is stated once, the inner ones repeat, and there are numbers beside them."""
    outer = levels[0].cells
    inner = levels[-1]
    stated = outer[(outer > 0) & (levels[1].cells > 0)]
    once = len(np.unique(stated)) == len(stated) and (outer == 0).any()
    repeat = 3 * inner.distinct <= 2 * len(outer)
    labels = all(column.holds_text for column in levels[1:-1]) and (inner.holds_text or repeat)
    counts = not any(column.holds_text for column in rest) or any(
        names.COUNT.fullmatch(column.key) for column in rest
    )
    return bool(once and labels and counts and ((outer == 0).sum() > 1 or repeat or not inner.name))


def _filled(levels: list[Column]) -> list[Column] | None:
    """If that changes them, and makes them tell all lines apart. A total has nothing below it."""
    filled = levels[-1:]
    lines = np.arange(len(levels[0].cells))
    for column in reversed(levels[:-1]):
        latest = np.maximum.accumulate(np.where(column.cells > 0, lines, 0))
        cells = column.cells[np.where(filled[0].cells > 0, latest, lines)]
        filled.insert(0, Column(column.name, cells, column.words))
    changed = any((a.cells != b.cells).any() for a, b in zip(filled, levels, strict=True))
    return (
        filled
        if changed and all(column.cells[0] for column in filled) and identify(filled)
        else None
    )


def total_lines(levels: list[Column]) -> Mask:
    """Those that have a label named like a total, and another that is blank."""
    blank = np.any([column.blanks for column in levels], axis=0)
    if len(levels) < 2 or not blank.any():
        return np.zeros(len(blank), dtype=bool)
    found: Mask = blank & np.any([column.matches(names.ANY_TOTAL) for column in levels], axis=0)
    return found
