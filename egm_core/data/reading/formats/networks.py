"""A network of any source as its adjacency matrix, or as one kind of node by the other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Mask
from egm_core.data import checks
from egm_core.data.reading.annotated import Annotated, Side
from egm_core.data.reading.frame import Column
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.records import text_of
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError

Edge = tuple[int, int, Any]  # Its ends' positions, and its weight or None.

_KINDS = ("bipartite", "type")  # What networkx and igraph call a node's kind.


@dataclass
class Network:
    labels: list[str]
    facts: list[Mapping[Any, Any]]  # Each node's attributes.
    edges: list[Edge]  # One that has no direction is listed both ways.
    source: dict[str, Any]  # Fields of the Reading.
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(cls, graph: Any, labels: list[str], weight: str, source: dict[str, Any]) -> "Network":
        """From networkx. `weight` names the edges' attribute."""
        position = {node: k for k, node in enumerate(graph.nodes)}
        edges = [(position[a], position[b], amount) for a, b, amount in graph.edges(data=weight)]
        is_weighted = any(amount is not None for *_, amount in edges)
        if not graph.is_directed():
            edges += [(j, i, amount) for i, j, amount in edges if i != j]
        facts = [attributes for _, attributes in graph.nodes(data=True)]
        return cls(labels, facts, edges, source | {"count": weight if is_weighted else None})

    def annotated(self, options: ReadOptions, *, by_default_two_mode: bool) -> Annotated:
        """The nodes' attributes annotate both sides.

        With `by_default_two_mode`, nodes that are marked as of two kinds need no `two_mode`.
        """
        if options.count and not self.source.get("count"):
            raise UnreadableFileError(
                f"No edge has the attribute {options.count!r}, which `count` names."
            )
        known = set(self.labels)
        added = [node for node in dict.fromkeys(options.nodes) if node not in known]
        self.labels += added
        self.facts += [{}] * len(added)
        amounts = [1 if amount is None else amount for *_, amount in self.edges]
        values = checks.as_floats(amounts, ("table",))
        i, j = (np.array([edge[k] for edge in self.edges], dtype=int) for k in (0, 1))
        counts = sparse.coo_array((values, (i, j)), shape=(len(self.labels),) * 2)
        may_part = options.two_mode or (by_default_two_mode and options.two_mode is None)
        is_second = self._second_kind(counts) if may_part else None
        if is_second is None and options.two_mode:
            is_second = self._receivers(counts)
        if is_second is None:
            side = self._side(np.ones(len(self.labels), dtype=bool), options)
            return Annotated(counts, side, side, self.source, self.notes)
        across = (counts if counts.tocsr()[is_second].nnz == 0 else _either_way(counts)).tocsr()
        sides = self._side(~is_second, options), self._side(is_second, options)
        message = "The nodes are of two kinds, so the table has one kind by the other."
        notes = [*self.notes, Note(code="read_as_two_mode", message=message)]
        return Annotated(across[~is_second][:, is_second], *sides, self.source, notes)

    def _second_kind(self, counts: Any) -> Mask | None:
        """Where an attribute parts the nodes in two, and every edge runs between the parts."""
        for name in _KINDS:
            kinds = np.array([text_of(attributes.get(name)) for attributes in self.facts])
            if len(values := np.unique(kinds)) == 2 and all(values):
                is_second: Mask = kinds == values[1]
                if (is_second[counts.row] != is_second[counts.col]).all():
                    return is_second
        return None

    def _receivers(self, counts: Any) -> Mask:
        receives = np.bincount(counts.col, minlength=len(self.labels)) > 0
        if receives[counts.row].any():
            raise UnreadableFileError(
                "With `two_mode`, the network must show each node's kind. Give the nodes an "
                "attribute 'bipartite' of 0 or 1, with no edge inside a kind, or leave it out."
            )
        return receives

    def _side(self, chosen: Mask, options: ReadOptions) -> Side:
        """Only the attributes that are asked for become columns."""
        nodes = np.flatnonzero(chosen).tolist()
        facts = [self.facts[k] for k in nodes]
        names = list(dict.fromkeys(name for attributes in facts for name in attributes))
        asked = Side.asked_for(options)
        columns = [
            Column.of(str(name), [attributes.get(name) for attributes in facts])
            for name in names
            if str(name) in asked
        ]
        return Side([self.labels[k] for k in nodes], columns, list(map(str, names)))


def _either_way(counts: Any) -> Any:
    """Edges without a direction are there twice already, and arcs in the two directions add up."""
    return counts if (counts != counts.T).nnz == 0 else counts + counts.T
