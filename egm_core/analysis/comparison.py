"""Several models of one table: which to fit, and the table that a paper prints."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, JsonValue
from pydantic_core import to_json

from egm_core.analysis.catalogue import papers_settings
from egm_core.analysis.fitting import fit_model
from egm_core.analysis.result import Result
from egm_core.data import Table
from egm_core.families import AnyModel, Family
from egm_core.families.egm import EFFECTS
from egm_core.model.design import prepare
from egm_core.runtime.monitor import Host
from egm_core.schema import limits
from egm_core.schema.base import Report, Strict, one_message
from egm_core.schema.errors import EgmError, InvalidModelError
from egm_core.schema.options import EstimatorName, Options
from egm_core.schema.progress import Status
from egm_core.schema.validation import validated

_FOLDS = 5
_DEFAULT_DIMENSIONS = range(4)
_MOST_CHECKED = 3  # So few models are checked at once, and refused if none suits the table.
# Convergence leaves two fits of one optimum this far apart, as a share of their deviance or of 1.
_TIE = 1e-6
_CLEAR = 2  # Standard errors, over the folds, that make a difference clear.


class Choices(Strict):
    """Every model is combined with every cell of the grid."""

    models: Annotated[
        Literal["all"] | Annotated[list[dict[str, JsonValue]], Field(min_length=1)],
        one_message("Give 'all' or a list of models"),
    ] = [{}]
    """Models as in a fit request, or 'all' for the papers' 24."""
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] | None = None
    """Values to try for some fields, such as {"dimensions": [0, 1, 2]}.

    Without it, a lone model that gives no dimensions is tried in 0 to 3.
    """

    @property
    def bases(self) -> list[dict[str, Any]]:
        return papers_settings() if self.models == "all" else self.models


class Candidate(Report):
    name: str
    model: AnyModel
    fit: int
    """Its position among the fits. Equivalent models share one."""


class Plan(Report):
    candidates: list[Candidate]
    fits: list[AnyModel]
    baseline: int | None
    options: Options


class Line(Candidate):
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
    dissimilarity: float | None = None
    explained: float | None = None
    """The share of the baseline's deviance that it removes."""
    held_out_deviance: float | None = None
    comparable: bool = True
    """False if it was fitted to other counts than the first model, as without the diagonal."""


class Summary(Report):
    models: list[Line]
    """In the order asked for."""
    baseline_deviance: float | None
    """Of the first model with no map, and with both effects."""
    ranking: list[int]
    """Positions in `models`: the recommended one, and then the others by held-out deviance."""
    recommended: int | None
    reason: str


def plan(table: Table, choices: Choices, options: Options) -> Plan:
    bases = choices.bases
    grid = choices.grid or {}
    if len(bases) * math.prod(map(len, grid.values())) > limits.MAX_COMPARED_MODELS:
        raise InvalidModelError(
            f"At most {limits.MAX_COMPARED_MODELS} models can be compared.",
            ("grid" if grid else "models",),
        )
    cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    size = len(to_json(bases)) * len(cells) + len(bases) * len(cells) * sum(
        len(to_json(values)) // len(values) for values in grid.values()
    )
    if size > limits.MAX_COMPARED_BYTES:
        raise InvalidModelError(
            f"Written out, these models take {size:,} bytes, past the limit of "
            f"{limits.MAX_COMPARED_BYTES:,}. Compare fewer at a time.",
            ("grid" if grid else "models",),
        )
    models: list[Family] = [
        validated(
            AnyModel,
            base | cell,
            ("grid",) if grid else ("models", k),
        )
        for k, base in enumerate(bases)
        for cell in cells
    ]
    if len(models) == 1 and not grid and getattr(models[0], "dimensions", 0) is None:
        tried = [models[0].model_copy(update={"dimensions": p}) for p in _DEFAULT_DIMENSIONS]
        models = [model for model in tried if not _refusal(table, model, options)] or tried
    elif len(models) <= _MOST_CHECKED:
        refusals = [error for model in models if (error := _refusal(table, model, options))]
        if len(refusals) == len(models):
            raise refusals[0]
    fits: dict[Any, tuple[int, Family]] = {}

    def position(model: Family) -> int:
        return fits.setdefault(model.essence, (len(fits), model))[0]

    varying = [
        f
        for f in dict.fromkeys(f for m in models for f in type(m).model_fields)
        if len({repr(getattr(m, f, None)) for m in models}) > 1
    ]
    candidates = [
        Candidate(name=_name(model, varying), model=model, fit=position(model)) for model in models
    ]
    baseline = None
    if "dimensions" in (fields := type(models[0]).model_fields):
        effects = dict.fromkeys(fields.keys() & set(EFFECTS), True)
        baseline = position(models[0].model_copy(update={"dimensions": 0, **effects}))
    options = options.model_copy(update={"folds": options.folds or _FOLDS, "nested": True})
    return Plan(
        candidates=candidates,
        fits=[model for _, model in fits.values()],
        baseline=baseline,
        options=options,
    )


