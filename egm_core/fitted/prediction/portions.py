"""New lines' cells, matched by label to the fitted lines of one side in one layer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices, any_in_row, listed
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.fitted.fit import Fit
from egm_core.fitted.prediction.known import SIDE_NAMES, KnownTerms
from egm_core.model.gathering import offsets_by_layer, per_label
from egm_core.model.line_fields import LineFields
from egm_core.model.terms.offsets import as_matrix
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.specification import Offsets


class Portion:
    """It is seen with the new lines as its rows. `side` is 0 if they are rows, and 1 if columns."""

    def __init__(
        self, fit: Fit, given: Table, side: int, layer: int, labels: Labels, offsets: Offsets
    ) -> None:
        """`labels` are those of all the newcomers, some of which `given` may lack."""
        axes = fit.design.rows, fit.design.columns
        self.side = side
        self.layer = layer
        self.unknown: list[str] = []
        self.notes: list[Note] = []
        self._fit = fit
        self._labels = labels
        self._axis = axes[side]
        self._other_axis = axes[1 - side]
        self.names = tuple(self._axis.fields.name(label, layer) for label in labels)
        # The other side's lines in this layer, as positions among its kept and among all.
        within_kept = np.flatnonzero(self._other_axis.layers == layer)
        self.others = self._other_axis.kept[within_kept]
        offsets = _offsets_in_layer(offsets, given, self._axis.fields, layer)
        given = _named_as_lines(given, self._axis.fields, layer)
        self.table = given.transposed() if side else given
        self.counts = self._matched_counts()  # (newcomers, others), NaN where missing.
        self.known = KnownTerms(fit, given, side, self.names, offsets, within_kept)
        is_placed_by_counts = bool(len(self.table.values)) or not self._axis.covariates
        needed = ~np.isnan(self.counts) & is_placed_by_counts
        self.known.require(needed)
        self.notes += self.known.require_offsets(any_in_row(needed))

    def _matched_counts(self) -> Floats:
        """What a matrix does not list is missing."""
        table = self.table
        others = [self._other_axis.labels[k] for k in self.others.tolist()]
        i = positions(table.rows, self.names)
        j = positions(table.columns, others)
        # The last column takes the labels that are unknown.
        counts = np.full((len(self.names), len(others) + 1), np.nan)
        covered = j if table.form == "matrix" else np.arange(len(others))
        counts[np.ix_(i, covered)] = table.background
        counts[i[table.row_index], j[table.column_index]] = table.values
        if self._fit.design.task.model.diagonal != "include":
            counts[np.arange(len(self.names)), positions(self.names, others)] = np.nan
        if len(table.values):
            used = np.unique(table.column_index) if table.form == "records" else range(len(j))
            self.unknown += [table.columns[k] for k in used if j[k] < 0]
            absent = sorted({*others} - {*table.columns, *self.names})
            if absent and table.form == "matrix":
                message = (
                    f"No counts were given for {quoted(absent)}. They were taken as missing, not "
                    "as zeros."
                )
                self.notes.append(Note(code="taken_as_missing", message=message))
        return counts[:, :-1]

    def rest(self, fit: Fit, blocks: dict[str, str]) -> Floats:
        """Each log rate, but for the map and the newcomer's own effect. NaN if it has none.

        `fit` may be in another frame. `blocks` has those of the newcomers.
        """
        other = fit.estimates.sides[1 - self.side]
        effects = other.effects[self.others].T[self.block_numbers(blocks)]
        unplaced = 0 * other.coordinates[self.others].sum(axis=1)
        rest: Floats = fit.parameters.main_effect + effects + self.known.logs + unplaced
        return rest

    def block_numbers(self, stated: dict[str, str]) -> Indices:
        """Each newcomer's block: as stated, or else as in the fit."""
        if not (partition := self._axis.partition):
            return np.zeros(len(self._labels), dtype=int)
        fields = self._axis.fields
        fitted = zip(fields.category.tolist(), partition.numbers.tolist(), strict=True)
        given = {fields.categories[category]: partition.names[k] for category, k in fitted} | stated
        if lacking := [label for label in self._labels if given.get(label) not in partition.names]:
            raise InvalidModelError(
                f"Say which of the blocks {quoted(partition.names)} each of {quoted(lacking)} is "
                "in.",
                ("blocks",),
            )
        return positions((given[label] for label in self._labels), partition.names)


def portions_of(
    fit: Fit, tables: dict[int, Table], labels: Labels, offsets: Offsets
) -> Iterator[Portion]:
    """One for each side that has a new table, in each layer that this has."""
    axes = fit.design.rows, fit.design.columns
    n_others = sum(len(axes[1 - side].labels) for side in tables)
    if len(labels) * n_others > limits.MAX_STORED_CELLS:
        message = "There are too many to place at once. Send them in parts."
        raise InvalidTableError(message, (SIDE_NAMES[min(tables)],))
    for side, table in tables.items():
        for layer, part in _by_layer(table, axes[side].fields.layers, SIDE_NAMES[side]):
            yield Portion(fit, part, side, layer, labels, offsets)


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


def _named_as_lines(table: Table, fields: LineFields, layer: int) -> Table:
    """With the names that the fit's lines have in this layer."""
    if not fields.layers:
        return table

    def named(labels: Labels) -> Labels:
        return tuple(fields.name(label, layer) for label in labels)

    by_cell = table.cell_covariates
    if by_cell:
        by_cell = replace(by_cell, rows=named(by_cell.rows), columns=named(by_cell.columns))
    rows = named(table.rows)
    return replace(table, rows=rows, columns=named(table.columns), cell_covariates=by_cell)


def _offsets_in_layer(offsets: Offsets, table: Table, fields: LineFields, layer: int) -> Offsets:
    """The sum of those that hold in it, in the order of the new table."""
    totals: dict[str, Floats] = {}
    for layers, given, place in offsets_by_layer(offsets, fields.layers, place=("offsets",)):
        for name, stated in given if layer in layers else ():
            if name in SIDE_NAMES and stated is not None:
                labels = getattr(table, name)
                values = np.array(per_label(stated, labels, labels, (*place, name)))
                totals[name] = totals.get(name, 0) + values
            elif name == "cells" and stated is not None:
                totals[name] = totals.get(name, 0) + as_matrix(stated, table.shape, (*place, name))
    return Offsets.model_construct(**{name: listed(values) for name, values in totals.items()})
