"""One map whose axes each layer weights in its own way: RC(M)-L, and INDSCAL for distances.

    sum_a s_ka x_a y_a      -sum_a s_ka (x_a - y_a)^2 / 2      -sqrt(sum_a s_ka^2 (x_a - y_a)^2)

A row carries its layer's s - 1 after its point, so that a penalty draws towards the shared map.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.model.cells import Cells
from egm_core.model.pairs import Pairs, sum_of_products
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.terms.base import Bend, Bends, Block
from egm_core.model.terms.distances import LEAST_SQUARE
from egm_core.model.terms.inner_product import InnerProduct
from egm_core.model.terms.layered import Layered, Shared
from egm_core.schema.base import Report

STRETCH_SPREAD = 0.5  # Most random starts then keep each layer's sign.
_SCALING_STEPS = 12


def least_penalty_scale(squares: Floats, stretches: Floats, power: int) -> Floats:
    """The t that minimises squares / t^power + sum (t s - 1)^2 over the stretches' last axis."""
    first, second, t = stretches.sum(axis=-1), (stretches**2).sum(axis=-1), np.ones_like(squares)
    for _ in range(_SCALING_STEPS):
        pull = power * squares / t ** (power + 1)
        step = ratio(2 * (t * second - first) - pull, 2 * second + (power + 1) * pull / t)
        t = np.maximum(t - step, t / 2)
    return t


