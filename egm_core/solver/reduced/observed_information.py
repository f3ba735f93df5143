"""The Hessian of a marginal likelihood in the columns' slots, by Louis's identity.

It is the information that known points would give, less the posterior covariance of their scores.
Under an inner product, a score is a residual times slopes that all the columns share. So each node
needs one product of the residuals of the few patterns that may lie there.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, pieces
from egm_core.solver.reduced.patterns import Patterns
from egm_core.solver.reduced.posteriors import Posterior, dense_rows

_ENTRIES_AT_ONCE = 2_000_000  # Of the patterns' answers, and of the nodes' products.
_LEAST_CHANCE = 1e-10  # A pattern is taken not to lie at a node that has less.


class Nodes(NamedTuple):
    chances: Floats  # (nodes, columns): of each column within its block.
    slopes: Floats  # (nodes, slots): of any column's log rate in its own slots.
    blocks: Indices  # (columns,)


class _Answered(NamedTuple):
    """Some patterns."""

    counts: Floats  # (patterns, columns)
    totals: Floats  # (patterns, columns): of the counts in the column's block.
    weights: Floats  # (patterns,)
    posteriors: Any  # Sparse, (patterns, nodes).


def hessian_in_slots(
    nodes: Nodes, patterns: Patterns, posteriors: Iterable[Posterior], check_in: Callable[[], None]
) -> Floats:
    """It has a line for each slot of each column."""
    n_nodes, n_columns = nodes.chances.shape
    n_patterns = len(patterns.weights)
    chances = _likely_places(posteriors, n_patterns, n_nodes)
    booklets = patterns.booklets
    hessian = np.zeros((nodes.slopes.shape[1] * n_columns,) * 2)
    for some in pieces(0, n_patterns, _ENTRIES_AT_ONCE // n_columns + 1):
        totals = (booklets.of_patterns[some] @ booklets.totals)[:, nodes.blocks]
        counts = dense_rows(patterns.answers, some)
        answered = _Answered(counts, totals, patterns.weights[some], chances[some])
        hessian += _share(nodes, answered, check_in)
    return hessian


def _likely_places(posteriors: Iterable[Posterior], n_patterns: int, n_nodes: int) -> Any:
    """The posteriors as a sparse matrix, (patterns, nodes)."""
    every = np.arange(n_patterns, dtype=np.int32), np.arange(n_nodes, dtype=np.int32)
    parts = []
    for posterior in posteriors:
        chances = posterior.chances
        likely = np.nonzero(chances > _LEAST_CHANCE)
        places = (
            lines[own][k] for lines, own, k in zip(every, posterior.piece, likely, strict=True)
        )
        parts.append((chances[likely], *places))
    values, patterns, nodes = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (patterns, nodes)), (n_patterns, n_nodes))


def _share(nodes: Nodes, answered: _Answered, check_in: Callable[[], None]) -> Floats:
    n_columns = len(nodes.blocks)
    n_slots = nodes.slopes.shape[1]
    weighted = answered.posteriors.multiply(answered.weights[:, None]).tocsc()
    is_used = np.diff(weighted.indptr) > 0
    nodes = Nodes(nodes.chances[is_used], nodes.slopes[is_used], nodes.blocks)
    weighted = weighted[:, is_used]
    pairs = np.triu_indices(n_slots)
    factors = (nodes.slopes[:, pairs[0]] * nodes.slopes[:, pairs[1]]).T

    by_pair = _at_known_points(nodes, weighted.T @ answered.totals, factors)
    for some, products in _of_residuals(nodes, answered, weighted):
        check_in()
        by_pair -= np.tensordot(factors[:, some], products, 1)
    hessian = np.empty((n_slots, n_columns, n_slots, n_columns))
    hessian[pairs[0], :, pairs[1]] = hessian[pairs[1], :, pairs[0]] = by_pair

    scores = _mean_scores(nodes, answered._replace(posteriors=answered.posteriors[:, is_used]))
    return np.asarray(hessian.reshape(n_slots * n_columns, -1) + scores.T @ scores)


def _at_known_points(nodes: Nodes, totals: Floats, factors: Floats) -> Floats:
    """(factors, columns, columns): the multinomial covariance of the `totals` at each node."""
    expected = totals * nodes.chances
    same_block = nodes.blocks[:, None] == nodes.blocks
    return np.array(
        [
            np.diag(factor @ expected) - same_block * ((expected.T * factor) @ nodes.chances)
            for factor in factors
        ]
    )


def _of_residuals(
    nodes: Nodes, answered: _Answered, weighted: Any
) -> Iterator[tuple[slice, Floats]]:
    """Some nodes at a time, with the weighted cross product at each: (those, columns, columns)."""
    n_nodes, n_columns = nodes.chances.shape
    roots = np.sqrt(weighted.data)
    for some in pieces(0, n_nodes, max(_ENTRIES_AT_ONCE // n_columns**2, 1)):
        products = np.empty((some.stop - some.start, n_columns, n_columns))
        for node, product in enumerate(products, some.start):
            stored = slice(*weighted.indptr[node : node + 2])
            patterns = weighted.indices[stored]
            residuals = answered.counts[patterns] - answered.totals[patterns] * nodes.chances[node]
            residuals *= roots[stored, None]
            np.matmul(residuals.T, residuals, out=product)
        yield some, products


def _mean_scores(nodes: Nodes, answered: _Answered) -> Floats:
    """(patterns, each slot of each column), times the root of each pattern's weight."""
    counts, totals, weights, posteriors = answered
    by_slot = [
        counts * (posteriors @ slopes) - totals * (posteriors @ (slopes * nodes.chances))
        for slopes in nodes.slopes.T[..., None]
    ]
    return np.asarray(np.hstack(by_slot) * np.sqrt(weights[:, None]))
