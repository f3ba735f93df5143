"""New lines' cells, matched by label to the fitted lines of one side in one layer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, listed
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.data.records import answers_of
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.fitted_map import SIDE_NAMES, FittedMap
from egm_core.fitted.prediction.known import KnownTerms
from egm_core.model.gathering import offsets_by_layer, per_label
from egm_core.model.terms.offsets import as_matrix
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.specification import Offsets

NO_OFFSETS = Offsets()


class Circumstances(NamedTuple):
    """What is said of the new lines beside their tables, and where to note what they lack."""

    findings: Findings
    blocks: dict[str, str] = {}
    offsets: Offsets = NO_OFFSETS


class Portion:
    """It is seen with the new lines as its rows. `side` is 0 if they are rows, and 1 if columns."""

    def __init__(
        self,
        fit: FittedMap,
        given: Table,
        side: int,
        layer: int,
        labels: Labels,
        circumstances: Circumstances,
    ) -> None:
        """`labels` are those of all the newcomers, some of which `given` may lack."""
        self.side = side
        self.layer = layer
        self._fit = fit
        self._labels = labels
        self._stated_blocks = circumstances.blocks
        self._findings = findings = circumstances.findings
        self._place = (SIDE_NAMES[side],)
        self._own = fit.sides[side]
        self._other = fit.sides[1 - side]
        self.names = fit.names(labels, layer)
        self.others = self._other.fitted[layer]
        offsets = _offsets_in_layer(circumstances.offsets, given, fit.layers, layer)
        given = _named_as_lines(given, fit, layer)
        self.table = given.transposed() if side else given
        self.counts = self._matched_counts()  # (newcomers, others), NaN where missing.
        self.known = KnownTerms(fit, given, side, layer, self.names, offsets)
        is_placed_by_counts = bool(len(self.table.values)) or not self._own.weights
        needed = ~np.isnan(self.counts) & is_placed_by_counts
        self.known.require(needed)
        findings.notes += self.known.require_offsets(needed)

    def _matched_counts(self) -> Floats:
        """What a matrix does not list is missing."""
        table = self.table
        other = self._other
        is_alone = table.rows == self.names
        i = np.arange(len(self.names)) if is_alone else positions(table.rows, self.names)
        j = other.slots[other.labels.find(table.columns)]
        # The last column takes the labels that are unknown.
        unstored = np.full(len(self.others) + 1, np.nan)
        unstored[j if table.form == "matrix" else slice(None)] = table.background
        counts = np.full((len(self.names), len(unstored)), np.nan)
        counts[i] = unstored
        counts[i[table.row_index], j[table.column_index]] = self._possible_values()
        if not self._fit.has_diagonal:
            counts[np.arange(len(self.names)), other.slots[other.labels.find(self.names)]] = np.nan
        if len(table.values):
            self._note_unknown(j)
            self._note_absent(j)
        return counts[:, :-1]

    def _possible_values(self) -> Floats:
        """The table's, with NaN for a tie that is neither present nor absent."""
        table = self.table
        if self._fit.likelihood.ceiling != 1:
            return table.values
        is_impossible = (table.values > 0) & (table.values != 1)
        if is_impossible.any():
            cell = int(is_impossible.argmax())
            name = (table.transposed() if self.side else table).cell_name(cell)
            fact = f"The fit's edges are 0 or 1, but {name} holds {table.values[cell]:g}."
            self._findings.refuse_answer(fact, self._place)
            message = f"{fact} Each such edge was left out."
            self._findings.notes.append(Note(code="impossible_answer", message=message))
        return np.where(is_impossible, np.nan, table.values)

    def _note_unknown(self, slots: Indices) -> None:
        """`slots` has each of the table's columns' position among the others, or -1."""
        table = self.table
        is_unknown = slots < 0
        if not is_unknown.any():
            return
        if table.form == "records":
            is_unknown &= np.bincount(table.column_index, minlength=len(slots)) > 0
            self._refuse_new_answers(np.flatnonzero(is_unknown))
        self._findings.unknown([table.columns[k] for k in np.flatnonzero(is_unknown)], self._place)

    def _refuse_new_answers(self, columns: Indices) -> None:
        """Those of these columns that belong to a variable which the fit has."""
        table = self.table
        if not (self._findings.is_strict and table.column_blocks):
            return
        variables = set(self._other.block_names or ())
        for column in columns.tolist():
            if (variable := table.column_blocks[column]) in variables:
                row = table.rows[table.row_index[table.column_index == column][0]]
                self._findings.refuse_answer(
                    f"Row {row!r} answers {variable!r} with {answers_of(table)[column]!r}, which "
                    "nobody in the fit did.",
                    self._place,
                )

    def _note_absent(self, slots: Indices) -> None:
        is_listed = np.zeros(len(self.others) + 1, dtype=bool)
        is_listed[slots] = True
        if self.table.form != "matrix" or is_listed[:-1].all():
            return
        if absent := sorted({*self._other.labels.at(self.others[~is_listed[:-1]])} - {*self.names}):
            message = (
                f"No counts were given for {quoted(absent)}. They were taken as missing, not as "
                "zeros."
            )
            self._findings.notes.append(Note(code="taken_as_missing", message=message))

    def points(self) -> Floats:
        """(others, dimensions)"""
        return self._other.coordinates[self.others]

    def blocks(self) -> Indices:
        """(others,)"""
        return self._other.blocks[self.others]

    def rest(self) -> Floats:
        """(newcomers or 1, others): each log rate, but for the map and the newcomer's own effect.

        It is NaN where there is none.
        """
        effects = self._other.effects[self.others].T[self.own_blocks()]
        unplaced = 0 * np.add.reduce(self.points(), axis=1)
        rest: Floats = effects + self.known.logs + (self._fit.main_effect + unplaced)
        return rest

    def own_blocks(self) -> Indices:
        """(newcomers or 1,): each one's block, as stated or else as in the fit."""
        if not (names := self._own.block_names):
            return np.zeros(1, dtype=int)
        lines = self._own.labels.find(self.names)
        stated = self._stated_blocks
        blocks = np.where(lines >= 0, self._own.blocks[lines], -1)
        is_stated = np.array([label in stated for label in self._labels])
        blocks[is_stated] = positions((stated[x] for x in self._labels if x in stated), names)
        if lacking := [self._labels[k] for k in np.flatnonzero(blocks < 0)]:
            raise InvalidModelError(
                f"Say which of the blocks {quoted(names)} each of {quoted(lacking)} is in.",
                ("blocks",),
            )
        return blocks


