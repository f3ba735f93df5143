"""New rows and columns, matched to a fit by label and placed in its map."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from egm_core.analysis.fitting import fit_model
from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, Indices, listed, listed_points, pieces, ratio
from egm_core.data import Table
from egm_core.families.egm import Model
from egm_core.fitted.prediction.frames import Frame
from egm_core.fitted.prediction.placing import Newcomers
from egm_core.model.design import Axis
from egm_core.model.parameters import Parameters
from egm_core.schema import limits
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.options import Options
from egm_core.schema.specification import FixedCoordinates

_PIECE_CELLS = 200_000
_CANDIDATES = 40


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


class NewLines:
    def __init__(self, fit: Restored, blocks: dict[str, str]) -> None:
        self.unknown: list[str] = []
        self.notes: list[Note] = []
        self._fit, self._blocks = fit, blocks
        self._axes = fit.design.rows, fit.design.columns

    def place(
        self, rows: Table | None, columns: Table | None
    ) -> tuple[Placed | None, Placed | None]:
        if (rows or columns) and self._fit.design.task.internal_rows:
            raise InvalidModelError(
                "This model has no map to place anything in. Ask for cells.",
                ("rows" if rows else "columns",),
            )
        halves = [_Half(rows, 0)] if rows else []
        if columns and not self._axes[1].partition:
            halves.append(_Half(columns.transposed(), 1))
        tied = self._fit.design.structure.tied_coordinates
        placed: list[Placed | None] = [None, None]
        for together in [halves] if tied and halves else [[half] for half in halves]:
            for half, own in zip(together, self._placed(together), strict=True):
                placed[half.side] = own
        if columns and self._axes[1].partition:
            placed[1] = self._new_blocks(columns)
        return placed[0], placed[1]

    def _placed(self, halves: list[_Half]) -> list[Placed]:
        """In a tied map, a label's row and its column together place its one point."""
        fit, side = self._fit, halves[0].side
        labels = tuple(dict.fromkeys(label for half in halves for label in half.table.rows))
        if (
            len(labels) * sum(len(self._axes[1 - h.side].labels) for h in halves)
            > limits.MAX_STORED_CELLS
        ):
            raise InvalidTableError(
                "There are too many to place at once. Send them in parts.",
                (("rows", "columns")[side],),
            )
        reported = self._newcomers(halves, labels, fit.parameters)
        by_covariates = self._axes[side].covariates is not None
        points = (
            self._from_covariates(halves[0], labels)
            if by_covariates
            else self._best(halves, labels)
        )
        effects = reported.at(np.nan_to_num(points)).effects + 0 * points.sum(axis=1, keepdims=True)
        position, found = {label: k for k, label in enumerate(labels)}, []
        for k, half in enumerate(halves):
            own = [position[label] for label in half.table.rows]
            effect = effects[own, min(k, effects.shape[1] - 1)]
            by_block = self._axes[1 - half.side].partition
            found.append(
                Placed(
                    labels=list(half.table.rows),
                    coordinates=listed_points(points[own]),
                    effects=None if by_block else listed(effect),
                )
            )
        if by_covariates and side == 0:
            self._classify(found[0], points)
        return found

    def _best(self, halves: list[_Half], labels: tuple[str, ...]) -> Floats:
        frame, side = Frame(self._fit), halves[0].side
        newcomers = self._newcomers(halves, labels, frame.parameters, noting=False)
        trained = (frame.parameters.rows, frame.parameters.columns)[side]
        position = {label: k for k, label in enumerate(trained.labels)}
        padded = np.vstack([trained.coordinates, np.full(trained.coordinates.shape[1], np.nan)])
        preferred = padded[[position.get(label, -1) for label in labels]]
        candidates = trained.coordinates[self._axes[side].kept[self._axes[side].has_point]]
        candidates = candidates[:: 1 + len(candidates) // _CANDIDATES]
        points, lost = preferred.copy(), np.zeros(len(labels), dtype=bool)
        informed = (
            newcomers.counts.any(axis=1)
            if newcomers.groups is not None
            else np.isfinite(newcomers.known).any(axis=1)
        )
        points[~informed] = np.nan
        chosen = np.flatnonzero(informed & bool(points.shape[1]))
        for piece in pieces(0, len(chosen), max(1, _PIECE_CELLS // len(newcomers.others))):
            own = chosen[piece]
            points[own], lost[own] = newcomers.only(own).best_points(candidates, preferred[own])
            if (own := own[lost[own]]).size:
                held = replace(
                    newcomers.only(own), ridge=min(1.0, newcomers.counts[own].max()) or 1.0
                )
                points[own] = held.best_points(candidates, np.nan * preferred[own])[0]
        if lost.any():
            names = quoted([labels[k] for k in np.flatnonzero(lost)])
            self.notes.append(
                Note(
                    code="no_finite_optimum",
                    message=f"No finite point fits {names} best, so a penalty holds them.",
                )
            )
        return frame.reported(points, side)

    def _newcomers(
        self,
        halves: list[_Half],
        labels: tuple[str, ...],
        parameters: Parameters,
        *,
        noting: bool = True,
    ) -> Newcomers:
        design, model = self._fit.design, self._fit.design.task.model
        others, counts, known = [], [], []
        groups: list[Indices] = []
        for table, side in halves:
            other, axis = (parameters.columns, parameters.rows)[side], self._axes[1 - side]
            kept, lines = (
                axis.kept,
                (design.cells.rows, design.cells.columns)[bool(1 - side) != design.transposed],
            )
            matrix = self._matched(table, labels, axis, noting)
            if model.diagonal != "include":
                matrix[
                    np.equal.outer(
                        np.array(labels, dtype=object), np.array(axis.labels, dtype=object)[kept]
                    )
                ] = np.nan
            rest = (
                parameters.main_effect
                + lines.offsets
                + other.effects[kept].T[self._block_numbers(labels, side)]
            )
            seen = ~np.isnan(matrix + rest + other.coordinates[kept].sum(axis=1))
            others.append(np.nan_to_num(other.coordinates[kept]))
            counts.append(np.where(seen, matrix, 0))
            known.append(np.where(seen, rest, -np.inf))
            groups.append(
                other.blocks[kept]
                + (len(groups) if not model.tied_effects else 0) * (1 + other.blocks.max())
            )
        free = (model.row_effects, model.column_effects)[halves[0].side]
        # A tied point is penalised on both sides, and a symmetric pair is one observation.
        ridge = (
            self._fit.result.penalty
            * (1 + model.tied_coordinates)
            * (len(halves) if design.task.symmetric else 1)
        )
        return Newcomers(
            parameters.geometry,
            np.vstack(others),
            np.hstack(counts),
            np.hstack(known),
            np.concatenate(groups) if free else None,
            design.task.binary,
            ridge,
        )

    def _matched(self, table: Table, labels: tuple[str, ...], axis: Axis, noting: bool) -> Floats:
        """The counts, (labels, kept lines). What a matrix does not list is missing."""
        position = {axis.labels[index]: k for k, index in enumerate(axis.kept)}
        j = np.array([position.get(label, -1) for label in table.columns])
        line = {label: k for k, label in enumerate(labels)}
        i = np.array([line[label] for label in table.rows])
        matrix = np.full((len(labels), len(position) + 1), np.nan)
        matrix[np.ix_(i, j if table.form == "matrix" else np.arange(len(position)))] = (
            table.background
        )
        matrix[i[table.row_index], j[table.column_index]] = table.values
        if noting and len(table.values):
            used = np.unique(table.column_index) if table.form == "records" else range(len(j))
            self.unknown += [table.columns[k] for k in used if j[k] < 0]
            if table.form == "matrix" and (
                absent := sorted(position.keys() - set(table.columns) - set(labels))
            ):
                self.notes.append(
                    Note(
                        code="taken_as_missing",
                        message=f"No counts were given for {quoted(absent)}. They were taken as "
                        "missing, not as zeros.",
                    )
                )
        return matrix[:, :-1]

    def _block_numbers(self, labels: tuple[str, ...], side: int) -> Indices:
        if not (partition := self._axes[side].partition):
            return np.zeros(len(labels), dtype=int)
        given = (
            dict(
                zip(
                    self._axes[side].labels,
                    (partition.names[k] for k in partition.numbers),
                    strict=True,
                )
            )
            | self._blocks
        )
        if lacking := [label for label in labels if given.get(label) not in partition.names]:
            raise InvalidModelError(
                f"Say which of the blocks {quoted(partition.names)} each of {quoted(lacking)} is "
                "in.",
                ("blocks",),
            )
        return np.array([partition.names.index(given[label]) for label in labels])

    def _from_covariates(self, half: _Half, labels: tuple[str, ...]) -> Floats:
        weights = (self._fit.parameters.rows, self._fit.parameters.columns)[half.side].weights
        assert weights
        given = half.table.row_covariates
        names = given.names if given and labels == half.table.rows else ()
        needed = {
            name: slope
            for name, slope in zip(weights.names, weights.slopes, strict=True)
            if slope is not None
        }
        if lacking := [name for name in needed if name not in names]:
            raise InvalidTableError(
                f"Points in this map follow covariates. Give {quoted(lacking)}.",
                (("rows", "columns")[half.side],),
            )
        self.unknown += [name for name in names if name not in weights.names]
        points = np.tile(weights.intercept, (len(labels), 1))
        for name, slope in needed.items():
            assert given
            points += np.outer(given.values[:, names.index(name)], slope)
        return points

    def _classify(self, placed: Placed, points: Floats) -> None:
        parameters, labels = self._fit.parameters, tuple(placed.labels)
        rows = parameters.rows._replace(
            coordinates=points,
            effects=np.zeros((len(points), 1)),
            blocks=self._block_numbers(labels, 0),
        )
        columns, logs = (
            parameters.columns,
            np.nan_to_num(replace(parameters, rows=rows).log_rates(), nan=-np.inf),
        )
        chances = np.zeros(logs.shape)
        for block in np.unique(columns.blocks):
            own = np.exp(
                logs[:, columns.blocks == block]
                - logs[:, columns.blocks == block].max(axis=1, keepdims=True)
            )
            chances[:, columns.blocks == block] = ratio(own, own.sum(axis=1, keepdims=True))
        names = getattr(self._fit.result.details, "classes", columns.labels)
        placed.probabilities = dict(zip(names, listed(chances.T), strict=True))
        if not columns.blocks.any():
            placed.most_probable = [names[k] for k in chances.argmax(axis=1)]

    def _new_blocks(self, table: Table) -> Placed:
        """A new block's columns share each row's effect, so they are fitted together."""
        frame = Frame(self._fit)
        rows, result = frame.parameters.rows, self._fit.result
        fixed = {
            label: point
            for label, point in zip(rows.labels, rows.points, strict=True)
            if point is not None
        }
        self.unknown += [label for label in table.rows if label not in fixed]
        known = np.array([label in fixed for label in table.rows])
        table = replace(
            table.only(known[table.row_index]),
            row_covariates=None,
            column_blocks=table.column_blocks or ("new",) * len(table.columns),
        )
        known_points: dict[str, Any] = {
            label: fixed[label] for label in table.rows if label in fixed
        }
        anchors = FixedCoordinates.model_construct(rows=known_points, columns={})
        model = Model(
            geometry=frame.parameters.geometry,
            dimensions=self._fit.design.structure.dimensions,
            column_effects=self._fit.design.task.model.column_effects,
            fixed_coordinates=anchors,
        )
        found = fit_model(
            table,
            model,
            Options(penalty=result.penalty or "auto", starts=4, seed=result.options.seed),
        )
        blank = [np.nan] * (model.dimensions or 0)
        points = np.array([point or blank for point in found.columns.coordinates])
        self.notes += [note for note in found.notes if note.code == "no_finite_optimum"]
        return Placed(
            labels=found.columns.labels,
            coordinates=listed_points(frame.reported(points, 1, shift=False)),
            effects=None,
        )
