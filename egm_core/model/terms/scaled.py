"""One map whose axes each layer weights in its own way: RC(M)-L, and INDSCAL for distances.

Layer k has a stretch s_ka for each axis a. With g for the geometry's own formula, a cell gets

    sum_a s_ka g(x_a, y_a)    if g is a sum over the axes
    g(0, s_k * (y - x))       for the distance, whose square thus has the weights s_ka^2

A row carries its layer's s - 1 after its point, so that a penalty draws towards the shared map.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.model.cells import Cells
from egm_core.model.pairs import Pairs, sum_of_products
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.terms.base import Bend, Bends, Block
from egm_core.model.terms.inner_product import InnerProduct
from egm_core.model.terms.layered import Layered, Shared
from egm_core.model.terms.stretches import least_penalty_scale, stretch_block
from egm_core.schema.base import Report


class _InStretches(NamedTuple):
    """Derivatives in the stretches, each (..., axes, a, b). The second are as in a `Bend`."""

    slopes: Floats
    with_points: Points  # The second derivative in s and x, and that in s and y.
    twice: Floats | None = None  # None if the term is linear in s.


@dataclass(frozen=True, eq=False, kw_only=True)
class Scaled(Shared):
    """The chain rule through the stretches. The formulas are those of `plain`."""

    traits = tuple(name for name in Layered.traits if name not in ("separable", "curved_moves"))
    curved_moves = True
    rotates = False

    @property
    def widths(self) -> tuple[int, int]:
        return 2 * self.dimensions, self.dimensions

    @cached_property
    def blocks(self) -> list[Block]:
        stretches = stretch_block("stretches", self.strata, self.dimensions, self.dimensions)
        return [stretches, *self.plain.blocks]

    @property
    def _is_inner_product(self) -> bool:
        return self.kind is InnerProduct

    @cached_property
    def _plain_product(self) -> InnerProduct:
        return self.as_geometry(InnerProduct)

    @property
    def _power(self) -> int:
        """An axis's weight is its stretch to this power. A square keeps a distance real."""
        return 1 if self.kind.sums_over_axes else 2

    @property
    def _sides_scale_apart(self) -> bool:
        """Whether each side has a scale of its own."""
        return self._is_inner_product and not self.tied

    # The formula.

    def _split(self, x: Floats) -> tuple[Floats, Floats]:
        """The rows' spread slots as their points and their stretches, each (..., axes, a, b)."""
        return x[..., : self.dimensions, :, :], 1 + x[..., self.dimensions :, :, :]

    def _by_axis(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        """The geometry's values with each axis as a map of its own, (..., axes, a, b)."""
        return self.plain.values(x[..., None, :, :], y[..., None, :, :], pairs, smoothing)

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        x, stretches = self._split(x)
        if self._is_inner_product:  # It is linear in x, so one matrix product serves all the axes.
            return self.plain.values(stretches * x, y, pairs, smoothing)
        if self.kind.sums_over_axes:
            return sum_of_products(stretches, self._by_axis(x, y, pairs, smoothing))
        return self.plain.values(np.zeros((), x.dtype), stretches * (y - x), pairs, smoothing)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        x, stretches = self._split(x)
        plain_slopes = Points(np.empty_like(out.columns), np.empty_like(out.columns))
        if self.kind.sums_over_axes:
            plain_bends = self.plain.slopes(x, y, pairs, smoothing, plain_slopes)
            in_stretches = _InStretches(self._by_axis(x, y, pairs, smoothing), plain_slopes)
        else:
            gaps = y - x
            origin = np.zeros((), x.dtype)
            plain_bends = self.plain.slopes(
                origin, stretches * gaps, pairs, smoothing, plain_slopes
            )
            in_stretches = _through_gaps(gaps, stretches, plain_slopes.columns, plain_bends)
        np.multiply(stretches, plain_slopes.rows, out=out.rows[..., : self.dimensions, :, :])
        np.multiply(stretches, plain_slopes.columns, out=out.columns)
        out.rows[..., self.dimensions :, :, :] = in_stretches.slopes
        bends = self._bends(plain_bends, stretches**self._power, in_stretches)
        return Bends(list(bends), plain_bends.along)

    def _bends(self, plain: Bends, weights: Floats, in_stretches: _InStretches) -> Iterator[Bend]:
        """Axis by axis, since each has its own weight. `weights` is (..., axes, a, b)."""
        for axis in range(self.dimensions):
            point = slice(axis, axis + 1)
            stretch = slice(self.dimensions + axis, self.dimensions + axis + 1)
            for bend in plain.diagonal:
                yield Bend(bend.sides, (point, point), weights[..., axis, :, :] * bend.values)
            with_x, with_y = (side[..., axis, :, :] for side in in_stretches.with_points)
            yield Bend((ROWS, ROWS), (stretch, point), with_x)
            yield Bend((ROWS, ROWS), (point, stretch), with_x)
            yield Bend(SIDES, (stretch, point), with_y)
            if in_stretches.twice is not None:
                yield Bend((ROWS, ROWS), (stretch, stretch), in_stretches.twice[..., axis, :, :])

    # Its parameters.

    def _unpack(self, slots: Points) -> tuple[Points, Floats]:
        """A view of the points, and a copy of the stretches as (..., axes, layers)."""
        points = Points(slots.rows[..., : self.dimensions, :], slots.columns)
        return points, 1 + slots.rows[..., self.dimensions :, self.strata.first_rows]

    def _write_stretches(self, slots: Points, stretches: Floats) -> None:
        slots.rows[..., self.dimensions :, :] = stretches[..., self.strata.layers[ROWS]] - 1

    def surplus(self, slots: Points) -> Points | None:
        points, stretches = self._unpack(slots)
        by_axis = self.plain.surplus(Points(points.rows[:, None], points.columns[:, None]))
        if by_axis is None:
            return None
        sides = zip(by_axis, self.strata.layers, strict=True)
        return Points(*((stretches[:, layers] * side).sum(axis=0) for side, layers in sides))

    def count(self, cells: Cells) -> int:
        """It has no rotations. An axis's scale passes between the points and the layers."""
        p = self.dimensions
        n_layers = self.strata.count
        turns = p * p - p if self._sides_scale_apart else p * (p - 1) // 2
        return self.plain.count(cells) + (turns + p * (n_layers - 1)) * (n_layers > 1)

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:
        """Centre it, and share each axis's scale as a penalty prefers. The weakest comes last."""
        points, stretches = self._unpack(slots)
        x, y = points
        if self._is_inner_product:
            self._centre_products(points, stretches, effects, weights)
        else:
            self.plain._centre(points, effects, weights)
        if self._power == 2:
            stretches = np.abs(stretches)
        row_squares = x**2 @ weights.rows
        column_squares = y**2 @ weights.columns
        squares = row_squares + column_squares
        if self._sides_scale_apart:
            signs = np.where(stretches.sum(axis=-1, keepdims=True) < 0, -1, 1)
            balance = (ratio(column_squares, row_squares) ** 0.25)[..., None]
            x *= balance
            y[...] = ratio(y, balance) * signs
            stretches = stretches * signs
            squares = 2 * np.sqrt(row_squares * column_squares)
        scale = least_penalty_scale(squares, stretches, self._power)[..., None]
        x /= scale ** (self._power / 2)
        y /= scale ** (self._power / 2)
        strengths = squares * np.sqrt((stretches ** (2 * self._power)).mean(axis=-1))
        self._write_stretches(slots, _sort_axes(points, stretches * scale, strengths))

    def _centre_products(
        self, points: Points, stretches: Floats, effects: Points, weights: Points
    ) -> None:
        """Centre each side in place. The other side's effects make up for it, layer by layer."""
        if not self.absorbs_squares:
            return
        for side in SIDES:
            other = 1 - side
            centres = self._plain_product.centred(side, points[side], weights[side])
            layers = np.resize(self.strata.layers[other], points[other].shape[-1])
            stretched = stretches[..., layers] * points[other]
            if side == ROWS:  # The columns are held once for each block of rows.
                by_copy = stretched.reshape(*stretched.shape[:2], self.effects.copies, -1)
                removed = (centres[..., None] * by_copy).reshape(stretched.shape)
            else:  # Rows' effects that differ by block are minimised out, so one block will do.
                removed = centres[..., :1] * stretched
            effects[other][...] += removed.sum(axis=-2)
        if self.effects.tied:
            self.effects.equalise(effects)

    def standardise(
        self, slots: Points, effects: Points, weights: Points, towards: Mapping[str, Any] | None
    ) -> None:
        """Scores of variance 1. Where the sides share a scale, that is their mean variance."""
        points, stretches = self._unpack(slots)
        x, y = points
        variances = np.abs(
            [x**2 @ weights.rows, y[:, : len(weights.columns)] ** 2 @ weights.columns]
        )
        if not self._sides_scale_apart:
            variances[:] = variances.mean(axis=0)
        spreads = np.sqrt(variances)[..., None]
        x[...] = ratio(x, spreads[ROWS])
        y[...] = ratio(y, spreads[COLUMNS])
        stretches *= (spreads[ROWS] * spreads[COLUMNS]) ** (1 / self._power)
        mean_weights = stretches**self._power @ self.strata.shares
        if self._sides_scale_apart:
            y[mean_weights < 0] *= -1
            stretches[mean_weights < 0] *= -1
        self._write_stretches(slots, _sort_axes(points, stretches, np.abs(mean_weights)))

    # What users see.

    def association(self, slots: Points, weights: Points) -> Floats | None:
        _, stretches = self._unpack(slots)
        return stretches @ self.strata.shares if self._is_inner_product else None

    def how_to_read(self) -> str:
        return f"{self.plain.how_to_read()} Each layer has its own weight on each axis."

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        _, stretches = self._unpack(slots)
        return self._reported(stretches.T**self._power)

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        given = reports.get("layers")
        known = dict(zip(given.labels, given.association or (), strict=False)) if given else {}
        _, stretches = self._unpack(out)
        for k, name in enumerate(self.strata.names):
            weights = np.array(known.get(name, []), dtype=float)[: self.dimensions]
            stretches[: len(weights), k] = np.sqrt(np.abs(weights)) if self._power == 2 else weights
        self._write_stretches(out, stretches)


def _through_gaps(gaps: Floats, stretches: Floats, slopes: Floats, bends: Bends) -> _InStretches:
    """Of g(0, v) at v = s * gaps, from g's slopes in v and its bends. Arrays: (..., axes, a, b)."""
    in_v = next(bend.values for bend in bends.diagonal if bend.sides == (COLUMNS, COLUMNS))
    bent_gaps = np.asarray(in_v)[..., None, :, :] * gaps
    with_y = slopes + stretches * bent_gaps
    return _InStretches(gaps * slopes, Points(-with_y, with_y), gaps * bent_gaps)


def _sort_axes(points: Points, stretches: Floats, strengths: Floats) -> Floats:
    """Put the points' strongest axis first, in place, and return the stretches in that order."""
    order = np.argsort(-strengths, axis=-1, kind="stable")[..., None]
    for side in points:
        side[...] = np.take_along_axis(side, order, -2)
    return np.take_along_axis(stretches, order, -2)
