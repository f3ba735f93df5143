"""Each pattern of answers' posterior over the nodes of a law."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, dense_rows, pieces
from egm_core.model.likelihoods import Groups

NODE_SMOOTHING = 0.1  # Of a distance's kink. A sharper one would catch on the nodes.
_PIECE_ENTRIES = 130_000  # Patterns times nodes. They stay in the cache.
_FEWEST_IN_A_PIECE = 64  # Patterns. With fewer, the calls would cost more than the arithmetic.
_COPIES = 2  # A caller's numbers are in double precision.
_NEGLIGIBLE = -30.0  # A log posterior this far below its peak adds nothing, and would be slow.


class Piece(NamedTuple):
    """Some patterns, and the nodes that can matter to them."""

    patterns: slice | Indices
    nodes: slice | Indices = slice(None)


class LogWeights(NamedTuple):
    """Each pattern's, of each node: shared + tilts @ powers.T + constants."""

    shared: Floats  # (nodes,)
    powers: Floats  # (nodes, any): z, and then any other functions of it.
    tilts: Floats | None = None  # (patterns, any). It is None if the patterns are all alike.
    constants: Floats | float = 0.0  # (patterns,)

    def tilted(self, slopes: Floats) -> "LogWeights":
        """With slopes @ z added, for slopes of shape (patterns, dimensions)."""
        if self.tilts is None:
            return self._replace(tilts=slopes)
        tilts = self.tilts.copy()
        tilts[:, : slopes.shape[1]] += slopes
        return self._replace(tilts=tilts)


class Posterior(NamedTuple):
    """Of the patterns in one piece, over its nodes."""

    piece: Piece
    counts: Floats  # (patterns, columns): the patterns themselves, dense.
    odds: Floats  # (patterns, nodes): the chances, each pattern's over its highest.
    totals: Floats  # (patterns, 1): of the odds.
    log_likelihoods: Floats  # (patterns,)

    @property
    def chances(self) -> Floats:
        """(patterns, nodes)"""
        return self.odds / self.totals

    def means(self, values: Floats) -> Floats:
        """(patterns, any), of values at all the law's nodes, (nodes, any)."""
        return (
            self.odds @ values[self.piece.nodes].astype(self.odds.dtype, copy=False) / self.totals
        )

    def shared_out(self, values: Floats) -> Floats:
        """(its nodes, any): the sum of the patterns' values, (patterns, any), by their chances."""
        return self.odds.T @ (values / self.totals).astype(self.odds.dtype, copy=False)


def log_chances_in_blocks(log_rates: Floats, blocks: Groups) -> Floats:
    """(nodes, columns): of each column within its block. `blocks` are `all_on_offer`."""
    return log_rates + blocks.spread(blocks.shifts(log_rates) - np.log(blocks.totals.clip(1)))


def posteriors(
    patterns: Any,
    log_chances: Floats,
    log_weights: LogWeights,
    chosen: Sequence[Piece] = (),
    width: int = 0,
) -> Iterator[Posterior]:
    """A piece at a time, in the precision of `log_chances`, (nodes, columns).

    `patterns` is (patterns, columns), dense or sparse. Unless pieces are `chosen`, each has every
    node, and leaves room in the cache for the caller's `width` of numbers for each pattern.
    """
    precision = log_chances.dtype
    n_patterns, n_columns = patterns.shape
    shared, powers, tilts, constants = log_weights
    if tilts is None:
        powers = powers[:, :0]
        tilts = np.empty((n_patterns, 0))
    # One product of these with the patterns' own numbers gives all of the log posterior.
    of_nodes = np.hstack([log_chances, powers, shared[:, None]], dtype=precision)
    size = max(_PIECE_ENTRIES // max(*of_nodes.shape, _COPIES * width), _FEWEST_IN_A_PIECE)
    for piece in chosen or map(Piece, pieces(0, n_patterns, size)):
        counts = dense_rows(patterns, piece.patterns)
        own = np.ones((of_nodes.shape[1], len(counts)), precision)
        own[:n_columns] = counts.T
        own[n_columns:-1] = tilts[piece.patterns].T
        nodes = of_nodes[piece.nodes]
        # The longer side runs along the memory, since passes along short rows are slow.
        logs = (nodes @ own).T if len(counts) > len(nodes) else own.T @ nodes.T
        peaks = logs.max(axis=1, keepdims=True)
        logs -= peaks
        odds = np.exp(logs.clip(_NEGLIGIBLE, 0, out=logs), out=logs)
        totals = odds.sum(axis=1, keepdims=True)
        log_likelihoods = (np.log(totals, dtype=float) + peaks)[:, 0]
        if isinstance(constants, np.ndarray):
            log_likelihoods += constants[piece.patterns]
        yield Posterior(piece, own[:n_columns].T, odds, totals, log_likelihoods)
