"""Whether edges are counts, or ties that are present or absent."""

from typing import Literal

import numpy as np

from egm_core.data import Table
from egm_core.families.network.notes import LOOKS_BINARY, TAKEN_AS_BINARY
from egm_core.model.design import prepare
from egm_core.model.likelihoods import Bernoulli
from egm_core.model.task import Task
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError
from egm_core.schema.options import Options

EdgeKind = Literal["count", "binary"]


def choose_edge_kind(edges: Table, stated: EdgeKind | None) -> tuple[EdgeKind, list[Note]]:
    """As the model states, or else binary if every edge is 0 or 1."""
    weighted = (edges.values > 0) & (edges.values != 1)
    if not weighted.any():
        if stated is None:
            return "binary", [TAKEN_AS_BINARY]
        return stated, [LOOKS_BINARY] if stated == "count" else []
    if stated == "binary":
        cell = int(weighted.argmax())
        raise InvalidTableError(
            f"A binary edge is 0 or 1, but {edges.cell_name(cell)} comes to "
            f"{edges.values[cell]:g}. List each edge once, or set `edges` to 'count'.",
            ("table",),
        )
    return "count", []


def degrees_fix_every_tie(task: Task) -> bool:
    """As in a star or a clique, where binary ties leave nothing to estimate."""
    if not isinstance(task.likelihood, Bernoulli):
        return False
    edges = task.table
    is_complete = edges.absent == "zero" and not np.isnan(edges.values).any()
    if is_complete and not _may_have_full_node(edges):  # Much quicker than preparing the task.
        return False
    try:
        prepare(task, Options())
    except InvalidTableError:
        return True
    return False


def _may_have_full_node(edges: Table) -> bool:
    """Whether some node has ties enough to reach all the others who have any."""
    ties = edges.only(edges.values > 0)
    sent = np.bincount(ties.row_index, minlength=1)
    received = np.bincount(ties.column_index, minlength=1)
    has_full_row = sent.max() + 1 >= np.count_nonzero(received)
    has_full_column = received.max() + 1 >= np.count_nonzero(sent)
    return bool(has_full_row or has_full_column)
