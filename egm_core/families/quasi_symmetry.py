"""Caussinus's quasi-symmetry, symmetry, and their versions with a map."""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.shared import squares
from egm_core.families.shared.skew import with_skew
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, PairMatrix, Translation
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.specification import Diagonal, Dimensions, Geometry, Specification


class QuasiSymmetryDetails(Details):
    """rate_ij = symmetric_ij * exp((asymmetry_i - asymmetry_j) / 2), but for any skew."""

    estimates = ("symmetric", "asymmetry")
    centred = ("asymmetry",)
    pair_matrix = PairMatrix("symmetric")
    listings = {"rows": ("asymmetry",)}

    family: Literal["quasi_symmetry"] = "quasi_symmetry"
    symmetric: list[list[float | None]] | None
    asymmetry: list[float | None]
    """Sum zero. A category that sends more than it receives is positive."""


class QuasiSymmetry(Family):
    """A square table whose association is the same in both directions."""

    takes_cell_covariates = True
    is_free_without_map = True
    title = "Quasi symmetry"
    reports_a_matrix = True
    hints = Hints(expected="counts")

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
        view = self._view(table)
        task = view.task
        if self.skew:
            task = with_skew(task, "pairs" if self.dimensions is None else "square")
        estimated = partial(_estimated, view)
        return Translation(self, task, partial(_interpret, view), estimated=estimated, view=view)

    def _view(self, table: Table) -> squares.SquareView:
        square = self.square(table)
        if self.dimensions is not None:
            settings = self.model_dump(exclude={"family", "skew"})
            model = Specification(
                geometry=Geometry.SQUARED_DISTANCE, tied_coordinates=True, **settings
            )
            return squares.with_map(square, model, "category")
        self.refuse_covariates(table)
        self.refuse_cell_covariates(table)
        if self.diagonal == "exclude":
            raise InvalidModelError(
                "Without dimensions the diagonal is fitted exactly. Leave `diagonal` out.",
                ("model", "diagonal"),
            )
        return squares.with_free_pairs(square, "category", tied_effects=self.tied_effects)


def _estimated(view: squares.SquareView, fit: Fit) -> dict[str, Any]:
    return {"asymmetry": listed(view.asymmetry(fit))}


def _interpret(view: squares.SquareView, fit: Fit) -> Interpretation:
    log_symmetric = view.log_symmetric(fit)
    asymmetry = listed(view.asymmetry(fit))
    if log_symmetric is None:
        return QuasiSymmetryDetails(symmetric=None, asymmetry=asymmetry), [squares.MATRIX_LEFT_OUT]
    return QuasiSymmetryDetails(symmetric=listed(np.exp(log_symmetric)), asymmetry=asymmetry), []
