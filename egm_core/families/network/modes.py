"""Whether a network has one kind of node, or two: senders of one kind and receivers of another."""

from dataclasses import replace

import numpy as np

from egm_core.data import Table
from egm_core.families.network.notes import TWO_MODE
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, quoted


def as_two_mode(table: Table, stated: bool | None) -> tuple[Table, list[Note]] | None:
    """The table of one kind by the other, or None if the nodes are of one kind.

    `stated` is the model's `two_mode`. A note tells of a choice that was not obvious.
    """
    if stated is False or table.form not in ("matrix", "cells"):
        return None
    if table.form == "matrix" and len(table.rows) != len(table.columns):
        return table, []
    notes = [] if stated else [TWO_MODE]
    if table.form == "cells" and table.rows == table.columns:  # An edge list.
        if stated or _every_node_is_at_one_end(table):
            return _senders_by_receivers(table), notes
        return None
    if stated or (table.form == "cells" and set(table.rows).isdisjoint(table.columns)):
        return table, notes
    if table.form == "matrix":
        _check_labels_agree(table)
    return None


def _every_node_is_at_one_end(edges: Table) -> bool:
    """Whether each node either sends or receives: none does both, and none does neither."""
    sends = np.bincount(edges.row_index, minlength=len(edges.rows)) > 0
    receives = np.bincount(edges.column_index, minlength=len(edges.rows)) > 0
    return bool((sends != receives).all())


def _senders_by_receivers(edges: Table) -> Table:
    """From an edge list, whose rows and columns both have every node."""
    if edges.row_covariates or edges.column_covariates:
        raise InvalidModelError(
            "Covariates of two kinds of node need the network as a matrix or as cells.", ("table",)
        )
    senders = np.unique(edges.row_index)
    receivers = np.unique(edges.column_index)
    return replace(
        edges,
        rows=tuple(edges.rows[k] for k in senders.tolist()),
        columns=tuple(edges.rows[k] for k in receivers.tolist()),
        row_index=senders.searchsorted(edges.row_index),
        column_index=receivers.searchsorted(edges.column_index),
    )


def _check_labels_agree(matrix: Table) -> None:
    if differing := sorted(set(matrix.rows) ^ set(matrix.columns)):
        raise InvalidModelError(
            f"The rows' and the columns' labels differ in {quoted(differing)}. Make them agree, "
            "or set `two_mode` to true if they are different kinds of node.",
            ("model", "two_mode"),
        )
