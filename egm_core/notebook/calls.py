"""`fit`, `compare` and `load`. The client of the service reads its keywords in the same way."""

from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from egm_core.analysis.comparison import Choices, fit_each, plan, summarise
from egm_core.analysis.fitting import fit_model
from egm_core.analysis.result import Result
from egm_core.data import split_settings
from egm_core.families import Family, model_from
from egm_core.notebook import saving
from egm_core.notebook.progress import progress_bar
from egm_core.notebook.results import Comparison, FittedModel
from egm_core.notebook.source import Labels, Source
from egm_core.runtime.monitor import Host
from egm_core.schema.options import Options
from egm_core.schema.validation import validated

Settings = dict[str, Any]


def _taken(settings: Settings, kind: type[Options | Choices]) -> Settings:
    """Remove the fields of that kind from `settings`, and return them."""
    return {name: settings.pop(name) for name in kind.model_fields if name in settings}


def fit_settings(data: Any, settings: Settings) -> tuple[Settings, Family, Options]:
    """The roles, the model and the options."""
    roles, settings = split_settings(data, settings)
    options = _taken(settings, Options)
    return roles, model_from(settings), validated(Options, options)


def comparison_settings(
    data: Any, choices: Choices | None, options: Options | None, settings: Settings
) -> tuple[Settings, Choices, Options]:
    """A model's field applies to every model, and a list of `dimensions` is a grid."""
    roles, common = split_settings(data, settings)
    options = validated(Options, dict(options or ()) | _taken(common, Options))
    common = to_jsonable_python(common, fallback=lambda array: np.asarray(array).tolist())
    asked = dict(choices or ()) | _taken(common, Choices)
    if isinstance(common.get("dimensions"), list):
        asked["grid"] = {"dimensions": common.pop("dimensions")} | (asked.get("grid") or {})
    checked: Choices = validated(Choices, asked)
    checked = checked.model_copy(update={"models": [common | model for model in checked.bases]})
    if family := checked.bases[0].get("family"):
        roles = {"family": family} | roles
    return roles, checked, options


def fit(
    table: Any,
    *,
    rows: Labels = None,
    columns: Labels = None,
    start_from: Result | None = None,
    progress: bool = False,
    **settings: Any,
) -> FittedModel:
    """Fit a Table, a matrix (dense or sparse; None or NaN is missing), or what `read_table` takes.

    `settings` are the fields of a family's model, of `Options` and of `ReadOptions`, such as
    `dimensions=1, seed=3, count="n"`. With `progress`, a long fit shows a bar.
    """
    roles, model, options = fit_settings(table, settings)
    source = Source.of(table, rows, columns, roles)
    with progress_bar(progress) as show:
        result = fit_model(source.table, model, options, Host(show), start_from=start_from)
    return FittedModel.of(result, source)


def compare(
    table: Any,
    choices: Choices | None = None,
    options: Options | None = None,
    host: Host | None = None,
    *,
    rows: Labels = None,
    columns: Labels = None,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Fit several models to what `fit` takes, and recommend one.

    `settings` are those of `fit`, and `models` and `grid`. `dimensions` may be a list.
    """
    roles, choices, options = comparison_settings(table, choices, options, settings)
    source = Source.of(table, rows, columns, roles)
    planned = plan(source.table, choices, options)
    with progress_bar(progress) as show:
        results = list(fit_each(source.table, planned, host or Host(show)))
    return Comparison.of(summarise(planned, results), results, source)


def load(path: saving.FilePath) -> FittedModel | Comparison:
    """What `save` wrote, in this release or an earlier one. Nothing in the file is run."""
    source, saved = saving.opened(path)
    if saved.summary:
        return Comparison.of(saved.summary, saved.results, source)
    assert saved.results[0]
    return FittedModel.of(saved.results[0], source)
