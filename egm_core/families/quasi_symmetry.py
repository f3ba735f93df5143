"""Caussinus's quasi-symmetry, symmetry, and their versions with a map."""

from typing import Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.families import _squares
from egm_core.families._skew import with_skew
from egm_core.families.base import Family
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.specification import Diagonal, Dimensions, Geometry, Specification


class QuasiSymmetryDetails(Details):
    """rate_ij = symmetric_ij * exp((asymmetry_i - asymmetry_j) / 2), but for any skew."""

    estimates = ("symmetric", "asymmetry")
    centred = ("asymmetry",)
    listings = {"rows": ("asymmetry",)}

    family: Literal["quasi_symmetry"] = "quasi_symmetry"
    symmetric: list[list[float | None]] | None
    asymmetry: list[float | None]
    """Sum zero. A category that sends more than it receives is positive."""


class QuasiSymmetry(Family):
    """A square table whose association is the same in both directions."""

    takes_cell_covariates = is_free_without_map = True
    title = "Quasi symmetry"

    family: Literal["quasi_symmetry"] = "quasi_symmetry"
    dimensions: Dimensions | None = None
    """Without it each pair has its own effect; with it, they follow a map of squared distances."""
    tied_effects: StrictBool = False
    """Symmetry: no category sends more than it receives."""
    diagonal: Diagonal = "include"
    """With dimensions: whether the diagonal is fitted by the map, missing, or free."""
    skew: StrictBool = False
    """Add a plane for flows that go round in a circle."""

    def _translate(self, table: Table) -> Translation:
        square, model = self.square(table), None
        if self.dimensions is not None:
            settings = self.model_dump(exclude={"family", "skew"})
            model = Specification(
                geometry=Geometry.SQUARED_DISTANCE, tied_coordinates=True, **settings
            )
        else:
            self.refuse_covariates(table)
            self.refuse_cell_covariates(table)
            if self.diagonal == "exclude":
                raise InvalidModelError(
                    "Without dimensions the diagonal is fitted exactly. Leave diagonal out.",
                    ("model", "diagonal"),
                )

        view = _squares.view_of(square, model, "category", tied_effects=self.tied_effects)

        def interpret(fit: Fit) -> Interpretation:
            logs = view.log_symmetric(fit)
            details = QuasiSymmetryDetails(
                symmetric=None if logs is None else listed(np.exp(logs)),
                asymmetry=listed(view.asymmetry(fit)),
            )
            return details, [_squares.TOO_LARGE] * (logs is None)

        task = with_skew(view.task, "square" if model else "pairs") if self.skew else view.task
        return Translation(self, task, interpret, view=view)
