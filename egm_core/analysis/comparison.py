"""Several models of one table: which to fit, and fitting them."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue
from pydantic_core import to_json

from egm_core.analysis.catalogue import papers_settings
from egm_core.analysis.fitting import fit_model
from egm_core.analysis.ranking import Candidate, Summary, ranked
from egm_core.analysis.result import Result
from egm_core.data import Table
from egm_core.families import AnyModel, Family
from egm_core.families.base import MAP_FIELDS
from egm_core.model.design import prepare
from egm_core.runtime.monitor import Host
from egm_core.schema import limits
from egm_core.schema.base import Report, Strict, one_message
from egm_core.schema.errors import EgmError, InvalidModelError
from egm_core.schema.options import Options
from egm_core.schema.validation import validated
from egm_core.solver.estimators import estimator_for

_FOLDS = 5
_MOST_CHECKED = 3  # So few models are checked at once, and refused if none suits the table.


class Choices(Strict):
    """Every model is combined with every cell of the grid."""

    models: Annotated[
        Literal["all"] | Annotated[list[dict[str, JsonValue]], Field(min_length=1)],
        one_message("Give 'all' or a list of models"),
    ] = [{}]
    """Models as in a fit request, or 'all' for the papers' 24."""
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] | None = None
    """Values to try for some fields, such as {"dimensions": [0, 1, 2]}.

    Without it, a lone model that gives no dimensions is tried in 0 to 3, beside its free form if
    it has one. On layers it is tried in 0 to 2, shared, scaled and separate, beside constant
    association and UNIDIFF.
    """

    @property
    def bases(self) -> list[dict[str, Any]]:
        return papers_settings() if self.models == "all" else self.models


class Plan(Report):
    candidates: list[Candidate]
    fits: list[AnyModel]
    baseline: int | None
    options: Options


def plan(table: Table, choices: Choices, options: Options) -> Plan:
    """The models to rank, and the fits that they need. Equivalent models share one."""
    if table.has_time:
        raise InvalidModelError(
            "Models with time have no criteria to rank them by. Fit each on its own, and for "
            "contests compare their `backtest_from`.",
            ("table",),
        )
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
    if len(models) == 1 and not grid and models[0].chosen_dimensions is None:
        tried = models[0].ladder(table)
        models = [model for model in tried if not _refusal(table, model, options)] or tried
    elif len(models) <= _MOST_CHECKED:
        refusals = [error for model in models if (error := _refusal(table, model, options))]
        if len(refusals) == len(models):
            raise refusals[0]
    if grid:
        models = _with_no_map_once(models)
    models = [model.beside(models) for model in models]
    fits: dict[Any, tuple[int, Family]] = {}

    def position(model: Family) -> int:
        return fits.setdefault(model.essence, (len(fits), model))[0]

    varying = _varying_fields(models, table)
    candidates = [
        Candidate(name=_name(model, varying, table), model=model, fit=position(model))
        for model in models
    ]
    without_map = models[0].baseline()
    baseline = None if without_map is None else position(without_map)
    options = options.model_copy(update={"folds": options.folds or _FOLDS, "nested": True})
    return Plan(
        candidates=candidates,
        fits=[model for _, model in fits.values()],
        baseline=baseline,
        options=options,
    )


def _with_no_map_once(models: list[Family]) -> list[Family]:
    """A grid of geometries, ties or layers' maps would repeat the model that has none."""
    distinct: dict[Any, Family] = {}
    for position, model in enumerate(models):
        key = model.in_dimensions(0).model_dump_json() if model.declines_map else position
        distinct.setdefault(key, model)
    return list(distinct.values())


def _varying_fields(models: list[Family], table: Table) -> list[str]:
    """Those that tell the models apart.

    A ladder of layers mixes families, so there a field does not vary just because some lack it.
    """
    settings = [dict(model) for model in models]

    def values_of(field: str) -> set[str]:
        return {repr(given.get(field)) for given in settings if field in given or not table.layers}

    fields = dict.fromkeys(field for given in settings for field in given)
    return [field for field in fields if len(values_of(field)) > 1]


def _refusal(table: Table, model: Family, options: Options) -> EgmError | None:
    """Why the model cannot be fitted to the table, if that shows before any fitting."""
    try:
        estimator_for(prepare(model.under(options).translate(table).task, options))
    except EgmError as error:
        return error
    return None


def _name(model: Family, varying: list[str], table: Table) -> str:
    """The family's name for it, and then its values of the fields that vary."""
    parts = [model.name]
    if table.layers and model.declines_map:
        parts = ["Conditional independence"]
        varying = [f for f in varying if f != "dimensions"]
    unnamed = model.in_name
    if model.declines_map:
        unnamed += MAP_FIELDS
    settings = dict(model)
    for field in varying:
        if field in unnamed or field not in settings:
            continue
        value = settings[field]
        if field == "dimensions" and value is not None:
            parts.append(f"{value} dimension{'s' * (value != 1)}")
        elif field == "layer_association":
            parts += [value] * bool(value)
        elif value and value != "include":
            is_plain = isinstance(value, str | int | float) and not isinstance(value, bool)
            parts.append(field.replace("_", " ") + (f" {value}" if is_plain else ""))
    return ", ".join(parts)


def summarise(plan: Plan, outcomes: Sequence[Result | str]) -> Summary:
    """`outcomes` has, for each of the plan's fits, its result or why there is none."""
    base = None if plan.baseline is None else outcomes[plan.baseline]
    paired = [(candidate, outcomes[candidate.fit]) for candidate in plan.candidates]
    return ranked(paired, base.deviance if isinstance(base, Result) else None)


def fit_each(table: Table, planned: Plan, host: Host | None) -> Iterator[Result | str]:
    """In this process."""
    kinds = [model.model_dump_json(exclude={"dimensions"}) for model in planned.fits]
    ladders: dict[str, dict[Any, Any]] = {}
    for position, (model, kind) in enumerate(zip(planned.fits, kinds, strict=True)):
        ladder = ladders.pop(kind, {})
        if kind in kinds[position + 1 :]:
            ladders[kind] = ladder
        try:
            yield fit_model(table, model, planned.options, (host or Host())._replace(ladder=ladder))
        except EgmError as error:
            yield str(error)
