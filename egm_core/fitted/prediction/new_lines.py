"""New rows and columns, matched to a fit by label and placed in its map."""

from itertools import chain

import numpy as np

from egm_core.arrays import Floats, Indices, listed, listed_or_none, ratio
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.fitted.prediction.fitted_map import SIDE_NAMES, FittedMap
from egm_core.fitted.prediction.new_blocks import place_blocks
from egm_core.fitted.prediction.placing import NewCells, Penalty, best_points, effects_at
from egm_core.fitted.prediction.portions import Circumstances, Portion, portions_of
from egm_core.model.points import COLUMNS, ROWS
from egm_core.schema import limits
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted


class Placed(Report):
    labels: list[str]
    coordinates: list[list[float] | None]
    """Null if nothing that it has is known to the fit. A person's are on the abilities' scale."""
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


def no_map(side: int) -> InvalidModelError:
    message = "This model has no map to place anything in. Ask for cells."
    return InvalidModelError(message, (SIDE_NAMES[side],))


class NewLines:
    def __init__(
        self, fit: FittedMap, circumstances: Circumstances, column_names: Labels | None = None
    ) -> None:
        """`column_names` are those by which users know the columns, if not by their labels."""
        self._fit = fit
        self._circumstances = circumstances
        self._findings = circumstances.findings
        self._column_names = column_names

    def place(self, rows: Table | None, columns: Table | None) -> list[Placed | None]:
        """There must be one of the two."""
        fit = self._fit
        tables = {side: table for side, table in enumerate((rows, columns)) if table}
        if not fit.geometry:
            raise no_map(min(tables))
        if fit.further:
            raise InvalidModelError(
                f"A fit with the term {fit.further[0].name!r} places nothing new. Ask for cells, "
                "or fit again with the new counts.",
                (SIDE_NAMES[min(tables)],),
            )
        placed: list[Placed | None] = [None, None]
        if columns and fit.sides[COLUMNS].block_names:
            points = place_blocks(fit, tables.pop(COLUMNS), self._circumstances)
            coordinates = listed_or_none(points)
            placed[COLUMNS] = Placed(
                labels=list(columns.columns), coordinates=coordinates, effects=None
            )
        # In a tied map, a label's row and its column together place its one point.
        tied = fit.is_tied and tables
        for together in [tables] if tied else [{side: tables[side]} for side in tables]:
            for side, newcomers in zip(together, self._placed(together), strict=True):
                placed[side] = newcomers
        return placed

    def _placed(self, tables: dict[int, Table]) -> list[Placed]:
        """The newcomers of each of these sides, which have their points in common."""
        fit = self._fit
        sides = (getattr(table, SIDE_NAMES[side]) for side, table in tables.items())
        labels = tuple(dict.fromkeys(chain(*sides)))
        portions = list(portions_of(fit, tables, labels, self._circumstances))
        if fit.has_one_map:
            return self._in_one_map(portions, tables, labels)
        by_side = {side: Placed(labels=[], coordinates=[], effects=[]) for side in tables}
        for layer in dict.fromkeys(portion.layer for portion in portions):
            in_layer = [portion for portion in portions if portion.layer == layer]
            of_layer = {portion.side: tables[portion.side] for portion in in_layer}
            placed = self._in_one_map(in_layer, of_layer, labels)
            for side, newcomers in zip(of_layer, placed, strict=True):
                names = [fit.name(label, layer) for label in newcomers.labels]
                by_side[side] = by_side[side].followed_by(newcomers, names)
        return list(by_side.values())

    def _in_one_map(
        self, portions: list[Portion], tables: dict[int, Table], labels: Labels
    ) -> list[Placed]:
        fit = self._fit
        first = portions[0]
        is_by_layer = bool(fit.layers) and fit.has_one_map
        has_one_effect = {
            side: not (is_by_layer or fit.sides[1 - side].block_names) for side in tables
        }
        effects: Floats = np.zeros((len(labels), 1))
        if fit.posteriors and first.side == ROWS:
            points = self._posterior_means(first)
        elif fit.sides[first.side].weights or not fit.dimensions:
            points = self._from_covariates(first) if fit.dimensions else np.zeros((len(labels), 0))
            if any(has_one_effect.values()):
                effects = effects_at(self._new_cells(portions), points)
        else:
            points, effects = self._best(portions, labels)
        found = []
        for k, (side, table) in enumerate(tables.items()):
            given = getattr(table, SIDE_NAMES[side])
            lines = slice(None) if given == labels else positions(given, labels)
            effect = effects[lines, min(k, effects.shape[1] - 1)]
            found.append(
                Placed(
                    labels=given,
                    coordinates=listed_or_none(points[lines]),
                    effects=listed(effect) if has_one_effect[side] else None,
                )
            )
        if first.side == ROWS and fit.sides[ROWS].weights:
            self._classify(found[0], first, points)
        return found

    def _new_cells(self, portions: list[Portion]) -> NewCells:
        """The portions side by side."""
        fit = self._fit
        first = portions[0]
        layers = np.array([portion.layer for portion in portions])
        layers = layers.repeat([len(portion.others) for portion in portions])
        points = np.concatenate([portion.points() for portion in portions])
        rest = _side_by_side([portion.rest() for portion in portions])
        counts = _side_by_side([portion.counts for portion in portions])
        if (is_unknown := np.isnan(rest)).any():
            counts = np.where(is_unknown, np.nan, counts)
            rest = np.where(is_unknown, 0, rest)
        blocks = self._effect_blocks(portions) if fit.sides[first.side].has_effects else None
        facing = fit.facing(first.side, points, layers)
        return NewCells(fit.likelihood, facing, counts, rest, blocks, self._penalty(portions))

    def _effect_blocks(self, portions: list[Portion]) -> Indices:
        """A newcomer has an effect in each block of each layer, and on each side unless tied."""
        if len(portions) == 1:
            return portions[0].blocks()
        keys = []
        for portion in portions:
            section = 2 * portion.layer + (0 if self._fit.has_tied_effects else portion.side)
            keys.append(np.int64(section * limits.MAX_BLOCK_EFFECTS) + portion.blocks())
        return np.unique(np.concatenate(keys), return_inverse=True)[1]

    def _penalty(self, portions: list[Portion]) -> Penalty | None:
        """A point is penalised in each layer, and on both sides if tied."""
        fit = self._fit
        if not fit.penalty:
            return None
        first = portions[0]
        n_layers = len({portion.layer for portion in portions})
        # A symmetric pair is one observation.
        n_sides = len({portion.side for portion in portions}) if fit.is_symmetric else 1
        ridge = fit.penalty * n_layers * (1 + fit.is_tied) * n_sides
        if frame := fit.sides[first.side].frame_of(first.layer):
            return Penalty(ridge * frame.matrix @ frame.matrix.T, frame.origins[first.own_blocks()])
        return Penalty(ridge * np.eye(fit.dimensions), np.zeros((1, fit.dimensions)))

    def _best(self, portions: list[Portion], labels: Labels) -> tuple[Floats, Floats]:
        """The points, and the effects in each block."""
        first = portions[0]
        own = self._fit.sides[first.side]
        lines = first.known.lines
        preferred = np.where(lines[:, None] >= 0, own.coordinates[lines], np.nan)
        found = best_points(self._new_cells(portions), own.candidates[first.layer], preferred)
        if found.is_held.any():
            names = quoted([labels[k] for k in np.flatnonzero(found.is_held)])
            message = f"No finite point fits {names} best, so a penalty holds them."
            self._findings.notes.append(Note(code="no_finite_optimum", message=message))
        return found.points, found.effects

    def _posterior_means(self, portion: Portion) -> Floats:
        fit = self._fit
        assert fit.posteriors
        counts = np.where(np.isnan(portion.counts), 0, portion.counts)
        points = fit.posteriors.means(counts, fit.node_chances, portion.table)
        if not fit.posteriors.has_background:
            points[~counts.any(axis=1)] = np.nan
        return points

    def _from_covariates(self, portion: Portion) -> Floats:
        labels = portion.names
        weights = self._fit.sides[portion.side].weights
        given = portion.table.row_covariates
        place = (SIDE_NAMES[portion.side],)
        assert weights
        names = given.names if given and labels == portion.table.rows else ()
        slopes = zip(weights.names, weights.slopes, strict=True)
        needed = {name: slope for name, slope in slopes if slope is not None}
        if lacking := [name for name in needed if name not in names]:
            message = f"Points in this map follow covariates. Give {quoted(lacking)}."
            raise InvalidTableError(message, place)
        self._findings.unknown([name for name in names if name not in weights.names], place)
        points = np.tile(weights.intercept, (len(labels), 1))
        if given and needed:
            points += given.values[:, positions(needed, names)] @ np.array([*needed.values()])
        return points

    def _classify(self, placed: Placed, portion: Portion, points: Floats) -> None:
        """A cell whose offset is null is one that the row cannot be in."""
        fit = self._fit
        columns = fit.sides[COLUMNS]
        lacking = portion.known.lacking
        portion.known.require(lacking & lacking.all(axis=1, keepdims=True))
        facing = fit.facing(ROWS, portion.points(), np.zeros(len(portion.others), dtype=int))
        fitted_logs = portion.rest() + facing.values(points)
        logs, chances = np.full((2, len(points), len(columns.labels)), -np.inf)
        logs[:, portion.others] = np.where(lacking | np.isnan(fitted_logs), -np.inf, fitted_logs)
        for block in range(len(columns.block_names or [""])):
            within = logs[:, columns.blocks == block]
            rates = np.exp(within - within.max(axis=1, keepdims=True))
            chances[:, columns.blocks == block] = ratio(rates, rates.sum(axis=1, keepdims=True))
        names = self._column_names or columns.labels.at(range(len(columns.labels)))
        placed.probabilities = dict(zip(names, listed(chances.T), strict=True))
        if not columns.blocks.any():
            placed.most_probable = [names[k] for k in chances.argmax(axis=1)]


def _side_by_side(parts: list[Floats]) -> Floats:
    """Each is (newcomers or 1, cells)."""
    if len(parts) == 1:
        return parts[0]
    height = max(map(len, parts))
    return np.hstack([np.broadcast_to(part, (height, part.shape[1])) for part in parts])
