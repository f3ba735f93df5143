"""A fit's held-out deviance, over every count of the table."""

import numpy as np

from egm_core.model.design import Design
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.progress import Status
from egm_core.schema.uncertainty import HeldOut
from egm_core.solver import folds
from egm_core.solver.estimators import Estimate

_NO_FOLDS = Note(
    code="no_held_out",
    message="Time ran out before every fold was fitted, so there is no held-out deviance. "
    "A larger time_limit gives one.",
)


def check_folds(design: Design) -> None:
    cells, likelihood = design.cells, design.problem.likelihood
    if cells.n_observed > limits.MAX_LISTED_CELLS and not likelihood.splits(cells.counts):
        raise InvalidModelError(
            "Binary, fractional and negative binomial cells are held out whole, which is limited "
            f"to {limits.MAX_LISTED_CELLS:,} observed cells. Leave folds out.",
            ("options", "folds"),
        )


def cross_validate(
    design: Design, found: Estimate, count: int, monitor: Monitor
) -> tuple[HeldOut | None, list[Note]]:
    problem, seed, losses = found.kernel.problem, design.options.seed, []
    if found.status is Status.TIME_LIMIT:
        return None, [_NO_FOLDS]
    # Some models of a square table fit its diagonal or its pairs exactly, and cannot spare them.
    square = design.rows.noun is None or {*design.rows.labels} == {*design.columns.labels}
    splits = problem.likelihood.splits(problem.cells.counts)
    whole_cells = not splits or (folds.spares_cells(problem) and not square)
    try:
        with monitor.limited(), np.errstate(all="ignore"):
            for fold in folds.made(problem, count, seed, whole_cells):
                losses.append(
                    fold.loss(*found.estimator.refit(found, fold.training, monitor), monitor)
                )
    except OutOfTimeError:
        return None, [_NO_FOLDS]
    deviances, exact = (
        np.pad(losses, (0, count - len(losses))),
        np.rint(design.exact).astype(np.int64),
    )
    if not whole_cells and len(exact := exact[exact > 0]):
        # A count that is fitted exactly is predicted by its other part.
        tests = np.random.default_rng(seed).multinomial(exact, np.full(count, 1 / count))
        rest = np.maximum(exact[:, None] - tests, folds.UNSEEN_COUNT) / (count - 1)
        deviances += problem.likelihood.deviances(np.log(rest), tests * 1.0).sum(axis=0)
    return HeldOut(deviance=deviances.sum(), folds=deviances.tolist(), whole_cells=whole_cells), []
