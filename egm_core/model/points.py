"""The numbers that each row and each column carries."""

from typing import NamedTuple

from egm_core.arrays import Floats

ROWS, COLUMNS = SIDES = 0, 1


class Points(NamedTuple):
    """An array for each side, usually (starts, slots, lines). Each term owns a run of slots.

    Slot 0 is the line's effect, with the main effect folded in. The columns come once for each
    block of rows, so that each copy can have its own effect.
    """

    rows: Floats
    columns: Floats

    @property
    def effects(self) -> "Points":
        return Points(self.rows[..., 0, :], self.columns[..., 0, :])

    def at(self, index: int | slice | None) -> "Points":
        """Along the first axis: one start, some starts, or with None a batch of one."""
        return Points(self.rows[index], self.columns[index])

    def copy(self) -> "Points":
        return Points(self.rows.copy(), self.columns.copy())
