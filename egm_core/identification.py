"""Count the parameters that the observed cells identify."""

from typing import NamedTuple

import numpy as np

from egm_core import connectivity
from egm_core.arrays import Mask
from egm_core.design import Design
from egm_core.gauge import count_moves
from egm_core.geometry import interaction_for
from egm_core.model import Geometry
from egm_core.solver.layout import Layout
from egm_core.solver.linear import dense_hessian
from egm_core.structure import Points, Structure

_MOST_PARAMETERS_FOR_RANK = 1_500


class Identification(NamedTuple):
    identified: int
    nominal: int  # Free parameters less the moves that leave any table's fit alone.


def identify(design: Design, solution: Points) -> Identification:
    structure, observed = design.structure.simplest(), design.observed
    nominal = nominal_count(design)
    # In one dimension a distance is piecewise linear, so its rank depends on the points' order.
    ordered = structure.geometry is Geometry.DISTANCE and structure.dimensions == 1
    if structure.geometry is Geometry.INNER_PRODUCT and not structure.tied and observed.all():
        identified = min(nominal, observed.size)
    elif nominal <= _MOST_PARAMETERS_FOR_RANK:
        identified = rank(structure, observed, solution if ordered else None)
    else:
        identified = min(nominal - _evident_losses(structure, design), int(observed.sum()))
    return Identification(identified, nominal)


def nominal_count(design: Design) -> int:
    structure, rows, columns = design.structure.simplest(), design.rows, design.columns
    points = rows.has_point.sum() + columns.has_point.sum() * (not structure.tied_coordinates)
    if structure.tied_effects:
        effects = rows.has_effect.sum()
    elif structure.row_effects or structure.column_effects:
        effects = (
            rows.has_effect.sum() * structure.row_effects
            + columns.has_effect.sum() * structure.column_effects
            - structure.both_effects
        )
    else:
        effects = structure.main_effect
    return int(effects + points * structure.dimensions - count_moves(structure))


def rank(structure: Structure, observed: Mask, near: Points | None = None) -> int:
    """The rank of the log rates' Jacobian, at a generic point or next to a given one."""
    layout = Layout(structure, *observed.shape, penalised_effects=False)
    theta = np.random.default_rng(0).normal(size=(1, layout.size))
    if near is not None:
        theta = layout.pack(near) + 1e-11 * theta  # Off the kinks.
    interaction = interaction_for(structure.geometry, tied=structure.tied_coordinates)
    weights = observed[None].astype(float)
    derivatives = interaction.derivatives(layout.expand(theta), weights, 0 * weights, 1e-100)
    # J'J has the rank of J, and is far smaller.
    eigenvalues = np.linalg.eigvalsh(dense_hessian(layout, derivatives)[0])
    return int((eigenvalues > 1e-12 * eigenvalues.max(initial=1)).sum())


def _evident_losses(structure: Structure, design: Design) -> int:
    """On a large table: points with fewer cells than parameters, and parts that move apart."""
    observed, p = design.observed, structure.dimensions
    rows, columns = connectivity.parts(observed, tied=structure.tied)
    big = (
        np.minimum(
            np.bincount(rows, minlength=1 + columns.max()),
            np.bincount(columns, minlength=1 + rows.max()),
        )
        > p
    )
    moves = count_moves(structure) + (structure.both_effects and not structure.tied_effects)
    lost = max(int(big.sum()) - 1, 0) * moves
    if not structure.tied:
        for axis, effects in ((1, structure.row_effects), (0, structure.column_effects)):
            lost += int(np.maximum(p + effects - observed.sum(axis=axis), 0).sum())
    return lost
