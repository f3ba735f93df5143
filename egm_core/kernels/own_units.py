"""The units of each line's own information, in which its block of the matrix is I."""

import numpy as np

from egm_core.arrays import Floats, Mask, ratio
from egm_core.kernels.cross_product import LineMatrices, block_product
from egm_core.kernels.directions import FLAT


class OwnUnits:
    """R for each line, with R' R the inverse of its own block in its free parameters."""

    def __init__(self, blocks: list[LineMatrices], free: Mask) -> None:
        self.roots: list[LineMatrices] = []
        self.is_live = np.zeros(len(free), dtype=bool)  # The units in which a line can move.
        self.flat = np.zeros(len(free))  # A random move that no line's own cells can see.
        random = np.random.default_rng(0)
        for parameters, matrices in blocks:
            scales = ratio(free[parameters] * 1.0, np.sqrt(np.einsum("ikk->ik", matrices)))
            values, vectors = np.linalg.eigh(matrices * scales[:, None] * scales[..., None])
            is_flat = values < FLAT
            lengths = np.sqrt(np.where(is_flat, np.inf, values))
            roots = vectors.mT * scales[:, None] / lengths[..., None]
            self.roots.append(LineMatrices(parameters, roots))
            self.is_live[parameters] = ~is_flat
            mix = is_flat * random.normal(size=values.shape)
            sizes = np.where(scales > 0, scales, free[parameters])
            self.flat[parameters] = np.vecdot(vectors, mix[:, None]) * sizes

    def of_gradients(self, gradients: Floats, first: int = 0) -> Floats:
        """R times them. They are of all the parameters, or of one side's from the `first` on."""
        return block_product(self.roots, gradients, first)

    def as_moves(self, vectors: Floats, first: int = 0) -> Floats:
        """R' times them, likewise."""
        transposed = [LineMatrices(parameters, roots.mT) for parameters, roots in self.roots]
        return block_product(transposed, vectors, first)

    def flat_moves(self, coupled: Floats) -> Floats:
        """Moves that change no cell: these of several lines together, and one of lines alone."""
        flat = np.vstack([self.as_moves(coupled).T, self.flat])
        return ratio(flat, np.abs(flat).max(axis=1, keepdims=True))
