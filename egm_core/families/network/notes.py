"""What users are told of how their network was read."""

import numpy as np

from egm_core.arrays import Indices
from egm_core.data import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted

TWO_MODE = Note(
    code="two_mode",
    message="No node is at both ends of the edges, so the two ends were taken as two kinds of "
    "node, and only pairs across the kinds count. Set `two_mode` to false if they are one kind.",
)
TAKEN_AS_BINARY = Note(
    code="taken_as_binary",
    message="Every edge is 0 or 1, so ties were fitted as present or absent. Set `edges` to "
    "'count' if they are counts.",
)
TAKEN_AS_UNDIRECTED = Note(
    code="taken_as_undirected",
    message="No pair differs between its two directions, so each was fitted as one undirected tie. "
    "Set `directed` to true if the two are separate observations.",
)
LOOKS_BINARY = Note(
    code="looks_binary",
    message="Every edge is 0 or 1, and was fitted as a count, because the model says so or "
    "because binary ties would leave nothing to estimate.",
)
LOOKS_UNDIRECTED = Note(
    code="looks_undirected",
    message="Every edge runs both ways, and each pair counts twice, because the model or the cell "
    "covariates have a direction. If a pair is one tie, the errors are too small: set "
    "`directed` to false.",
)
ONE_WAY = Note(
    code="one_way_edges",
    message="No edge runs both ways. So it is in a hierarchy, but also where undirected ties are "
    "listed once. They were fitted with their direction: set `directed` to false if they "
    "have none.",
)
TRIANGLE_MIRRORED = Note(
    code="triangle_mirrored",
    message="Only one triangle holds edges, and it was mirrored.",
)


def naming_nodes(code: str, text: str, edges: Table, nodes: Indices) -> list[Note]:
    """A note that ends with these nodes' labels, or none if there are no nodes."""
    names = [edges.rows[k] for k in np.unique(nodes)]
    if not names:
        return []
    return [Note(code=code, message=f"{text}: {quoted(names, 20)}.")]
