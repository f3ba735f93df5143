"""Plausible values: draws from each row's posterior, for the analyses that follow a fit."""

from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, listed
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import FurtherListing
from egm_core.model.design import Design
from egm_core.model.law import MOST_GRID_DIMENSIONS
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.parameters import Side
from egm_core.solver.estimators import Estimator, MarginalLikelihood
from egm_core.solver.reduced.marginal import Marginal
from egm_core.solver.reduced.posteriors import Posterior, posteriors
from egm_core.solver.reduced.priors import log_weights_for

_PLACE = ("options", "plausible_values")


def check_plausible_values(design: Design, estimator: Estimator) -> None:
    dimensions = design.problem.predictor.map.dimensions
    if dimensions and not (isinstance(estimator, MarginalLikelihood) and design.task.reports_draws):
        raise InvalidModelError(
            "Plausible values are drawn from a law of the rows. Set `family` to 'rasch' or "
            "'categorical' and `estimator` to 'marginal', or leave `plausible_values` out.",
            _PLACE,
        )
    size = len(design.rows.labels) * design.options.plausible_values * dimensions
    if size > limits.MAX_DRAWN_VALUES:
        raise InvalidModelError(
            f"That makes {size:,} numbers, past the limit of {limits.MAX_DRAWN_VALUES:,}. Ask for "
            "fewer `plausible_values`.",
            _PLACE,
        )


def plausible_values(fit: Fit) -> list[Any] | None:
    """(rows, draws, dimensions), if any were asked for. A row with no answers has its prior."""
    design = fit.design
    n_draws = design.options.plausible_values
    if not (n_draws and fit.law and isinstance(likelihood := fit.reduced, Marginal)):
        return None
    law = fit.law
    table = design.task.table
    places = table.row_index, table.column_index
    answers = sparse.csr_array((np.nan_to_num(table.values), places), table.shape)
    # By label, so that the table's order has no influence on a row's draws.
    order = np.array(sorted(range(len(table.rows)), key=table.rows.__getitem__))
    background = design.task.background
    by_piece = posteriors(
        answers[order][:, design.columns.kept],
        likelihood.log_chances(likelihood.phi(fit.theta)),
        log_weights_for(law, background and background.of_rows(order)),
    )
    random = np.random.default_rng(design.options.seed)
    cell = law.spacing if fit.dimensions <= MOST_GRID_DIMENSIONS else 0.0
    z = np.empty((len(order), n_draws, fit.dimensions))
    for posterior in by_piece:
        fit.monitor.check_in()
        z[order[posterior.piece.patterns]] = _draws(posterior, law.nodes[0], cell, n_draws, random)
    values: list[Any] = listed(law.mean + z @ law.root)
    return values


def _draws(
    posterior: Posterior, nodes: Floats, cell: float, n_draws: int, random: np.random.Generator
) -> Floats:
    """A node, and a place in its cell of the grid, drawn in to keep the posterior's variance."""
    chances = posterior.chances
    cumulative = chances.cumsum(axis=1)[:, :-1]
    uniform = random.random((n_draws, len(chances), 1))
    chosen = np.column_stack([(cumulative < draw).sum(axis=1) for draw in uniform])
    points = nodes[chosen] + cell * random.uniform(-0.5, 0.5, (*chosen.shape, nodes.shape[1]))
    means = (chances @ nodes)[:, None]
    variances = ((chances @ nodes**2)[:, None] - means**2).clip(np.finfo(float).tiny)
    return np.asarray(means + (points - means) * np.sqrt(variances / (variances + cell**2 / 12)))


def listing_of(values: list[list[list[float]]] | None, rows: Side) -> list[FurtherListing]:
    """A column for each draw, or for each axis of each."""
    if not values:
        return []
    draws = np.array(values)
    _, n_draws, n_axes = draws.shape
    columns = {
        f"draw {draw + 1}" + f" axis {axis + 1}" * (n_axes > 1): draws[:, draw, axis].tolist()
        for draw in range(n_draws)
        for axis in range(n_axes)
    }
    return [FurtherListing("plausible values", rows.labels, columns)]
