"""The table of models that a paper prints, and which of them to recommend."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from egm_core.analysis.result import Result
from egm_core.families import AnyModel
from egm_core.fitted.adequacy import LEVEL
from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.options import EstimatorName
from egm_core.schema.progress import Status
from egm_core.solver.folds import FEWEST_CELLS

# Convergence leaves two fits of one optimum this far apart, as a share of their deviance or of 1.
_TIE = 1e-6
_CLEAR = 2  # Standard errors, over the folds, that make a difference clear.
_FEWEST_DF = 30  # With fewer, noise cannot be told from misfit.


class Candidate(Report):
    name: str
    model: AnyModel
    fit: int
    """Its position among the fits. Equivalent models share one."""


class Line(Candidate):
    model_config = absent_from_older("criterion")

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
    """What the choice is by: BIC, with a higher price for a parameter if the counts are clumped."""
    dissimilarity: float | None = None
    explained: float | None = None
    """The share of the baseline's deviance that it removes."""
    held_out_deviance: float | None = None
    comparable: bool = True
    """False if it was fitted to other counts than the first model, or by another likelihood."""


class Summary(Report):
    model_config = absent_from_older("dispersion")

    models: list[Line]
    """In the order asked for."""
    baseline_deviance: float | None
    """Of the first model with no map, and with both effects."""
    dispersion: float | None = None
    """Pearson's chi-square over its df in the fullest model, if that leaves 30 or more."""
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


class _Entry(NamedTuple):
    position: int
    line: Line
    result: Result

    @property
    def folds(self) -> list[float]:
        return self.result.held_out.folds if self.result.held_out else []

    @property
    def size(self) -> tuple[int, int, int]:
        """Of two models that fit alike, the simpler has the lower."""
        return -self.result.df, self.result.dimensions, self.position


class _Judge:
    """The criterion that suits a set of results."""

    def __init__(self, results: list[Result]) -> None:
        self.first, self.dispersion = results[0], None
        # A likelihood of whole rows counts those, and so must the fits with no map beside it.
        self.of_rows = next(
            (own for own in results if own.estimator in ("marginal", "conditional")), None
        )
        self.by_likelihood = any(own.dispersion for own in results) or (
            self.first.model.outcomes is not None
        )
        fullest = min(filter(self.compares, results), key=lambda own: own.df, default=self.first)
        self.clumped = bool(fullest.overdispersion and fullest.overdispersion.p_value < LEVEL)
        self.measured = fullest.df >= _FEWEST_DF and not self.by_likelihood
        if self.measured and fullest.overdispersion and fullest.options.overdispersion:
            self.dispersion = fullest.overdispersion.ratio
        self.price = max(
            math.log(fullest.total), (self.dispersion or 0) * math.log(fullest.cells or 1)
        )
        self.is_bic = self.price == math.log(fullest.total)

    def compares(self, result: Result) -> bool:
        alike = (
            not (self.of_rows and result.dimensions) or result.estimator == self.of_rows.estimator
        )
        alike &= result.model.outcomes == self.first.model.outcomes
        return alike and math.isclose(result.total, self.first.total)

    def criteria(self, result: Result) -> dict[str, float | None]:
        if result.bic is None or result.convergence.status is not Status.CONVERGED:
            return {}
        found = {"p_value": result.p_value, "aic": result.aic, "bic": result.bic}
        if self.of_rows and not result.dimensions:
            rows = sum(point is not None for point in self.of_rows.rows.coordinates)
            bic = -2 * result.log_likelihood + (result.parameters or 0) * math.log(rows)
            found |= {"aic": result.likelihood_aic, "bic": bic}
        elif self.by_likelihood:
            found |= {"aic": result.likelihood_aic, "bic": result.likelihood_bic}
        own = (
            found["bic"]
            if self.is_bic or self.of_rows
            else result.deviance - result.df * self.price
        )
        return found | {"criterion": own}

    def predicts_better(self, one: _Entry, other: _Entry) -> bool:
        """Split counts cannot show it if the counts are clumped, for the parts share the noise."""
        kinds = {
            bool(own.result.held_out and own.result.held_out.whole_cells) for own in (one, other)
        }
        if len(kinds) > 1 or (self.clumped and self.dispersion and kinds != {True}):
            return False
        gains = np.subtract(other.folds, one.folds)
        return bool(gains.mean() > _CLEAR * gains.std(ddof=1) / len(gains) ** 0.5)


