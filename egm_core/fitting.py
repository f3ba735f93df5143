"""The library's entry points."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from egm_core.connectivity import vanishing_cells
from egm_core.design import prepare
from egm_core.model import Model, Options
from egm_core.result import Result
from egm_core.solver.budget import Budget, Monitor
from egm_core.solver.estimate import estimate
from egm_core.summary import summarise
from egm_core.table import Table


def fit(
    table: Table | ArrayLike | Sequence[Sequence[float | None]],
    *,
    rows: Iterable[object] | None = None,
    columns: Iterable[object] | None = None,
    **settings: Any,
) -> Result:
    """Fit a table, or a matrix with optional labels in which None or NaN is missing.

    `settings` are the fields of `Model` and of `Options`, such as `dimensions=1, seed=3`.
    """
    if not isinstance(table, Table):
        table = Table.from_counts(table, rows, columns)
    elif rows is not None or columns is not None:
        raise TypeError("A Table has its own labels; give rows and columns only with a matrix.")
    options = {name: settings.pop(name) for name in Options.model_fields if name in settings}
    return fit_model(table, Model(**settings), Options(**options))


def fit_model(
    table: Table, model: Model, options: Options, monitor: Monitor | None = None
) -> Result:
    """Fit a table. `monitor` is called about ten times a second, and may raise to cancel."""
    budget = Budget(options.max_iterations, options.time_limit, monitor)
    design = prepare(table, model, options)
    vanishing = vanishing_cells(design.structure, design.observed, design.counts > 0)
    # A fixed number of threads gives the same digits in a worker as in a user's own process.
    with _thread_pools().limit(limits=min(options.threads, os.cpu_count() or 1)):
        found = estimate(
            design.structure.simplest(),
            design.counts,
            design.observed,
            design.offsets,
            options,
            budget,
            effects_escape=bool(vanishing.any()),
        )
        return summarise(design, options, found, vanishing, budget)


def check(table: Table, model: Model, options: Options) -> None:
    """Raise the EgmError that a fit would, without fitting."""
    prepare(table, model, options)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
