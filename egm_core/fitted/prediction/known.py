"""The terms that a new line does not estimate: offsets, and the covariates of its cells."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row
from egm_core.data import CellData, Table
from egm_core.data.checks import Labels, positions
from egm_core.fitted.prediction.fitted_map import (
    SIDE_NAMES,
    CellLookup,
    CellsLeftOutError,
    FittedMap,
)
from egm_core.model.gathering import per_label
from egm_core.model.task import Task
from egm_core.model.terms import CellTerm
from egm_core.model.terms.covariates import CellCovariates
from egm_core.model.terms.offsets import CellOffsets
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, InvalidModelError, InvalidTableError, Place, quoted
from egm_core.schema.specification import Offsets, Specification


class KnownTerms:
    """For some `labels` on one side of a new table, with the other side's fitted lines in a layer.

    A label that the fit has keeps the fit's values, unless the new table gives others.
    """

    def __init__(
        self, fit: FittedMap, table: Table, side: int, layer: int, labels: Labels, given: Offsets
    ) -> None:
        self._fit = fit
        self._side = side
        self._labels = labels
        self._others = fit.sides[1 - side].fitted[layer]
        self.lines = fit.sides[side].lines_of(labels)  # Each label's in the fit, or -1.
        self._lacking: list[tuple[type[CellTerm], Mask]] = []
        theirs = fit.sides[1 - side].offsets
        # (labels or 1, others)
        self.logs: Floats = (
            np.zeros((1, len(self._others))) if theirs is None else theirs[None, self._others]
        )
        with _places_in_this_request(side):
            offsets = None
            if given.cells is not None:
                new = Task(table, Specification.model_construct(offsets=given))
                offsets = CellOffsets.source(new)
            unit = {"offset": 1.0} if fit.has_cell_offsets else None
            self._add(CellOffsets, offsets, unit, fit.cell_offsets)
            self._add(CellCovariates, table.cell_covariates, fit.coefficients, fit.covariate_shares)
            self._offsets = self._line_offsets(table, given)
        if self._offsets is not None:
            self.logs = self.logs + np.nan_to_num(self._offsets)[:, None]

    def _add(
        self,
        kind: type[CellTerm],
        given: CellData | None,
        coefficients: dict[str, float] | None,
        fitted: CellLookup,
    ) -> None:
        """`coefficients` is None if the fit has no such term."""
        if coefficients is None:
            if given:
                raise InvalidModelError(f"The fit has no {kind.noun}. Leave them out.", kind.place)
            return
        shares = np.full((len(self._labels), len(self._others)), np.nan)
        is_fitted = self.lines >= 0
        own = self.lines[is_fitted, None]
        others = self._others[None]
        shares[is_fitted] = fitted.at(others, own) if self._side else fitted.at(own, others)
        if given:
            if lacking := [name for name in coefficients if name not in given.names]:
                raise InvalidTableError(f"The new {kind.noun} lack {quoted(lacking)}.")
            given = given.transposed() if self._side else given
            i, j = self._places_of(given)
            inside = (i >= 0) & (j >= 0)
            slopes = [coefficients.get(name, 0.0) for name in given.names]
            shares[i[inside], j[inside]] = given.values[inside] @ slopes
        is_lacking = np.isnan(shares)
        self._lacking.append((kind, is_lacking))
        self.logs = self.logs + np.where(is_lacking, 0, shares)

    def _places_of(self, cells: CellData) -> tuple[Indices, Indices]:
        """Among the labels and among the others, or -1. The cells' rows are the new lines."""
        other = self._fit.sides[1 - self._side]
        return (
            positions(cells.rows, self._labels)[cells.row_index],
            other.slots[other.labels.find(cells.columns)][cells.column_index],
        )

    def _line_offsets(self, table: Table, given: Offsets) -> Floats | None:
        """NaN where the fit has offsets on this side, and none is known for the label."""
        name = SIDE_NAMES[self._side]
        theirs = self._fit.sides[self._side].offsets
        stated = getattr(given, name)
        offsets = None if theirs is None else np.where(self.lines >= 0, theirs[self.lines], np.nan)
        if stated is not None:
            labels = getattr(table, name)
            offsets = np.zeros(len(self._labels)) if offsets is None else offsets
            offsets[positions(labels, self._labels)] = per_label(
                stated, labels, labels, ("model", "offsets", name)
            )
        return offsets

    @property
    def lacking(self) -> Mask:
        """The cells for which some term has no data."""
        cells = np.zeros((len(self._labels), len(self._others)), dtype=bool)
        for _, is_lacking in self._lacking:
            cells |= is_lacking
        self._require_its_cells(cells)
        return cells

    def _require_its_cells(self, wanted: Mask) -> None:
        """A fitted line's own data may be in the table, where the result has left them."""
        if not self._fit.has_its_cells and wanted[self.lines >= 0].any():
            raise CellsLeftOutError

    def require(self, cells: Mask) -> None:
        for kind, is_lacking in self._lacking:
            self._require_its_cells(is_lacking & cells)
            if names := self._names(any_in_row(is_lacking & cells)):
                raise InvalidModelError(
                    f"The fit has {kind.noun}, and some cells of {names} have none. Give them "
                    "with the counts.",
                    _in_this_request(self._side, kind.place),
                )

    def require_offsets(self, cells: Mask) -> Iterator[Note]:
        """For the lines that have any of these cells."""
        if self._offsets is None:
            return
        name = SIDE_NAMES[self._side]
        if names := self._names(np.isnan(self._offsets) & any_in_row(cells)):
            fact = f"The fit's {name} have offsets, and none was given for {names}"
            if not self._fit.sides[self._side].has_effects:
                raise InvalidModelError(f"{fact}. Give them in offsets.", ("offsets", name))
            message = f"{fact}. That leaves their points alone, and their effects take it up."
            yield Note(code="offsets_in_effects", message=message)

    def _names(self, chosen: Mask) -> str:
        return quoted([self._labels[k] for k in np.flatnonzero(chosen)])


def _in_this_request(side: int, place: Place) -> Place:
    """From a place in a request for a fit."""
    return place[1:] if place[0] == "model" else (SIDE_NAMES[side], *place[1:])


@contextmanager
def _places_in_this_request(side: int) -> Iterator[None]:
    try:
        yield
    except EgmError as error:
        error.faults = [(_in_this_request(side, place), text) for place, text in error.faults]
        raise
