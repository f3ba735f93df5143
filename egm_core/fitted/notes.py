"""What a reader should know before using a fit, in words that name the labels concerned."""

from collections.abc import Iterator, Sequence

import numpy as np

from egm_core.arrays import Indices, Mask, any_in_row
from egm_core.fitted.avoidance import avoidance
from egm_core.fitted.fit import Fit
from egm_core.fitted.history import notes_on_time
from egm_core.fitted.identification import Identification
from egm_core.fitted.laws import notes_on_law
from egm_core.model import connectivity
from egm_core.model.design import Axis, Design
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.progress import Status
from egm_core.solver.estimators import Estimate

_MOST_LABELS = 20  # So many are named, which keeps a note readable.
_MOST_PARTS = 5  # Likewise.


def notes(fit: Fit, found: Estimate, counted: Identification) -> Iterator[Note]:
    design = fit.design
    predictor = fit.design.problem.predictor
    for side in _named_sides(design):
        axis = design.axes[side]
        yield from _set_aside(design, axis, predictor.effects.margins[side].on)
        if axis.independent is not None and axis.covariates and not axis.independent.all():
            names = [axis.covariates.names[k] for k in np.flatnonzero(~axis.independent)]
            yield Note(
                code="redundant_covariate",
                message=f"A covariate that is constant, or a combination of those before it, adds "
                f"nothing and gets no weight: {quoted(names, _MOST_LABELS)}.",
            )
    yield from notes_on_law(fit.law, design.problem.background)
    yield from _disconnected(design)
    yield from notes_on_time(fit) if design.problem.walk else _separate_parts(design)
    yield from escape(design, found)
    yield from avoidance(design)
    if found.status in (Status.ITERATION_LIMIT, Status.TIME_LIMIT):
        option = "time_limit" if found.status is Status.TIME_LIMIT else "max_iterations"
        yield Note(
            code=found.status,
            message=f"The search stopped before it converged; this is its best point so far. "
            f"A larger `{option}` lets it go on.",
        )
    if (empty := empty_axes(fit)).any() and not predictor.map.fixes_points:
        axes = ", ".join(str(k + 1) for k in np.flatnonzero(empty))
        yield Note(
            code="empty_dimension",
            message=f"Every coordinate is 0 on axis {axes}: fewer dimensions fit as well"
            f"{' under this penalty' if fit.penalty else ''}.",
        )
    if counted.identified < counted.nominal and not fit.estimator.by_row:
        yield Note(
            code="not_identified",
            message=f"The model has {counted.nominal} parameters, and the observed cells identify "
            f"{counted.identified}. Other parameters give the same fitted values as these.",
        )
    for term in predictor.terms:
        yield from term.notes()


def empty_axes(fit: Fit) -> Mask:
    return ~any_in_row(np.abs(np.hstack(fit.parameters.coordinates)) > 0)


def _named_sides(design: Design) -> list[int]:
    return [side for side in design.order if design.axes[side].noun]


def _set_aside(design: Design, axis: Axis, has_effects: bool) -> Iterator[Note]:
    if len(axis.kept) == len(axis.labels) and axis.has_effect.all() and axis.has_point.all():
        return
    dropped = np.flatnonzero(axis.positions < 0)
    if axis is design.rows and (weights := design.task.table.case_weights) is not None:
        dropped = dropped[weights[dropped] > 0]  # The others have a note of their own.
    none = ~any_in_row(axis.has_effect)
    gaps = any_in_row(~axis.has_effect)
    gaps &= design.task.table.form != "records"  # There it is only an unanswered variable.
    cases = (
        ([axis.labels[k] for k in dropped], "has no estimates and changes nothing else"),
        (axis.names(none & has_effects), "has no effect; the tie gives it its point"),
        (axis.names(gaps & ~none), "in some block has no effect in that block"),
        (axis.names(~axis.has_point), "has no point; the tie gives it its effect"),
    )
    article = "An" if (axis.noun or "").startswith(tuple("aeiou")) else "A"
    line = f"{article} {axis.noun} {design.problem.likelihood.extreme}"
    for labels, outcome in cases:
        if labels:
            yield Note(
                code="set_aside", message=f"{line} {outcome}: {quoted(labels, _MOST_LABELS)}."
            )


def _disconnected(design: Design) -> Iterator[Note]:
    side = _named_sides(design)[0]
    predictor = design.problem.predictor
    axis = design.axes[side]
    parts = design.problem.parts[side]
    numbers = np.flatnonzero(np.bincount(parts))
    if (predictor.map.present or predictor.effects.both) and len(
        numbers
    ) > predictor.effects.n_layers:
        listed = "; ".join(
            quoted(axis.names(parts == k), _MOST_PARTS) for k in numbers[:_MOST_PARTS]
        )
        yield Note(
            code="disconnected",
            message=f"The data fall into {len(numbers)} parts that share no observation, so "
            f"estimates compare only within a part. They are: {listed}"
            f"{'; and more' if len(numbers) > _MOST_PARTS else ''}.",
        )


def _separate_parts(design: Design) -> Iterator[Note]:
    predictor = design.problem.predictor
    cells = design.cells
    side = _named_sides(design)[0]
    by_covariates = any(restriction.basis is not None for restriction in predictor.map.restrictions)
    if predictor.map.linear or by_covariates or len(cells.counts) == cells.n_observed:
        return
    if cells.has_a_hub:
        return
    axis = design.axes[side]
    view = (cells, cells.transposed)[side]
    parts = np.where(
        view.totals.any(axis=1), connectivity.counted_parts(cells, predictor.map.tied)[side], -1
    )
    numbers, sizes = np.unique(parts[parts >= 0], return_counts=True)
    if len(numbers) > len(np.unique(design.problem.parts[side][parts >= 0])):
        others = axis.names((parts >= 0) & (parts != numbers[sizes.argmax()]))
        yield Note(
            code="separate_parts",
            message=f"The counts fall into {len(numbers)} parts with only zeros between them, and "
            "the first axes only tell those apart. Fit each part on its own. Outside the largest "
            f"are {quoted(others, _MOST_LABELS)}.",
        )


def escape(design: Design, found: Estimate) -> Iterator[Note]:
    def naming(cause: str, chosen: Sequence[Mask | Indices]) -> str:
        named = (
            (design.axes[k].noun, design.axes[k].names(chosen[k])) for k in _named_sides(design)
        )
        phrases = dict.fromkeys(f"{noun} {quoted(names)}" for noun, names in named if names)
        return f"{cause} ({'; '.join(phrases)})"

    if escapes := design.problem.escapes.values():
        cause = ", and ".join(
            naming(escape.cause, (escape.rows, escape.columns)) for escape in escapes
        )
    elif escape := found.escape:
        cause = naming(escape.cause, (escape.rows, escape.columns))
    else:
        return
    if penalty := found.estimator.penalty:
        yield Note(
            code="no_finite_optimum",
            message=f"The likelihood has no usable maximum: {cause}. This fit is penalised with "
            f"rho = {penalty:.3g}, which keeps it finite.",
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
            message=f"The likelihood has no maximum: {cause}. These parameters are only where the "
            "search stopped; `penalty` set to 'auto' gives a usable fit.",
        )
