"""The terms that a new line does not estimate: offsets, and whatever else is given by cell."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.fitted.fit import Fit
from egm_core.model.gathering import per_label
from egm_core.model.pairs import Grid
from egm_core.model.points import Points
from egm_core.model.task import Task
from egm_core.model.terms import CellTerm
from egm_core.model.terms.by_cell import Orientation
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, InvalidModelError, Place, quoted
from egm_core.schema.specification import Offsets, Specification

SIDE_NAMES = ("rows", "columns")


class KnownTerms:
    """For some `labels` on one side of a new table, with some of the fit's lines on the other.

    A label that the fit has keeps the fit's values, unless the new table gives others.
    """

    def __init__(
        self, fit: Fit, table: Table, side: int, labels: Labels, given: Offsets, others: Indices
    ) -> None:
        """`others` are positions among the other side's kept lines."""
        design = fit.design
        predictor = fit.parameters.predictor
        self._problem_side = fit.design.order[side]
        self._fit = fit
        self._side = side
        self._labels = labels
        other = design.axes[1 - self._problem_side]
        new = Task(table, Specification.model_construct(offsets=given))
        chosen = [(labels, np.arange(len(labels))), (other.labels, other.kept[others])]
        lines = Orientation(
            chosen[self._problem_side], chosen[1 - self._problem_side], design.transposed
        )
        grid = Grid(slice(0, len(lines.rows[1])), slice(0, len(lines.columns[1])))
        # A newcomer takes the slots that all the lines share.
        slots = list(fit.parameters.slots)
        slots[self._problem_side] = np.repeat(slots[self._problem_side][:, :1], len(labels), axis=1)
        slots[1 - self._problem_side] = slots[1 - self._problem_side][:, others]
        by_cell = np.zeros(grid.shape)
        self._lacking = []
        terms = {type(seat.term): seat for seat in predictor.further}
        with _places_in_this_request(side):
            for kind in CellTerm.__subclasses__():
                if (seat := terms.get(kind)) and isinstance(seat.term, CellTerm):
                    term = seat.term.on_lines([new, design.task], lines)
                    by_cell += term.values(*grid.spread(seat.of(Points(*slots))), grid, 0.0)
                    self._lacking.append((term, self._turned(~term.has_data(grid))))
                elif kind.source(new):
                    raise InvalidModelError(
                        f"The fit has no {kind.noun}. Leave them out.", kind.place
                    )
            self._offsets = self._line_offsets(table, given)
        theirs = predictor.offsets.known[1 - self._problem_side][others]
        self.logs: Floats = self._turned(by_cell) + theirs + np.nan_to_num(self._offsets)[:, None]

    def _turned(self, cells: np.ndarray) -> np.ndarray:
        return cells.T if self._problem_side else cells

    def _line_offsets(self, table: Table, given: Offsets) -> Floats:
        """NaN where the fit has offsets on this side, and none is known for the label."""
        name = SIDE_NAMES[self._side]
        axis = self._fit.design.axes[self._problem_side]
        theirs = self._fit.parameters.predictor.offsets.known[self._problem_side]
        unknown = np.nan if theirs.any() else 0.0
        offsets = np.append(theirs, unknown)[positions(self._labels, axis.kept_labels)]
        if (stated := getattr(given, name)) is not None:
            labels = getattr(table, name)
            offsets[positions(labels, self._labels)] = per_label(
                stated, labels, labels, ("model", "offsets", name)
            )
        return offsets

    @property
    def lacking(self) -> Mask:
        """The cells for which some term has no data."""
        return np.asarray(sum((cells for _, cells in self._lacking), np.zeros(self.logs.shape)) > 0)

    def require(self, cells: Mask) -> None:
        with _places_in_this_request(self._side):
            for term, lacking in self._lacking:
                if names := self._names(any_in_row(lacking & cells)):
                    raise InvalidModelError(
                        f"The fit has {term.noun}, and some cells of {names} have none. Give them "
                        "with the counts.",
                        term.place,
                    )

    def require_offsets(self, lines: Mask) -> Iterator[Note]:
        name = SIDE_NAMES[self._side]
        if names := self._names(np.isnan(self._offsets) & lines):
            fact = f"The fit's {name} have offsets, and none was given for {names}"
            if not self._fit.parameters.predictor.effects.margins[self._problem_side].on:
                raise InvalidModelError(f"{fact}. Give them in offsets.", ("offsets", name))
            message = f"{fact}. That leaves their points alone, and their effects take it up."
            yield Note(code="offsets_in_effects", message=message)

    def _names(self, chosen: Mask) -> str:
        return quoted([self._labels[k] for k in np.flatnonzero(chosen)])


@contextmanager
def _places_in_this_request(side: int) -> Iterator[None]:
    def moved(place: Place) -> Place:
        return place[1:] if place[0] == "model" else (SIDE_NAMES[side], *place[1:])

    try:
        yield
    except EgmError as error:
        error.faults = [(moved(place), text) for place, text in error.faults]
        raise
