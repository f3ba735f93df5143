"""The parameters that stretch and shift the rows' law, where the map has no such freedom itself."""

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.model.law import Law
from egm_core.model.points import COLUMNS
from egm_core.model.predictor import Predictor


class LawParameters:
    """They are departures from the law that it began with."""

    def __init__(self, predictor: Predictor, origin: Law) -> None:
        self._free = _free_entries(predictor)
        self._mean = origin.mean
        self._root = origin.root
        self.size = int(self._free.sum())

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """The law's mean and root."""
        change = np.zeros(self._free.shape)
        change[self._free] = values
        return self._mean + change[-1], self._root + change[:-1] @ self._root

    def pulled(self, in_nodes: Floats, z: Floats) -> Floats:
        """Derivatives in these, from those in the nodes at z, (any, dimensions, nodes)."""
        in_stretches = (self._root @ in_nodes @ z).mT
        in_shift = in_nodes.sum(axis=2)[:, None]
        return np.concatenate([in_stretches, in_shift], axis=1)[:, self._free]

    def penalty(self, values: Floats) -> tuple[float, Floats]:
        """A ridge on the law's spread, with its gradient."""
        root = self.at(values)[1]
        gradient = np.vstack([root @ self._root.T, np.zeros(len(root))])
        return float((root * root).sum()) / 2, gradient[self._free]


def _free_entries(predictor: Predictor) -> Mask:
    """(dimensions + 1, dimensions): the free entries of the law's stretch, then of its shift."""
    term = predictor.map
    dimensions = term.dimensions
    restriction = term.restrictions[COLUMNS]
    if restriction.scores and restriction.fixed is not None:
        # Slopes set an axis's unit, unless one of them is known. Zeros keep the axes from turning.
        is_anchored = np.nan_to_num(restriction.fixed).any(axis=1)
        stretches = np.triu(np.ones((dimensions, dimensions)), 1) + np.diag(is_anchored)
        return np.vstack([stretches, is_anchored]).astype(bool)
    if restriction.fixed is not None:
        stretches = np.triu(np.ones((dimensions, dimensions)))
        # Free column effects would absorb a shift of the rows alone.
        shifts = not (term.shifts_apart and predictor.effects.margins[COLUMNS].free)
    else:
        stretches = np.eye(dimensions) * (not term.shifts_apart)
        shifts = False
    return np.vstack([stretches, np.full(dimensions, shifts)]) > 0
