"""A shortcut for the derivatives of the estimates along many moves.

The normalisation sees only a few sums of the parameters. Along a move that leaves those alone,
each estimate follows the parameters of one owner, which is a line or a block of columns. A few
probes show how. `passing.py` has that method, and each other file the owners and the sums of one
kind of fit.
"""

from collections.abc import Iterator

from egm_core.arrays import Floats
from egm_core.inference.quantities import Quantities
from egm_core.inference.shortcut import by_line, joint_blocks, reduced_blocks
from egm_core.inference.shortcut.passing import Ownership, passed
from egm_core.inference.variation.base import JointVariation, Variation
from egm_core.inference.variation.reduced import ReducedVariation
from egm_core.kernels.directions import Directions


def passed_through(
    quantities: Quantities, variation: Variation, found: Directions
) -> Floats | None:
    """What `slopes_along` would give for the sampled directions.

    Where those are by line, it keeps only the covariances within each line. It gives None if it
    would save nothing, or if the probes show that it does not hold.
    """
    for ownership in _ownerships(quantities, variation):
        if (slopes := passed(quantities, variation, ownership, found)) is not None:
            return slopes
    return None


def _ownerships(quantities: Quantities, variation: Variation) -> Iterator[Ownership]:
    """Those that may hold, the one with the fewest sums first."""
    fit = variation.fit
    has_linear_map = fit.design.problem.predictor.separable and fit.dimensions > 0
    if isinstance(variation, ReducedVariation) and has_linear_map:
        yield reduced_blocks.ownership(quantities, variation)
    if not isinstance(variation, JointVariation) or variation.is_partial:
        return
    if variation.has_plain_blocks:
        yield joint_blocks.ownership(quantities, variation)
    if variation.has_plain_lines:
        yield by_line.ownership(quantities, variation)


__all__ = ["passed_through"]
