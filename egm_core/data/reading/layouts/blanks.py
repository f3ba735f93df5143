"""Whether an empty count is zero or missing."""

from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles


def blank_count(roles: Roles, columns: Sequence[Column], *, is_pivot: bool = False) -> float:
    """What a blank in these columns of counts stands for: 0 or NaN."""
    choice = roles.options.blank
    if not choice and (reason := _why_zero(roles, columns, is_pivot=is_pivot)):
        roles.note("blanks_are_zero", f"{reason}, so its empty cells are zeros. `blank` chooses.")
        choice = "zero"
    if choice or not roles["count"]:  # In a list, 'missing' would also skip lines with no label.
        roles.chosen["blank"] = choice or ("zero" if is_pivot else "missing")
    return 0.0 if choice == "zero" else np.nan


def _why_zero(roles: Roles, columns: Sequence[Column], *, is_pivot: bool) -> str | None:
    blanks = np.array([column.blanks for column in columns], dtype=bool)
    if is_pivot and blanks.any():
        return "This is a pivot table"
    is_mostly_blank = blanks.size / 2 < blanks.sum() < blanks.size
    if not is_mostly_blank or roles.hints.has_answers or _is_triangle(blanks):
        return None
    if any((column.values == 0).any() for column in columns):
        return None
    return "The table is mostly blank and has no zero"


def _is_triangle(blanks: Mask) -> bool:
    """As half of a symmetric table is, or one whose other cells cannot occur."""
    if len(blanks) != blanks.shape[1]:
        return False
    filled = ~blanks
    return any(
        not np.triu(turned, 1).any() and turned[np.tril_indices(len(turned), -1)].all()
        for turned in (filled, filled.T, filled[::-1], filled[:, ::-1])
    )
