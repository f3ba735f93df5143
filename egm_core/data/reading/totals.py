"""Recognise a Total row or column, which would otherwise be fitted as a category."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np

from egm_core.data import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError

TOTAL = re.compile(
    r"((grand|row|column|col)[ _.]?)?(totals?|sums?)( general| général)?:?"
    r"|summe|gesamt(summe|ergebnis)?|insgesamt|totaal|totale|totalt|somme|suma|σ",  # noqa: RUF001
    re.IGNORECASE,
)


def without_totals(
    table: Table, choice: Literal["drop", "keep"] | None
) -> tuple[Table, list[Note]]:
    notes: list[Note] = []
    form = table.form
    if choice != "keep":
        for side in ("row", "column"):
            table = _without_total_row(table, side, choice == "drop", notes).transposed()
    return replace(table, form=form), notes


def _without_total_row(table: Table, side: str, forced: bool, notes: list[Note]) -> Table:
    if len(table.rows) < 2:
        return table
    named = [k for k, label in enumerate(table.rows) if TOTAL.fullmatch(label)]
    k = named[-1] if named else len(table.rows) - 1
    label, inside, values = table.rows[k], table.row_index == k, np.nan_to_num(table.values)
    own, others = (
        np.bincount(table.column_index[part], values[part], len(table.columns))
        for part in (inside, ~inside)
    )
    # A grand total is often left blank.
    stated = np.ones(len(own), dtype=bool)
    stated[table.column_index[inside & np.isnan(table.values)]] = False
    adds_up = own.any() and np.allclose(own[stated], others[stated], rtol=1e-3 if named else 1e-9)
    # pandas calls its margins "All", and some sheets leave the label out.
    if (named and forced) or (adds_up and (named or forced or label in ("All", ""))):
        notes.append(Note(code="total_dropped", message=f"The {side} {label!r} is a total."))
        index = table.row_index[~inside]
        return replace(
            table,
            rows=table.rows[:k] + table.rows[k + 1 :],
            row_index=index - (index > k),
            column_index=table.column_index[~inside],
            values=table.values[~inside],
        )
    if named:
        raise UnreadableFileError(
            f"The {side} {label!r} is named like a total, but is not the sum of the others. "
            "Set the option totals to 'drop' or 'keep'."
        )
    if adds_up and len(table.rows) > 2:
        notes.append(
            Note(
                code="possible_total",
                message=f"The {side} {label!r} is the sum of the others, and was kept. "
                "If it is a total, set the option totals to 'drop'.",
            )
        )
    return table
