"""Turn the solver's estimate into a result in the request's own order and labels."""

import numpy as np
from scipy.special import chdtrc

from egm_core.arrays import Floats, Mask
from egm_core.design import Axis, Design
from egm_core.geometry import interaction_for, log_rates
from egm_core.goodness import goodness
from egm_core.identification import identify
from egm_core.model import Options
from egm_core.normalisation import normalise
from egm_core.notes import notes
from egm_core.result import Convergence, Result, Side, TracePoint
from egm_core.solver.budget import Budget
from egm_core.solver.estimate import Estimate


def summarise(
    design: Design, options: Options, found: Estimate, vanishing: Mask, budget: Budget
) -> Result:
    structure = design.structure
    normalised = normalise(design, found.points, options)
    # Every figure comes from the parameters as reported, so the two cannot disagree.
    interaction = interaction_for(structure.geometry, tied=structure.tied_coordinates)
    fitted = log_rates(interaction, normalised.points)[0] + normalised.main_effect + design.offsets
    fit = goodness(design, fitted, options.sampling)
    counted = identify(design, normalised.points)
    df = int(design.observed.sum()) - counted.identified
    association = normalised.association
    return Result(
        model=design.model,
        options=options,
        estimator="penalized" if found.penalty else "maximum_likelihood",
        penalty=found.penalty,
        deviance=fit.deviance,
        df=df,
        p_value=float(chdtrc(df, fit.deviance)) if df and not found.penalty else None,
        pearson=fit.pearson,
        log_likelihood=fit.log_likelihood,
        aic=fit.deviance - 2 * df,
        bic=fit.deviance - df * float(np.log(fit.total)),
        dissimilarity=fit.dissimilarity,
        association=None if association is None else association.tolist(),
        main_effect=normalised.main_effect,
        rows=_side(design.rows, normalised.points.rows[0], structure.row_effects),
        columns=_side(design.columns, normalised.points.columns[0], structure.column_effects),
        diagonal_effects=_diagonal_effects(design, fitted),
        notes=list(notes(design, found, normalised, counted, vanishing)),
        convergence=_convergence(found, fit.deviance, budget),
    )


def _side(axis: Axis, parameters: Floats, has_effects: bool) -> Side:
    coordinates: list[list[float] | None] = [None] * len(axis.labels)
    effects: list[float | None] = [None if has_effects else 0.0] * len(axis.labels)
    # Adding 0 turns -0.0 into 0.0.
    listed = axis.kept.tolist(), (parameters.T + 0.0).tolist(), axis.has_point, axis.has_effect
    for k, (effect, *point), has_point, has_effect in zip(*listed, strict=True):
        if has_point:
            coordinates[k] = point
        if has_effect:
            effects[k] = effect
    return Side(labels=list(axis.labels), coordinates=coordinates, effects=effects)


def _diagonal_effects(design: Design, fitted: Floats) -> list[float | None] | None:
    if design.model.diagonal != "free":
        return None
    rows, columns, counts = design.rows, design.columns, design.free_diagonal
    effects: list[float | None] = [None] * len(counts)
    for k, i, j in zip(*np.intersect1d(rows.kept, columns.kept, return_indices=True), strict=True):
        if counts[k] > 0 and design.observed[i].any() and design.observed[:, j].any():
            effects[k] = float(np.log(counts[k]) - fitted[i, j])
    return effects


def _convergence(found: Estimate, deviance: float, budget: Budget) -> Convergence:
    trace = [
        TracePoint(iteration=iteration, deviance=max(2 * half, 0), seconds=seconds)
        for iteration, (half, seconds) in enumerate(found.trace[:-1], start=1)
    ]
    # The search saw a smoothed distance to the end; the last entry is the exact one.
    seconds = found.trace[-1][1] if found.trace else budget.seconds
    trace.append(TracePoint(iteration=len(found.trace), deviance=deviance, seconds=seconds))
    return Convergence(
        status=found.status,
        iterations=len(found.trace),
        gradient_norm=found.gradient_norm,
        seconds=budget.seconds,
        trace=trace,
        starts=found.starts,
    )
