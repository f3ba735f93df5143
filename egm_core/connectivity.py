"""What the pattern of observed and of positive cells says, before anything is fitted."""

import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Indices, Mask
from egm_core.structure import Structure


def parts(observed: Mask, *, tied: bool) -> tuple[Indices, Indices]:
    """A number for each row and column, shared by those that observed cells or ties link."""
    if observed.all():
        return np.zeros(len(observed), dtype=np.intp), np.zeros(observed.shape[1], dtype=np.intp)
    links = observed | np.eye(len(observed), dtype=bool) if tied else observed
    return _components(links, links)


def vanishing_cells(structure: Structure, observed: Mask, positive: Mask) -> Mask:
    """The zero cells that the effects alone can drive to a rate of 0, at no cost elsewhere.

    Let a_i and -b_j move. No observed rate may grow (a_i <= b_j) and no positive cell's may
    shrink (a_i >= b_j). Each inequality is an arrow, and one can be strict only if it joins
    two strongly connected components.
    """
    if not structure.both_effects or (observed == positive).all():
        return np.zeros_like(observed)
    if observed.all() and not structure.tied_effects:
        return np.zeros_like(observed)  # Only an empty row could, and it has been set aside.
    if structure.tied_effects:
        rows, columns = _components(observed | observed.T, positive | positive.T)
    else:
        rows, columns = _components(observed, positive)
    vanishing: Mask = observed & (rows[:, None] != columns)
    return vanishing


def _components(to_column: Mask, to_row: Mask) -> tuple[Indices, Indices]:
    arrows = block_array([[None, csr_array(to_column)], [csr_array(to_row.T), None]], format="csr")
    numbers = connected_components(arrows.astype(np.int8), connection="strong")[1].astype(np.intp)
    return numbers[: len(to_column)], numbers[len(to_column) :]
