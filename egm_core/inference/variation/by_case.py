"""The variation of a joint fit to weighted cases: a sandwich whose unit is the whole case.

Another sample is like this one with other weights. So each direction is a relative change of the
cases' weights, and the move of the parameters that it leads to. A row's own point follows the
columns. What its answers leave unknown is apart from that, in `own_deviations`.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.inference.variation.base import Filling, JointVariation
from egm_core.inference.variation.iterative import IterativeVariation
from egm_core.inference.variation.whole import WholeVariation
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band
from egm_core.model.likelihoods import Counts
from egm_core.model.points import Points

# Each direction takes a pass over the cells. Where exact ones would be more than this, and take
# more than `_MOST_WORK`, the cases are dealt into so many groups. An error is then good to 5%.
_GROUPS = 200
_MOST_WORK = 2e8  # Cells times directions: several seconds.
_MOST_SHARED = 3_000  # Parameters in one dense matrix. It takes a few seconds to factor.
_ROOM = 64  # Numbers for each cell of a band, whose slopes are multiplied in pairs.
_FLAT = 1e-6  # Of unit curvature. Convergence leaves the Hessian less along a flat direction.
_SINGULAR = 1e-10  # Of the largest curvature in a row's own block.
_DEPENDENT = 1e-8  # Of unit vectors, a singular value that is rounding error.


class _Share(NamedTuple):
    """Some rows' share of the loss. The shared parameters are all but the rows' own."""

    rows: Indices
    own: Indices  # (rows, slots): where in theta each row's own parameters are.
    among_shared: Any  # Sparse, (shared, shared): the Hessian.
    roots: Floats  # (rows, slots, slots): R R' is the inverse of a row's own block.
    coupling: Any  # Sparse, (rows * slots, shared): R' times the Hessian between the two.


class ByCase(JointVariation):
    """A direction has a move of theta, and then one of the rows' and of the columns' totals."""

    def directions(self, filling: Filling | None = None) -> Directions:
        """Every filling is that of the cases."""
        changes = self._changes()
        pulls = np.zeros((changes.shape[1], self._n_shared))
        for rows, scores in self._scores():
            pulls -= changes[rows].T @ scores
        # A penalty counts as data too, so a point that only it holds does not seem well known.
        prior = self._prior_pulls()
        moves, flat = self._solved(np.vstack([pulls, prior]))
        cells = self.fit.design.cells
        by_row = changes.T * cells.totals.sum(axis=1)
        by_column = (cells.sparse(cells.counted, cells.counts).T @ changes).T
        totals = np.pad(np.hstack([by_row, by_column]), ((0, len(prior)), (0, 0)))
        return Directions(np.hstack([moves, totals]), flat)

    def at_each(self, moves: Floats, column_totals: Floats | None = None) -> Iterator[Fit]:
        if moves.shape[1] <= len(self.origin):
            yield from super().at_each(moves, column_totals)
            return
        ends = np.cumsum([len(self.origin), self.fit.design.cells.shape[0]])
        for step, *totals in zip(*np.hsplit(moves, ends), strict=True):
            towards = Towards(self.fit.estimates, False, Points(*totals))
            yield self.fit.at(self.origin + step, towards)

    def own_deviations(self) -> Floats:
        moves = self._own_moves()
        if not (len(moves) and self.fit.dimensions):
            return super().own_deviations()
        kernel = self.fit.kernel
        solved = kernel.predictor.coordinates(kernel.layout.view(self.origin[None])).rows[0]
        factors = np.vstack([solved, self._in_each_block()]).T
        reported = self.fit.parameters.coordinates.rows.T
        to_reported = np.linalg.lstsq(factors, reported)[0][: self.fit.dimensions]
        slots = kernel.layout.view(moves)
        return np.asarray(kernel.predictor.coordinates(slots).rows.mT @ to_reported)

    def _in_each_block(self) -> Mask:
        """(blocks of rows, rows). Normalising may shift each on its own."""
        blocks = self.fit.design.cells.rows.blocks
        return np.asarray(np.unique(blocks)[:, None] == blocks)

    def _own_moves(self) -> Floats:
        """Of all the rows at once. Their signs are random, since their answers are independent."""
        random = np.random.default_rng(0)
        weights = self.fit.design.cells.case_weights
        width = (len(self.origin) - self._n_shared) // len(weights)
        moves = np.zeros((width, len(self.origin)))
        for share in self._shares() if width else ():
            # A weight multiplies a row's curvature, but its answers say no more for that.
            scales = np.sqrt(weights[share.rows]) * random.choice([-1, 1], len(share.rows))
            moves[:, share.own] = share.roots.transpose(2, 0, 1) * scales[:, None]
        return moves

    @cached_property
    def _n_shared(self) -> int:
        layout = self.fit.kernel.layout
        return layout.shared if layout.rows_are_private else layout.size

    def _bands(self) -> Iterator[tuple[Band, Floats]]:
        """Each with the loss's slopes in its cells' log rates."""
        likelihood = self.fit.kernel.problem.likelihood
        for band in self.jacobian.bands(_ROOM):
            self.fit.monitor.check_in()
            if len(band.weights):
                yield band, likelihood.at(band.cells.logs.copy(), Counts(band.cells.counts)).slopes

    def _scores(self) -> Iterator[tuple[Indices, Any]]:
        """Some rows, and the gradient of each one's loss: sparse, (rows, shared)."""
        to_slots = self.jacobian.to_slots.tocsr()[:, : self._n_shared]
        for band, slopes in self._bands():
            rows, owners = np.unique(band.cells.i, return_inverse=True)
            by_row = sparse.csr_array((slopes, (owners, np.arange(len(owners)))))
            yield rows, by_row @ band.slopes @ to_slots

    def _shares(self) -> Iterable[_Share]:
        """Those of a very large table are made again for each use."""
        if self.jacobian.fits_in_memory:
            return self._kept_shares
        return starmap(self._share, self._bands())

    @cached_property
    def _kept_shares(self) -> list[_Share]:
        return list(starmap(self._share, self._bands()))

    def _share(self, band: Band, slopes: Floats) -> _Share:
        shared = slice(self._n_shared)
        rows = np.unique(band.cells.i)
        hessian = self.jacobian.hessian(band, slopes).tocsr()
        n_rows = self.fit.design.cells.shape[0]
        own = rows[:, None] + np.arange(self._n_shared, len(self.origin), n_rows)
        roots = self._own_roots(hessian, own)
        coupling = sparse.csr_array((0, self._n_shared))
        if own.size:
            coupling = _block_diagonal(roots.mT) @ hessian[own.ravel()][:, shared]
        return _Share(rows, own, hessian[shared, shared], roots, coupling)

    def _own_roots(self, hessian: Any, own: Indices) -> Floats:
        n_rows, width = own.shape
        if not width:
            return np.zeros((n_rows, 0, 0))
        ones, others = np.broadcast_arrays(own[:, :, None], own[:, None])
        blocks = hessian[ones.ravel(), others.ravel()].reshape(ones.shape)
        blocks += self.ridge[own][:, None] * np.eye(width)
        blocks *= self.jacobian.free[ones] & self.jacobian.free[others]
        values, vectors = np.linalg.eigh(blocks)
        values[values < _SINGULAR * values[:, -1:]] = 0
        return np.asarray(vectors * np.sqrt(ratio(np.ones(1), values.clip(0)))[:, None])

    def _changes(self) -> Floats:
        """(cases, directions). Their outer products act on every estimate as the identity would."""
        cells = self.fit.design.cells
        n_cases, n_columns = cells.shape
        moments = self._moments()
        count = min(n_cases, self._n_shared + n_columns + moments.shape[1])
        if count <= _GROUPS or count * cells.n_observed <= _MOST_WORK:
            scores = np.zeros((n_cases, self._n_shared))
            for rows, of_rows in self._scores():
                scores[rows] = of_rows.toarray()
            answers = cells.sparse(cells.counted, cells.counts).toarray()
            bearing = np.hstack([scores, answers, moments])
            changes: Floats = orth(ratio(bearing, np.linalg.norm(bearing, axis=0)), _DEPENDENT)
        else:
            changes = _dealt(np.ones(n_cases))
        # The weights keep their sum.
        weights = cells.case_weights
        return np.asarray(changes - weights @ changes / weights.sum())

    def _moments(self) -> Floats:
        """(cases, any): each one's share in the sums from which the map is normalised."""
        fit = self.fit
        points = fit.parameters.coordinates.rows
        factors = np.vstack([np.ones(points.shape[1]), points])
        products = (factors[:, None] * factors)[np.triu_indices(len(factors))]
        effects = np.nansum(fit.parameters.effects.rows - fit.design.cells.log_weights, axis=1)
        shares = np.vstack([products, effects]) * fit.weights.rows
        return np.column_stack([shares.T, fit.design.cells.case_weights])

    def _prior_pulls(self) -> Floats:
        roots = np.sqrt(self.ridge[: self._n_shared])
        return np.diag(roots)[roots > 0] if np.count_nonzero(roots) <= _GROUPS else _dealt(roots).T

    def _solved(self, pulls: Floats) -> tuple[Floats, Floats]:
        """The moves of theta that some pulls on the shared parameters give, and the flat ones."""
        if self._n_shared > _MOST_SHARED and isinstance(self, IterativeVariation):
            padded = np.pad(pulls, ((0, 0), (0, len(self.origin) - self._n_shared)))
            return np.array([self.solved(pull) for pull in padded]), padded[:0]
        complement = np.diag(self.ridge[: self._n_shared])
        for share in self._shares():
            complement += share.among_shared
            for coupling in _dense_pieces(share.coupling):
                self.fit.monitor.check_in()
                complement -= coupling.T @ coupling
        root, flat, *_ = Directions.of(complement, self.jacobian.free[: self._n_shared], _FLAT)
        moves = self._with_rows(np.vstack([pulls @ root.T @ root, flat]))
        return moves[: len(pulls)], moves[len(pulls) :]

    def _with_rows(self, shared: Floats) -> Floats:
        """Each row's own parameters make up for a move of the shared ones."""
        moves = np.zeros((len(shared), len(self.origin)))
        moves[:, : self._n_shared] = shared
        for share in self._shares() if self._n_shared < len(self.origin) else ():
            pulls = (share.coupling @ shared.T).reshape(*share.own.shape, len(shared))
            moves[:, share.own] = -(share.roots @ pulls).transpose(2, 0, 1)
        return moves


class WholeByCase(ByCase, WholeVariation):
    """What is not by case, such as undoing a penalty, is from the whole information matrix."""

    def exact_directions(self) -> Floats:
        return WholeVariation.directions(self).sampled


class IterativeByCase(ByCase, IterativeVariation):
    """The same where that matrix is too large to form."""


def _block_diagonal(blocks: Floats) -> Any:
    positions = np.arange(len(blocks) + 1)
    return sparse.bsr_array((np.ascontiguousarray(blocks), positions[:-1], positions)).tocsr()


def _dense_pieces(matrix: Any) -> Iterator[Floats]:
    """A few of its rows at a time."""
    for first in range(0, matrix.shape[0], _MOST_SHARED):
        yield matrix[first : first + _MOST_SHARED].toarray()


def _dealt(values: Floats) -> Floats:
    """(values, groups): each in one group, with a random sign."""
    random = np.random.default_rng(0)
    dealt = np.zeros((len(values), _GROUPS))
    groups = random.permutation(len(values)) % _GROUPS
    dealt[np.arange(len(values)), groups] = values * random.choice([-1, 1], len(values))
    return dealt
