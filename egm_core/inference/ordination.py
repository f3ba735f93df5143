"""The sides of a map whose points are exact functions of covariates: a constrained ordination."""

from typing import Literal, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.fitted.fit import Fit
from egm_core.model.axis import Axis
from egm_core.model.restrictions import standardised

_NAMES: tuple[Literal["rows"], Literal["columns"]] = ("rows", "columns")


class Constrained(NamedTuple):
    """A side that has covariates. Its arrays are over the lines that were fitted."""

    name: Literal["rows", "columns"]  # In the table.
    side: int  # In the problem, which may be transposed.
    axis: Axis
    values: Floats  # (lines, covariates), standardised. Those that add nothing are left out.
    terms: dict[str, Indices]  # Each variable's positions among those, if it has any.

    @property
    def spare_lines(self) -> int:
        """The residual df. With none, the covariates leave every point free."""
        return int(len(self.values) - self.values.shape[1] - 1)


def constrained_sides(fit: Fit) -> list[Constrained]:
    """Tied points are one side, the rows. Under a law, each row keeps a point of its own."""
    if fit.estimator.by_row:
        return []
    design = fit.design
    n_sides = 1 if design.problem.predictor.map.tied else 2
    found = []
    for name, side in zip(_NAMES[:n_sides], design.order, strict=False):
        axis = design.axes[side]
        used = axis.independent
        if axis.covariates is None or used is None or not used.any():
            continue
        values = standardised(axis.covariates.values[axis.kept][:, used])[0]
        places = np.cumsum(used) - 1
        terms = {
            variable: places[members][used[members]]
            for variable, members in axis.covariates.by_variable().items()
            if used[members].any()
        }
        found.append(Constrained(name, side, axis, values, terms))
    return found


def jackknifed_sides(fit: Fit) -> list[Constrained]:
    """Those whose weights get their errors by leaving out whole lines."""
    if not fit.dimensions or fit.design.options.standard_errors != "asymptotic":
        return []
    sides = [side for side in constrained_sides(fit) if side.spare_lines]
    if fit.design.cells.rows.weights is None:
        return sides
    return [side for side in sides if side.name != "rows"]  # The sandwich is of whole rows already.