def ranked(outcomes: Sequence[tuple[Candidate, Result | str]], baseline: float | None) -> Summary:
    results = [outcome for _, outcome in outcomes if isinstance(outcome, Result)]
    judge, lines, entries = _Judge(results) if results else None, [], []
    for position, (candidate, outcome) in enumerate(outcomes):
        if isinstance(outcome, str) or not judge:
            lines.append(Line(**dict(candidate), error=str(outcome)))
            continue
        line = Line(
            **dict(candidate),
            **outcome.model_dump(include={"estimator", "deviance", "df", "dissimilarity"}),
            **judge.criteria(outcome),
            status=outcome.convergence.status,
            explained=1 - outcome.deviance / baseline if baseline else None,
            held_out_deviance=outcome.held_out and outcome.held_out.deviance,
            comparable=judge.compares(outcome),
        )
        lines.append(line)
        if line.comparable and line.status is Status.CONVERGED and outcome.held_out:
            entries.append(_Entry(position, line, outcome))
    entries.sort(key=lambda entry: sum(entry.folds))
    best, reason = _recommend(entries, judge) if judge and entries else (None, "No fit converged.")
    if len(entries) == 1 < len(lines):
        reason = f"{entries[0].line.name} is the only model that could be ranked."
    return Summary(
        models=lines,
        baseline_deviance=baseline,
        dispersion=judge and judge.dispersion,
        ranking=sorted(
            (entry.position for entry in entries), key=lambda position: position != best
        ),
        recommended=best,
        reason=reason,
    )


def _recommend(entries: list[_Entry], judge: _Judge) -> tuple[int, str]:
    """The criterion chooses among maxima. A penalised fit has none, so it must predict better."""
    maxima = [entry for entry in entries if entry.line.criterion is not None]
    others = [entry for entry in entries if entry.line.criterion is None]
    penalised = _simplest_like(others[0], others) if others else None
    if penalised and not maxima:
        return penalised.position, (
            f"{penalised.line.name} has the lowest held-out deviance. Every fit is penalised, so "
            "AIC and BIC do not apply."
        )
    predictor = _simplest_like(maxima[0], maxima)
    if penalised and judge.predicts_better(penalised, predictor):
        return penalised.position, (
            f"{penalised.line.name} is penalised, so it has no BIC, but its held-out deviance is "
            "more than two standard errors below that of every maximum-likelihood fit."
        )
    best = _simplest_like(min(maxima, key=lambda entry: entry.line.criterion or 0.0), maxima)
    reason = f"{best.line.name} has the lowest BIC of the maximum-likelihood fits"
    if not judge.is_bic:
        reason += f", allowing for a dispersion of {judge.dispersion:.3g}"
    if penalised:
        reason += ", and no penalised fit predicts held-out counts clearly better than they do"
    # Without some of a few cells, a larger model is barely identified and predicts wildly.
    held_out = best.result.held_out
    spared = held_out and (not held_out.whole_cells or (best.result.cells or 0) >= FEWEST_CELLS)
    if spared and judge.predicts_better(predictor, best):
        reason += f". For prediction prefer {predictor.line.name}, which is clearly better there"
    if judge.clumped and not (judge.measured or judge.by_likelihood):
        reason += ". Even the fullest model does not fit, with too few df to tell noise from misfit"
    return best.position, f"{reason}."


def _simplest_like(one: _Entry, others: list[_Entry]) -> _Entry:
    """Of those that fit exactly as well, such as the same map with an empty axis more."""
    margin = _TIE * max(one.result.deviance, 1)
    alike = (own for own in others if abs(own.result.deviance - one.result.deviance) <= margin)
    return min(alike, key=lambda own: own.size)
