"""The similarity-choice model of Shepard and Luce, for confusion matrices."""

from functools import partial
from typing import Any, Literal

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.shared import squares
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, PairMatrix, Translation
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.specification import Diagonal, Dimensions, Geometry, Specification


class ShepardLuceDetails(Details):
    """The chance of response j to stimulus i is proportional to bias_j * similarity_ij."""

    estimates = ("biases", "similarities")
    pair_matrix = PairMatrix("similarities", is_relative=True)
    listings = {"rows": ("biases",)}

    family: Literal["shepard_luce"] = "shepard_luce"
    biases: list[float | None]
    """Of the responses; they sum to 1."""
    similarities: list[list[float | None]] | None
    """Symmetric, and 1 on the diagonal."""


class ShepardLuce(Family):
    """How often each stimulus (row) was given each response (column)."""

    takes_cell_covariates = True
    is_free_without_map = True
    title = "Shepard-Luce"
    reports_a_matrix = True
    hints = Hints(expected="counts")

    family: Literal["shepard_luce"] = "shepard_luce"
    dimensions: Dimensions | None = None
    """Without it each pair has its own similarity (Luce); with it, they follow a map (Shepard)."""
    geometry: Geometry = Geometry.DISTANCE
    """With dimensions: 'distance' is exponential decay, and 'squared_distance' is Gaussian."""
    diagonal: Diagonal = "include"
    """With dimensions: whether correct answers are fitted by the map, missing, or free."""

    def _translate(self, table: Table) -> Translation:
        view = self._view(table)
        interpret = partial(_interpret, view)
        estimated = partial(_estimated, view)
        return Translation(self, view.task, interpret, estimated=estimated, view=view)

    def _view(self, table: Table) -> squares.SquareView:
        square = self.square(table)
        if self.dimensions is not None:
            model = Specification(tied_coordinates=True, **self.model_dump(exclude={"family"}))
            return squares.with_map(square, model, "stimulus")
        self.refuse_covariates(table)
        self.refuse_cell_covariates(table)
        if self.diagonal == "exclude" or self.geometry is not Geometry.DISTANCE:
            raise InvalidModelError(
                "`geometry` and `diagonal` apply only to a map. Set `dimensions` too.",
                ("model", "dimensions"),
            )
        return squares.with_free_pairs(square, "stimulus")


def _log_recognitions(view: squares.SquareView, fit: Fit) -> Floats:
    """NaN for a stimulus that was never recognised."""
    logs = view.log_diagonal(fit)
    return np.where(np.isinf(logs), np.nan, logs)


def _biases(view: squares.SquareView, fit: Fit) -> Floats:
    """With d the asymmetry, bias_j is proportional to sqrt(rate_jj / exp(d_j))."""
    logs = (_log_recognitions(view, fit) - view.asymmetry(fit)) / 2
    biases: Floats = np.exp(logs - np.fmax.reduce(logs))
    return np.asarray(biases / (np.nansum(biases) or 1))


def _estimated(view: squares.SquareView, fit: Fit) -> dict[str, Any]:
    return {"biases": listed(_biases(view, fit))}


def _interpret(view: squares.SquareView, fit: Fit) -> Interpretation:
    """similarity_ij = sqrt(rate_ij * rate_ji / (rate_ii * rate_jj))"""
    log_diagonal = _log_recognitions(view, fit)
    biases = _biases(view, fit)
    notes = []
    similarities = None
    log_symmetric = view.log_symmetric(fit)
    if log_symmetric is None:
        notes.append(squares.MATRIX_LEFT_OUT)
    else:
        log_similarities = log_symmetric - (log_diagonal[:, None] + log_diagonal) / 2
        with np.errstate(over="ignore"):  # In an unbounded fit. They are then null.
            similarities = listed(np.exp(log_similarities))
    if unknown := [view.square.rows[k] for k in np.flatnonzero(np.isnan(biases))]:
        message = (
            "A bias and similarities need a stimulus that was both recognised and confused. "
            f"They are null for {quoted(unknown, 20)}."
        )
        notes.append(Note(code="no_bias", message=message))
    return ShepardLuceDetails(biases=listed(biases), similarities=similarities), notes
