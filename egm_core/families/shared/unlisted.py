"""What a list of cells leaves out, where its numbers are answers and not counts."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from egm_core.data import Table
from egm_core.data.table import Absent
from egm_core.schema.base import Note, Strict
from egm_core.schema.errors import InvalidTableError

# For each choice that may be made on the user's behalf.
_NOTES = {
    "missing": Note(
        code="absent_unanswered",
        message="Cells that are not listed were taken as unanswered. If they are answers of 0, set "
        "the table's `absent` to 'zero'.",
    ),
    "zero": Note(
        code="absent_scored_zero",
        message="Every cell that is listed holds 1, so those that are not were taken as 0.",
    ),
}


class Unlisted(Strict):
    """The option that a family of answers has for this."""

    unlisted: Absent | None = None
    """An answer that a list of cells leaves out, if the table's `absent` does not say.

    By default it is missing, unless the list holds nothing but ones.
    """

    def as_fitted(self) -> Self:
        """Before this field existed, such an answer was 0."""
        return self.model_copy(update={"unlisted": self.unlisted or "zero"})

    def settled_for(self, table: Table) -> tuple[Self, list[Note]]:
        """With `unlisted` filled in, and a note if that choice was made here and matters."""
        notes = []
        if not _leaves_open(table):
            unlisted = table.absent if table.form == "cells" else self.unlisted or "missing"
        elif self.unlisted:
            unlisted = self.unlisted
        else:
            only_ones = (table.values[~np.isnan(table.values)] == 1).all()
            unlisted = "zero" if only_ones else "missing"
            if len(table.values) < math.prod(table.shape):
                notes.append(_NOTES[unlisted])
        return self.model_copy(update={"unlisted": unlisted}), notes

    def with_absent(self, table: Table) -> Table:
        """The table with its absent cells as `unlisted` has them, if it left that open."""
        if not _leaves_open(table) or self.unlisted != "missing":
            return table
        if table.repeats:
            raise InvalidTableError(
                "The list gives a second answer in some cell. Remove one, or state the table's "
                "absent to have them added up.",
                ("table", "cells"),
            )
        return replace(table, absent="missing")


def _leaves_open(table: Table) -> bool:
    """Whether it is a plain list of cells that does not say what those it leaves out are."""
    return table.form == "cells" and not table.absent_is_stated and table.column_blocks is None
