"""A shortcut for the derivatives of the estimates along many moves.

The normalisation sees only a few weighted sums of the points. A move that leaves those alone
passes through it unchanged, and needs no evaluation.
"""

from collections.abc import Callable, Iterator

import numpy as np

from egm_core.arrays import Floats
from egm_core.inference.information import Variation
from egm_core.inference.quantities import Quantities
from egm_core.model.points import SIDES

_WORTHWHILE = 2  # There must be so many moves for each sum.
_AGREED = 1e-4  # As a share of the largest derivative. Differences leave a hundredth of that.


def passed_through(
    quantities: Quantities, variation: Variation, moves: Floats, along: Callable[[Floats], Floats]
) -> Floats | None:
    """Vectors with the same outer products as `along(moves)`, if one trial move confirms it."""
    fit = quantities.fit
    if fit.reduced or fit.kernel.predictor.effects.profiled or fit.design.task.layering:
        return None
    if _WORTHWHILE * len(sums := np.array(list(_sums(variation)))) > len(moves):
        return None
    basis = np.linalg.qr(moves @ sums.T).Q
    others = moves - basis @ (seen := basis.T @ moves)
    unchanged = quantities.of_slots(fit.kernel.layout.view(others))
    mix = np.random.default_rng(0).normal(size=len(moves))
    gaps = np.abs((trial := along((mix @ others)[None])[0]) - mix @ unchanged)
    if (gaps > _AGREED * np.nanmax(np.abs(trial))).any():
        return None
    return np.vstack([along(seen), unchanged + 0 * trial])


def _sums(variation: Variation) -> Iterator[Floats]:
    """The gradients of each side's first and second moments, and of the coefficients."""
    fit, layout, predictor = (
        variation.fit,
        variation.fit.kernel.layout,
        variation.fit.kernel.predictor,
    )
    points, width = layout.view(variation.origin[None]).at(0), 1 + fit.dimensions
    for side in SIDES:
        own = points[side][:width, : len(fit.weights[side])]
        factors = np.vstack([np.ones(own.shape[1]), own[1:]])
        for k, h in np.ndindex(width, width):
            slots = predictor.blank()
            slots[side][0, k, : own.shape[1]] = fit.weights[side] * factors[h]
            yield layout.pull(slots)[0]
        if variation.total_slopes:
            products = (factors[:, None] * factors)[np.triu_indices(width)]
            yield from np.vstack([own[:1], products]) @ variation.total_slopes[side]
    for block in (block for seat in predictor.covariates for block in seat.term.blocks):
        place = layout.slices[block.name]
        yield from np.eye(place.stop - place.start, layout.size, place.start)
