"""The few sums of a joint fit's parameters that its normalisation and its family look at.

Those are each side's first and second moments, and the parameters that lines share.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import weighed_totals
from egm_core.kernels.jacobian import Jacobian
from egm_core.model.layout import Layout
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points

_MOST_SPANNED = 200  # Directions in which an ordination's rows' effects are seen to move.
_FEWEST_TO_SPAN = 100  # Parameters. With fewer, those directions would be most of them.
_UNSEEN = 1e-6  # A move of length 1 that changes the effects by less leaves them alone.


def are_complete(fit: Fit) -> bool:
    """Whether they are all that a line's estimates take from the other lines."""
    layout = fit.kernel.layout
    effects = layout.predictor.effects
    if effects.profiled and not (layout.rows_are_private or _is_a_wide_ordination(layout)):
        return False
    return not (effects.copies > 1 or effects.layers) and fit.design.cells.rows.weights is None


def _is_a_wide_ordination(layout: Layout) -> bool:
    predictor = layout.predictor
    follows_covariates = predictor.map.restrictions[ROWS].basis is not None
    is_plain = predictor.separable and predictor.effects.margins[COLUMNS].blocks is None
    return follows_covariates and is_plain and layout.size > _FEWEST_TO_SPAN


def gradients(fit: Fit, jacobian: Jacobian, total_slopes: tuple[Any, Any] | None) -> Floats:
    """(sums, parameters). There are `total_slopes` if the map's weights follow the totals."""
    layout = fit.kernel.layout
    details = fit.interpretation[0]
    found: list[Floats] = []
    for side, slots in enumerate(layout.view(jacobian.theta[None]).at(0)):
        found += of_mean_moments(fit, side, slots, total_slopes)
        if details and details.estimates:  # A family may standardise without weights.
            found.append(layout.pull(on_side(layout, side, moments_of_lines(layout, slots)[1])))
    is_shared = np.ones(layout.size, dtype=bool)
    is_shared[layout.rows.own_parameters] = is_shared[layout.columns.own_parameters] = False
    found.append((np.flatnonzero(is_shared)[:, None] == np.arange(layout.size)) * 1.0)
    if layout.predictor.effects.profiled and layout.rows_are_private:
        found += _through_effects_by_block(fit, jacobian, total_slopes)
    elif layout.predictor.effects.profiled:
        found.append(_span_of_rows_effects(jacobian))
    return np.vstack(found)


def of_mean_moments(
    fit: Fit, side: int, slots: Floats, total_slopes: tuple[Any, Any] | None
) -> Iterator[Floats]:
    """(moments, parameters): the gradients of a side's, under each way that they are weighted."""
    layout = fit.kernel.layout
    moments, slopes = moments_of_lines(layout, slots)
    weights = fit.weights[side]
    weighing = SIDES if layout.predictor.tied else (side,)
    total = weighed_totals(fit.design, side).sum() * len(weighing)
    subsets: list[Any] = [np.ones(len(weights), dtype=bool)]
    # A node that sends nothing has a weight from what it receives, but no effect to centre.
    has_effect = fit.design.axes[side].has_effect.any(axis=1)
    if layout.predictor.tied and has_effect.any() and not has_effect.all():
        subsets.append(has_effect)
    for counted in subsets:
        of_copies = np.resize(weights * counted, slots.shape[1])
        found = layout.pull(on_side(layout, side, slopes * of_copies))
        if total_slopes:
            means = np.average(moments, axis=1, weights=of_copies)
            departures = (moments[:, : len(weights)] - means[:, None]) * counted
            found += sum(departures / total @ total_slopes[by] for by in weighing)
        yield found


def _through_effects_by_block(
    fit: Fit, jacobian: Jacobian, total_slopes: tuple[Any, Any] | None
) -> list[Floats]:
    """Those follow every column, and their mean is the level. Blocks are centred by totals."""
    layout = fit.kernel.layout
    in_slots = sum(
        (fit.weights.rows[band.cells.i] * band.group_leverages) @ band.slopes
        for band in jacobian.bands()
    )
    found = [np.eye(layout.shared, layout.size), in_slots @ jacobian.to_slots]
    if total_slopes:
        found.append(total_slopes[COLUMNS].toarray())
    return found


def _span_of_rows_effects(jacobian: Jacobian) -> Floats:
    """An effect is a smooth function of its row's point, so their gradients have a low rank."""
    random = np.random.default_rng(0)
    mixed = np.zeros((_MOST_SPANNED, len(jacobian.theta)))
    for band in jacobian.bands():
        by_row = (band.group_means @ jacobian.to_slots).toarray()
        mixed += random.normal(0, _MOST_SPANNED**-0.5, (len(mixed), len(by_row))) @ by_row
    _, sizes, span = np.linalg.svd(mixed, full_matrices=False)
    return np.asarray(span[sizes > _UNSEEN])


def moments_of_lines(layout: Layout, slots: Floats) -> tuple[Floats, Floats]:
    """Each line's effect, coordinates and their products, (moments, lines); and the slopes of
    those in its slots, (moments, slots, lines).
    """
    width = 1 + layout.predictor.map.dimensions
    ones, others = (1 + axes for axes in np.triu_indices(width - 1))
    moments = np.vstack([slots[:width], slots[ones] * slots[others]])
    slopes = np.zeros((len(moments), *slots.shape))
    slopes[range(width), range(width)] = 1
    products = np.arange(width, len(moments))
    slopes[products, ones] += slots[others]
    slopes[products, others] += slots[ones]
    return moments, slopes


def on_side(layout: Layout, side: int, values: Floats) -> Points:
    slots = layout.predictor.blank(len(values))
    slots[side][...] = values
    return slots
