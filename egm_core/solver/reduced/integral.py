"""The likelihood of the answers once the rows' points are integrated out over a normal law.

The columns' log chances at the law's nodes are a small matrix, in any geometry. The distinct
patterns of answers times that matrix give every posterior at once.
"""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from egm_core.arrays import Floats, pieces, sums
from egm_core.kernels.chain import Chain
from egm_core.kernels.groups import all_on_offer
from egm_core.model.law import COARSEST_SPACING, MOST_GRID_DIMENSIONS, Law, Populations
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.terms import LineOffsets
from egm_core.solver.reduced.base import Reduced, Rows
from egm_core.solver.reduced.evidence import ByColumn, ByScore, Evidence
from egm_core.solver.reduced.law_parameters import LawParameters
from egm_core.solver.reduced.patterns import Patterns, patterns_of
from egm_core.solver.reduced.posteriors import (
    NODE_SMOOTHING,
    Piece,
    Posterior,
    log_chances_in_blocks,
    posteriors,
)
from egm_core.solver.reduced.priors import PopulationParameters, Priors, log_weights_for, powers_of

# Leaving out far nodes, near an optimum.
_NEIGHBOURS = 256  # So many close patterns share their nodes, and so one matrix product.
_LEAST_ODDS = 1e-9  # A node with less for all of them is lost in single precision anyway.
_FEWEST_TO_THIN = 100  # Nodes. With fewer, choosing among them costs more than it saves.
_COARSER = 3  # A grid that is this much coarser tells which patterns are close.

_NEARLY_AS_FULL = 0.8  # With this share of the answers, a posterior is only a tenth wider.

# Precision and storage.
_MOST_IN_DOUBLE = 1_000_000  # Entries, such as patterns times nodes. With more, speed matters.
_MOST_IN_DOUBLE_IF_ROUGH = 30_000  # With fewer entries, single precision saves nothing.
_MOST_NODES_IN_DOUBLE = 2_000  # With more, their own rounding errors average out.
_MOST_SINGLE_LOG_RATE = 40  # Twice this is near the end of single precision's range.
_MOST_DOUBLE_LOG_RATE = 350  # And twice this, of double precision's.
_SINGLE_TOLERANCE = 1e-10  # As a share of the loss, the least gain that single precision sees.
# Quasi-random nodes are out by a thousand times more. Smaller gains only turn the map to suit them.
_QUASI_RANDOM_TOLERANCE = 1e-6

# On the populations' parameters. It moves no estimate, and keeps that of a group finite.
_POPULATIONS_RIDGE = 1e-5

# Costs, in microseconds.
_CALLS_COST = 250  # Of an evaluation's calls.
_ENTRY_COST = 0.004  # Of a pattern at a node.
_COLUMN_COST = 1e-4  # What each column adds to that.


class AtNodes(NamedTuple):
    """The model with a row at each node."""

    chain: Chain
    evidence: Evidence


