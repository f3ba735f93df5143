"""When each line of a table took place."""

from typing import NamedTuple, Self

from egm_core.arrays import Floats, Indices, Mask

Time = str | int | float  # As a result gives it: a number, or a date or timestamp as ISO text.


class Times(NamedTuple):
    labels: tuple[Time, ...]  # The distinct times, from the earliest.
    values: Floats  # Theirs on one scale. Dates count in years.
    of_lines: Indices  # Each line's, as a position among those.

    def only(self, lines: Indices | Mask) -> Self:
        return self._replace(of_lines=self.of_lines[lines])
