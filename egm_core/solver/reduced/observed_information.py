"""The Hessian of a marginal likelihood in the columns' slots, by Louis's identity.

It is the information that known points would give, less the posterior covariance of their scores.
Under an inner product, a score is a residual c - t p times slopes that all the columns share: c is
a pattern's counts, t its totals, and p a node's chances. Of the square of that residual, the parts
with c need only posterior means. The part without is the same for all who have the same totals.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, dense_rows, pieces
from egm_core.solver.reduced.base import distinct_rows
from egm_core.solver.reduced.patterns import Patterns
from egm_core.solver.reduced.posteriors import Posterior

_ANSWERS_AT_ONCE = 250_000  # Patterns times columns. Each has several numbers for each factor.
_ENTRIES_AT_ONCE = 4_000_000  # Of the nodes' products.
_NODES_AT_ONCE = 16, 256  # A product of fewer is slow, and more would leave the cache.
_LEAST_CHANCE = 1e-13  # A pattern is taken not to lie at a node that has less.


class Nodes(NamedTuple):
    chances: Floats  # (nodes, columns): of each column within its block.
    slopes: Floats  # (nodes, slots): of any column's log rate in its own slots. The first is 1.
    blocks: Indices  # (columns,)

    @property
    def factors(self) -> Floats:
        """(pairs of slots, nodes): the products of their slopes. The first slot's pairs lead."""
        ones, others = np.triu_indices(self.slopes.shape[1])
        return np.asarray((self.slopes[:, ones] * self.slopes[:, others]).T)


class Louis(NamedTuple):
    """All that the identity needs."""

    nodes: Nodes
    patterns: Patterns
    posteriors: Callable[[], Iterable[Posterior]]
    check_in: Callable[[], None]


class _Means(NamedTuple):
    """Of some patterns under their posteriors. Each is times the root of the pattern's weight."""

    counts: Floats  # (patterns, columns)
    scores: Floats  # (patterns, each slot of each column)
    partners: Floats  # (patterns, each factor by each column): of the factor times t p - c / 2.


def hessian_in_slots(louis: Louis) -> Floats:
    """It has a line for each slot of each column."""
    nodes, patterns, posteriors, check_in = louis
    n_columns = len(nodes.blocks)
    n_slots = nodes.slopes.shape[1]
    by_pair = np.zeros((len(nodes.factors), n_columns, n_columns))
    hessian = np.zeros((n_slots * n_columns,) * 2)
    of_patterns, in_blocks = patterns.booklets
    firsts, booklets = distinct_rows(of_patterns)
    likely = []  # Each piece's weight in each booklet at each node.

    def by_piece() -> Iterator[_Means]:
        for posterior in posteriors():
            check_in()
            likely.append(_by_booklet(posterior, patterns.weights, booklets, nodes))
            yield _means(nodes, patterns, posterior)

    for counts, scores, partners in _joined(by_piece()):
        hessian += scores.T @ scores
        by_pair += (partners.T @ counts).reshape(by_pair.shape)
    by_pair += by_pair.mT.copy()

    totals = dense_rows(of_patterns, firsts) @ in_blocks
    values, i, k = map(np.concatenate, zip(*likely, strict=True))
    weights = sparse.csc_array((values, (i, k)), (len(firsts), len(nodes.chances)))
    by_pair += _at_known_points(nodes, (weights.T @ totals)[:, nodes.blocks])
    by_pair -= _of_expected(nodes, totals, weights, check_in)

    by_slots = hessian.reshape(n_slots, n_columns, n_slots, n_columns)
    for one, other, part in zip(*np.triu_indices(n_slots), by_pair, strict=True):
        by_slots[one, :, other] += part
        if one != other:
            by_slots[other, :, one] += part
    return hessian


def _joined(by_piece: Iterable[_Means]) -> Iterator[_Means]:
    """Several pieces at a time. Adding to a large Hessian for each one would be slow."""
    batch = []
    for means in by_piece:
        batch.append(means)
        if sum(part.counts.size for part in batch) >= _ANSWERS_AT_ONCE:
            yield _Means(*map(np.concatenate, zip(*batch, strict=True)))
            batch = []
    if batch:
        yield _Means(*map(np.concatenate, zip(*batch, strict=True)))


