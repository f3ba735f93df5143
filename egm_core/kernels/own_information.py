"""Each line's information in its own slots, exact also where effects are minimised out."""

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.observed import observed_cells
from egm_core.model.cells import Places
from egm_core.model.pairs import Listed
from egm_core.model.parameters import Parameters
from egm_core.model.points import Points
from egm_core.model.problem import Problem


def own_information(problem: Problem, parameters: Parameters) -> Points:
    """(slots, slots, lines) for each side, of a problem whose rows have no blocks."""
    cells = problem.cells
    predictor = problem.predictor
    found = Points(
        *(np.zeros((q, q, n)) for q, n in zip(predictor.widths, cells.shape, strict=True))
    )
    for i, j, _, logs in observed_cells(cells, parameters):
        if not len(i):
            continue
        weights = problem.likelihood.information(logs)
        slopes, _ = predictor.slopes(parameters.points, Listed(i, j), FINAL_SMOOTHING)
        # A slot that no cell depends on has nothing to add.
        rows, columns = (
            {k: slope[0] for k, slope in enumerate(side) if slope.any()} for side in slopes
        )
        column_weights = weights
        if predictor.effects.profiled:
            groups = cells.groups(Places(i, j))
            groups = groups - groups.min()
            shares = ratio(weights, sums(groups, weights, groups.max() + 1)[groups])
            del rows[0]  # The effect follows, so that only departures from a group's mean count.
            for k, slope in rows.items():
                rows[k] = slope - sums(groups, shares * slope, groups.max() + 1)[groups]
            column_weights = weights * (1 - shares)
        _add_products(found.rows[..., i.min() : i.max() + 1], i - i.min(), rows, weights)
        _add_products(found.columns, j, columns, column_weights)
    return found


def _add_products(
    blocks: Floats, lines: Indices, slopes: dict[int, Floats], weights: Floats
) -> None:
    for k, slope in slopes.items():
        weighted = weights * slope
        for h in (h for h in slopes if h <= k):
            blocks[k, h] += sums(lines, weighted * slopes[h], blocks.shape[-1])
            blocks[h, k] = blocks[k, h]
