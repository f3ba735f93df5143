"""Rankings, as the choices that they are fitted as, and what those no longer show."""

from dataclasses import dataclass

from egm_core.arrays import Floats
from egm_core.data.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class Rankings(Table):
    """A row is a set of items that were not yet placed, and a column is an item."""

    first_places: Floats  # For each column, the rankings that it heads.
    appearances: Floats  # And those that it is in.
