"""What a family asks of the one model."""

from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.schema.options import Sampling
from egm_core.schema.specification import Specification


@dataclass(frozen=True)
class Task:
    table: Table
    model: Specification
    nouns: tuple[str, str] = ("row", "column")  # What the field calls them, for messages.
    samplings: tuple[Sampling, ...] = get_args(Sampling)  # The first is the default.
    binary: bool = False  # A cell is a two-column block, "yes" and "no", written as its "yes".
    symmetric: bool = False  # Each observation stands on both sides of the diagonal.
    # The rows are pairs or sets that the family made up, and the result does not list them.
    internal_rows: bool = False
    # A column with no count is an extreme of the scale, and is not to be set aside.
    keeps_empty_columns: bool = False
    # Counts outside the table that the model fits exactly. They belong to N.
    exact: Floats = field(default_factory=lambda: np.zeros(0))