class Integral(Reduced):
    """After the columns' parameters come the law's, and then those of its populations."""

    blur = 100.0  # Its nodes do not turn or move with the map.

    def __init__(self, problem: Problem, law: Law) -> None:
        self._of_law = LawParameters(problem.predictor, law)
        self._populations = None
        if background := problem.background:
            origin = law.populations or Populations.alike(background, len(law.mean))
            self._populations = PopulationParameters(background, origin)
        n_in_law = self._of_law.size
        super().__init__(problem, n_in_law + (self._populations.size if self._populations else 0))
        self._in_law = slice(self.shared, self.shared + n_in_law)
        self._in_populations = slice(self._in_law.stop, None)
        self._n_rows = problem.cells.shape[0]
        self._patterns = patterns_of(problem)
        self._blocks = all_on_offer(problem.cells.columns.blocks, problem.cells.totals.shape[1])
        self._use_law(law)

    def _use_law(self, law: Law) -> None:
        """Set all that depends on the nodes, or on the number of patterns."""
        cells = self.problem.cells
        predictor = self.problem.predictor
        self._law = law
        self._directions = {}
        self._z = law.nodes[0]
        n_nodes = len(self._z)
        offsets = LineOffsets(Points(np.zeros(n_nodes), predictor.offsets.known.columns))
        self._predictor = Predictor(predictor.effects, predictor.map, offsets)
        self._grid = Grid(slice(0, n_nodes), slice(0, cells.shape[1]))
        self._design = np.column_stack([np.ones(n_nodes), self._z])
        self._pieces: list[Piece] = []
        n_entries = n_nodes * len(self._patterns.weights)
        self._single_precision = n_entries > _MOST_IN_DOUBLE
        self.tolerance = _SINGLE_TOLERANCE if self._single_precision else Reduced.tolerance
        if len(law.mean) > MOST_GRID_DIMENSIONS:
            self.tolerance = _QUASI_RANDOM_TOLERANCE
        self.work = _CALLS_COST + n_entries * (_ENTRY_COST + _COLUMN_COST * cells.shape[1])

    def with_nodes(self, spacing: float, reach: float | None = None) -> Self:
        """The same likelihood on another grid."""
        respaced = copy.copy(self)
        respaced._use_law(self._law._replace(spacing=spacing, reach=reach or self._law.reach))
        return respaced

    def sample(self, size: int) -> Self:
        """Of about so many of its patterns, weighted to stand for them all."""
        return self._of_patterns(self._patterns.sample(size))

    def fullest(self) -> Self | None:
        """Of the patterns that have about the most answers, unless most patterns do."""
        of_patterns, totals = self._patterns.booklets
        lengths = of_patterns @ totals.sum(axis=1)
        chosen = np.flatnonzero(lengths >= _NEARLY_AS_FULL * lengths.max())
        if 2 * len(chosen) > len(lengths):
            return None
        return self._of_patterns(self._patterns.only(chosen))

    def _of_patterns(self, patterns: Patterns) -> Self:
        narrowed = copy.copy(self)
        narrowed._patterns = patterns
        narrowed._use_law(self._law)
        return narrowed

    def rough(self, size: int) -> Self:
        """A sample in single precision, where that is quicker."""
        sample = self.sample(size)
        if len(sample._z) * len(sample._patterns.weights) > _MOST_IN_DOUBLE_IF_ROUGH:
            sample._single_precision = True
            sample.tolerance = max(sample.tolerance, _SINGLE_TOLERANCE)
        return sample

    def near(self, phi: Floats) -> Self:
        """For use close to `phi` alone. It leaves out the nodes that are far from a pattern."""
        is_small = not self._single_precision or len(self._z) < _FEWEST_TO_THIN
        if is_small or len(self._law.mean) > MOST_GRID_DIMENSIONS:
            return self
        coarse = self.with_nodes(min(_COARSER * self._law.spacing, COARSEST_SPACING))
        means, _, _ = coarse.moments(phi, np.float32)
        order = scipy.spatial.KDTree(means, _NEIGHBOURS).indices
        local = copy.copy(self)
        local._pieces = [Piece(order[close]) for close in pieces(0, len(order), _NEIGHBOURS)]
        local._pieces = [
            found.piece._replace(nodes=np.flatnonzero(found.odds.max(axis=0) > _LEAST_ODDS))
            for found in local._posteriors(self._at_nodes(phi), self._priors(phi), np.float32)
        ]
        return local

    def law(self, phi: Floats) -> Law:
        mean, root = self._of_law.at(phi[self._in_law])
        parameters = self._populations
        return self._law._replace(
            mean=mean,
            root=root,
            populations=parameters.at(phi[self._in_populations]) if parameters else None,
        )

    def population_changes(self, moves: Floats) -> tuple[Floats, Floats]:
        """What each of some moves of phi does to the groups' means and to the slopes, in z."""
        assert self._populations
        means, _, slopes = self._populations.changes(moves[:, self._in_populations])
        return means, slopes

    @cached_property
    def scales(self) -> Floats:
        scales = super().scales
        if self._populations:
            scales[self._in_populations] = self._populations.scales
        return scales

    def steepest(self, phi: Floats) -> float:
        """Between a block's neighbouring answers, were they evenly spaced as scores are."""
        law = self.law(phi)
        if self.problem.predictor.kinked:  # Each of two distances changes as fast as the row moves.
            return 2 * float(np.linalg.norm(law.root, axis=1).max()) * law.spacing
        blocks = self.problem.cells.columns.blocks
        half_widths = (np.bincount(blocks)[blocks] - 1).clip(1) / 2
        slopes = np.linalg.norm(self._from_centres(phi)[1:], axis=0) / half_widths
        return float(slopes.max()) * law.spacing

    def _points(self, phi: Floats) -> Points:
        """With a row at each node."""
        law = self.law(phi)
        rows = np.vstack([np.zeros(len(self._z)), (law.mean + self._z @ law.root).T])
        return Points(rows[None], self.columns(phi))

    def _at_nodes(self, phi: Floats, precision: Any = float) -> AtNodes:
        points = self._points(phi)
        chain = Chain(self._predictor, points, self._grid, NODE_SMOOTHING)
        if not self._predictor.separable:
            return AtNodes(chain, self._by_column(points))
        slopes = self.law(phi).root @ chain.slopes.rows[0, 1:, 0]
        widest = np.abs(slopes).sum(axis=0).max() * self._z.max(initial=0)
        if widest > _MOST_DOUBLE_LOG_RATE:  # An overflow would stop an escape as a maximum does.
            return AtNodes(chain, self._by_column(points))
        first_node = Grid(slice(0, 1), slice(0, self._grid.shape[1]))
        intercepts = self._predictor.log_rates(points, first_node)[0] - self._z[0] @ slopes
        coefficients = np.vstack([intercepts, slopes])
        is_rough = widest < _MOST_SINGLE_LOG_RATE and len(self._z) > _MOST_NODES_IN_DOUBLE
        design = self._design.astype(precision if is_rough else float)
        return AtNodes(chain, ByScore(self._patterns, self._blocks, design, coefficients))

    def _by_column(self, points: Points) -> ByColumn:
        log_rates = self._predictor.log_rates(points, self._grid, NODE_SMOOTHING)[0]
        return ByColumn(self._patterns, self._blocks, log_rates)

    def log_chances(self, phi: Floats) -> Floats:
        """(nodes, columns): of each column within its block."""
        log_rates = self._predictor.log_rates(self._points(phi), self._grid, NODE_SMOOTHING)[0]
        return log_chances_in_blocks(log_rates, self._blocks)

    def _priors(self, phi: Floats, precision: Any = float) -> Priors | None:
        """The patterns', if those differ."""
        background = self._patterns.background
        return Priors(self.law(phi), background, precision) if background else None

    def _posteriors(
        self, at_nodes: AtNodes, priors: Priors | None, precision: Any = float, width: int = 0
    ) -> Iterator[Posterior]:
        """Their log-likelihoods lack the evidence's part `at_centre`. `width` is `posteriors`'."""
        evidence = at_nodes.evidence
        log_weights = priors.log_weights if priors else log_weights_for(self._law, None)
        of_nodes = evidence.of_nodes.astype(precision, copy=False)
        return posteriors(
            evidence.of_patterns, of_nodes, evidence.added_to(log_weights), self._pieces, width
        )

    def loss(self, phi: Floats, *, exact: bool = False) -> tuple[float, Floats]:
        """With its gradient. If `exact`, always in double precision."""
        precision = np.float32 if self._single_precision and not exact else float
        loss, gradient = self._summed(phi, precision)
        departures = phi[self._in_populations]
        gradient[self._in_populations] += _POPULATIONS_RIDGE * departures
        if self._populations:
            n_answers = len(self.problem.cells.counts)  # So that no gain in fit outweighs it.
            barrier, slopes = self._populations.barrier(departures)
            loss += n_answers * barrier
            gradient[self._in_populations] += n_answers * slopes
        return loss + _POPULATIONS_RIDGE * float(departures @ departures) / 2, gradient

    def _summed(
        self, phi: Floats, precision: Any, factors: Callable[[Posterior], Floats] | None = None
    ) -> tuple[float, Floats]:
        """The patterns' losses, and by Fisher's identity their gradient.

        That is the posterior mean of the gradient at a known point, here times any `factors`,
        (patterns, nodes).
        """
        chain, evidence = at_nodes = self._at_nodes(phi, precision)
        weights = self._patterns.weights
        priors = self._priors(phi, precision)
        powers = np.column_stack([self._design[:, 0], priors.powers if priors else self._z])
        powers = powers.astype(precision)
        loss = -float(self._patterns.column_counts @ evidence.at_centre)
        shares = np.zeros(evidence.of_nodes.shape)
        moments = np.empty((len(weights), powers.shape[1]))
        for posterior in self._posteriors(at_nodes, priors, precision):
            patterns, nodes = posterior.piece
            if factors:
                posterior.odds[...] *= factors(posterior)
            own_weights = weights[patterns, None]
            shares[nodes] += posterior.shared_out(own_weights * posterior.counts)
            moments[patterns] = own_weights * posterior.means(powers)
            loss -= float(posterior.log_likelihoods @ own_weights[:, 0])
        # All the patterns meet the same rounding of the nodes' factor, so it would add up.
        loss -= float(np.vdot(shares, evidence.of_nodes - evidence.of_nodes.astype(precision)))
        residuals = evidence.residuals(shares, moments[:, : self._design.shape[1]])[None]
        gradient = self.pulled(chain.side_gradient(COLUMNS, residuals).astype(float))[0]
        if self._of_law.size:
            in_nodes = chain.side_gradient(ROWS, residuals)[:, 1:]
            gradient[self._in_law] = self._of_law.pulled(in_nodes, self._z)[0]
        if priors:
            gradient[self._in_populations] = self._in_priors(phi, priors, moments)
        return loss, gradient

    def _in_priors(self, phi: Floats, priors: Priors, moments: Floats) -> Floats:
        """The gradient in the populations' parameters. `moments` are of 1 and of the powers."""
        assert self._populations
        gaps = priors.moments[priors.kinds] * moments[:, :1] - moments[:, 1:]
        by_kind = np.column_stack([sums(priors.kinds, gap, len(priors.moments)) for gap in gaps.T])
        slopes = priors.slopes(slice(None), by_kind)
        return self._populations.gradient(phi[self._in_populations], priors.distinct, slopes)

    def penalty(self, phi: Floats) -> tuple[float, Floats]:
        """A ridge on the columns' points, and on the law's spread where that is estimated."""
        gradient = np.zeros(len(phi))
        gradient[: self.shared] = self.layout.ridge[: self.shared] * phi[: self.shared]
        penalty = float(gradient @ phi) / 2
        if self._of_law.size:
            of_law, gradient[self._in_law] = self._of_law.penalty(phi[self._in_law])
            penalty += of_law
        return penalty, gradient

    def stretch(self, phi: Floats, strength: float) -> float:
        """The share by which the rows' variance exceeds their law's, at a ridge's optimum."""
        n_coordinates = self._n_rows * len(self._law.mean)
        return 2 * strength * self.penalty(phi)[0] / n_coordinates

    def moments(self, phi: Floats, precision: Any = float) -> tuple[Floats, Floats, Floats]:
        """Each pattern's posterior mean and covariance in z, and its log-likelihood.

        They are (patterns, dimensions), (patterns, dimensions, dimensions) and (patterns,).
        """
        n_dimensions = self._z.shape[1]
        powers = powers_of(self._z)
        raw_moments = np.empty((len(self._patterns.weights), powers.shape[1]))
        at_nodes = self._at_nodes(phi)
        log_likelihoods = self._patterns.answers @ at_nodes.evidence.at_centre
        for posterior in self._posteriors(at_nodes, self._priors(phi, precision), precision):
            raw_moments[posterior.piece.patterns] = posterior.means(powers)
            log_likelihoods[posterior.piece.patterns] += posterior.log_likelihoods
        means = raw_moments[:, :n_dimensions]
        squares = raw_moments[:, n_dimensions:].reshape(-1, n_dimensions, n_dimensions)
        return means, squares - means[:, :, None] * means[:, None], log_likelihoods

    def rows(self, phi: Floats) -> Rows:
        """At their posterior means."""
        means, covariances, log_likelihoods = self.moments(phi)
        law = self.law(phi)
        return Rows(
            points=(law.mean + means[self._patterns.of_rows] @ law.root).T,
            covariances=law.root.T @ covariances[self._patterns.of_rows] @ law.root,
            log_likelihoods=log_likelihoods[self._patterns.of_rows],
        )
