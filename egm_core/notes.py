"""What a reader should know before using a fit, in words that name the labels concerned."""

from collections.abc import Iterator

import numpy as np

from egm_core import connectivity
from egm_core.arrays import Mask
from egm_core.design import Axis, Design
from egm_core.errors import quoted
from egm_core.identification import Identification
from egm_core.model import Geometry
from egm_core.normalisation import Normalised
from egm_core.result import Note, Status
from egm_core.solver.estimate import Estimate


def notes(
    design: Design,
    found: Estimate,
    normalised: Normalised,
    counted: Identification,
    vanishing: Mask,
) -> Iterator[Note]:
    yield from _set_aside(design.rows, "row", design.structure.row_effects)
    yield from _set_aside(design.columns, "column", design.structure.column_effects)
    yield from _disconnected(design)
    yield from _escape(design, found, vanishing)
    if found.status in (Status.ITERATION_LIMIT, Status.TIME_LIMIT):
        option = "time_limit" if found.status is Status.TIME_LIMIT else "max_iterations"
        yield Note(
            code=found.status,
            message=f"The search stopped before it converged; this is its best point so far. "
            f"A larger {option} lets it go on.",
        )
    if normalised.empty_axes.any():
        axes = ", ".join(str(k + 1) for k in np.flatnonzero(normalised.empty_axes))
        yield Note(
            code="empty_dimension",
            message=f"Every coordinate is 0 on axis {axes}: fewer dimensions fit as well"
            f"{' under this penalty' if found.penalty else ''}.",
        )
    if counted.identified < counted.nominal:
        yield Note(
            code="not_identified",
            message=f"The model has {counted.nominal} parameters, and the observed cells identify "
            f"{counted.identified}. Other parameters give the same fitted values as these.",
        )
    structure = design.structure
    squared = structure.geometry is Geometry.SQUARED_DISTANCE and structure.dimensions
    if squared and structure.absorbs_squares and not structure.tied_coordinates:
        yield Note(
            code="distances_are_conventional",
            message="With both effects this is the inner-product model. The rows' scale against "
            "the columns' is a convention, so row-to-column distances are not estimates.",
        )


def _set_aside(axis: Axis, side: str, has_effects: bool) -> Iterator[Note]:
    dropped = np.setdiff1d(np.arange(len(axis.labels)), axis.kept, assume_unique=True)
    cases = (
        ([axis.labels[k] for k in dropped], "has no estimates and changes nothing else"),
        (axis.names(~axis.has_effect & has_effects), "has no effect; the tie gives it its point"),
        (axis.names(~axis.has_point), "has no point; the tie gives it its effect"),
    )
    for labels, outcome in cases:
        if labels:
            yield Note(
                code="set_aside",
                message=f"A {side} with no counts to fit {outcome}: {quoted(labels, 20)}.",
            )


def _disconnected(design: Design) -> Iterator[Note]:
    structure = design.structure
    if not (structure.dimensions or structure.both_effects):
        return
    rows, _ = connectivity.parts(design.observed, tied=structure.tied)
    numbers = np.unique(rows)
    if len(numbers) > 1:
        listed = "; ".join(quoted(design.rows.names(rows == k), 5) for k in numbers[:5])
        yield Note(
            code="disconnected",
            message=f"The table falls into {len(numbers)} parts that share no observed cell, so "
            f"effects and positions compare only within a part. Their rows: {listed}"
            f"{'; and more' if len(numbers) > 5 else ''}.",
        )


def _escape(design: Design, found: Estimate, vanishing: Mask) -> Iterator[Note]:
    if vanishing.any():
        cause = (
            "the effects can drive some zero cells to a rate of 0 (rows "
            f"{quoted(design.rows.names(vanishing.sum(axis=1) > 0))}; columns "
            f"{quoted(design.columns.names(vanishing.sum(axis=0) > 0))})"
        )
    elif found.escape is not None:
        far = [
            quoted(axis.names(np.argsort(-np.linalg.norm(side[0], axis=0))[:3]))
            for axis, side in (
                (design.rows, found.escape.points.x),
                (design.columns, found.escape.points.y),
            )
        ]
        cause = (
            f"the deviance falls to {found.escape.deviance:.6g} and on as points run off "
            f"(farthest rows {far[0]}; farthest columns {far[1]})"
        )
    else:
        return
    if found.penalty:
        yield Note(
            code="no_finite_optimum",
            message=f"The likelihood has no usable maximum: {cause}. This fit is penalised with "
            f"rho = {found.penalty:.3g}, which keeps it finite.",
        )
    elif found.status is Status.CONVERGED:
        yield Note(
            code="local_maximum",
            message=f"This is the best finite maximum found, but elsewhere {cause}. "
            "A penalty of 0 follows that escape.",
        )
    else:
        yield Note(
            code="no_finite_optimum",
            message=f"The likelihood has no maximum: {cause}. These parameters are only where "
            "the search stopped; penalty 'auto' gives a usable fit.",
        )
