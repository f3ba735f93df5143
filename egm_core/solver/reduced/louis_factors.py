"""The two parts of Louis's identity, for a marginal likelihood that has very many columns.

The information that known points would give has a small matrix for each block of columns. What
the posteriors take from that is the cross product of a few vectors for each pattern. Both are in
the columns' slots, as in `observed_information.py`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, dense_rows, pieces
from egm_core.solver.reduced.observed_information import Louis

_ENTRIES_AT_ONCE = 200_000  # Nodes times pairs of columns. They stay in the cache.
_LEAST_CHANCE = 1e-10  # A pattern is taken not to lie at a node that has less.
_LEAST_VARIANCE = 1e-7  # Of the largest of a pattern's scores. A vector with less is left out.


def at_known_points(louis: Louis) -> Any:
    """Sparse, with a line for each slot of each column."""
    nodes, patterns, posteriors, check_in = louis
    n_nodes, n_slots = nodes.slopes.shape
    n_columns = len(nodes.blocks)
    of_patterns, in_blocks = patterns.booklets
    by_booklet = np.zeros((n_nodes, len(in_blocks)))
    for posterior in posteriors():
        check_in()
        chosen, near = posterior.piece
        weighted = dense_rows(of_patterns, chosen) * patterns.weights[chosen, None]
        by_booklet[near] += posterior.shared_out(weighted)
    expected = (by_booklet @ in_blocks)[:, nodes.blocks] * nodes.chances

    members = sparse.csr_array((np.ones(n_columns), (np.arange(n_columns), nodes.blocks)))
    ones, others = (members @ members.T).nonzero()
    factors = (nodes.slopes[:, :, None] * nodes.slopes[:, None]).reshape(n_nodes, -1).T
    values = np.empty((len(factors), len(ones)))
    for some in pieces(0, len(ones), max(_ENTRIES_AT_ONCE // n_nodes, 1)):
        covariances = (ones[some] == others[some]) - nodes.chances[:, others[some]]
        values[:, some] = factors @ (covariances * expected[:, ones[some]])
    one_slot, other_slot = np.divmod(np.arange(n_slots**2)[:, None], n_slots)
    places = (one_slot * n_columns + ones).ravel(), (other_slot * n_columns + others).ravel()
    return sparse.csr_array((values.ravel(), places), (n_slots * n_columns,) * 2)


def score_deviations(louis: Louis) -> Iterator[Floats]:
    """For each pattern, (any, slots, columns): a root of its scores' weighted covariance."""
    nodes, patterns, posteriors, check_in = louis
    of_patterns, in_blocks = patterns.booklets
    for posterior in posteriors():
        check_in()
        chosen, near = posterior.piece
        numbers = np.arange(len(nodes.chances))[near]
        given = dense_rows(patterns.answers, chosen), of_patterns[chosen] @ in_blocks
        by_pattern = zip(*given, posterior.chances, patterns.weights[chosen], strict=True)
        for counts, totals, chances, weight in by_pattern:
            is_likely = chances > _LEAST_CHANCE
            likely = numbers[is_likely]
            residuals = counts - totals[nodes.blocks] * nodes.chances[likely]
            root = _root_of_covariance(residuals, nodes.slopes[likely], chances[is_likely])
            yield weight**0.5 * root


def _root_of_covariance(residuals: Floats, slopes: Floats, chances: Floats) -> Floats:
    """A node's score is the outer product of its slopes and its residuals. Those are by node."""
    shares = chances / chances.sum()
    centring = np.sqrt(shares)[:, None] * (np.eye(len(shares)) - shares)
    products = (residuals @ residuals.T) * (slopes @ slopes.T)
    variances, mixes = np.linalg.eigh(centring @ products @ centring.T)
    of_nodes = mixes[:, variances > _LEAST_VARIANCE * variances[-1]].T @ centring
    return np.asarray((of_nodes[:, None] * slopes.T) @ residuals)
