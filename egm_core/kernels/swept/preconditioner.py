"""The inverse of the Hessian that ignores how one point's move affects the others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import splu

from egm_core.arrays import Floats, pieces
from egm_core.kernels.base import Stage
from egm_core.kernels.blocks import block_diagonal, inverse_roots
from egm_core.kernels.swept.kernel import Evaluation, SweptKernel
from egm_core.model.layout import Layout
from egm_core.model.points import Points
from egm_core.model.terms.effects import LEVEL
from egm_core.runtime.threads import Crew

Preconditioner = Callable[[Floats], Floats]

_PIECE_ENTRIES = 60_000  # Their working copies stay in the cache.
_FEWEST_POINTS = 100  # In a piece, whose calls would otherwise cost more than its arithmetic.
# Single precision leaves a far point's block indefinite by about this share of its diagonal.
_BLUR = 1e-4
_LEAST_CURVATURE = 1e-12  # In the kernel's unit. A line that is set aside has none.
_MOST_DENSE = 3_000  # Parameters. Their whole matrix is factored in under a second.
_FEWEST_DENSE = 20  # Parameters that reach most lines. With fewer, a sparse product is as quick.
_LONGEST_STEP = 5.0  # Where the gradient dwarfs the curvature.


def preconditioner(kernel: SweptKernel, at: Evaluation, stage: Stage, crew: Crew) -> Preconditioner:
    assert at.curvature
    layout = kernel.layout
    added = damping_for(kernel, at, stage)
    if _shares_only_the_level(layout):
        return _by_point(layout, at, added, crew)
    return _by_factoring(layout, at.curvature, added)


def _shares_only_the_level(layout: Layout) -> bool:
    """Whether every other parameter is one line's own."""
    level = layout.slices.get(LEVEL)
    feeds = layout.rows.feeds + layout.columns.feeds
    return all(feed.is_one_to_one or feed.parameters == level for feed in feeds)


def damping_for(kernel: SweptKernel, at: Evaluation, stage: Stage) -> Floats:
    """What to add to the curvatures' diagonal: the ridge, and enough to keep a step finite."""
    layout = kernel.layout
    added = _BLUR * at.diagonal(layout) + _LEAST_CURVATURE * kernel.unit
    added += np.abs(at.gradient) / (_LONGEST_STEP * np.maximum(layout.spread, 1))
    return np.asarray(added + (kernel.ridge(stage) + layout.stiffness))


def _by_point(layout: Layout, at: Evaluation, added: Floats, crew: Crew) -> Preconditioner:
    curvature = at.curvature
    assert curvature
    level = layout.slices.get(LEVEL, slice(0))
    of_level = added[level]
    if len(of_level):
        of_level = at.diagonal(layout)[level] + of_level
    parts = []
    for parameters, feeds in layout.line_blocks:
        if len(parameters):
            blocks = sum(_fed(feeds[side], curvature[side]) for side in feeds)
            parts.append((parameters, _inverses(np.asarray(blocks), added[parameters], crew)))

    def solve(right: Floats) -> Floats:
        solution = np.empty_like(right)
        solution[level] = right[level] / of_level
        for parameters, inverses in parts:
            solution[parameters] = np.einsum("kli,li->ki", inverses, right.take(parameters))
        return solution

    return solve


def _fed(feeds: Floats, blocks: Floats) -> Floats:
    """From each line's block in its slots to that in its parameters."""
    slots = feeds.argmax(axis=1)
    is_fed = feeds.max(axis=1)
    return np.asarray(blocks[slots[:, None], slots] * np.outer(is_fed, is_fed)[..., None])


def _inverses(blocks: Floats, diagonal: Floats, crew: Crew) -> Floats:
    """Of each point's block plus its diagonal, (width, width, points)."""

    def invert(points: slice) -> Floats:
        roots = inverse_roots(blocks[None, ..., points], diagonal[None, :, points])[:, :, 0]
        return np.asarray(np.einsum("hki,hli->kli", roots, roots))

    width, size = diagonal.shape
    cached = pieces(0, size, max(_PIECE_ENTRIES // width**2, _FEWEST_POINTS))
    return np.concatenate(list(crew.in_order(invert, cached)), axis=2)


def _in_parameters(blocks: Floats, slopes: Any) -> Any:
    """From the lines' blocks, (slots, slots, lines), and the slots' sparse slopes."""
    curvature = block_diagonal(blocks)
    is_dense = np.bincount(slopes.indices, minlength=slopes.shape[1]) > blocks.shape[-1] / 2
    if is_dense.sum() < _FEWEST_DENSE:
        return slopes.T @ (curvature @ slopes)
    # A covariate's weight reaches every line, and a sparse product of many such is slow.
    order = np.argsort(is_dense, kind="stable")
    thin = slopes[:, ~is_dense]
    thick = slopes[:, is_dense].toarray()
    pulled = curvature @ thick
    between = thin.T @ pulled
    parts = [[thin.T @ (curvature @ thin), between], [between.T, thick.T @ pulled]]
    back = np.argsort(order)
    return sparse.block_array(parts, format="csr")[back][:, back]


def _by_factoring(layout: Layout, curvature: Points, added: Floats) -> Preconditioner:
    """Covariates join the points' blocks into a sparse matrix."""
    matrix: Any = sparse.diags_array(added)
    for blocks, side in zip(curvature, (layout.rows, layout.columns), strict=True):
        matrix = matrix + _in_parameters(blocks, side.matrix(layout.size))
    n_own = layout.rows.own_parameters.size + layout.columns.own_parameters.size
    if 2 * n_own < layout.size <= _MOST_DENSE:  # As of players, whose meetings would fill it in.
        return partial(
            lu_solve, lu_factor(matrix.toarray(), check_finite=False), check_finite=False
        )
    # With the most widely shared parameters last, eliminating fills in next to nothing.
    matrix = matrix.tocsr()
    order = np.argsort(-np.diff(matrix.indptr), kind="stable")[::-1]
    factors = splu(matrix[order][:, order].tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
    back = np.argsort(order)
    return lambda right: factors.solve(right[order])[back]
