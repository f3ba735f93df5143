"""Each pattern of answers' posterior over the nodes of a law."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, pieces
from egm_core.model.likelihoods import Groups

NODE_SMOOTHING = 0.1  # Of a distance's kink. A sharper one would catch on the nodes.
_PIECE_ENTRIES = 250_000  # Patterns times nodes. They stay in the cache.
_FEWEST_IN_A_PIECE = 64  # Patterns. With fewer, the calls would cost more than the arithmetic.
_NEGLIGIBLE = -30.0  # A log posterior this far below its peak adds nothing, and would be slow.


class Piece(NamedTuple):
    """Some patterns, and the nodes that can matter to them."""

    patterns: slice | Indices
    nodes: slice | Indices = slice(None)


# The nodes' log weights: (nodes,) if the patterns share them, and otherwise (patterns, nodes).
LogWeights = Callable[[Piece], Floats]


class Posterior(NamedTuple):
    """Of the patterns in one piece, over its nodes."""

    piece: Piece
    counts: Floats  # (patterns, columns): the patterns themselves, dense.
    chances: Floats  # (patterns, nodes)
    log_likelihoods: Floats  # (patterns,)


def log_chances_in_blocks(log_rates: Floats, blocks: Groups) -> Floats:
    """(nodes, columns): of each column within its block. `blocks` has a 1 in every cell."""
    return log_rates + blocks.spread(blocks.shifts(log_rates) - np.log(blocks.totals.clip(1)))


def posteriors(
    patterns: Any, log_chances: Floats, log_weights: LogWeights, chosen: Sequence[Piece] = ()
) -> Iterator[Posterior]:
    """A piece at a time, in the precision of `log_chances`, (nodes, columns).

    `patterns` is (patterns, columns), dense or sparse. Unless pieces are `chosen`, each has every
    node.
    """
    size = piece_size(max(log_chances.shape))
    for piece in chosen or map(Piece, pieces(0, patterns.shape[0], size)):
        counts = patterns[piece.patterns]
        if not isinstance(counts, np.ndarray):
            counts = counts.toarray()
        counts = counts.astype(log_chances.dtype, copy=False)
        # Laid out node by node, since sums along short rows are slow.
        logs = (log_chances[piece.nodes] @ counts.T).T
        logs += log_weights(piece).astype(log_chances.dtype, copy=False)
        yield Posterior(piece, counts, *to_chances(logs))


def piece_size(width: int) -> int:
    """How many patterns to take at once, if each has so many nodes or columns."""
    return max(_PIECE_ENTRIES // width, _FEWEST_IN_A_PIECE)


def to_chances(logs: Floats) -> tuple[Floats, Floats]:
    """Turn each row of log weights into chances, in place. With the logarithms of their totals."""
    peaks = logs.max(axis=1, keepdims=True)
    logs -= peaks
    chances = np.exp(np.maximum(logs, _NEGLIGIBLE, out=logs), out=logs)
    totals = chances.sum(axis=1, keepdims=True)
    chances /= totals
    return chances, (np.log(totals, dtype=float) + peaks)[:, 0]
