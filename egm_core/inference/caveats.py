"""Where an error has no meaning, whichever way it was computed."""

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.fitted.notes import empty_axes
from egm_core.inference.quantities import Quantities, no_errors
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import Noise


def obstacle(status: Status, noise: Noise | None, options: Options) -> Note | None:
    """Why a fit can have no errors at all."""
    if status is not Status.CONVERGED:
        cause = "has no maximum" if status is Status.UNBOUNDED else "stopped at a limit"
        return no_errors(f"Standard errors describe an optimum, and this fit {cause}.")
    if noise is None and options.standard_errors != "robust":
        return no_errors(
            "The table has fractions, and the fit leaves no df to show how much they vary. If they "
            "vary as counts do, set overdispersion to false."
        )
    return None


def blank_out(quantities: Quantities, errors: Floats, unidentified: Mask | None) -> list[Note]:
    """Set the errors that have no meaning to NaN, in place, and say why."""
    fit = quantities.fit
    notes = []
    if (empty := empty_axes(fit)).any():
        for k in (0, 1):
            quantities.points(errors, k)[:, empty] = np.nan
        if fit.shown.association is not None:
            errors[quantities.association[empty]] = np.nan
        notes.append(no_errors("An empty axis is at the edge of the model, and has no errors."))
    if unidentified is None:
        return notes
    lost = unidentified & ~np.isnan(errors)
    errors[lost] = np.nan
    if fit.design.columns.partition:  # Beside an anchor, the other blocks' levels mean nothing.
        lost[quantities.effects] = lost[quantities.main_effect] = False
    if lost.any():
        names = names_with(quantities, lost * 1.0)
        among = f", among them the points of {quoted(names)}" if names else ""
        notes.append(
            no_errors(f"{lost.sum()} estimates are not identified and have no errors{among}.")
        )
    return notes


def names_with(quantities: Quantities, marks: Floats) -> list[str]:
    """The labels of the points that have a mark in any coordinate."""
    sides = quantities.fit.shown.sides
    marked = (np.flatnonzero(quantities.points(marks, k).sum(axis=1)) for k in (0, 1))
    return list(
        dict.fromkeys(
            side.labels[i] for side, lines in zip(sides, marked, strict=True) for i in lines
        )
    )
