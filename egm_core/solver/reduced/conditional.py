"""The likelihood of the answers given each row's total score, in which its point cancels.

It needs one dimension, on which the columns are fixed at whole scores. A block of columns is an
item, and a booklet is a set of items that some row answered. The chance of each total is a
coefficient of the product of a booklet's polynomials: an elementary symmetric function.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask, grouped, pieces, ratio, sums
from egm_core.model.item_response import (
    EXTREME_ADJUSTMENT,
    log_score_chances,
    log_total_and_moments,
    score_ranges,
)
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.solver import separately
from egm_core.solver.reduced.base import DIFFERENCE_STEP, Reduced, Rows, distinct_rows

_PIECE_ENTRIES = 2_000_000  # Of the partial products, which are kept for the way back.
_MOST_IN_DOUBLE = 250  # Past this total, the rarest totals' chances need a wider exponent.
_CALL_COST = 10  # Microseconds for each score of each item.
_ENTRY_COST = 0.004  # Microseconds for each entry of its product.
_MANY_SCORES = 8  # With more, a sum along each window is quicker than a pass for each score.
_LEAST_INFORMATION = 1e-9  # It keeps the step finite where every answer is certain.
# Two made-up columns follow the real ones: one is never chosen, and the other always.
_PADDING_EFFECTS = (-np.inf, 0.0)


def work_for(n_booklets: int, n_answers: int, top_score: int) -> float:
    """Microseconds for an evaluation, if the longest booklet has so many answers."""
    product_cost = _ENTRY_COST * n_booklets * n_answers * top_score
    return n_answers * (top_score + 1) * (_CALL_COST + product_cost)


class Conditional(Reduced):
    """Its parameters are the columns' effects alone."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        cells = problem.cells
        fixed = problem.predictor.map.restrictions[COLUMNS].fixed
        assert fixed is not None
        column_scores = fixed[0].astype(int)
        top_score = int(column_scores.max())
        answered = cells.totals > 0  # (rows, items)
        firsts, self._row_booklets = distinct_rows(answered)
        self._n_booklets = len(firsts)
        self._booklets = _booklet_items(answered[firsts])
        self._item_columns = _item_columns(cells.columns.blocks, column_scores, answered.shape[1])
        self._column_counts = cells.transposed.totals[:, 0]

        totals = cells.sparse(cells.counted, cells.counts) @ column_scores / cells.case_weights
        self._row_totals = totals.round().astype(int)
        self._n_totals = len(self._booklets) * top_score + 1
        # A row's total and booklet, as a flat index into `_total_counts`, (totals, booklets).
        self._row_keys = self._row_totals * self._n_booklets + self._row_booklets
        counts = sums(self._row_keys, cells.case_weights, self._n_totals * self._n_booklets)
        self._total_counts = counts.reshape(self._n_totals, self._n_booklets)
        self.work = work_for(self._n_booklets, len(self._booklets), top_score)

    def _central_log_chances(self, phis: Floats) -> tuple[Floats, Floats]:
        """(phis, items + 1, scores): log chances in the middle of the scale, and where that is.

        Any point gives the same likelihood. There the products are furthest from underflow.
        """
        padding = np.tile(_PADDING_EFFECTS, (len(phis), 1))
        effects = np.hstack([self.layout.columns.expand(phis)[:, 0], padding])[
            :, self._item_columns
        ]
        n_scores = effects.shape[2]
        scores = np.arange(n_scores)
        possible = self._item_columns != len(self._column_counts)
        mean_scores = possible @ scores / possible.sum(axis=1).clip(1)
        deviations = (scores - mean_scores[:, None])[possible]
        centres = -(effects[:, possible] @ deviations) / (deviations @ deviations or 1)
        logs = log_score_chances(effects.reshape(-1, n_scores).T, centres.repeat(len(possible)))
        return logs.T.reshape(effects.shape), centres

    def loss(self, phi: Floats) -> tuple[float, Floats]:
        losses, gradients = self._losses(phi[None])
        return float(losses[0]), gradients[0]

    def value(self, phi: Floats) -> float:
        losses, _ = self._losses(phi[None], with_gradients=False)
        return float(losses[0])

    def information(self, phi: Floats, strength: float, *, robust: bool) -> Floats:
        """With few booklets an evaluation is all overhead, so the differences share one."""
        steps = np.diag(DIFFERENCE_STEP * self.scales * self.free)
        gradients = self._losses(np.vstack([phi, phi + steps]))[1] * self.free
        hessian = ratio(gradients[1:] - gradients[0], steps.diagonal()[:, None])
        return np.asarray((hessian + hessian.T) / 2 + np.diag(strength * self.free))

    def _losses(self, phis: Floats, *, with_gradients: bool = True) -> tuple[Floats, Floats]:
        """At each row of `phis`, with gradients of the same shape unless those are not wanted.

        The loss is the sum over rows of log P(total) - log P(answers).
        """
        n_phis = len(phis)
        n_columns = len(self._column_counts)
        n_padded = n_columns + len(_PADDING_EFFECTS)
        log_chances = self._central_log_chances(phis)[0]
        chances = self._chances(log_chances)
        by_column = np.zeros((n_phis, n_padded))
        by_column[:, self._item_columns] = log_chances
        losses = -by_column[:, :n_columns] @ self._column_counts
        expected = np.zeros(n_phis * n_padded)
        # A case is one booklet at one phi.
        for cases in pieces(0, n_phis * self._n_booklets, self._cases_at_once):
            which_phi, booklets = np.divmod(np.arange(cases.start, cases.stop), self._n_booklets)
            items = self._booklets[:, booklets]
            by_item = chances[which_phi, items].swapaxes(1, 2)
            counts = self._total_counts[:, booklets]
            *products, total_chances = _products(by_item, self._check_in)
            total_chances = np.where(counts > 0, total_chances, 1)
            by_case = (counts * np.log(total_chances)).sum(axis=0).astype(float)
            losses += sums(which_phi, by_case, n_phis)
            if with_gradients:
                answers = _expected(by_item, products, counts / total_chances, self._check_in)
                columns = self._item_columns[items].swapaxes(1, 2) + which_phi * n_padded
                expected += sums(columns.ravel(), answers.ravel(), len(expected))
        in_effects = expected.reshape(n_phis, -1)[:, :n_columns] - self._column_counts
        return losses, self._pulled_effects(in_effects)

    def score_variance(self, phi: Floats) -> Floats:
        """A row's score is its answers less those that its total and booklet lead one to expect."""
        cells = self.problem.cells
        firsts, kinds = grouped(self._row_keys)
        squares = cells.case_weights**2
        answers = cells.sparse(cells.counted, cells.unweighted.counts)
        weighted = answers.multiply(squares[:, None]).tocsr()
        members = sparse.csr_array((np.ones(len(kinds)), (kinds, np.arange(len(kinds)))))
        by_kind = members @ weighted
        kind_squares = members @ squares
        chances = self._chances(self._central_log_chances(phi[None])[0][0])
        product = (answers.T @ weighted).toarray()
        for piece in pieces(0, len(firsts), self._cases_at_once):
            expected = self._expected_answers(chances, firsts[piece])
            crossed = by_kind[piece].T @ expected
            product += expected.T @ (kind_squares[piece, None] * expected) - crossed - crossed.T
        to_phi = self._pulled_effects(np.eye(cells.shape[1]))
        return np.asarray(to_phi.T @ product @ to_phi)

    def _expected_answers(self, chances: Floats, rows: Indices) -> Floats:
        """(rows, columns), given each one's total and booklet."""
        items = self._booklets[:, self._row_booklets[rows]]
        by_item = chances[items].swapaxes(1, 2)
        *products, total_chances = _products(by_item, self._check_in)
        is_total = np.arange(self._n_totals)[:, None] == self._row_totals[rows]
        slopes = is_total / np.where(is_total, total_chances, 1)
        n_columns = len(self._column_counts)
        expected = np.zeros((len(rows), n_columns + len(_PADDING_EFFECTS)))
        columns = self._item_columns[items].swapaxes(1, 2)
        expected[np.arange(len(rows)), columns] = _expected(
            by_item, products, slopes, self._check_in
        )
        return expected[:, :n_columns]

    def _chances(self, log_chances: Floats) -> Floats:
        """In a precision whose exponent is wide enough for the rarest total."""
        precision = float if self._n_totals <= _MOST_IN_DOUBLE else np.longdouble
        return np.exp(log_chances).astype(precision)

    @property
    def _cases_at_once(self) -> int:
        return max(_PIECE_ENTRIES // (self._n_totals * len(self._booklets)), 1)

    def _pulled_effects(self, effects: Floats) -> Floats:
        """Derivatives in phi, from those in the columns' effects, (any, columns)."""
        slots = np.zeros((len(effects), *self.layout.columns.shape))
        slots[:, 0] = effects
        return self.pulled(slots)

    def penalty(self, phi: Floats) -> tuple[float, Floats]:
        """A ridge on the effects, which are all that it estimates."""
        gradient = phi * self.free
        return float(gradient @ gradient) / 2, gradient

    def rows(self, phi: Floats) -> Rows:
        """Where each expects its own total. Those with the same total and booklet are of a kind."""
        (effects,), (centre,) = self._central_log_chances(phi[None])
        firsts, kinds = grouped(self._row_keys)
        items = self._booklets[:, self._row_booklets[firsts]]  # (answers, kinds)
        lowest, highest = score_ranges(effects)
        least = lowest[items].sum(axis=0)
        most = highest[items].sum(axis=0)
        totals = self._row_totals[firsts]
        targets = totals.clip(least + EXTREME_ADJUSTMENT, most - EXTREME_ADJUSTMENT)
        # The log odds of the total, with a half to keep them finite, are a close start.
        starts = np.log((totals - least + 0.5) / (most - totals + 0.5))

        def losses_of(chosen: Indices) -> separately.Losses:
            return partial(self._of_totals, effects, items[:, chosen], targets[chosen])

        points, _ = separately.minimise(losses_of, starts[:, None])
        information = self._of_totals(effects, items, targets, points).derivatives().curvature
        return Rows((centre + points.T)[:, kinds], (1 / information)[kinds])

    def _of_totals(
        self, effects: Floats, items: Indices, totals: Floats, points: Floats
    ) -> separately.Local:
        """The loss of rows at these points, that have these totals on `items`, (answers, rows)."""
        self._check_in()
        locations = points[:, 0]
        logs, moments = log_total_and_moments(
            effects, items.ravel(), np.tile(locations, len(items))
        )
        logs = logs.reshape(items.shape)
        expected_totals, variances = moments.reshape(2, *items.shape).sum(axis=1)
        derivatives = separately.Derivatives(
            gradient=(expected_totals - totals)[:, None],
            curvature=(variances + _LEAST_INFORMATION)[:, None, None],
        )
        return separately.Local(
            loss=logs.sum(axis=0) - totals * locations,
            magnitude=(1 + np.abs(logs)).sum(axis=0) + np.abs(totals * locations),
            derivatives=lambda: derivatives,
        )


def _booklet_items(answered: Mask) -> Indices:
    """(answers, booklets): the items in each, from a mask of shape (booklets, items).

    Short booklets are filled out with a made-up item, which follows the real ones.
    """
    longest = answered.sum(axis=1).max()
    items = np.argsort(~answered, axis=1, kind="stable")[:, :longest]
    return np.where(np.take_along_axis(answered, items, 1), items, answered.shape[1]).T


def _item_columns(column_items: Indices, column_scores: Indices, n_items: int) -> Indices:
    """(items + 1, scores): each score's column, or a padding one. The made-up item scores 0."""
    never = len(column_scores)
    always = never + 1
    columns = np.full((n_items + 1, column_scores.max() + 1), never)
    columns[column_items, column_scores] = np.arange(len(column_scores))
    columns[n_items, 0] = always
    return columns


def _products(chances: Floats, check_in: Callable[[], None]) -> list[Floats]:
    """The chance of each total, (totals, cases), over the first 0, 1, 2... items.

    `chances` are of each answer, (items, scores, cases).
    """
    _, n_scores, n_cases = chances.shape
    products = [np.ones((1, n_cases), chances.dtype)]
    for item in chances:
        before = products[-1]
        if n_scores > _MANY_SCORES:
            padded = np.pad(before, ((n_scores - 1, n_scores - 1), (0, 0)))
            after = np.vecdot(sliding_window_view(padded, n_scores, axis=0), item[::-1].T)
        else:
            after = np.zeros((len(before) + n_scores - 1, n_cases), chances.dtype)
            for score, chance in enumerate(item):
                after[score : score + len(before)] += chance * before
        products.append(after)
        check_in()
    return products


def _expected(
    chances: Floats, products: list[Floats], slopes: Floats, check_in: Callable[[], None]
) -> Floats:
    """Each answer's expected count given the totals, by the chain rule back through `_products`.

    It has the shape of `chances`. `slopes`, (totals, cases), are the log-likelihood's in the last
    product, which is not among `products`.
    """
    n_scores = chances.shape[1]
    expected = np.empty(chances.shape)
    for item in reversed(range(len(chances))):
        before = products[item]
        shifted = np.stack([slopes[score : score + len(before)] for score in range(n_scores)])
        expected[item] = chances[item] * np.einsum("stc,tc->sc", shifted, before)
        slopes = np.einsum("stc,sc->tc", shifted, chances[item])
        check_in()
    return expected
