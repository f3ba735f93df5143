"""Caussinus's quasi-symmetry, symmetry, and their versions with a map."""

from typing import Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.families import _squares
from egm_core.families.base import Details, Family, Interpretation, Translation
from egm_core.fitted.fit import Solution
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.specification import Diagonal, Dimensions, Geometry, Specification


class QuasiSymmetryDetails(Details):
    """rate_ij = symmetric_ij * exp((asymmetry_i - asymmetry_j) / 2)."""

    estimates = ("symmetric", "asymmetry")
    listings = {"rows": ("asymmetry",)}

    family: Literal["quasi_symmetry"] = "quasi_symmetry"
    symmetric: list[list[float | None]] | None
    asymmetry: list[float | None]
    """Sum zero. A category that sends more than it receives is positive."""


class QuasiSymmetry(Family):
    """A square table whose association is the same in both directions."""

    family: Literal["quasi_symmetry"] = "quasi_symmetry"
    dimensions: Dimensions | None = None
    """Without it each pair has its own effect; with it, they follow a map of squared distances."""
    tied_effects: StrictBool = False
    """Symmetry: no category sends more than it receives."""
    diagonal: Diagonal = "include"
    """With dimensions: whether the diagonal is fitted by the map, missing, or free."""

    def translate(self, table: Table) -> Translation:
        square, model = self.square(table), None
        if self.dimensions is not None:
            settings = self.model_dump(exclude={"family"})
            model = Specification(
                geometry=Geometry.SQUARED_DISTANCE, tied_coordinates=True, **settings
            )
        else:
            self.refuse_covariates(table)
            if self.diagonal == "exclude":
                raise InvalidModelError(
                    "Without dimensions the diagonal is fitted exactly. Leave diagonal out.",
                    ("model", "diagonal"),
                )

        def interpret(solution: Solution) -> Interpretation:
            logs = _squares.log_symmetric(square, solution)
            details = QuasiSymmetryDetails(
                symmetric=None if logs is None else listed(np.exp(logs)),
                asymmetry=listed(_squares.asymmetry(solution)),
            )
            return details, [_squares.TOO_LARGE] * (logs is None)

        task = _squares.task_for(square, model, "category", tied_effects=self.tied_effects)
        return Translation(self, task, interpret)
