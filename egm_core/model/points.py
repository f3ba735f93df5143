"""The numbers that each row and each column carries."""

from typing import NamedTuple

from egm_core.arrays import Floats

# A side is its position in any pair, so `1 - side` is the other one.
ROWS = 0
COLUMNS = 1
SIDES = ROWS, COLUMNS


class Points(NamedTuple):
    """An array for each side, usually (starts, slots, lines). Each term owns a run of slots.

    Slot 0 is the line's effect, with the main effect folded in. The columns come once for each
    block of rows, so that each copy can have its own effect.
    """

    rows: Floats
    columns: Floats

    @property
    def effects(self) -> "Points":
        """A view of slot 0, (..., lines)."""
        return Points(self.rows[..., 0, :], self.columns[..., 0, :])

    def at(self, index: int | slice | None) -> "Points":
        """Along the first axis: one start, some starts, or with None a batch of one."""
        return Points(self.rows[index], self.columns[index])

    def copy(self) -> "Points":
        return Points(self.rows.copy(), self.columns.copy())
