"""The likelihood of the answers once the rows' points are integrated out over a normal law.

The columns' log chances at the law's nodes are a small matrix, in any geometry. The distinct
patterns of answers times that matrix give every posterior at once.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices, pieces
from egm_core.kernels.chain import Chain
from egm_core.kernels.groups import groups_of
from egm_core.model.likelihoods import Groups
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.terms import LineOffsets
from egm_core.solver.reduced.base import Reduced, Rows, distinct
from egm_core.solver.reduced.quadrature import COARSEST, GRIDDED, Law

SMOOTHING = 0.1  # A sharper kink would catch on the nodes.
_PIECE_ENTRIES, _FEWEST_IN_A_PIECE = 250_000, 64  # Patterns times nodes. They stay in the cache.
# Near an optimum, so many close patterns share the nodes that have such a chance for any of them.
_NEIGHBOURS, _LEAST_CHANCE = 256, 1e-9
_COARSER = 3  # A grid that is this much coarser tells which patterns those are.
_NEGLIGIBLE = -30.0  # A log posterior this far below its peak adds nothing, and would be slow.
# Past so many patterns times nodes, single precision is used. It sees gains of this share.
_MOST_IN_DOUBLE, _FEWEST_IF_ROUGH, _SINGLE_TOLERANCE = 2_000_000, 30_000, 1e-9
# Costs in microseconds: of an evaluation's calls, and of a pattern at a node, with each column.
_CALLS, _ENTRY, _COLUMN = 250, 0.004, 1e-4
# The scores' cross product is near the Hessian where there are so many rows for each parameter.
_ROWS_TO_STEER, _ROWS_FOR_ERRORS, _AMPLE_ROWS = 3, 4, 20
_FILL = 0.1  # Fuller patterns take less room, and time, as flags than as a sparse matrix.
_ROWS_IN_A_SAMPLE, _ROUNDING = 100, 1e-4  # For each parameter; and the eigenvalues that are flat.
_MOST_STEERED = 2_000  # Parameters. The cross product of more costs more than it saves.
_MOST_WORK = 2e6  # Of a Hessian by differences, where the cross product would serve.
_FLAT = 0.01  # Of a parameter's rough information, added so that no direction has none.


def log_chances(logs: Floats, blocks: Groups) -> Floats:
    """Of each column within its block. `blocks` has a count of 1 in every cell."""
    return logs + blocks.spread(blocks.shifts(logs) - np.log(blocks.totals.clip(1)))


class Piece(NamedTuple):
    """Some patterns, and the nodes that can matter to them."""

    patterns: slice | Indices
    nodes: slice | Indices = slice(None)


def posteriors(
    patterns: Any, logs: Floats, weights: Floats, parts: Sequence[Piece] = ()
) -> Iterator[tuple[Piece, Any, Floats, Floats]]:
    """For a piece at a time: its patterns, dense; their nodes' chances; their log-likelihoods."""
    size = max(_PIECE_ENTRIES // len(logs), _FEWEST_IN_A_PIECE)
    for own in parts or map(Piece, pieces(0, patterns.shape[0], size)):
        dense = patterns[own.patterns]
        dense = dense if isinstance(dense, np.ndarray) else dense.toarray()
        chances = (dense := dense.astype(logs.dtype, copy=False)) @ logs[own.nodes].T
        chances += weights[own.nodes].astype(logs.dtype)
        chances -= (peaks := chances.max(axis=1, keepdims=True))
        np.exp(np.maximum(chances, _NEGLIGIBLE, out=chances), out=chances)
        chances /= (totals := chances.sum(axis=1, keepdims=True))
        yield own, dense, chances, (np.log(totals, dtype=float) + peaks)[:, 0]


class _Nodes(NamedTuple):
    chain: Chain
    logs: Floats  # (nodes, columns): each column's log chance within its block.


class Marginal(Reduced):
    """Its own parameters stretch and shift the law, where the map has no such freedom itself."""

    def __init__(self, problem: Problem, law: Law) -> None:
        own, effects, cells = problem.predictor.map, problem.predictor.effects, problem.cells
        p, pinned = own.dimensions, own.restrictions[COLUMNS].fixed is not None
        stretches = np.triu(np.ones((p, p))) if pinned else np.eye(p) * (not own.shifts_apart)
        shifts = pinned and not (own.shifts_apart and effects.margins[COLUMNS].free)
        self._own = np.vstack([stretches, np.full(p, shifts)]) > 0
        super().__init__(problem, int(self._own.sum()))
        answers = cells.sparse(cells.counted, cells.counts)
        first, self._kinds, self._weights = distinct(answers)
        self._patterns = answers[first]
        full = answers.nnz > _FILL * cells.shape[0] * cells.shape[1]
        if len(first) * cells.shape[1] <= _MOST_IN_DOUBLE:
            self._patterns = self._patterns.toarray()
        elif full and (cells.counts == 1).all():
            self._patterns = self._patterns.astype(bool).toarray()
        self._take(law)

    def _take(self, law: Law) -> None:
        self._law, (self._z, self._log_weights) = law, law.nodes
        cells, own, size = self.problem.cells, self.problem.predictor, len(self._z)
        offsets = LineOffsets(Points(np.zeros(size), own.offsets.known.columns))
        self._predictor = Predictor(own.effects, own.map, offsets)
        self._grid = Grid(slice(0, size), slice(0, cells.shape[1]))
        self._blocks = groups_of(
            np.ones(self._grid.shape), cells.columns.blocks, cells.totals.shape[1]
        )
        entries = size * len(self._weights)
        self._single, self._pieces = entries > _MOST_IN_DOUBLE, list[Piece]()
        self.tolerance = _SINGLE_TOLERANCE if self._single else Reduced.tolerance
        self.work = _CALLS + entries * (_ENTRY + _COLUMN * cells.shape[1])

    def with_spacing(self, spacing: float) -> Self:
        (other := copy.copy(self))._take(self._law._replace(spacing=spacing))
        return other

    def sample(self, size: int) -> Self:
        """Of about so many of its patterns, weighted to stand for them all."""
        other, step = copy.copy(self), max(len(self._weights) // size, 1)
        other._patterns, other._weights = self._patterns[::step], self._weights[::step] * step
        other._take(self._law)
        return other

    def rough(self, size: int) -> Self:
        """A sample in single precision, where that is quicker."""
        other = self.sample(size)
        if len(other._z) * len(other._weights) > _FEWEST_IF_ROUGH:
            other._single, other.tolerance = True, _SINGLE_TOLERANCE
        return other

    def near(self, phi: Floats) -> Self:
        """For use close to `phi` alone. It leaves out the nodes that are far from a pattern."""
        if not self._single or len(self._law.mean) > GRIDDED:
            return self
        coarse = self.with_spacing(min(_COARSER * self._law.spacing, COARSEST))
        order = scipy.spatial.KDTree(coarse.moments(phi)[0], _NEIGHBOURS).indices
        other = copy.copy(self)
        other._pieces = [Piece(order[own]) for own in pieces(0, len(order), _NEIGHBOURS)]
        other._pieces = [
            own._replace(nodes=np.flatnonzero(chances.max(axis=0) > _LEAST_CHANCE))
            for own, _, chances, _ in other._posteriors(self._nodes(phi).logs)
        ]
        return other

    @cached_property
    def _rows(self) -> float:
        return float(self.problem.cells.shape[0])

    def law(self, phi: Floats) -> Law:
        change = np.zeros(self._own.shape)
        change[self._own] = phi[self.shared :]
        root = self._law.root + change[:-1] @ self._law.root
        return self._law._replace(mean=self._law.mean + change[-1], root=root)

    def steepest(self, phi: Floats) -> float:
        """Between a block's neighbouring answers, were they evenly spaced as scores are."""
        law = self.law(phi)
        if self.problem.predictor.kinked:  # Each of two distances changes as fast as the row moves.
            return 2 * float(np.linalg.norm(law.root, axis=1).max()) * law.spacing
        blocks = self.problem.cells.columns.blocks
        half_widths = (np.bincount(blocks)[blocks] - 1).clip(1) / 2
        slopes = np.linalg.norm(self._from_centres(phi)[1:], axis=0) / half_widths
        return float(slopes.max()) * law.spacing

    def _nodes(self, phi: Floats) -> _Nodes:
        law = self.law(phi)
        rows = np.vstack([np.zeros(len(self._z)), (law.mean + self._z @ law.root).T])
        points = Points(rows[None], self.columns(phi))
        logs = self._predictor.log_rates(points, self._grid, SMOOTHING)[0]
        chain = Chain(self._predictor, points, self._grid, SMOOTHING)
        return _Nodes(chain, log_chances(logs, self._blocks))

    def _posteriors(self, logs: Floats, *, exact: bool = False) -> Any:
        own = logs.astype(np.float32) if self._single and not exact else logs
        return posteriors(self._patterns, own, self._log_weights, self._pieces)

    def loss(self, phi: Floats, *, exact: bool = False) -> tuple[float, Floats]:
        (chain, logs), loss = self._nodes(phi), 0.0
        expected = np.zeros(logs.shape)
        for own, patterns, chances, likelihoods in self._posteriors(logs, exact=exact):
            weights = self._weights[own.patterns]
            expected[own.nodes] += chances.T @ (patterns * weights[:, None].astype(patterns.dtype))
            loss -= weights @ likelihoods
        residuals = (np.exp(logs) * self._blocks.spread(self._blocks.add_up(expected)) - expected)[
            None
        ]
        gradient = self.pulled(chain.side_gradient(COLUMNS, residuals))
        if self._own.any():
            gradient[:, self.shared :] = self._in_the_law(
                chain.side_gradient(ROWS, residuals)[:, 1:]
            )
        return float(loss), gradient[0]

    def _in_the_law(self, nodes: Floats) -> Floats:
        """From derivatives in the nodes' points, (any, dimensions, nodes)."""
        stretches = (self._law.root @ nodes @ self._z).mT
        return np.concatenate([stretches, nodes.sum(axis=2)[:, None]], axis=1)[:, self._own]

    def penalty(self, phi: Floats) -> tuple[float, Floats]:
        """A ridge on the columns' points, and on the law's spread where that is estimated."""
        pull = np.append(
            self.layout.ridge[: self.shared] * phi[: self.shared], 0 * phi[self.shared :]
        )
        size = float(pull @ phi)
        if self._own.any():
            root = self.law(phi).root
            pull[self.shared :] = np.vstack([root @ self._law.root.T, 0 * root[0]])[self._own]
            size += float((root * root).sum())
        return size / 2, pull

    def moments(self, phi: Floats) -> tuple[Floats, Floats, Floats]:
        """Each pattern's posterior mean and covariance in z, and its log-likelihood."""
        z, p = self._z, self._z.shape[1]
        powers = np.hstack([z, (z[:, :, None] * z[:, None]).reshape(len(z), -1)])
        sums, logs = np.empty((len(self._weights), powers.shape[1])), np.empty(len(self._weights))
        for own, _, chances, likelihoods in self._posteriors(self._nodes(phi).logs, exact=True):
            sums[own.patterns], logs[own.patterns] = chances @ powers[own.nodes], likelihoods
        means = sums[:, :p]
        return means, sums[:, p:].reshape(-1, p, p) - means[:, :, None] * means[:, None], logs

    def rows(self, phi: Floats) -> Rows:
        means, covariances, logs = (own[self._kinds] for own in self.moments(phi))
        mean, root, _ = self.law(phi)
        return Rows((mean + means @ root).T, root.T @ covariances @ root, logs)

    def column_totals(self, phi: Floats) -> Floats:
        """Those that are expected of rows drawn from the law."""
        cells, chances = self.problem.cells, np.exp(self._nodes(phi).logs)
        asked = cells.totals.sum(axis=0)[cells.columns.blocks]
        return np.asarray(np.exp(self._log_weights) @ chances * asked)

    def cross_product(self, phi: Floats) -> Floats:
        """Of the rows' scores. Its expectation is the information."""
        (chain, logs), total = self._nodes(phi), np.zeros((len(phi), len(phi)))
        rows, columns = (
            np.broadcast_to(side[0], (side.shape[1], *logs.shape)) for side in chain.slopes
        )
        in_rows, in_columns = np.exp(logs) * rows[1:], np.exp(logs) * columns
        for own, patterns, posterior, _ in posteriors(self._patterns, logs, self._log_weights):
            asked = self._blocks.spread(self._blocks.add_up(patterns))
            slots = asked * (posterior @ in_columns) - patterns * (posterior @ columns)
            scores = self.pulled(slots.swapaxes(0, 1))
            if self._own.any():
                nodes = posterior * (asked @ in_rows.mT - patterns @ rows[1:].mT)
                scores[:, self.shared :] = self._in_the_law(nodes.swapaxes(0, 1))
            total += scores.T @ (scores * self._weights[own.patterns, None])
        return total

    def whitening(self, phi: Floats) -> Floats | None:
        if len(phi) > min(_MOST_STEERED, self._rows / _ROWS_TO_STEER):
            return None
        scales = self.scales * self.free
        matrix = self.sample(_AMPLE_ROWS * len(phi)).cross_product(phi) * scales * scales[:, None]
        values, vectors = np.linalg.eigh(np.nan_to_num(matrix))
        return np.asarray(vectors.T * scales / np.sqrt(np.abs(values) + _FLAT)[:, None])

    def information(self, phi: Floats, strength: float) -> Floats:
        penalty = strength * self.differences(lambda own: self.penalty(own)[1], phi)
        if len(phi) * self.work > _MOST_WORK:
            sample = self.sample(_ROWS_IN_A_SAMPLE * len(phi))
            matrix, scales = sample.cross_product(phi), self.scales * self.free
            rank = np.linalg.matrix_rank(matrix * scales * scales[:, None], _ROUNDING, True)
            rows = self._rows * len(sample._weights) / len(self._weights)
            if rows > _ROWS_FOR_ERRORS * rank:  # Its inverse is too large by n / (n - k).
                return np.asarray(matrix / (1 - rank / rows) + penalty)
        return self.differences(lambda own: self.loss(own, exact=True)[1], phi) + penalty
