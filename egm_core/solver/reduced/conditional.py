"""The likelihood of the answers given each row's total score, in which its point cancels.

It needs one dimension, on which the columns are fixed at whole scores. The chance of each total
is a coefficient of the product of the blocks' polynomials, once for each pattern of blocks.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from egm_core.arrays import Floats, pieces, ratio, sums
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.solver.reduced.base import STEP, Reduced, Rows, distinct

EXTREME_SCORE = 0.3  # An extreme total is moved this far in before it is measured, as is usual.
_PIECE_ENTRIES = 2_000_000  # Of the partial products, which are kept for the way back.
_MOST_IN_DOUBLE = 250  # Past this total, the rarest totals' chances need a wider exponent.
_CALL = 10  # Microseconds for each score of each block,
_ENTRY = 0.004  # and for each entry of its product.
_LONG_BLOCK = 8  # With more scores, a sum along each window is quicker than a pass for each score.
_MOST_STEPS = 100  # Newton places a row within a few, but each is held to one logit.
_SETTLED = 1e-9  # A step that changes no digit of a point that anyone reads.


def work_for(patterns: int, answers: int, top: int) -> float:
    return answers * (top + 1) * (_CALL + _ENTRY * patterns * answers * top)


class Conditional(Reduced):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        cells, fixed = problem.cells, problem.predictor.map.restrictions[COLUMNS].fixed
        assert fixed is not None
        self._scores, (n, m), blocks = fixed[0].astype(int), cells.shape, cells.totals.shape[1]
        # (blocks + 1, scores): the columns. Past them is one that cannot be chosen and, for the
        # block that fills out a short pattern, one that must be.
        self._columns = np.full((blocks + 1, self._scores.max() + 1), m)
        self._columns[cells.columns.blocks, self._scores], self._columns[blocks, 0] = (
            np.arange(m),
            m + 1,
        )
        answered = cells.totals > 0
        first, self._kinds, _ = distinct(answered)
        order = np.argsort(~answered[first], axis=1, kind="stable")[:, : answered.sum(axis=1).max()]
        self._blocks = np.where(np.take_along_axis(answered[first], order, 1), order, blocks).T
        self._totals = sums(
            cells.counted.rows, self._scores[cells.counted.columns] * 1.0, n
        ).astype(int)
        self._width = len(self._blocks) * self._scores.max() + 1
        keys = self._totals * len(first) + self._kinds
        self._counts = sums(keys, None, self._width * len(first)).reshape(self._width, -1)
        self._chosen = cells.transposed.totals[:, 0]
        self.work = work_for(len(first), len(self._blocks), int(self._scores.max()))

    def _logs(self, phi: Floats) -> tuple[Floats, float]:
        """The columns' log chances at a point in the middle of the scale, and that point."""
        logs = np.append(self.columns(phi)[0, 0], [-np.inf, 0])[self._columns]
        scores, possible = np.arange(logs.shape[1]), np.isfinite(logs)
        middles = possible @ scores / possible.sum(axis=1).clip(1)
        apart = (scores - middles[:, None])[possible]
        centre = -(apart @ logs[possible]) / (apart @ apart or 1)
        logs = logs + centre * scores
        totals = np.logaddexp.reduce(logs, axis=1, keepdims=True)
        return logs - np.nan_to_num(totals, neginf=0), float(centre)

    def loss(self, phi: Floats) -> tuple[float, Floats]:
        losses, gradients = self._losses(phi[None])
        return float(losses[0]), gradients[0]

    def value(self, phi: Floats) -> float:
        return float(self._losses(phi[None], with_gradients=False)[0][0])

    def information(self, phi: Floats, strength: float) -> Floats:
        """With few patterns an evaluation is all overhead, so the differences share one."""
        steps = np.diag(STEP * self.scales * self.free)
        gradients = self._losses(np.vstack([phi, phi + steps]))[1] * self.free
        matrix = ratio(gradients[1:] - gradients[0], steps.diagonal()[:, None])
        return np.asarray((matrix + matrix.T) / 2 + np.diag(strength * self.free))

    def _losses(self, phis: Floats, *, with_gradients: bool = True) -> tuple[Floats, Floats]:
        """At each of several points, with their gradients unless those are not wanted."""
        m = len(self._chosen)
        count = len(phis)
        patterns = self._counts.shape[1]
        logs = np.array([self._logs(phi)[0] for phi in phis])
        chances = np.exp(logs).astype(float if self._width <= _MOST_IN_DOUBLE else np.longdouble)
        by_column = np.zeros((count, m + 2))
        by_column[:, self._columns] = logs
        losses = -by_column[:, :m] @ self._chosen
        expected = np.zeros(count * (m + 2))
        at_once = max(_PIECE_ENTRIES // (self._width * len(self._blocks)), 1)
        for piece in pieces(0, count * patterns, at_once):
            points, kinds = np.divmod(np.arange(piece.start, piece.stop), patterns)
            blocks = self._blocks[:, kinds]
            by_block = chances[points, blocks].swapaxes(1, 2)
            counts = self._counts[:, kinds]
            *products, of_totals = _products(by_block, self._check_in)
            of_totals = np.where(counts > 0, of_totals, 1)
            losses += sums(points, (counts * np.log(of_totals)).sum(axis=0).astype(float), count)
            if with_gradients:
                answers = _expected(by_block, products, counts / of_totals, self._check_in)
                columns = self._columns[blocks].swapaxes(1, 2) + points * (m + 2)
                expected += sums(columns.ravel(), answers.ravel(), len(expected))
        slots = np.zeros((count, *self.layout.columns.shape))
        slots[:, 0] = expected.reshape(count, -1)[:, :m] - self._chosen
        return losses, self.pulled(slots)

    def penalty(self, phi: Floats) -> tuple[float, Floats]:
        """A ridge on the effects, which are all that it estimates."""
        pull = phi * self.free
        return float(pull @ pull) / 2, pull

    def rows(self, phi: Floats) -> Rows:
        """Where each expects its own total."""
        logs, centre = self._logs(phi)
        _, first, kinds = np.unique(self._totals * len(self._counts[0]) + self._kinds, True, True)
        logs, scores = logs[self._blocks[:, self._kinds[first]]], np.arange(logs.shape[1])
        possible = np.isfinite(logs)
        ends = possible.argmax(axis=2), scores[-1] - possible[..., ::-1].argmax(axis=2)
        goals = self._totals[first].clip(
            ends[0].sum(axis=0) + EXTREME_SCORE, ends[1].sum(axis=0) - EXTREME_SCORE
        )
        points, logs = np.zeros(len(first)), np.ascontiguousarray(np.moveaxis(logs, 2, 0))
        for _ in range(_MOST_STEPS):
            tilted = logs + scores[:, None, None] * points
            chances = np.exp(tilted - tilted.max(axis=0)).reshape(len(scores), -1)
            powers = (scores ** np.arange(3.0)[:, None] @ chances).reshape(3, *tilted.shape[1:])
            means, squares = powers[1:] / powers[0]
            information = (squares - means**2).sum(axis=0) + _SETTLED
            points += (steps := ((goals - means.sum(axis=0)) / information).clip(-1, 1))
            if np.abs(steps).max() < _SETTLED:
                break
            self._check_in()
        return Rows((centre + points)[None, kinds], (1 / information)[kinds, None, None])


def _products(chances: Floats, check_in: Callable[[], None]) -> list[Floats]:
    """The chance of each total, (totals, patterns), over the first 0, 1, 2... blocks.

    `chances` are of each answer, (blocks, scores, patterns).
    """
    _, scores, patterns = chances.shape
    products = [np.ones((1, patterns), chances.dtype)]
    for block in chances:
        before = products[-1]
        if scores > _LONG_BLOCK:
            padded = np.pad(before, ((scores - 1, scores - 1), (0, 0)))
            after = np.vecdot(sliding_window_view(padded, scores, axis=0), block[::-1].T)
        else:
            after = np.zeros((len(before) + scores - 1, patterns), chances.dtype)
            for score, chance in enumerate(block):
                after[score : score + len(before)] += chance * before
        products.append(after)
        check_in()
    return products


def _expected(
    chances: Floats, products: list[Floats], slopes: Floats, check_in: Callable[[], None]
) -> Floats:
    """Each answer's expected count given the totals, by the chain rule back through `_products`.

    `slopes` are the log-likelihood's in the last product, which is not among `products`.
    """
    scores = chances.shape[1]
    expected = np.empty(chances.shape)
    for block, answers, before in zip(chances[::-1], expected[::-1], products[::-1], strict=True):
        shifted = np.stack([slopes[score : score + len(before)] for score in range(scores)])
        answers[...] = block * np.einsum("ktp,tp->kp", shifted, before)
        slopes = np.einsum("ktp,kp->tp", shifted, block)
        check_in()
    return expected
