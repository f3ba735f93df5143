"""What a reader should know before using a fit, in words that name the labels concerned."""

from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Indices, Mask, any_in_row
from egm_core.fitted.avoidance import avoidance
from egm_core.fitted.fit import Solution
from egm_core.fitted.identification import Identification
from egm_core.fitted.normalisation import Normalised
from egm_core.model.design import Axis, Design
from egm_core.model.structure import Margin
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.progress import Status
from egm_core.schema.specification import Geometry
from egm_core.solver.estimate import Estimate


def notes(
    solution: Solution, found: Estimate, normalised: Normalised, counted: Identification
) -> Iterator[Note]:
    design, structure = solution.design, solution.design.structure
    sides = list(zip(design.axes, (structure.rows, structure.columns), strict=True))
    for axis, margin in (sides[::-1] if design.transposed else sides)[design.task.internal_rows :]:
        yield from _set_aside(design, axis, margin)
        if margin.independent is not None and axis.covariates and not margin.independent.all():
            names = [axis.covariates.names[k] for k in np.flatnonzero(~margin.independent)]
            yield Note(
                code="redundant_covariate",
                message=f"A covariate that is constant, or a combination of those before it, adds "
                f"nothing and gets no weight: {quoted(names, 20)}.",
            )
    yield from _disconnected(solution)
    yield from _escape(solution, found)
    yield from avoidance(design)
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
    squared = structure.geometry is Geometry.SQUARED_DISTANCE and structure.dimensions
    if (
        squared
        and structure.absorbs_squares
        and not (structure.tied_coordinates or structure.fixes_points)
    ):
        yield Note(
            code="distances_are_conventional",
            message="With both effects this is the inner-product model. The rows' scale against "
            "the columns' is a convention, so row-to-column distances are not estimates.",
        )


def _set_aside(design: Design, axis: Axis, margin: Margin) -> Iterator[Note]:
    if len(axis.kept) == len(axis.labels) and axis.has_effect.all() and axis.has_point.all():
        return
    dropped = np.setdiff1d(np.arange(len(axis.labels)), axis.kept, assume_unique=True)
    none, gaps = ~any_in_row(axis.has_effect), any_in_row(~axis.has_effect)
    gaps &= design.task.table.form != "records"  # There it is only an unanswered variable.
    cases = (
        ([axis.labels[k] for k in dropped], "has no estimates and changes nothing else"),
        (axis.names(none & margin.effects), "has no effect; the tie gives it its point"),
        (axis.names(gaps & ~none), "in some block has no effect in that block"),
        (axis.names(~axis.has_point), "has no point; the tie gives it its effect"),
    )
    empty = "that is tied to none or to all" if design.cells.binary else "with no counts to fit"
    for labels, outcome in cases:
        if labels:
            yield Note(
                code="set_aside", message=f"A {axis.noun} {empty} {outcome}: {quoted(labels, 20)}."
            )


def _disconnected(solution: Solution) -> Iterator[Note]:
    design, structure = solution.design, solution.design.structure
    side = design.task.internal_rows or design.transposed
    axis, parts = design.axes[side], solution.parts[side]
    if (structure.dimensions or structure.both_effects) and parts.max() > parts.min():
        numbers = np.unique(parts)
        listed = "; ".join(quoted(axis.names(parts == k), 5) for k in numbers[:5])
        yield Note(
            code="disconnected",
            message=f"The data fall into {len(numbers)} parts that share no observation, so "
            f"estimates compare only within a part. They are: {listed}"
            f"{'; and more' if len(numbers) > 5 else ''}.",
        )


def _escape(solution: Solution, found: Estimate) -> Iterator[Note]:
    design = solution.design
    chosen: list[Mask | Indices]
    if solution.runaway:
        chosen = list(solution.runaway[:2])
        cause = "the effects can fit some cells ever better by running off"
    elif found.escape is not None:
        n, m = design.cells.shape
        chosen = [np.argsort(-radii)[:3] for radii in np.split(found.escape.radii[: n + m], [n])]
        cause = f"the deviance falls to {found.escape.deviance:.6g} and on as points run off"
    else:
        return
    named = [(axis.noun, axis.names(own)) for axis, own in zip(design.axes, chosen, strict=True)]
    named = (named[::-1] if design.transposed else named)[design.task.internal_rows :]
    phrases = dict.fromkeys(f"{noun} {quoted(names)}" for noun, names in named if names)
    cause += f" ({'; '.join(phrases)})"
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
