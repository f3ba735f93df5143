"""The exact variation of a long table, with the rows' parameters eliminated a band at a time.

In the units of its own information, a row moves by z - W c. Here z is its score, c is the columns'
move and W is the information between the two. Only the columns' matrix is ever formed. What the
normalisation sees gets whole directions, and of the rest only each line's own covariance is kept.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import strmm

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.inference.variation.base import Filling, JointVariation
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain, Hessian
from egm_core.kernels.dense.linear import add_own, whitened_cross
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band
from egm_core.model.pairs import Grid

_FEWEST_PRIVATE = 150  # Of the rows' parameters. With fewer, the whole matrix is as quick.
_MOST_SHARED = 3_000  # A few matrices of this order take 400 MB.
_MOST_WORK = 3e11  # Multiplications in a pass: about ten seconds. Past that, probes are quicker.
_KEPT_ENTRIES = 12_000_000  # Of W. Up to so many are kept for the second pass, and not made again.
_SINGULAR = 1e-10  # An eigenvalue of a line's own block, at a diagonal of ones.


class _Rows(NamedTuple):
    """A band. Its arrays are (rows, parameters of a row, ...)."""

    parameters: Indices
    roots: Floats  # R, with R' R the inverse of a row's own information. It moves by R' (z - W c).
    flat: Floats  # A random move that its own cells cannot see.
    cross: Floats  # W
    variance: Floats  # Of z.
    # The covariance of z with the columns' score less W' z. It is None if M is H.
    surplus: Floats | None


class _Columns(NamedTuple):
    """What the first pass gives."""

    directions: Directions  # Of the Schur complement.
    inverse: Floats
    covariance: Floats  # Of c.


class EliminatedVariation(JointVariation):
    @property
    def is_suited(self) -> bool:
        """Clusters, constrained maps and fixed totals need directions that span every line."""
        layout = self.fit.kernel.layout
        options = self.fit.design.options
        if options.clusters or options.sampling != "poisson" or not self.has_plain_lines:
            return False
        if layout.predictor.effects.profiled:
            return False
        if any(side.basis is not None for side in layout.predictor.map.restrictions):
            return False
        private = layout.size - layout.shared
        is_small = layout.shared <= _MOST_SHARED and private * layout.shared**2 <= _MOST_WORK
        return layout.rows_are_private and private >= _FEWEST_PRIVATE and is_small

    def directions(self, filling: Filling | None = None) -> Directions:
        seen = np.array(list(self.shared_gradients())) if self.is_partial else self.seen_gradients
        columns, bands = self._first_pass(filling)
        moves = self._covariances_with(seen, columns, bands)
        unit = Directions.of(seen @ moves.T, np.ones(len(seen), dtype=bool)).sampled
        exact = unit @ moves

        flat = self._flat(columns, bands)
        own = exact[:0] if self.is_partial else self._by_line(exact, columns, bands)
        return Directions(np.vstack([exact, own]), flat, len(exact), is_by_line=True)

    def unshrinking(self) -> Floats:
        pull = (self.ridge * self.origin)[None]
        return self._covariances_with(pull, *self._first_pass(None))[0, :]

    def _first_pass(self, filling: Filling | None) -> tuple[_Columns, Iterable[_Rows]]:
        """The bands can be gone through again and again."""
        layout = self.fit.kernel.layout
        shared = slice(layout.shared)
        complement = np.diag(self.ridge[shared])
        variance = np.diag(filling.ridge_factor * self.ridge[shared]) if filling else None
        are_kept = (layout.size - layout.shared) * layout.shared <= _KEPT_ENTRIES
        kept = []
        for rows, information, scores in self._bands(filling):
            cross = rows.cross.reshape(-1, layout.shared)
            add_own(layout.columns, information.columns, None, complement[None])
            complement -= cross.T @ cross
            if scores and variance is not None and rows.surplus is not None:
                add_own(layout.columns, scores.columns, None, variance[None])
                halved = rows.surplus + rows.variance @ rows.cross / 2
                taken = cross.T @ halved.reshape(cross.shape)
                variance -= taken + taken.T
            kept += [rows] * are_kept
        found = Directions.of(complement, self.jacobian.free[shared])
        inverse = found.sampled.T @ found.sampled
        covariance = inverse if variance is None else inverse @ variance @ inverse
        remade = _Remade(lambda: (rows for rows, *_ in self._bands(filling)))
        return _Columns(found, inverse, covariance), kept or remade

    def _covariances_with(self, seen: Floats, columns: _Columns, bands: Iterable[_Rows]) -> Floats:
        """Of the parameters with the sums that have these gradients: (sums, parameters)."""
        shared = len(columns.inverse)
        through_columns = seen[:, :shared].T.copy()
        through_surplus = np.zeros(through_columns.shape)
        for rows in bands:
            pulls = _in_own_units(rows, seen).reshape(-1, len(seen))
            through_columns -= rows.cross.reshape(-1, shared).T @ pulls
            if rows.surplus is not None:
                through_surplus += rows.surplus.reshape(-1, shared).T @ pulls
        of_columns = columns.covariance @ through_columns + columns.inverse @ through_surplus
        solved = columns.inverse @ through_columns
        moves = np.zeros(seen.shape)
        moves[:, :shared] = of_columns.T
        for rows in bands:
            moved = rows.variance @ _in_own_units(rows, seen) - _times(rows.cross, of_columns)
            if rows.surplus is not None:
                moved += _times(rows.surplus, solved)
            moves[:, rows.parameters] = (rows.roots.mT @ moved).transpose(2, 0, 1)
        return moves

    def _flat(self, columns: _Columns, bands: Iterable[_Rows]) -> Floats:
        """Two random moves that change no cell: of the columns with the rows, and of rows alone."""
        mix = np.random.default_rng(0).normal(size=len(columns.directions.flat))
        of_columns = mix @ columns.directions.flat
        flat = np.zeros((2, len(self.origin)))
        flat[0, : len(of_columns)] = of_columns
        for rows in bands:
            flat[0, rows.parameters] = -np.einsum("ik,ikh->ih", rows.cross @ of_columns, rows.roots)
            flat[1, rows.parameters] = rows.flat
        return ratio(flat, np.abs(flat).max(axis=1, keepdims=True))

    def _by_line(self, exact: Floats, columns: _Columns, bands: Iterable[_Rows]) -> Floats:
        """Moves that give each line what the `exact` ones leave of its own covariance."""
        layout = self.fit.kernel.layout
        of_columns = exact[:, : layout.shared].T
        # What is left is small and nearly diagonal, so single precision keeps its digits.
        left = columns.covariance - of_columns @ of_columns.T
        lower_half = np.tril(left, -1) + np.diag(left.diagonal() / 2)
        rough = lower_half.astype(np.float32)
        moves = np.zeros((max(layout.predictor.widths), layout.size))
        for rows in bands:
            cross = rows.cross.astype(np.float32)
            passed_on = _times(rows.cross, of_columns)
            halves = _times_lower(cross, rough) @ cross.mT
            blocks = rows.variance + halves + halves.mT + passed_on @ passed_on.mT
            if rows.surplus is not None:
                taken = _times(rows.surplus, columns.inverse) @ rows.cross.mT
                blocks -= taken + taken.mT
            along = exact[:, rows.parameters].transpose(1, 2, 0)
            _fill(moves, rows.parameters, rows.roots.mT @ blocks @ rows.roots - along @ along.mT)
        own = layout.columns.own_parameters.T
        _fill(moves, own, left[own[:, :, None], own[:, None]])
        return moves

    def _bands(self, filling: Filling | None) -> Iterator[tuple[_Rows, Hessian, Hessian | None]]:
        """With the information in their cells, and the variance of those cells' scores."""
        kernel = self.fit.kernel
        layout = kernel.layout
        n_rows, n_columns = kernel.cells.shape
        points = layout.view(self.origin[None])
        per_cell = n_rows * n_columns / kernel.cells.n_observed * np.prod(kernel.predictor.widths)
        for band in self.jacobian.bands(int(per_cell)):
            self.fit.monitor.check_in()
            if not len(band.weights):
                continue
            grid = Grid(slice(band.cells.i.min(), band.cells.i.max() + 1), slice(0, n_columns))
            chain = Chain(kernel.predictor, points, grid, FINAL_SMOOTHING)
            information = chain.hessian(_on_grid(band, band.weights, grid), None)
            parameters = self._own[grid.rows]
            own = self._own_blocks(information, parameters, 1.0)
            roots, flat = _inverse_roots(own, self.jacobian.free[parameters])
            cross = whitened_cross(layout, information, roots[None])[0]
            rows = _Rows(parameters, roots, flat, cross, roots @ own @ roots.mT, None)
            if not filling:
                yield rows, information, None
                continue
            scores = chain.hessian(_on_grid(band, filling.weights(band), grid), None)
            variance = roots @ self._own_blocks(scores, parameters, filling.ridge_factor) @ roots.mT
            surplus = whitened_cross(layout, scores, roots[None])[0] - variance @ cross
            yield rows._replace(variance=variance, surplus=surplus), information, scores

    @cached_property
    def _own(self) -> Indices:
        return self.fit.kernel.layout.rows.own_parameters.T

    def _own_blocks(self, hessian: Hessian, parameters: Indices, ridge_factor: float) -> Floats:
        width = parameters.shape[1]
        blocks = hessian.rows[0, -width:, -width:].transpose(2, 0, 1)
        return blocks + ridge_factor * self.ridge[parameters, None] * np.eye(width)


