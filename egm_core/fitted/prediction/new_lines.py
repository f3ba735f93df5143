"""New rows and columns, matched to a fit by label and placed in its map."""

from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from egm_core.arrays import Floats, Indices, listed, listed_points, pieces, ratio
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.fitted.fit import Fit
from egm_core.fitted.prediction.frames import Frame
from egm_core.fitted.prediction.known import SIDE_NAMES, KnownTerms
from egm_core.fitted.prediction.new_blocks import place_blocks
from egm_core.fitted.prediction.placing import Newcomers
from egm_core.fitted.prediction.portions import Portion, portions_of
from egm_core.model.terms import CellTerm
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
    """Null when the effects differ by block or by layer."""
    probabilities: dict[str, list[float]] | None = None
    """For rows placed by covariates: each column's chance within its block."""
    most_probable: list[str | None] | None = None

    def followed_by(self, more: "Placed", labels: list[str]) -> "Placed":
        """With more lines at its end, under these labels."""
        has_effects = self.effects is not None and more.effects is not None
        return Placed(
            labels=self.labels + labels,
            coordinates=self.coordinates + more.coordinates,
            effects=[*(self.effects or ()), *(more.effects or ())] if has_effects else None,
        )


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
        further = self._fit.parameters.predictor.further
        # Only a term that is given its numbers by cell can be given those of a new line.
        unplaced = [seat.term for seat in further if not isinstance(seat.term, CellTerm)]
        if tables and unplaced:
            raise InvalidModelError(
                f"A fit with the term {type(unplaced[0]).__name__.lower()!r} places nothing new. "
                "Ask for cells, or fit again with the new counts.",
                (SIDE_NAMES[min(tables)],),
            )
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
        """The newcomers of each of these sides, which have their points in common."""
        sides = (getattr(table, SIDE_NAMES[side]) for side, table in tables.items())
        labels = tuple(dict.fromkeys(chain(*sides)))
        portions = list(portions_of(self._fit, tables, labels, self._offsets))
        for portion in portions:
            self.unknown += portion.unknown
            self.notes += portion.notes
        if self._axes[0].fields.shares_points:
            return self._in_one_map(portions, tables, labels)
        by_side = {side: Placed(labels=[], coordinates=[], effects=[]) for side in tables}
        for layer in dict.fromkeys(portion.layer for portion in portions):
            in_layer = [portion for portion in portions if portion.layer == layer]
            of_layer = {portion.side: tables[portion.side] for portion in in_layer}
            placed = self._in_one_map(in_layer, of_layer, labels)
            for side, newcomers in zip(of_layer, placed, strict=True):
                names = [self._axes[side].fields.name(label, layer) for label in newcomers.labels]
                by_side[side] = by_side[side].followed_by(newcomers, names)
        return list(by_side.values())

    def _in_one_map(
        self, portions: list[Portion], tables: dict[int, Table], labels: Labels
    ) -> list[Placed]:
        first = portions[0]
        reported = self._newcomers(portions, self._fit)
        by_covariates = self._axes[first.side].covariates is not None
        points = self._from_covariates(first) if by_covariates else self._best(portions, labels)
        effects = reported.effects(np.nan_to_num(points)) + 0 * points.sum(axis=1, keepdims=True)
        fields = self._axes[first.side].fields
        by_layer = bool(fields.layers) and fields.shares_points
        found = []
        for k, (side, table) in enumerate(tables.items()):
            given = getattr(table, SIDE_NAMES[side])
            lines = positions(given, labels)
            effect = listed(effects[lines, min(k, effects.shape[1] - 1)])
            found.append(
                Placed(
                    labels=list(given),
                    coordinates=listed_points(points[lines]),
                    effects=None if self._axes[1 - side].partition or by_layer else effect,
                )
            )
        if by_covariates and first.side == 0:
            self._classify(found[0], first, reported.interactions(points))
        return found

    def _newcomers(self, portions: list[Portion], fit: Fit) -> Newcomers:
        """The portions side by side, in the frame of this `fit`."""
        design = fit.design
        predictor = fit.parameters.predictor
        points: list[Floats] = []
        blocks: list[Indices] = []
        for portion in portions:
            other = fit.estimates.sides[1 - portion.side]
            points.append(np.nan_to_num(other.coordinates[portion.others]))
            # A newcomer has an effect in each block of each layer, and on each side unless tied.
            side = 0 if predictor.effects.tied else portion.side
            section = 2 * portion.layer + side
            blocks.append(section * limits.MAX_BLOCK_EFFECTS + other.blocks[portion.others])
        layers = np.repeat([portion.layer for portion in portions], list(map(len, points)))
        slots = predictor.map_seat.of(fit.parameters.slots)
        term, others = predictor.map.facing(slots, np.vstack(points), layers)
        problem = replace(design.problem, predictor=predictor.replacing(predictor.map, term))
        rest = np.hstack([portion.rest(fit, self._blocks) for portion in portions])
        counts = np.hstack([portion.counts for portion in portions]) + 0 * rest
        # A point is penalised in each layer, and on both sides if tied. A symmetric pair is one
        # observation.
        n_sides = len({portion.side for portion in portions}) if design.task.symmetric else 1
        ridge = fit.penalty * len(set(layers.tolist())) * (1 + predictor.map.tied) * n_sides
        grouped = None
        if predictor.effects.margins[design.order[portions[0].side]].on:
            grouped = np.unique(np.concatenate(blocks), return_inverse=True)[1]
        return Newcomers(problem, others, counts, np.nan_to_num(rest), grouped, ridge)

    def _best(self, portions: list[Portion], labels: Labels) -> Floats:
        side = portions[0].side
        axis = self._axes[side]
        newcomers = self._newcomers(portions, self._frame.fit)
        trained = self._frame.fit.estimates.sides[side].coordinates
        padded = np.vstack([trained, np.full(trained.shape[1], np.nan)])
        preferred = padded[positions(portions[0].names, axis.labels)]
        in_layer = axis.fields.layer == portions[0].layer
        candidates = trained[axis.kept[axis.has_point & in_layer[axis.kept]]]
        candidates = candidates[:: 1 + len(candidates) // _CANDIDATES]
        points = np.full(preferred.shape, np.nan)
        lost = np.zeros(len(labels), dtype=bool)
        chosen = np.flatnonzero(newcomers.informed & bool(self._fit.dimensions))
        if self._fit.law and not side:
            # A row's group and covariates place it even if it has no answers.
            if background := self._fit.design.problem.background:
                background = background.of_new_rows(portions[0].table, ("rows",))
                chosen = np.arange(len(labels))
            if len(chosen):
                points[chosen] = newcomers.only(chosen).posterior_means(self._fit.law, background)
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
        return self._frame.reported(points, side, portions[0].block_numbers(self._blocks), in_layer)

    def _from_covariates(self, portion: Portion) -> Floats:
        labels = portion.names
        weights = self._fit.estimates.sides[portion.side].weights
        given = portion.table.row_covariates
        assert weights
        names = given.names if given and labels == portion.table.rows else ()
        slopes = zip(weights.names, weights.slopes, strict=True)
        needed = {name: slope for name, slope in slopes if slope is not None}
        if lacking := [name for name in needed if name not in names]:
            raise InvalidTableError(
                f"Points in this map follow covariates. Give {quoted(lacking)}.",
                (SIDE_NAMES[portion.side],),
            )
        self.unknown += [name for name in names if name not in weights.names]
        points = np.tile(weights.intercept, (len(labels), 1))
        for name, slope in needed.items():
            assert given
            points += np.outer(given.values[:, names.index(name)], slope)
        return points

    def _classify(self, placed: Placed, portion: Portion, interactions: Floats) -> None:
        """A cell whose offset is null is one that the row cannot be in."""
        columns = self._fit.columns
        kept = self._axes[1].kept
        lacking = portion.known.lacking
        portion.known.require(lacking & lacking.all(axis=1, keepdims=True))
        kept_logs = portion.rest(self._fit, self._blocks) + interactions[:, : len(kept)]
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
        rows = self._axes[0]
        if rows.fields.layers or table.layers:
            message = (
                "New columns would be a new block, which takes no layers. Fit again with them."
            )
            raise InvalidModelError(message, ("columns",))
        every_row = np.arange(len(rows.kept))
        known = KnownTerms(self._fit, table, 1, table.columns, self._offsets, every_row)
        self.notes += known.require_offsets(np.ones(len(table.columns), dtype=bool))
        points, unknown, notes = place_blocks(self._frame.fit, table, known)
        self.unknown += unknown
        self.notes += notes
        coordinates = listed_points(self._frame.reported(points, 1, blocks=None))
        return Placed(labels=list(table.columns), coordinates=coordinates, effects=None)
