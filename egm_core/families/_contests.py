"""Contests as one row for each meeting and one column for each outcome.

That has room for an order effect, for ties as outcomes, and for covariates.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from egm_core.arrays import Floats, Indices, Mask, listed, ratio, sums
from egm_core.data import Covariates, Table
from egm_core.data.checks import Labels, positions
from egm_core.data.meetings import FIRST_WINS, SECOND_WINS, Meetings
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Lines, View
from egm_core.model.design import Design
from egm_core.model.laplacian import Laplacian
from egm_core.model.task import Outcomes, Pairings, Task
from egm_core.model.terms.strengths import NAME, Solution
from egm_core.schema import limits
from egm_core.schema.base import Report
from egm_core.schema.errors import InvalidModelError, TableTooLargeError
from egm_core.schema.parameters import Coefficients
from egm_core.schema.specification import FixedEffects, Specification

OUTCOMES, _SCORES = ("first wins", "tie", "second wins"), np.array([0.5, 0.0, -0.5])
_NOTHING_NEW = 1e-9  # The share of a covariate's squares that the others leave, if they span it.


class Sides(Report):
    """What a result has in its details."""

    order_effect: float | None = None
    tie_parameter: float | None = None


class Further(NamedTuple):
    """The design's columns beside the players' own: their covariates, the order, the contests'."""

    values: Floats  # (meetings, columns), of those that are used, over their scales.
    used: Mask
    scales: Floats