@dataclass(frozen=True)
class _Remade:
    """Bands that are too large to keep."""

    make: Callable[[], Iterator[_Rows]]

    def __iter__(self) -> Iterator[_Rows]:
        return self.make()


def _on_grid(band: Band, values: Floats, grid: Grid) -> Floats:
    """(1, rows, columns), with 0 where a cell is not observed."""
    filled = np.zeros((1, *grid.shape))
    filled[0, band.cells.i - grid.rows.start, band.cells.j] = values
    return filled


def _in_own_units(rows: _Rows, gradients: Floats) -> Floats:
    return rows.roots @ gradients[:, rows.parameters].transpose(1, 2, 0)


def _times(by_row: Floats, matrix: Floats) -> Floats:
    """As one product, which is far quicker than one for each row."""
    product: Floats = by_row.reshape(-1, len(matrix)) @ matrix
    return product.reshape(*by_row.shape[:2], -1)


def _times_lower(by_row: Floats, triangle: Floats) -> Floats:
    """The same with a lower triangle in single precision, at half the cost."""
    flat = by_row.reshape(-1, len(triangle))
    product: Floats = strmm(1.0, triangle.T, flat.T).T  # In the order that BLAS wants.
    return product.reshape(by_row.shape)


def _inverse_roots(blocks: Floats, free: Mask) -> tuple[Floats, Floats]:
    """Of each line's block in its `free` parameters, and a random move along which it is flat."""
    scales = ratio(free * 1.0, np.sqrt(np.einsum("ikk->ik", blocks)))
    values, vectors = np.linalg.eigh(blocks * scales[:, None] * scales[..., None])
    is_flat = values < _SINGULAR
    roots = vectors.mT * scales[:, None] / np.sqrt(np.where(is_flat, np.inf, values))[..., None]
    mix = is_flat * np.random.default_rng(0).normal(size=values.shape)
    return roots, np.vecdot(vectors, mix[:, None]) * np.where(scales > 0, scales, free)


def _fill(moves: Floats, parameters: Indices, blocks: Floats) -> None:
    """Put in the root of each line's block."""
    scales = np.sqrt(np.einsum("ikk->ik", blocks).clip(0))
    values, vectors = np.linalg.eigh(ratio(blocks, scales[:, None] * scales[..., None]))
    roots = scales[..., None] * vectors * np.sqrt(values.clip(0))[:, None]
    moves[: parameters.shape[1], parameters] = roots.transpose(2, 0, 1)
