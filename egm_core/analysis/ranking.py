"""The table of models that a paper prints, with criteria that compare."""

import math
from collections.abc import Iterator, Sequence

from egm_core.analysis.recommending import Rival, is_identified, recommend
from egm_core.analysis.result import Result
from egm_core.families import AnyModel
from egm_core.fitted.noise import may_be_misfit
from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.options import EstimatorName
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import Noise


class Candidate(Report):
    name: str
    model: AnyModel
    fit: int
    """Its position among the fits. Equivalent models share one."""


class Line(Candidate):
    model_config = absent_from_older("criterion", "last_axis_is_real", "is_identified")

    error: str | None = None
    """Why it could not be fitted."""
    estimator: EstimatorName | None = None
    status: Status | None = None
    deviance: float | None = None
    df: int | None = None
    p_value: float | None = None
    aic: float | None = None
    """Null, like bic and p_value, unless the fit is a maximum of the likelihood."""
    bic: float | None = None
    criterion: float | None = None
    """BIC, with a higher price for a parameter if the counts are clumped."""
    dissimilarity: float | None = None
    explained: float | None = None
    """The share of the baseline's deviance that it removes."""
    held_out_deviance: float | None = None
    last_axis_is_real: bool | None = None
    """Whether it is stronger than noise would show. Null where a criterion decides that."""
    is_identified: bool | None = None
    comparable: bool = True
    """False if it was fitted to other counts than the first model, or by another likelihood."""


class Summary(Report):
    model_config = absent_from_older("dispersion")

    models: list[Line]
    """In the order asked for."""
    baseline_deviance: float | None
    """Of the first model with no map, and with both effects."""
    dispersion: float | None = None
    """The factor of the fullest model's noise, if that was estimated and allowed for."""
    ranking: list[int]
    """Positions in `models`: the recommended one, and then the others by held-out deviance."""
    recommended: int | None
    reason: str

    def __repr_args__(self) -> Iterator[tuple[str, object]]:
        yield "models", len(self.models)
        yield (
            "recommended",
            None if self.recommended is None else self.models[self.recommended].name,
        )


class _Judge:
    """The criterion that suits a set of results."""

    def __init__(self, results: list[Result]) -> None:
        self.first = results[0]
        # A likelihood of whole rows counts those, and so must the fits with no map beside it.
        by_row = (result for result in results if result.estimator in ("marginal", "conditional"))
        self.of_rows = next(by_row, None)
        has_theta = any(result.dispersion for result in results)
        self.by_likelihood = has_theta or self.first.model.outcomes is not None
        fullest = min(filter(self.compares, results), key=lambda fit: fit.df, default=self.first)
        self.dispersion = None if has_theta else _dispersion(fullest)
        self.price = None  # Of a parameter, if it is not BIC's.
        if self.dispersion:
            price = self.dispersion * math.log(fullest.cells or 1)
            has_a_unit = not (fullest.noise and fullest.noise.of_amounts)
            self.price = None if has_a_unit and price <= math.log(fullest.total) else price

    def compares(self, result: Result) -> bool:
        if self.of_rows and result.dimensions and result.estimator != self.of_rows.estimator:
            return False
        same_outcomes = result.model.outcomes == self.first.model.outcomes
        return same_outcomes and math.isclose(result.total, self.first.total)

    def criteria(self, result: Result) -> dict[str, float | None]:
        if result.bic is None or result.convergence.status is not Status.CONVERGED:
            return {}
        aic = result.aic
        bic = criterion = result.bic
        parameters = result.parameters or 0
        if self.of_rows and not result.dimensions:
            rows = sum(point is not None for point in self.of_rows.rows.coordinates)
            price = math.log(rows)
            if weights := result.case_weights:
                fitted = min(rows, weights.cases)  # A row of weight 0 has a point too.
                price = weights.design_effect * math.log(fitted / weights.design_effect)
            aic = result.likelihood_aic
            bic = criterion = -2 * result.log_likelihood + parameters * price
        elif self.by_likelihood and result.likelihood_bic is not None:
            aic = result.likelihood_aic
            bic = criterion = result.likelihood_bic
            if self.price is not None:
                criterion = -2 * result.log_likelihood + parameters * self.price
        elif self.price is not None:
            criterion = result.deviance - result.df * self.price
        return {"p_value": result.p_value, "aic": aic, "bic": bic, "criterion": criterion}

    def line(self, candidate: Candidate, result: Result, baseline: float | None) -> Line:
        return Line(
            **dict(candidate),
            **result.model_dump(include={"estimator", "deviance", "df", "dissimilarity"}),
            **self.criteria(result),
            status=result.convergence.status,
            explained=1 - result.deviance / baseline if baseline else None,
            held_out_deviance=result.held_out and result.held_out.deviance,
            last_axis_is_real=result.last_axis.is_real if result.last_axis else None,
            is_identified=is_identified(result),
            comparable=self.compares(result),
        )


def _dispersion(result: Result) -> float | None:
    """The factor of its noise, if that was estimated and can be told from misfit."""
    noise = result.noise
    if not noise and result.overdispersion and result.options.overdispersion:  # Stored without.
        noise = Noise(factor=result.overdispersion.ratio, df=result.df)
    return noise.factor if noise and noise.df and not may_be_misfit(noise, result.df) else None


def ranked(outcomes: Sequence[tuple[Candidate, Result | str]], baseline: float | None) -> Summary:
    results = [outcome for _, outcome in outcomes if isinstance(outcome, Result)]
    judge = _Judge(results) if results else None
    lines = []
    rivals = []
    for position, (candidate, outcome) in enumerate(outcomes):
        if isinstance(outcome, str) or not judge:
            lines.append(Line(**dict(candidate), error=str(outcome)))
            continue
        line = judge.line(candidate, outcome, baseline)
        lines.append(line)
        if line.comparable and line.status is Status.CONVERGED:
            rivals.append(Rival(position, line.name, line.criterion, outcome))
    rivals.sort(key=lambda rival: rival.held_out)
    dispersion = judge.dispersion if judge else None
    best, reason = recommend(rivals, dispersion if judge and judge.price else None)
    if best is not None and len(rivals) == 1 < len(lines):
        reason = f"{rivals[0].name} is the only model that could be ranked."
    positions = [rival.position for rival in rivals]
    return Summary(
        models=lines,
        baseline_deviance=baseline,
        dispersion=dispersion,
        ranking=sorted(positions, key=lambda position: position != best),
        recommended=best,
        reason=reason,
    )