def _refusal(table: Table, model: Family, options: Options) -> EgmError | None:
    try:
        prepare(model.translate(table).task, options)
    except EgmError as error:
        return error
    return None


def _name(model: Family, varying: list[str]) -> str:
    parts = [model.name]
    for field in [
        field for field in varying if field not in model.in_name and hasattr(model, field)
    ]:
        value = getattr(model, field)
        if field == "dimensions" and value is not None:
            parts.append(f"{value} dimension{'s' * (value != 1)}")
        elif value and value != "include":
            parts.append(field.replace("_", " ") + (f" {value}" if isinstance(value, str) else ""))
    return ", ".join(parts)


class _Ranked(NamedTuple):
    position: int
    line: Line
    folds: list[float]
    size: tuple[int, int, int]  # Of two models that fit alike, the simpler has the lower.


def summarise(plan: Plan, outcomes: Sequence[Result | str]) -> Summary:
    """`outcomes` has, for each of the plan's fits, its result or why there is none."""
    base = None if plan.baseline is None else outcomes[plan.baseline]
    first = next((o for c in plan.candidates if isinstance(o := outcomes[c.fit], Result)), None)
    baseline = base.deviance if isinstance(base, Result) else None
    lines, ranked = [], []
    for position, candidate in enumerate(plan.candidates):
        outcome = outcomes[candidate.fit]
        if isinstance(outcome, str):
            lines.append(Line(**dict(candidate), error=outcome))
            continue
        assert first
        maximum = not outcome.penalty and outcome.convergence.status is Status.CONVERGED
        line = Line(
            **dict(candidate),
            **outcome.model_dump(include={"estimator", "deviance", "df", "dissimilarity"}),
            **outcome.model_dump(include={"p_value", "aic", "bic"} if maximum else set()),
            status=outcome.convergence.status,
            explained=1 - outcome.deviance / baseline if baseline else None,
            held_out_deviance=outcome.held_out and outcome.held_out.deviance,
            comparable=math.isclose(outcome.total, first.total),
        )
        lines.append(line)
        if line.comparable and line.status is Status.CONVERGED and outcome.held_out:
            dimensions = max(len(point or ()) for point in outcome.rows.coordinates)
            size = -outcome.df, dimensions, position
            ranked.append(_Ranked(position, line, outcome.held_out.folds, size))
    ranked.sort(key=lambda entry: sum(entry.folds))
    best, reason = _recommend(ranked)
    order = sorted((entry.position for entry in ranked), key=lambda position: position != best)
    return Summary(
        models=lines, baseline_deviance=baseline, ranking=order, recommended=best, reason=reason
    )


def _recommend(ranked: list[_Ranked]) -> tuple[int | None, str]:
    """BIC chooses among maxima. A penalised fit has none, so only held-out data can promote it."""
    if not ranked:
        return None, "No fit converged."
    maxima = [entry for entry in ranked if entry.line.bic is not None]
    penalised = next((entry for entry in ranked if entry.line.bic is None), None)
    if not maxima:
        best = _simplest_like(ranked[0], ranked)
        return (
            best.position,
            f"{best.line.name} has the lowest held-out deviance. Every fit is penalised, so "
            "AIC and BIC do not apply.",
        )
    best = _simplest_like(min(maxima, key=lambda entry: entry.line.bic or 0.0), maxima)
    predictor = _simplest_like(maxima[0], maxima)
    penalised = penalised and _simplest_like(penalised, [e for e in ranked if e.line.bic is None])
    reason = f"{best.line.name} has the lowest BIC of the maximum-likelihood fits"
    if penalised and _predicts_better(penalised, maxima[0]):
        return penalised.position, (
            f"{penalised.line.name} is penalised, so it has no BIC, but its held-out deviance is "
            "more than two standard errors below that of every maximum-likelihood fit."
        )
    if penalised:
        reason += ", and no penalised fit predicts held-out counts clearly better than they do"
    if _predicts_better(predictor, best):
        reason += f". For prediction prefer {predictor.line.name}, which is clearly better there"
    return best.position, f"{reason}."


def _simplest_like(one: _Ranked, others: list[_Ranked]) -> _Ranked:
    """Of those that fit exactly as well, such as the same map with an empty axis more."""
    deviance = one.line.deviance or 0.0
    margin = _TIE * max(deviance, 1)
    alike = (other for other in others if abs((other.line.deviance or 0.0) - deviance) <= margin)
    return min(alike, key=lambda other: other.size)


def _predicts_better(one: _Ranked, other: _Ranked) -> bool:
    gains = np.subtract(other.folds, one.folds)
    return bool(gains.mean() > _CLEAR * gains.std(ddof=1) / len(gains) ** 0.5)


def compare(table: Table, choices: Choices, options: Options, host: Host | None = None) -> Summary:
    """Fit every model in this process."""
    planned = plan(table, choices, options)

    def outcome(model: Family) -> Result | str:
        try:
            return fit_model(table, model, planned.options, host)
        except EgmError as error:
            return str(error)

    return summarise(planned, [outcome(model) for model in planned.fits])
