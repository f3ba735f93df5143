"""New rows and columns, matched to a fit by label and placed in its map."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, any_in_row, listed, listed_points, pieces, ratio
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.fitted.fit import Fit
from egm_core.fitted.prediction.frames import Frame
from egm_core.fitted.prediction.known import SIDE_NAMES, KnownTerms
from egm_core.fitted.prediction.new_blocks import place_blocks
from egm_core.fitted.prediction.placing import Newcomers
from egm_core.schema import limits
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.specification import Offsets

_PIECE_CELLS = 200_000  # Their working copies stay in the cache.
_CANDIDATES = 40  # So many of the fitted points are tried as a newcomer's start.


class Placed(Report):
    labels: list[str]
    coordinates: list[list[float] | None]
    """Null if nothing that it has is known to the fit."""
    effects: list[float | None] | None
    """Null when the effects differ by block."""
    probabilities: dict[str, list[float]] | None = None
    """For rows placed by covariates: each column's chance within its block."""
    most_probable: list[str | None] | None = None


class _Half(NamedTuple):
    """New lines' cells with one side of the map, seen as rows."""

    table: Table
    side: int  # 0 for new rows.
    counts: Floats  # (new labels, the other side's kept lines), NaN where missing.
    known: KnownTerms


class NewLines:
    def __init__(self, fit: Fit, blocks: dict[str, str], offsets: Offsets) -> None:
        self.unknown: list[str] = []
        self.notes: list[Note] = []
        self._fit = fit
        self._blocks = blocks
        self._offsets = offsets
        self._axes = fit.design.rows, fit.design.columns

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self._fit)

    def place(self, rows: Table | None, columns: Table | None) -> list[Placed | None]:
        tables = {side: table for side, table in enumerate((rows, columns)) if table}
        if tables and (cause := self._fit.translation.view.why_not_placed):
            raise InvalidModelError(cause, (SIDE_NAMES[min(tables)],))
        if tables and self._fit.parameters.predictor.shrunk:
            message = "A fit with more than a map places nothing new. Ask for cells, or fit again."
            raise InvalidModelError(message, (SIDE_NAMES[min(tables)],))
        for side in (side for side, table in tables.items() if table.layers):
            message = "The new counts have layers, and the fit has none. Give one table."
            raise InvalidTableError(message, (SIDE_NAMES[side],))
        placed: list[Placed | None] = [None, None]
        if columns and self._axes[1].partition:
            placed[1] = self._new_blocks(tables.pop(1))
        # In a tied map, a label's row and its column together place its one point.
        tied = self._fit.parameters.predictor.map.tied and tables
        for together in [tables] if tied else [{side: tables[side]} for side in tables]:
            for side, newcomers in zip(together, self._placed(together), strict=True):
                placed[side] = newcomers
        return placed

    def _placed(self, tables: dict[int, Table]) -> list[Placed]:
        side = min(tables)
        labels = tuple(
            dict.fromkeys(
                label for k, table in tables.items() for label in getattr(table, SIDE_NAMES[k])
            )
        )
        halves = [self._half(table, k, labels, len(tables)) for k, table in tables.items()]
        reported = self._newcomers(halves, labels, self._fit)
        by_covariates = self._axes[side].covariates is not None
        points = (
            self._from_covariates(halves[0], labels)
            if by_covariates
            else self._best(halves, labels)
        )
        effects = reported.effects(np.nan_to_num(points)) + 0 * points.sum(axis=1, keepdims=True)
        found = []
        for k, half in enumerate(halves):
            lines = positions(half.table.rows, labels)
            effect = listed(effects[lines, min(k, effects.shape[1] - 1)])
            found.append(
                Placed(
                    labels=list(half.table.rows),
                    coordinates=listed_points(points[lines]),
                    effects=None if self._axes[1 - half.side].partition else effect,
                )
            )
        if by_covariates and side == 0:
            self._classify(found[0], halves[0], reported.interactions(points))
        return found

    def _half(self, given: Table, side: int, labels: Labels, halves: int = 1) -> _Half:
        table = given.transposed() if side else given
        axis = self._axes[1 - side]
        if len(labels) * len(axis.labels) * halves > limits.MAX_STORED_CELLS:
            raise InvalidTableError(
                "There are too many to place at once. Send them in parts.", (SIDE_NAMES[side],)
            )
        # What a matrix does not list is missing. The last column takes the labels that are unknown.
        i = positions(table.rows, labels)
        j = positions(table.columns, axis.kept_labels)
        counts = np.full((len(labels), len(axis.kept) + 1), np.nan)
        counts[np.ix_(i, j if table.form == "matrix" else np.arange(len(axis.kept)))] = (
            table.background
        )
        counts[i[table.row_index], j[table.column_index]] = table.values
        if self._fit.design.task.model.diagonal != "include":
            counts[np.arange(len(labels)), positions(labels, axis.kept_labels)] = np.nan
        if len(table.values):
            used = np.unique(table.column_index) if table.form == "records" else range(len(j))
            self.unknown += [table.columns[k] for k in used if j[k] < 0]
            absent = sorted({*axis.kept_labels} - {*table.columns, *labels})
            if absent and table.form == "matrix":
                message = (
                    f"No counts were given for {quoted(absent)}. They were taken as missing, not "
                    "as zeros."
                )
                self.notes.append(Note(code="taken_as_missing", message=message))
        counts = counts[:, :-1]
        known = KnownTerms(self._fit, given, side, labels, self._offsets)
        needed = ~np.isnan(counts) & (bool(len(table.values)) or not self._axes[side].covariates)
        known.require(needed)
        self.notes += known.require_offsets(any_in_row(needed))
        return _Half(table, side, counts, known)

    def _rest(self, half: _Half, labels: Labels, fit: Fit) -> Floats:
        """Each log rate, but for the map and the newcomer's own effect. NaN if it has none."""
        other = fit.estimates.sides[1 - half.side]
        kept = self._axes[1 - half.side].kept
        effects = other.effects[kept].T[self._block_numbers(labels, half.side)]
        unplaced = 0 * other.coordinates[kept].sum(axis=1)
        rest: Floats = fit.parameters.main_effect + effects + half.known.logs + unplaced
        return rest

    def _newcomers(self, halves: list[_Half], labels: Labels, fit: Fit) -> Newcomers:
        design = fit.design
        predictor = fit.parameters.predictor
        others: list[Floats] = []
        blocks: list[Indices] = []
        for half in halves:
            other = fit.estimates.sides[1 - half.side]
            kept = self._axes[1 - half.side].kept
            others.append(np.nan_to_num(other.coordinates[kept]))
            own_effect = bool(blocks) and not predictor.effects.tied
            blocks.append(other.blocks[kept] + (1 + blocks[0].max() if own_effect else 0))
        rest = np.hstack([self._rest(half, labels, fit) for half in halves])
        counts = np.hstack([half.counts for half in halves]) + 0 * rest
        free = predictor.effects.margins[design.order[halves[0].side]].on
        # A tied point is penalised on both sides, and a symmetric pair is one observation.
        ridge = (
            fit.penalty * (1 + predictor.map.tied) * (len(halves) if design.task.symmetric else 1)
        )
        grouped = np.concatenate(blocks) if free else None
        return Newcomers(
            design.problem, np.vstack(others), counts, np.nan_to_num(rest), grouped, ridge
        )

    def _best(self, halves: list[_Half], labels: Labels) -> Floats:
        side = halves[0].side
        axis = self._axes[halves[0].side]
        newcomers = self._newcomers(halves, labels, self._frame.fit)
        trained = self._frame.fit.estimates.sides[side].coordinates
        padded = np.vstack([trained, np.full(trained.shape[1], np.nan)])
        preferred = padded[positions(labels, axis.labels)]
        candidates = trained[axis.kept[axis.has_point]]
        candidates = candidates[:: 1 + len(candidates) // _CANDIDATES]
        points = np.full(preferred.shape, np.nan)
        lost = np.zeros(len(labels), dtype=bool)
        chosen = np.flatnonzero(newcomers.informed & bool(self._fit.dimensions))
        if self._fit.law and not side and len(chosen):
            points[chosen] = newcomers.only(chosen).posterior_means(self._fit.law)
            return points
        for piece in pieces(0, len(chosen), max(1, _PIECE_CELLS // len(newcomers.others))):
            lines = chosen[piece]
            points[lines], lost[lines] = newcomers.only(lines).best_points(
                candidates, preferred[lines]
            )
            if (lines := lines[lost[lines]]).size:
                ridge = min(1.0, float(np.nanmax(newcomers.counts[lines]))) or 1.0
                held = replace(newcomers.only(lines), ridge=ridge)
                points[lines] = held.best_points(candidates, np.nan * preferred[lines])[0]
        if lost.any():
            names = quoted([labels[k] for k in np.flatnonzero(lost)])
            message = f"No finite point fits {names} best, so a penalty holds them."
            self.notes.append(Note(code="no_finite_optimum", message=message))
        return self._frame.reported(points, side)

    def _block_numbers(self, labels: Labels, side: int) -> Indices:
        axis = self._axes[side]
        if not (partition := axis.partition):
            return np.zeros(len(labels), dtype=int)
        names = (partition.names[k] for k in partition.numbers)
        given = dict(zip(axis.labels, names, strict=True)) | self._blocks
        if lacking := [label for label in labels if given.get(label) not in partition.names]:
            raise InvalidModelError(
                f"Say which of the blocks {quoted(partition.names)} each of {quoted(lacking)} is "
                "in.",
                ("blocks",),
            )
        return positions((given[label] for label in labels), partition.names)

    def _from_covariates(self, half: _Half, labels: Labels) -> Floats:
        weights = self._fit.estimates.sides[half.side].weights
        given = half.table.row_covariates
        assert weights
        names = given.names if given and labels == half.table.rows else ()
        slopes = zip(weights.names, weights.slopes, strict=True)
        needed = {name: slope for name, slope in slopes if slope is not None}
        if lacking := [name for name in needed if name not in names]:
            raise InvalidTableError(
                f"Points in this map follow covariates. Give {quoted(lacking)}.",
                (SIDE_NAMES[half.side],),
            )
        self.unknown += [name for name in names if name not in weights.names]
        points = np.tile(weights.intercept, (len(labels), 1))
        for name, slope in needed.items():
            assert given
            points += np.outer(given.values[:, names.index(name)], slope)
        return points

    def _classify(self, placed: Placed, half: _Half, interactions: Floats) -> None:
        """A cell whose offset is null is one that the row cannot be in."""
        columns = self._fit.columns
        kept = self._axes[1].kept
        lacking = half.known.lacking
        half.known.require(lacking & lacking.all(axis=1, keepdims=True))
        kept_logs = self._rest(half, tuple(placed.labels), self._fit) + interactions[:, : len(kept)]
        logs, chances = np.full((2, len(kept_logs), len(columns.labels)), -np.inf)
        logs[:, kept] = np.where(lacking | np.isnan(kept_logs), -np.inf, kept_logs)
        for block in np.unique(columns.blocks):
            within = logs[:, columns.blocks == block]
            rates = np.exp(within - within.max(axis=1, keepdims=True))
            chances[:, columns.blocks == block] = ratio(rates, rates.sum(axis=1, keepdims=True))
        names = self._fit.translation.column_names or columns.labels
        placed.probabilities = dict(zip(names, listed(chances.T), strict=True))
        if not columns.blocks.any():
            placed.most_probable = [names[k] for k in chances.argmax(axis=1)]

    def _new_blocks(self, table: Table) -> Placed:
        known = KnownTerms(self._fit, table, 1, table.columns, self._offsets)
        self.notes += known.require_offsets(np.ones(len(table.columns), dtype=bool))
        points, unknown, notes = place_blocks(self._frame.fit, table, known)
        self.unknown += unknown
        self.notes += notes
        coordinates = listed_points(self._frame.reported(points, 1, new_block=True))
        return Placed(labels=list(table.columns), coordinates=coordinates, effects=None)