@dataclass(frozen=True, eq=False, kw_only=True)
class Scaled(Shared):
    traits = tuple(name for name in Layered.traits if name not in ("separable", "curved_moves"))
    curved_moves, rotates = True, False

    @property
    def widths(self) -> tuple[int, int]:
        return 2 * self.dimensions, self.dimensions

    @cached_property
    def blocks(self) -> list[Block]:
        p, members = self.dimensions, self.strata.members
        own = Block(
            "stretches", (ROWS,), p, self.strata.count, members, None, 1, STRETCH_SPREAD, (p, 0)
        )
        return [own, *self.plain.blocks]

    @property
    def _of_products(self) -> bool:
        return self.kind is InnerProduct

    @property
    def _power(self) -> int:
        """Of s in an axis's weight. A square keeps a distance real."""
        return 1 + self.kinked

    @property
    def _apart(self) -> bool:
        """Whether each side has a scale of its own."""
        return self._of_products and not self.tied

    def _split(self, x: Floats) -> tuple[Floats, Floats]:
        return x[..., : self.dimensions, :, :], 1 + x[..., self.dimensions :, :, :]

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        x, s = self._split(x)
        if self._of_products:
            return pairs.dot(s * x, y)
        gaps = y - x
        squares = sum_of_products(s**self._power * gaps, gaps)
        return -np.sqrt(squares + smoothing**2) if self.kinked else -squares / 2

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        (x, s), p = self._split(x), self.dimensions
        in_x, in_s = out.rows[..., :p, :, :], out.rows[..., p:, :, :]
        if self._of_products:
            in_x[...], in_s[...], out.columns[...] = s * y, x * y, s * x
            return Bends(list(self._bends(xy=s, sx=y, sy=x)))
        gaps, weights, steep = y - x, s**self._power, None
        factor: Any = np.ones(gaps.shape[-2:])
        if self.kinked:
            squares = sum_of_products(weights * gaps, gaps)
            steep = 1 / np.sqrt(squares + max(smoothing**2, LEAST_SQUARE))
            if self.tied:
                steep[squares == 0] = 0  # A point never moves away from itself.
            factor = steep[..., None, :, :]
        pull, growth = factor * weights, factor * self._power * s ** (self._power - 1) * gaps
        in_x[...], in_s[...] = pull * gaps, -growth * gaps / 2
        np.negative(in_x, out=out.columns)
        more = {"ss": -factor * gaps**2} if self.kinked else {}
        bends = self._bends(xy=pull, xx=-pull, yy=-pull, sx=growth, sy=-growth, **more)
        return Bends(list(bends), steep)

    def _bends(self, **seconds: Floats) -> Iterator[Bend]:
        """From the second derivatives in each axis's x, y and s."""
        places = {"x": (ROWS, 0), "s": (ROWS, self.dimensions), "y": (COLUMNS, 0)}
        for name, values in seconds.items():
            (side, k), (second, h) = places[name[0]], places[name[1]]
            for a in range(self.dimensions):
                slots = slice(k + a, k + a + 1), slice(h + a, h + a + 1)
                yield Bend((side, second), slots, values[..., a, :, :])
                if side == second and k != h:
                    yield Bend((side, side), slots[::-1], values[..., a, :, :])

    def surplus(self, own: Points) -> Points | None:
        (x, y), s = self._parts(own)
        if self.plain.surplus(Points(x, y)) is None:
            return None
        sides = zip((x, y), self.strata.layers, strict=True)
        return Points(*((s[:, layers] * side**2).sum(axis=0) / 2 for side, layers in sides))

    def _parts(self, own: Points) -> tuple[Points, Floats]:
        """A view of the points, and a copy of each layer's s: (..., axes, layers)."""
        p = self.dimensions
        points = Points(own.rows[..., :p, :], own.columns)
        return points, 1 + own.rows[..., p:, self.strata.first_rows]

    def _put(self, own: Points, s: Floats) -> None:
        own.rows[..., self.dimensions :, :] = s[..., self.strata.layers[ROWS]] - 1

    def count(self, cells: Cells) -> int:
        """It has no rotations. An axis's scale passes between the points and the layers."""
        p, count = self.dimensions, self.strata.count
        turns = p * p - p if self._apart else p * (p - 1) // 2
        return self.plain.count(cells) + (turns + p * (count - 1)) * (count > 1)

    def normalise(self, own: Points, effects: Points, weights: Points) -> None:
        (x, y), s = self._parts(own)
        if self._of_products:
            self._centre_products(Points(x, y), s, effects, weights)
        else:
            self.plain._centre(Points(x, y), effects, weights)
        s = np.abs(s) if self.kinked else s
        rows, columns = x**2 @ weights.rows, y**2 @ weights.columns
        if self._apart:
            signs = np.where(s.sum(axis=-1, keepdims=True) < 0, -1, 1)
            balance = (ratio(columns, rows) ** 0.25)[..., None]
            x *= balance
            y[...], s = ratio(y, balance) * signs, s * signs
            rows = columns = np.sqrt(rows * columns)
        t = least_penalty_scale(rows + columns, s, self._power)[..., None]
        x /= t ** (self._power / 2)
        y /= t ** (self._power / 2)
        # The weakest axis comes last.
        strengths = (rows + columns) * np.sqrt((s ** (2 * self._power)).mean(axis=-1))
        self._put(own, self._sorted(Points(x, y), s * t, strengths))

    def _centre_products(self, own: Points, s: Floats, effects: Points, weights: Points) -> None:
        if not self.absorbs_squares:
            return
        for side in SIDES:
            centres = (own[side] @ weights[side] / weights[side].sum())[..., None]
            own[side][...] -= centres
            paid = centres * s[..., self.strata.layers[1 - side]] * own[1 - side]
            effects[1 - side][...] += paid.sum(axis=-2)
        if self.effects.tied:
            effects.rows[...] = effects.columns[...] = (effects.rows + effects.columns) / 2

    @staticmethod
    def _sorted(points: Points, s: Floats, strengths: Floats) -> Floats:
        order = np.argsort(-strengths, axis=-1, kind="stable")[..., None]
        for side in points:
            side[...] = np.take_along_axis(side, order, -2)
        return np.take_along_axis(s, order, -2)

    def standardise(
        self, own: Points, effects: Points, weights: Points, towards: Mapping[str, Any] | None
    ) -> None:
        """Scores of variance 1. Where the sides share a scale, that is their mean variance."""
        (x, y), s = self._parts(own)
        variances = np.abs([x**2 @ weights.rows, y**2 @ weights.columns])
        if not self._apart:
            variances[:] = variances.mean(axis=0)
        spreads = np.sqrt(variances)[..., None]
        x[...], y[...] = ratio(x, spreads[0]), ratio(y, spreads[1])
        s *= (spreads[0] * spreads[1]) ** (1 / self._power)
        means = s**self._power @ self.strata.shares
        if self._apart:
            y[means < 0] *= -1
            s[means < 0] *= -1
        self._put(own, self._sorted(Points(x, y), s, np.abs(means)))

    def association(self, own: Points, weights: Points) -> Floats | None:
        return self._parts(own)[1] @ self.strata.shares if self._of_products else None

    def how_to_read(self) -> str:
        return f"{self.plain.how_to_read()} Each layer has its own weight on each axis."

    def report(self, own: Points, weights: Points) -> dict[str, Report]:
        return self._reported(self._parts(own)[1].T ** self._power)

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        given, s = reports.get("layers"), self._parts(out)[1]
        known = dict(zip(given.labels, given.association or (), strict=False)) if given else {}
        for k, name in enumerate(self.strata.layering.names):
            own = np.array(known.get(name, []), dtype=float)[: self.dimensions]
            s[: len(own), k] = np.sqrt(np.abs(own)) if self.kinked else own
        self._put(out, s)
