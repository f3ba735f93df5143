"""A fit's held-out deviance, over every count of the table."""

import numpy as np

from egm_core.model.design import Design
from egm_core.runtime.monitor import OutOfTimeError
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.uncertainty import HeldOut
from egm_core.solver.estimators import Estimate
from egm_core.solver.held_out import UNSEEN_COUNT, held_out

_NO_FOLDS = Note(
    code="no_held_out",
    message="Time ran out before every fold was fitted, so there is no held-out deviance. "
    "A larger time_limit gives one.",
)


def check_folds(design: Design) -> None:
    cells, likelihood = design.cells, design.problem.likelihood
    if cells.n_observed > limits.MAX_LISTED_CELLS and not likelihood.splits(cells.counts):
        raise InvalidModelError(
            "Binary and fractional cells are held out whole, which is limited to "
            f"{limits.MAX_LISTED_CELLS:,} observed cells. Leave folds out.",
            ("options", "folds"),
        )


def cross_validate(
    design: Design, found: Estimate, folds: int
) -> tuple[HeldOut | None, list[Note]]:
    method, seed, likelihood = found.search.method, design.options.seed, design.problem.likelihood
    if found.out_of_time:
        return None, [_NO_FOLDS]
    try:
        with method.monitor.limited(), np.errstate(all="ignore"):
            deviances = held_out(method, found.run.theta, [found.estimator.penalty], folds, seed)[0]
    except OutOfTimeError:
        return None, [_NO_FOLDS]
    exact = np.rint(design.exact).astype(np.int64)
    if likelihood.splits(design.cells.counts) and len(exact := exact[exact > 0]):
        # A count that is fitted exactly is predicted by its other part.
        tests = np.random.default_rng(seed).multinomial(exact, np.full(folds, 1 / folds))
        rest = np.maximum(exact[:, None] - tests, UNSEEN_COUNT) / (folds - 1)
        deviances += likelihood.deviances(np.log(rest), tests * 1.0).sum(axis=0)
    return HeldOut(deviance=deviances.sum(), folds=deviances.tolist()), []
