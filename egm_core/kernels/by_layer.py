"""The cross products of a layered fit's slopes, from one layer's grid at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.blocks import block_diagonal
from egm_core.kernels.chain import Chain
from egm_core.model.folding import Folding
from egm_core.model.layout import Layout, SideMap
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points

SHARED = -1
_GRID_CELLS = 100_000  # With a copy for each pair of slots, they take a few megabytes.

_Entries = tuple[Floats, Indices, Indices]  # Of a sparse matrix, with their rows and columns.


def layer_of_each_parameter(layout: Layout) -> Indices:
    """A parameter is a layer's own if it belongs to one line. The others are SHARED."""
    layers = layout.predictor.effects.layers
    assert layers
    found = np.full(layout.size, SHARED)
    for seat in layout.predictor.seats:
        for block in seat.term.blocks:
            if block.design is None:
                of_lines = np.resize(layers[block.sides[-1]], block.span)
                found[layout.slices[block.name]] = np.tile(of_lines, block.width)
    return found


def cross_products(
    layout: Layout, points: Points, folding: Folding, weights: list[Floats]
) -> list[Any]:
    """Sparse, in the parameters: one for each folded matrix of the cells' weights."""
    side_maps = layout.rows, layout.columns
    own = [Points(*(np.zeros((len(side), *side.shape)) for side in points)) for _ in weights]
    between: list[list[_Entries]] = [[] for _ in weights]
    for grid in folding.grids(_GRID_CELLS):
        chain = Chain(layout.predictor, points.at(None), grid, FINAL_SMOOTHING)
        (ones, left), (others, right) = (
            _reaching(side_maps[side], grid.lines[side], layout.size) for side in SIDES
        )
        for folded, blocks, parts in zip(weights, own, between, strict=True):
            hessian = chain.hessian(grid.of(folded)[None], None)
            blocks.rows[..., grid.lines[ROWS]] += hessian.rows[0]
            blocks.columns[..., grid.lines[COLUMNS]] += hessian.columns[0]
            cross = left @ hessian.cross.reshape(left.shape[1], -1) @ right.T
            parts.append((cross.ravel(), ones.repeat(len(others)), np.tile(others, len(ones))))
    return [
        _with_its_transpose([*parts, *_own_halves(layout, blocks)], layout.size)
        for blocks, parts in zip(own, between, strict=True)
    ]


def _reaching(side: SideMap, lines: Indices, size: int) -> tuple[Indices, Any]:
    """The parameters that reach some lines' slots, and the sparse (those, slots) that says how."""
    width, n_lines = side.shape
    slopes = side.matrix(size)[(np.arange(width)[:, None] * n_lines + lines).ravel()]
    parameters, numbers = np.unique(slopes.indices, return_inverse=True)
    shape = len(parameters), slopes.shape[0]
    return parameters.astype(np.int32), sparse.csc_array(
        (slopes.data, numbers, slopes.indptr), shape
    )


def _with_its_transpose(parts: list[_Entries], size: int) -> Any:
    entries: Any = map(np.concatenate, zip(*parts, strict=True))
    values, *places = entries
    half = sparse.csr_array((values, places), (size, size))
    return half + half.T


def _own_halves(layout: Layout, own: Points) -> Iterator[_Entries]:
    """From each line's block in its own slots, (slots, slots, lines)."""
    for side, blocks in zip((layout.rows, layout.columns), own, strict=True):
        slopes = side.matrix(layout.size)
        whole = (slopes.T @ (block_diagonal(blocks) @ slopes)).tocoo()
        yield whole.data / 2, whole.row.astype(np.int32), whole.col.astype(np.int32)
