"""The likelihood of the answers given each row's total score, in which its point cancels.

It needs one dimension, on which the columns are fixed at whole scores. A block of columns is an
item, and a booklet is a set of items that some row answered. The chance of each total is a
coefficient of the product of a booklet's polynomials: an elementary symmetric function.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask, grouped, pieces, sums
from egm_core.model.item_response import (
    EXTREME_ADJUSTMENT,
    log_score_chances,
    log_total_and_moments,
    score_chances,
    score_ranges,
)
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.solver import separately
from egm_core.solver.reduced.answer_covariance import summed_covariance
from egm_core.solver.reduced.base import Reduced, Rows, distinct_rows
from egm_core.solver.reduced.total_chances import TotalChances

_PIECE_ENTRIES = 2_000_000  # Of the partial products, which are kept for the way back.
_MOST_IN_DOUBLE = 250  # Past this total, the rarest totals' chances need a wider exponent.
_CALL_COST = 10  # Microseconds for each score of each item.
_ENTRY_COST = 0.004  # Microseconds for each entry of its product.
_CHANCES_AT_ONCE = 20_000  # For the information, in which each has some dozens of terms.
_FEW_ITEMS = 100  # Rows that answered no more among them are taken together, to spare calls.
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

    def _central_log_chances(self, phi: Floats) -> tuple[Floats, float]:
        """(items + 1, scores): log chances in the middle of the scale, and where that is.

        Any point gives the same likelihood. There the products are furthest from underflow.
        """
        effects = np.append(self.columns(phi)[0, 0], _PADDING_EFFECTS)[self._item_columns]
        scores = np.arange(effects.shape[1])
        possible = self._item_columns != len(self._column_counts)
        mean_scores = possible @ scores / possible.sum(axis=1).clip(1)
        deviations = (scores - mean_scores[:, None])[possible]
        centre = float(-(effects[possible] @ deviations) / (deviations @ deviations or 1))
        return log_score_chances(effects.T, np.full(len(effects), centre)).T, centre

    def loss(self, phi: Floats) -> tuple[float, Floats]:
        return self._loss(phi, with_gradient=True)

    def value(self, phi: Floats) -> float:
        return self._loss(phi, with_gradient=False)[0]

    def _loss(self, phi: Floats, *, with_gradient: bool) -> tuple[float, Floats]:
        """The sum over rows of log P(total) - log P(answers)."""
        n_columns = len(self._column_counts)
        log_chances = self._central_log_chances(phi)[0]
        chances = self._chances(log_chances)
        by_column = np.zeros(n_columns + len(_PADDING_EFFECTS))
        by_column[self._item_columns] = log_chances
        loss = -float(by_column[:n_columns] @ self._column_counts)
        expected = np.zeros(len(by_column))
        for booklets in pieces(0, self._n_booklets, self._cases_at_once):
            items = self._booklets[:, booklets]
            totals = TotalChances(chances[items].swapaxes(1, 2), self._check_in)
            counts = self._total_counts[:, booklets]
            loss += totals.log_likelihood(counts)
            if with_gradient:
                columns = self._item_columns[items].swapaxes(1, 2)
                expected += sums(columns.ravel(), totals.answers(counts).ravel(), len(expected))
        return loss, self._pulled_effects((expected[:n_columns] - self._column_counts)[None])[0]

    def information(self, phi: Floats, strength: float, *, robust: bool) -> Floats:
        """The rows' covariances of their answers, each given its total and booklet."""
        n_columns = len(self._column_counts)
        effects, centre = self._central_log_chances(phi)
        locations = self.rows(phi).points[0] - centre
        firsts = grouped(self._row_keys)[0]
        by_booklet = firsts[np.argsort(self._row_booklets[firsts], kind="stable")]
        in_columns = np.zeros((n_columns + len(_PADDING_EFFECTS),) * 2)
        for rows, items in self._sharing_items(by_booklet):
            self._check_in()
            chances = self._chances_of_answers(effects, rows, items, locations[rows])
            weights = self._total_counts.take(self._row_keys[rows])
            columns = self._item_columns[items, 1:].ravel()
            covariance = summed_covariance(chances, self._row_totals[rows], weights)
            in_columns[np.ix_(columns, columns)] += covariance
        # An item's effects rise together for nothing, which gives the lines of its score 0.
        for lines in (in_columns, in_columns.T):
            lines[self._item_columns[:, 0]] = -lines[self._item_columns[:, 1:]].sum(axis=1)
        halfway = self._pulled_effects(in_columns[:n_columns, :n_columns])
        hessian = self._pulled_effects(halfway.T) * self.free * self.free[:, None]
        return np.asarray(hessian + np.diag(strength * self.free))

    def _sharing_items(self, rows: Indices) -> Iterator[tuple[Indices, Indices]]:
        """Runs of these rows that answered few items among them, with those items."""
        items = np.flatnonzero(np.bincount(self._booklets[:, self._row_booklets[rows]].ravel()))
        is_narrow = len(items) <= max(2 * len(self._booklets), _FEW_ITEMS)
        is_small = len(rows) * self._item_columns[items].size <= _CHANCES_AT_ONCE
        if len(rows) == 1 or (is_narrow and is_small):
            yield rows, items
            return
        for half in np.array_split(rows, 2):
            yield from self._sharing_items(half)

    def _chances_of_answers(
        self, effects: Floats, rows: Indices, items: Indices, locations: Floats
    ) -> Floats:
        """(rows, items, scores). An item that a row did not answer is sure to add 0."""
        own = self._booklets[:, self._row_booklets[rows]]
        found = score_chances(effects[own.ravel()].T, np.tile(locations, len(own)))
        chances = np.zeros((len(rows), len(items), len(found)))
        chances[..., 0] = 1
        places = np.arange(len(rows)), np.searchsorted(items, own)
        chances[places] = found.T.reshape(*own.shape, -1)
        return chances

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
        chances = self._chances(self._central_log_chances(phi)[0])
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
        is_total = np.arange(self._n_totals)[:, None] == self._row_totals[rows]
        n_columns = len(self._column_counts)
        expected = np.zeros((len(rows), n_columns + len(_PADDING_EFFECTS)))
        columns = self._item_columns[items].swapaxes(1, 2)
        expected[np.arange(len(rows)), columns] = TotalChances(by_item, self._check_in).answers(
            is_total * 1.0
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
        effects, centre = self._central_log_chances(phi)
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