def portions_of(
    fit: FittedMap, tables: dict[int, Table], labels: Labels, circumstances: Circumstances
) -> Iterator[Portion]:
    """One for each side that has a new table, in each layer that this has."""
    n_others = sum(len(fit.sides[1 - side].labels) for side in tables)
    if len(labels) * n_others > limits.MAX_STORED_CELLS:
        message = "There are too many to place at once. Send them in parts."
        raise InvalidTableError(message, (SIDE_NAMES[min(tables)],))
    for side, table in tables.items():
        for layer, part in _by_layer(table, fit.layers, SIDE_NAMES[side]):
            yield Portion(fit, part, side, layer, labels, circumstances)


def _by_layer(table: Table, layers: Labels, field: str) -> list[tuple[int, Table]]:
    """The new table's layers, by their positions among the fit's."""
    if not (table.layers or layers):
        return [(0, table)]
    if not layers:
        message = "The new counts have layers, and the fit has none. Give one table."
        raise InvalidTableError(message, (field,))
    if not table.layers:
        raise InvalidTableError(
            f"The fit has the layers {quoted(layers)}. Give the new counts as one or more of them.",
            (field,),
        )
    if unknown := [name for name in table.layers if name not in layers]:
        raise InvalidTableError(
            f"The fit has no layer {quoted(unknown)}. Its layers are {quoted(layers)}.",
            (field, "layers", unknown[0]),
        )
    return [
        (
            layers.index(name),
            replace(part, cell_covariates=part.cell_covariates or table.cell_covariates),
        )
        for name, part in table.layers.items()
    ]


def _named_as_lines(table: Table, fit: FittedMap, layer: int) -> Table:
    """With the names that the fit's lines have in this layer."""
    if not fit.layers:
        return table
    named = partial(fit.names, layer=layer)
    by_cell = table.cell_covariates
    if by_cell:
        by_cell = replace(by_cell, rows=named(by_cell.rows), columns=named(by_cell.columns))
    rows = named(table.rows)
    return replace(table, rows=rows, columns=named(table.columns), cell_covariates=by_cell)


def _offsets_in_layer(offsets: Offsets, table: Table, layers: Labels, layer: int) -> Offsets:
    """The sum of those that hold in it, in the order of the new table."""
    if offsets is NO_OFFSETS:
        return offsets
    totals: dict[str, Floats] = {}
    for holds_in, given, place in offsets_by_layer(offsets, layers, place=("offsets",)):
        for name, stated in given if layer in holds_in else ():
            if name in SIDE_NAMES and stated is not None:
                labels = getattr(table, name)
                values = np.array(per_label(stated, labels, labels, (*place, name)))
                totals[name] = totals.get(name, 0) + values
            elif name == "cells" and stated is not None:
                totals[name] = totals.get(name, 0) + as_matrix(stated, table.shape, (*place, name))
    return Offsets.model_construct(**{name: listed(values) for name, values in totals.items()})
