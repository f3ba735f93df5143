"""What a family is given to interpret."""

from typing import NamedTuple

from egm_core.arrays import Indices
from egm_core.model.connectivity import Runaway
from egm_core.model.design import Design
from egm_core.model.parameters import Parameters


class Solution(NamedTuple):
    design: Design
    parameters: Parameters
    penalty: float
    # These two are over the kept lines, as the solver sees them.
    parts: tuple[Indices, Indices]
    runaway: Runaway | None
