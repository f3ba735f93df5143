"""The similarity-choice model of Shepard and Luce, for confusion matrices."""

from functools import partial
from typing import Literal

import numpy as np

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.shared import squares
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.specification import Diagonal, Dimensions, Geometry, Specification


class ShepardLuceDetails(Details):
    """The chance of response j to stimulus i is proportional to bias_j * similarity_ij."""

    estimates = ("biases", "similarities")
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
        return Translation(self, view.task, partial(_interpret, view), view=view)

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


def _interpret(view: squares.SquareView, fit: Fit) -> Interpretation:
    """From the rates: with d the asymmetry,

    bias_j is proportional to sqrt(rate_jj / exp(d_j)), and
    similarity_ij = sqrt(rate_ij * rate_ji / (rate_ii * rate_jj)).
    """
    log_diagonal = view.log_diagonal(fit)
    log_diagonal[np.isinf(log_diagonal)] = np.nan  # A stimulus that was never recognised.
    log_biases = (log_diagonal - view.asymmetry(fit)) / 2
    biases = np.exp(log_biases - np.fmax.reduce(log_biases))
    biases /= np.nansum(biases) or 1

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
