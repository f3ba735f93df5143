"""Put a result together."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from egm_core.analysis.result import Result
from egm_core.arrays import listed
from egm_core.families import Translation
from egm_core.fitted.fit import Solution
from egm_core.fitted.goodness import goodness
from egm_core.fitted.identification import identify
from egm_core.fitted.normalisation import normalise
from egm_core.fitted.notes import notes
from egm_core.model import connectivity
from egm_core.model.connectivity import Runaway
from egm_core.model.design import Design
from egm_core.model.parameters import Parameters, Side, side_of
from egm_core.runtime.monitor import Budget
from egm_core.schema.base import Note
from egm_core.schema.progress import Convergence, TracePoint
from egm_core.solver.estimate import Estimate

_LONGEST_TRACE = 2_000
_SPARSE = Note(
    code="sparse_counts",
    message="With less than one count a cell the deviance is not chi-square, so the p-value is no "
    "test of fit. Compare models by their held-out deviance.",
)


def summarise(
    translation: Translation,
    design: Design,
    found: Estimate,
    runaway: Runaway | None,
    budget: Budget,
) -> Result:
    normalised = normalise(design, found.problem, found.theta)
    parameters, association = normalised.parameters, normalised.association
    parts = connectivity.parts(design.structure, design.cells)
    solution = Solution(design, parameters, found.penalty, parts, runaway)
    fit = goodness(design, parameters, budget.crew)
    counted = identify(design, found.problem, found.theta, parts)
    df = fit.observed - counted.identified
    model: Any = translation.model
    if "dimensions" in type(model).model_fields and not design.task.internal_rows:
        model = model.model_copy(update={"dimensions": design.structure.dimensions})
    details, own_notes = translation.interpret(solution)
    # Where the family has its own words for something, they stand in for the general ones.
    said = {note.code for note in own_notes}
    general = [
        note for note in notes(solution, found, normalised, counted) if note.code not in said
    ]
    p_value = float(chdtrc(df, fit.deviance)) if df and not found.penalty else None
    if p_value is not None and (design.cells.binary or design.cells.counts.sum() < fit.observed):
        general.append(_SPARSE)
    rows, columns = sides(design, parameters)
    return Result(
        model=model,
        options=design.options,
        estimator="penalized" if found.penalty else "maximum_likelihood",
        penalty=found.penalty,
        deviance=fit.deviance,
        df=df,
        p_value=p_value,
        pearson=fit.pearson,
        log_likelihood=fit.log_likelihood,
        aic=fit.deviance - 2 * df,
        bic=fit.deviance - df * float(np.log(fit.total)),
        dissimilarity=fit.dissimilarity,
        total=fit.total,
        association=None if association is None else association.tolist(),
        main_effect=0.0 if design.task.internal_rows else parameters.main_effect,
        rows=rows,
        columns=columns,
        diagonal_effects=_diagonal_effects(design, parameters),
        details=details,
        notes=[*own_notes, *general],
        convergence=_convergence(found, fit.deviance, budget),
    )


def sides(design: Design, parameters: Parameters) -> tuple[Side, Side]:
    if not design.task.internal_rows:
        return side_of(parameters.rows, parameters.columns), side_of(
            parameters.columns, parameters.rows
        )
    # In the user's own table, a category's effect is that of its row, beside one for each pair.
    own = parameters.columns._replace(block_names=None)
    return side_of(own, own), side_of(own._replace(effects=0 * own.effects), own)


def _diagonal_effects(design: Design, parameters: Parameters) -> list[float | None] | None:
    if design.task.model.diagonal != "free":
        return None
    counts, every = design.free_diagonal, np.arange(len(design.free_diagonal))
    logs = np.log(np.where(counts > 0, counts, np.nan)) - parameters.log_rates_at(every, every)
    both, i, j = np.intersect1d(design.axes[0].kept, design.axes[1].kept, return_indices=True)
    logs[both] -= design.cells.offsets(i, j)
    effects: list[float | None] = listed(logs)
    return effects


def _convergence(found: Estimate, deviance: float, budget: Budget) -> Convergence:
    steps = list(enumerate(found.trace[:-1], start=1))
    trace = [
        TracePoint(iteration=iteration, deviance=max(2 * half, 0), seconds=seconds)
        for iteration, (half, seconds) in steps[:: 1 + len(steps) // _LONGEST_TRACE]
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
