"""Whether a network is directed, and the symmetric table of one that is not.

The tables here are square and have no loops. The mirror image of cell (i, j) is cell (j, i).
"""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import CellData, Table
from egm_core.families.network.notes import (
    LOOKS_UNDIRECTED,
    ONE_WAY,
    TAKEN_AS_UNDIRECTED,
    TRIANGLE_MIRRORED,
    naming_nodes,
)
from egm_core.families.shared.pairs import pair_keys
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError


def choose_direction(
    listed_pairs: Table, edges: Table, stated: bool | None
) -> tuple[bool, list[Note]]:
    """Whether it is directed: as the model states, or else unless each pair has just one value.

    `listed_pairs` has the zeros that were listed, as well as the edges.
    """
    if stated is False:
        return False, []
    mirrored = _mirrored(edges)
    symmetric = np.array_equal(edges.values, mirrored, equal_nan=True)
    may_choose = stated is None
    one_value_a_pair = symmetric or _has_each_pair_once(listed_pairs)
    if may_choose and one_value_a_pair and _covariates_are_symmetric(edges):
        return False, [TAKEN_AS_UNDIRECTED]
    if symmetric:
        return True, [LOOKS_UNDIRECTED]
    if may_choose and not ((edges.values > 0) & (mirrored > 0)).any():
        return True, [ONE_WAY]
    return True, []


def _mirrored(edges: Table) -> Floats:
    """For each stored cell, the value of its mirror image."""
    return edges.at(edges.column_index, edges.row_index)


def _has_each_pair_once(listed_pairs: Table) -> bool:
    """Whether every pair has a value in just one direction, as in a triangle or a list of dyads.

    A list of nothing but ones may be a tournament, in which the direction is all that is known.
    """
    missing = np.isnan(listed_pairs.values)
    if listed_pairs.form == "matrix" and listed_pairs.absent == "zero":
        return _covers_each_pair_once(listed_pairs.only(missing))  # Its zeros are not stored.
    known = listed_pairs.only(~missing)
    if (known.values == 1).all():
        return False
    return _covers_each_pair_once(known) or _covers_each_pair_once(listed_pairs)


def _covers_each_pair_once(cells: Table) -> bool:
    n_nodes = len(cells.rows)
    n_pairs = n_nodes * (n_nodes - 1) // 2
    if len(cells.values) != n_pairs:
        return False
    return len(np.unique(pair_keys(cells.row_index, cells.column_index, n_nodes))) == n_pairs


def _covariates_are_symmetric(edges: Table) -> bool:
    try:
        _symmetric_covariates(edges)
    except InvalidTableError:
        return False
    return True


def as_undirected(edges: Table, *, binary: bool) -> tuple[Table, list[Note]]:
    """With each pair's value and covariates on both sides of the diagonal."""
    mirrored = _mirrored(edges)
    notes: list[Note] = []
    if not np.array_equal(edges.values, mirrored, equal_nan=True):
        if edges.form == "matrix":
            pairs, notes = _pairs_in_matrix(edges, mirrored)
        else:
            pairs, notes = _pairs_in_list(edges, mirrored, binary=binary)
        edges = replace(
            pairs,
            row_index=np.append(pairs.row_index, pairs.column_index),
            column_index=np.append(pairs.column_index, pairs.row_index),
            values=np.tile(pairs.values, 2),
        )
    return replace(edges, cell_covariates=_symmetric_covariates(edges)), notes


def _pairs_in_matrix(edges: Table, mirrored: Floats) -> tuple[Table, list[Note]]:
    """One cell for each pair. Either half may be blank, or know what the other half is missing."""
    is_upper = edges.row_index < edges.column_index
    triangles_with_edges = np.unique(is_upper[edges.values > 0])
    if len(triangles_with_edges) == 1:
        return edges.only(is_upper == triangles_with_edges[0]), [TRIANGLE_MIRRORED]
    differs = np.abs(edges.values - mirrored) > 0  # False where either is missing.
    if differs.any():
        cell = int(differs.argmax())
        raise InvalidTableError(
            f"An undirected network's matrix must be symmetric, but {edges.cell_name(cell)} holds "
            f"{edges.values[cell]:g} and its mirror image {mirrored[cell]:g}. Correct it, or set "
            "`directed` to true.",
            ("table",),
        )
    return _first_of_each_pair(edges, np.fmax(edges.values, mirrored)), []


def _pairs_in_list(edges: Table, mirrored: Floats, *, binary: bool) -> tuple[Table, list[Note]]:
    """One cell for each pair. Counts that are listed in both directions are added up."""
    merged = np.fmax(edges.values, mirrored)
    notes = []
    if not binary:
        both_ways = (edges.values > 0) & (mirrored > 0)
        merged = np.where(both_ways, edges.values + mirrored, merged)
        text = "Edges listed in both directions were added up, at"
        notes = naming_nodes("edges_added", text, edges, edges.row_index[both_ways])
    # A list's null says that the pair is unobserved, though its unlisted mirror image reads as 0.
    merged[np.isnan(edges.values) & (merged == 0)] = np.nan
    return _first_of_each_pair(edges, merged), notes


def _first_of_each_pair(edges: Table, values: Floats) -> Table:
    """The table with these values, less each cell whose mirror image is stored before it."""
    keys = pair_keys(edges.row_index, edges.column_index, len(edges.rows))
    is_first = np.zeros(len(keys), dtype=bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return replace(edges, values=values).only(is_first)


def _symmetric_covariates(edges: Table) -> CellData | None:
    """An undirected pair's covariates may be given for either of its cells, or alike for both."""
    given = edges.cell_covariates
    if given is None:
        return None
    nodes = edges.rows
    i, j = given.among(nodes, nodes)
    is_pair = (i >= 0) & (j >= 0) & (i != j)
    i = i[is_pair]
    j = j[is_pair]
    values = given.values[is_pair]
    keys = pair_keys(i, j, len(nodes))
    _, first_cells, pair_of_cell = np.unique(keys, return_index=True, return_inverse=True)
    differs = (values != values[first_cells[pair_of_cell]]).any(axis=1)
    if differs.any():
        cell = differs.argmax()
        raise InvalidTableError(
            f"The pair of {nodes[i[cell]]!r} and {nodes[j[cell]]!r} has other covariates in one "
            "direction than in the other. Make them agree, or set `directed`.",
            ("table", "cell_covariates"),
        )
    return CellData(
        names=given.names,
        rows=nodes,
        columns=nodes,
        row_index=np.append(i[first_cells], j[first_cells]),
        column_index=np.append(j[first_cells], i[first_cells]),
        values=np.tile(values[first_cells], (2, 1)),
    )