def _means(nodes: Nodes, patterns: Patterns, posterior: Posterior) -> _Means:
    chosen, near = posterior.piece
    roots = np.sqrt(patterns.weights[chosen, None])
    booklets = patterns.booklets
    counts = dense_rows(patterns.answers, chosen) * roots
    totals = (booklets.of_patterns[chosen] @ booklets.totals)[:, nodes.blocks] * roots
    weighted = posterior.chances[:, None] * nodes.factors[:, near]  # (patterns, factors, nodes)
    chances = weighted.reshape(-1, weighted.shape[2]) @ nodes.chances[near]
    observed = weighted.sum(axis=2, keepdims=True) * counts[:, None]
    expected = chances.reshape(observed.shape) * totals[:, None]
    slots = slice(nodes.slopes.shape[1])
    scores = observed[:, slots] - expected[:, slots]
    partners = expected - observed / 2
    return _Means(counts, scores.reshape(len(counts), -1), partners.reshape(len(counts), -1))


def _by_booklet(
    posterior: Posterior, weights: Floats, booklets: Indices, nodes: Nodes
) -> tuple[Floats, Indices, Indices]:
    """The entries of a sparse (booklets, nodes): its patterns' weights, by their chances."""
    chosen, near = posterior.piece
    present, numbers = np.unique(booklets[chosen], return_inverse=True)
    members = sparse.csr_array((weights[chosen], (numbers, np.arange(len(numbers)))))
    shares = members @ posterior.chances
    i, k = np.nonzero(shares > _LEAST_CHANCE * shares.sum(axis=1, keepdims=True))
    return shares[i, k], present[i], np.arange(len(nodes.chances))[near][k]


def _at_known_points(nodes: Nodes, totals: Floats) -> Floats:
    """(factors, columns, columns): the multinomial covariance of the `totals` at each node."""
    expected = totals * nodes.chances
    same_block = nodes.blocks[:, None] == nodes.blocks
    return np.array(
        [
            np.diag(factor @ expected) - same_block * ((expected.T * factor) @ nodes.chances)
            for factor in nodes.factors
        ]
    )


def _of_expected(
    nodes: Nodes, totals: Floats, weights: Any, check_in: Callable[[], None]
) -> Floats:
    """(factors, columns, columns): the weighted cross product of t p.

    `totals` is (booklets, blocks), and `weights` is sparse, (booklets, nodes).
    """
    blocks = nodes.blocks
    factors = nodes.factors
    members = [np.flatnonzero(blocks == block) for block in range(totals.shape[1])]
    found = np.zeros((len(factors), len(blocks), len(blocks)))
    for some, of_totals in _products_of_totals(totals, weights):
        check_in()
        chances = nodes.chances[some].T.copy()
        weighted = factors[:, None, some] * chances
        for columns, with_others in zip(members, of_totals, strict=True):
            partners = with_others[blocks]
            partners *= chances
            products = weighted[:, columns].reshape(-1, len(some)) @ partners.T
            found[:, columns] += products.reshape(len(factors), len(columns), len(blocks))
    return found


def _products_of_totals(totals: Floats, weights: Any) -> Iterator[tuple[Indices, Floats]]:
    """Some nodes at a time, with the totals' cross product at each: (blocks, blocks, those)."""
    n_blocks = totals.shape[1]
    used = np.flatnonzero(np.diff(weights.indptr))
    roots = np.sqrt(weights.data)
    size = np.clip(_ENTRIES_AT_ONCE // n_blocks**2, *_NODES_AT_ONCE)
    for part in pieces(0, len(used), size):
        some = used[part]
        products = np.empty((len(some), n_blocks, n_blocks))
        for node, product in zip(some, products, strict=True):
            stored = slice(*weights.indptr[node : node + 2])
            weighted = totals[weights.indices[stored]] * roots[stored, None]
            np.matmul(weighted.T, weighted, out=product)
        yield some, products.transpose(1, 2, 0)