class MeetingView(View):
    """The result has the players, whom the task's table does not name."""

    has_map = False

    def __init__(self, square: Table, meetings: Meetings, *, order: bool, davidson: bool) -> None:
        self.players, self.meetings = square.rows, meetings
        self.traits: Covariates | None = square.row_covariates
        self._order, self._davidson = order, davidson
        n, (first, second) = len(self.players), meetings[:2]
        if n > limits.MAX_SQUARE_REPORT:
            raise TableTooLargeError(
                f"An order effect, Davidson's ties and covariates are limited to "
                f"{limits.MAX_SQUARE_REPORT:,} players, and there are {n:,}. Drop the rarest.",
                ("table",),
            )
        self.played = sums(np.append(first, second), None, n) > 0
        graph = sparse.csr_array((np.ones(len(first)), (first, second)), (n, n))
        parts = np.zeros(n, int) if self.traits else connected_components(graph, False)[1]
        self.leagues = np.where(self.played | bool(self.traits), parts, -1)
        self._free = 0 if self.traits else n

    @cached_property
    def _incidence(self) -> sparse.csr_array:
        size, members = len(self.meetings.first), np.column_stack(self.meetings[:2]).ravel()
        entries = np.tile([1.0, -1.0], size), members, 2 * np.arange(size + 1)
        return sparse.csr_array(entries, (size, len(self.players)))

    @cached_property
    def _further(self) -> Further:
        incidence, size = self._incidence, len(self.meetings.first)
        parts = [incidence @ self.traits.values] if self.traits else []
        values = np.hstack([*parts, np.ones((size, int(self._order))), self.meetings.values])
        scales = np.sqrt(np.vecdot(values.T, values.T) / size)
        values = ratio(values, scales)
        unexplained = Laplacian(incidence).unexplained(values) if self._free else values
        left = unexplained.T @ unexplained
        used = np.zeros(len(left), dtype=bool)
        for k in range(len(left)):
            if left[k, k] > _NOTHING_NEW * size:
                used[k], left = True, left - np.outer(left[k], left[k]) / left[k, k]
        if not (self._free or used.any()):
            raise InvalidModelError("No covariate tells the players apart.", ("table",))
        return Further(values[:, used], used, scales[used])

    @property
    def _names(self) -> Labels:
        return (*(self.traits.names if self.traits else ()), *self.meetings.names)

    @property
    def _is_order(self) -> Mask:
        every = np.arange(len(self._names) + self._order)
        return np.asarray((every == len(self._names) - len(self.meetings.names)) & self._order)

    @property
    def redundant(self) -> list[str]:
        names = np.full(len(self._is_order), "the order", dtype=object)
        names[~self._is_order] = self._names
        return list(names[~self._further.used])

    @cached_property
    def task(self) -> Task:
        outcomes, kept = self.meetings.outcomes, [0, 1, 2] if self._davidson else [0, 2]
        counts = outcomes if self._davidson else outcomes[:, kept] + outcomes[:, 1:2] / 2
        i, j = (index.astype(np.int32) for index in np.nonzero(counts))
        labels, columns = [f"{k:08}" for k in range(len(counts))], [OUTCOMES[k] for k in kept]
        blocks = ("all",) * len(kept)
        table = Table(tuple(labels), tuple(columns), i, j, counts[i, j], column_blocks=blocks)
        fixed = FixedEffects(columns=dict.fromkeys(OUTCOMES[::2], 0.0)) if self._davidson else None
        model = Specification(dimensions=0, column_effects=self._davidson, fixed_effects=fixed)
        parts = [self._incidence[:, : self._free], sparse.csr_array(self._further.values)]
        design = sparse.hstack(parts, "csr")
        pairings = Pairings(*self.meetings[:2], design, _SCORES[kept], self._free)
        return Task(
            table,
            model,
            (None, "outcome"),
            ("rows",),
            pairings=pairings,
            list_outcomes=self._outcomes,
            singly=True,
        )

    def _outcomes(self) -> Outcomes:
        rows, kinds = self.meetings.outcomes_in_order(self.players)
        if self._davidson:
            halves = kinds, kinds
        else:  # The table has no column for ties, so the second one's wins are in column 1.
            halves = np.where(kinds == SECOND_WINS, 1, 0), np.where(kinds == FIRST_WINS, 0, 1)
        return Outcomes(self.meetings.outcomes[rows, kinds], rows, np.array(halves))

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        return (Lines("player", self.players, np.flatnonzero(self.leagues >= 0)),) * 2

    def shown(self, estimates: Estimates) -> Estimates:
        return self._shown(
            np.array(estimates.reports[NAME].values), estimates.columns.effects[:, 0]
        )

    def shown_at(self, fit: Fit, theta: Floats) -> Estimates:
        layout, effects = fit.kernel.layout, np.full(len(fit.design.columns.labels), np.nan)
        effects[fit.design.columns.kept] = layout.columns.expand(theta[None])[0, 0]
        return self._shown(theta[layout.slices[NAME]], effects)

    def _shown(self, values: Floats, outcomes: Floats) -> Estimates:
        abilities, own = np.split(values, [self._free])
        further = np.full(len(self._further.used), np.nan)
        further[self._further.used] = own / self._further.scales
        if self.traits:
            abilities = self.traits.values @ np.nan_to_num(further[: len(self.traits.names)])
        n, leagues = len(abilities), self.leagues + 1
        means = ratio(sums(leagues, abilities, n + 1), sums(leagues, None, n + 1))
        abilities = np.where(leagues, abilities - means[leagues], np.nan)
        rows = Placement(self.players, np.zeros((n, 0)), abilities[:, None], np.zeros(n, dtype=int))
        sides = Sides(
            order_effect=listed(further[self._is_order])[0] if self._order else None,
            tie_parameter=np.nan_to_num(np.exp(outcomes[1])) if self._davidson else None,
        )
        reports: dict[str, Report] = {"sides": sides}
        if self._names:
            values = listed(further[~self._is_order])
            reports["coefficients"] = Coefficients(names=list(self._names), values=values)
        return Estimates(rows, rows._replace(effects=0 * rows.effects), 0.0, None, reports)

    def unshown(self, estimates: Estimates) -> Estimates:
        reports, rows = estimates.reports, estimates.rows
        sides, given = reports.get("sides") or reports.get("details"), reports.get("coefficients")
        known = dict(zip(given.names, given.values, strict=True)) if given else {}
        further = np.full(len(self._is_order), getattr(sides, "order_effect", None) or 0.0)
        further[~self._is_order] = [known.get(name) or 0.0 for name in self._names]
        abilities = np.append(rows.effects[:, 0], 0)[positions(self.players, rows.labels)]
        own = further[self._further.used] * self._further.scales
        values = np.append(np.nan_to_num(abilities[: self._free]), own).tolist()
        effects = np.log([[1], [getattr(sides, "tie_parameter", None) or 1], [1]])
        columns = Placement(OUTCOMES, np.zeros((3, 0)), effects, np.zeros(3, dtype=int))
        unknown = Placement((), np.zeros((0, 0)), np.zeros((0, 1)), np.zeros(0, dtype=int))
        return Estimates(unknown, columns, 0.0, None, {NAME: Solution(values=values)})

    def cell_labels(self, design: Design) -> tuple[Labels, Labels]:
        pairs = zip(self.meetings.first.tolist(), self.meetings.second.tolist(), strict=True)
        names = tuple(f"{self.players[i]} v {self.players[j]}" for i, j in pairs)
        return names, design.columns.labels

    def chances(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        """Of the three outcomes, with the contests' covariates at 0."""
        shown = fit.shown
        abilities, sides = shown.rows.effects[:, 0], shown.reports["sides"]
        gaps = abilities[i] - abilities[j] + (sides.order_effect or 0)
        gaps[self.leagues[i] != self.leagues[j]] = np.nan
        with np.errstate(divide="ignore"):
            logs = np.outer(gaps, _SCORES) + np.log([1, sides.tie_parameter or 0, 1])
        return np.asarray(softmax(logs, axis=1))

    def predicted(self, fit: Fit, i: Indices, j: Indices) -> Floats:
        return self.chances(fit, i, j)[:, 0]
