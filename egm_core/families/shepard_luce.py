"""The similarity-choice model of Shepard and Luce, for confusion matrices."""

from typing import Literal

import numpy as np

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.families import _squares
from egm_core.families.base import Family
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

    takes_cell_covariates = is_free_without_map = True
    title = "Shepard-Luce"

    family: Literal["shepard_luce"] = "shepard_luce"
    dimensions: Dimensions | None = None
    """Without it each pair has its own similarity (Luce); with it, they follow a map (Shepard)."""
    geometry: Geometry = Geometry.DISTANCE
    """With dimensions: 'distance' is exponential decay, and 'squared_distance' is Gaussian."""
    diagonal: Diagonal = "include"
    """With dimensions: whether correct answers are fitted by the map, missing, or free."""

    def _translate(self, table: Table) -> Translation:
        square, model = self.square(table), None
        if self.dimensions is not None:
            model = Specification(tied_coordinates=True, **self.model_dump(exclude={"family"}))
        else:
            self.refuse_covariates(table)
            self.refuse_cell_covariates(table)
            if self.diagonal == "exclude" or self.geometry is not Geometry.DISTANCE:
                raise InvalidModelError(
                    "geometry and diagonal apply only to a map. Set dimensions too.",
                    ("model", "dimensions"),
                )

        view = _squares.view_of(square, model, "stimulus")

        def interpret(fit: Fit) -> Interpretation:
            own = view.log_diagonal(fit)
            own[np.isinf(own)] = np.nan
            log_biases = (own - view.asymmetry(fit)) / 2
            biases = np.exp(log_biases - np.fmax.reduce(log_biases))
            logs = view.log_symmetric(fit)
            notes = [_squares.TOO_LARGE] * (logs is None)
            if unknown := [square.rows[k] for k in np.flatnonzero(np.isnan(biases))]:
                message = (
                    "A bias and similarities need a stimulus that was both recognised and "
                    "confused. "
                    f"They are null for {quoted(unknown, 20)}."
                )
                notes.append(Note(code="no_bias", message=message))
            with np.errstate(over="ignore"):  # In an unbounded fit. They are then null.
                similarities = None if logs is None else np.exp(logs - (own[:, None] + own) / 2)
            details = ShepardLuceDetails(
                biases=listed(biases / (np.nansum(biases) or 1)),
                similarities=None if similarities is None else listed(similarities),
            )
            return details, notes

        return Translation(self, view.task, interpret, view=view)
