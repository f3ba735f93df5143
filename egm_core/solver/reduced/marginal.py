"""How a marginal likelihood curves, and what else its errors need of it.

`integral.py` has the likelihood itself.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from egm_core.arrays import Floats, dense_rows
from egm_core.kernels.directions import root_of
from egm_core.model.law import COARSEST_SPACING, Law
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.solver.reduced.block_inverse import BlockInverse, inverse_by_block, whitening_by_block
from egm_core.solver.reduced.integral import AtNodes, Integral
from egm_core.solver.reduced.observed_information import Louis, Nodes, hessian_in_slots
from egm_core.solver.reduced.posteriors import Posterior
from egm_core.solver.reduced.score_products import ROWS_FOR_ERRORS, as_information, as_whitening

# The scores' cross product nears the Hessian as the rows for each parameter grow.
_ROWS_TO_WHITEN = 3  # With fewer for each, it is no guide to a step.
_SAMPLE_TO_WHITEN = 12  # Patterns for each. More would hardly improve a step.
_SAMPLE_FOR_ERRORS = 100  # Patterns for each. More would hardly change an error.
_NODES_TO_WHITEN = 200  # With more, a coarser grid guides a step as well for less.
_STILL_WHITE = 0.12  # A whitening serves while the parameters have typically moved by less.
_MOST_WHITENED = 2_000  # Parameters. The cross product of more costs more than it saves.
_MOST_WORK = 2e6  # Of an evaluation for each parameter, where the cross product would serve.
_MOST_SLOTS = 5_000  # Of all the columns. A Hessian in more takes too much memory.
_AMPLE_ROWS = 40  # For each parameter. Errors then differ by about 2% from the Hessian's.
_LITTLE_WORK = 3e4  # With so many rows, only a Hessian that costs less is worth having.
_FEWEST_IF_LONG = 600  # Parameters. With fewer, the whole matrix is as quick.
_OWN_FOR_A_COMMON = 3  # With fewer parameters for each that blocks share, little is saved.


class Marginal(Integral):
    """The whole likelihood. It works on the integral's own nodes and posteriors."""

    def __init__(self, problem: Problem, law: Law) -> None:
        super().__init__(problem, law)
        # The latest whitening, after the point at which it was found. Copies share the list.
        self._whitened: list[tuple[Floats, Floats]] = []

    def uncertainty(self, phi: Floats) -> tuple[Floats, Floats]:
        """The posterior covariance of z that is expected of a row, and its slopes in phi.

        They are (dimensions, dimensions) and (dimensions, dimensions, phi). The slopes allow for
        the change in which patterns are given.
        """
        precision = np.float32 if self._single_precision else float
        means, covariances, _ = self.moments(phi, precision)
        weights = self._patterns.weights
        expected = np.average(covariances, axis=0, weights=weights)

        def products(one: int, other: int, posterior: Posterior) -> Floats:
            patterns, nodes = posterior.piece
            first, second = (self._z[nodes, k] - means[patterns, k, None] for k in (one, other))
            return np.asarray(first * second - expected[one, other])

        slopes = np.empty((*expected.shape, len(phi)))
        for one, other in combinations_with_replacement(range(len(expected)), 2):
            self._check_in()
            gradient = self._summed(phi, precision, partial(products, one, other))[1]
            slopes[one, other] = slopes[other, one] = -gradient / weights.sum()
        return expected, slopes

    def column_totals(self, phi: Floats) -> Floats:
        """Those that are expected of rows drawn from the law."""
        return np.asarray(self._expected_counts(phi, self._at_nodes(phi)).sum(axis=0))

    def total_slopes(self, phi: Floats, factors: Floats) -> Floats:
        """(any, phi): of `factors` @ `column_totals`, in the columns' parameters alone."""
        chain, evidence = at_nodes = self._at_nodes(phi)
        counts = self._expected_counts(phi, at_nodes)
        means = self._blocks.add_up(evidence.chances * factors[:, None])
        residuals = counts * (factors[:, None] - self._blocks.spread(means))
        return self.pulled(chain.side_gradient(COLUMNS, residuals))

    def _expected_counts(self, phi: Floats, at_nodes: AtNodes) -> Floats:
        """(nodes, columns)"""
        blocks = self.problem.cells.columns.blocks
        totals = self.problem.cells.transposed.totals[:, 0]
        block_totals = np.bincount(blocks, totals)[blocks]
        priors = self._priors(phi)
        weights = priors.pooled(self._patterns.weights) if priors else np.exp(self._law.nodes[1])
        return np.asarray(weights[:, None] * at_nodes.evidence.chances * block_totals)

    def score_variance(self, phi: Floats) -> Floats:
        return self._cross_product(phi, self._patterns.squared_weights)

    def cross_product(self, phi: Floats) -> Floats:
        """(phi, phi): of the rows' score vectors. Its expectation is the information."""
        return self._cross_product(phi, self._patterns.weights)

    def score_root(self, phi: Floats) -> Floats:
        """(any, phi): vectors whose cross product is the `score_variance`."""
        if len(self._patterns.weights) > len(phi):
            return root_of(self.score_variance(phi))
        return np.vstack(list(self._scores(phi, self._patterns.squared_weights)), dtype=float)

    def _cross_product(self, phi: Floats, weights: Floats) -> Floats:
        product = np.zeros((len(phi), len(phi)))
        for scores in self._scores(phi, weights):
            product += scores.T @ scores
        return product

    def _scores(self, phi: Floats, weights: Floats) -> Iterator[Floats]:
        """(some patterns, phi): each one's times the root of its weight."""
        chain, evidence = at_nodes = self._at_nodes(phi)
        precision = np.float32 if self._single_precision else float
        priors = self._priors(phi, precision)
        # The log rates' slopes in each side's slots, (slots, nodes, columns), or 1 for either.
        row_slopes, column_slopes = (side[0].astype(precision) for side in chain.slopes)
        column_chances = evidence.chances.astype(precision)
        expected_column_slopes = column_chances * column_slopes
        # A row's own effect is no parameter.
        node_slopes = np.broadcast_to(row_slopes[1:], (len(row_slopes) - 1, *column_chances.shape))
        booklets = self._patterns.booklets
        asked = self._blocks.spread(booklets.totals).astype(precision)
        for posterior in self._posteriors(at_nodes, priors, precision, len(phi)):
            self._check_in()
            piece = posterior.piece
            chances = posterior.chances
            counts = dense_rows(self._patterns.answers, piece.patterns).astype(precision)
            totals = dense_rows(booklets.of_patterns, piece.patterns).astype(precision).dot(asked)
            in_slots = chances @ expected_column_slopes[:, piece.nodes]
            in_slots *= totals
            in_slots -= counts * (chances @ column_slopes[:, piece.nodes])
            scores = self.pulled(in_slots.swapaxes(0, 1))
            if self._of_law.size:
                slopes = node_slopes[:, piece.nodes]
                in_nodes = totals @ (column_chances[piece.nodes] * slopes).mT - counts @ slopes.mT
                weighted = (chances * in_nodes).swapaxes(0, 1)
                scores[:, self._in_law] = self._of_law.pulled(weighted, self._z[piece.nodes])
            if priors and self._populations:
                kinds = priors.kinds[piece.patterns]
                gaps = priors.moments[kinds] - posterior.means(priors.powers)
                scores[:, self._in_populations] = self._populations.scores(
                    phi[self._in_populations],
                    priors.distinct.of_rows(kinds),
                    priors.slopes(kinds, gaps),
                )
            scores *= np.sqrt(weights[piece.patterns, None]).astype(precision)
            yield scores

    def whitening(self, phi: Floats, strength: float) -> Any:
        """An inverse square root of a sample's cross product, if there are rows enough."""
        if len(phi) > min(_MOST_WHITENED, self._n_rows / _ROWS_TO_WHITEN):
            return whitening_by_block(self, self._louis(phi), strength) if self.is_long else None
        for centre, whitening in self._whitened:
            if np.mean((phi - centre) ** 2) < _STILL_WHITE**2:
                return whitening
        coarse = self
        if len(self._z) > _NODES_TO_WHITEN:
            coarse = self.with_nodes(min(2 * self._law.spacing, COARSEST_SPACING))
        sample = coarse.rough(_SAMPLE_TO_WHITEN * len(phi))
        whitening = as_whitening(sample.cross_product(phi), self.scales * self.free)
        self._whitened[:] = [(phi, whitening)]
        return whitening

    def information(self, phi: Floats, strength: float, *, robust: bool) -> Floats:
        """The Hessian, or the cross product where that is far quicker and rows are many."""
        penalty: Floats | float = 0.0
        if strength:
            penalty = strength * self.differences(lambda point: self.penalty(point)[1], phi)
        is_ample = self._n_rows > _AMPLE_ROWS * len(phi) and not robust
        is_costly = len(phi) * self.work > (_LITTLE_WORK if is_ample else _MOST_WORK)
        if is_costly and self._n_rows > len(phi):
            # A sample would leave a small group, or the few heavy rows, to chance.
            is_uneven = self.problem.background or self.problem.cells.rows.weights is not None
            sample = self.rough(self._n_rows if is_uneven else _SAMPLE_FOR_ERRORS * len(phi))
            product = sample.cross_product(phi)
            n_sampled = self._n_rows * len(sample._patterns.weights) / len(self._patterns.weights)
            if (found := as_information(product, self.scales * self.free, n_sampled)) is not None:
                return found + penalty
        return self.near(phi).hessian(phi) + penalty

    def hessian(self, phi: Floats) -> Floats:
        """Of the loss. Under an inner product, only the law's part needs differences."""
        is_small = self.columns(phi).size <= _MOST_SLOTS
        first = self.shared if self._predictor.separable and is_small else 0
        hessian = self.differences(lambda point: self.loss(point, exact=True)[1], phi, first)
        if first:
            in_slots = hessian_in_slots(self._louis(phi))
            hessian += self.pulled(self.pulled(in_slots).T)
        return hessian

    def _louis(self, phi: Floats) -> Louis:
        chain, evidence = at_nodes = self._at_nodes(phi)
        slopes = chain.slopes.columns[0, :, :, 0].T
        nodes = Nodes(evidence.chances, slopes, self.problem.cells.columns.blocks)
        found = partial(self._posteriors, at_nodes, self._priors(phi), width=len(nodes.blocks))
        return Louis(nodes, self._patterns, found, self._check_in)

    @property
    def is_long(self) -> bool:
        """Whether it is a test of so many items that its information is best taken by block."""
        n_parameters = len(self.free)
        is_on_a_line = self._predictor.separable and len(self._law.mean) == 1
        if not is_on_a_line or n_parameters < _FEWEST_IF_LONG:
            return False
        has_few_rows = self._n_rows < ROWS_FOR_ERRORS * n_parameters
        return has_few_rows and _OWN_FOR_A_COMMON * len(self.common) < n_parameters

    def block_inverse(self, phi: Floats, strength: float) -> BlockInverse:
        """Of the Hessian, with the penalty's, if it `is_long`."""
        return inverse_by_block(self, self._louis(phi), phi, strength)
