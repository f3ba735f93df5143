"""The likelihood of the answers given each row's total score, in which its point cancels.

It needs one dimension, on which the columns are fixed at whole scores. The chance of each total
is a coefficient of the product of the blocks' polynomials, once for each pattern of blocks.
"""

import numpy as np

from egm_core.arrays import Floats, pieces, ratio, sums
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.solver.reduced.base import STEP, Reduced, Rows, distinct

EXTREME_SCORE = 0.3  # An extreme total is moved this far in before it is measured, as is usual.
_PIECE_ENTRIES = 2_000_000  # Of the partial products, which are kept for the way back.
_MOST_IN_DOUBLE = 250  # Past this total, the rarest totals' chances need a wider exponent.
_CALL, _ENTRY = 10, 0.004  # Microseconds for each score of each block: in all, and for an entry.
_MOST_STEPS, _SETTLED = 100, 1e-9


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

    def information(self, phi: Floats, strength: float) -> Floats:
        """With few patterns an evaluation is all overhead, so the differences share one."""
        steps = np.diag(STEP * self.scales * self.free)
        gradients = self._losses(np.vstack([phi, phi + steps]))[1] * self.free
        matrix = ratio(gradients[1:] - gradients[0], steps.diagonal()[:, None])
        return np.asarray((matrix + matrix.T) / 2 + np.diag(strength * self.free))

    def _losses(self, phis: Floats) -> tuple[Floats, Floats]:
        """At each of several points, with their gradients."""
        m, count, patterns = len(self._chosen), len(phis), self._counts.shape[1]
        logs = np.array([self._logs(phi)[0] for phi in phis])
        chances = np.exp(logs).astype(float if self._width <= _MOST_IN_DOUBLE else np.longdouble)
        by_column, expected = np.zeros((count, m + 2)), np.zeros(count * (m + 2))
        by_column[:, self._columns] = logs
        losses, size = -by_column[:, :m] @ self._chosen, self._width * len(self._blocks)
        for own in pieces(0, count * patterns, max(_PIECE_ENTRIES // size, 1)):
            points, kinds = np.divmod(np.arange(own.start, own.stop), patterns)
            blocks = self._blocks[:, kinds]
            shares, counts = _totals(chances[points, blocks].swapaxes(1, 2), self._counts[:, kinds])
            losses += sums(points, shares, count)
            columns = self._columns[blocks].swapaxes(1, 2) + points * (m + 2)
            expected += sums(columns.ravel(), counts.ravel(), len(expected))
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
            own = logs + scores[:, None, None] * points
            chances = np.exp(own - own.max(axis=0)).reshape(len(scores), -1)
            powers = (scores ** np.arange(3.0)[:, None] @ chances).reshape(3, *own.shape[1:])
            means, squares = powers[1:] / powers[0]
            information = (squares - means**2).sum(axis=0) + _SETTLED
            points += (steps := ((goals - means.sum(axis=0)) / information).clip(-1, 1))
            if np.abs(steps).max() < _SETTLED:
                break
        return Rows((centre + points)[None, kinds], (1 / information)[kinds, None, None])


def _totals(chances: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """By pattern: the rows' log chances of their totals, and each answer's expected count.

    `chances` and the answers are (blocks, scores, patterns), and `counts` is (totals, patterns).
    """
    top, products = chances.shape[1] - 1, [np.ones((1, counts.shape[1]), chances.dtype)]
    for block in chances:
        before = products[-1]
        products.append(np.zeros((len(before) + top, counts.shape[1]), chances.dtype))
        for score, chance in enumerate(block):
            products[-1][score : score + len(before)] += chance * before
    totals = np.where(counts > 0, products.pop(), 1)
    slopes, expected = counts / totals, np.empty(chances.shape)
    for block, answers, before in zip(chances[::-1], expected[::-1], products[::-1], strict=True):
        shifted = np.stack([slopes[score : score + len(before)] for score in range(top + 1)])
        answers[...] = block * np.einsum("ktp,tp->kp", shifted, before)
        slopes = np.einsum("ktp,kp->tp", shifted, block)
    return (counts * np.log(totals)).sum(axis=0).astype(float), expected
