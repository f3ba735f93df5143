"""Latent space models of a network: one point for each node."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import Floats, Mask, listed, sums
from egm_core.data import CellData, Table
from egm_core.data.records import as_pairs
from egm_core.families.base import Family
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.likelihoods import Bernoulli, Likelihood, of_counts
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.specification import Dimensions, Distribution, Geometry, Specification

_TWO_MODE = Note(
    code="two_mode",
    message="No node is at both ends of the edges, so the two ends were taken as two kinds of "
    "node, and only pairs across the kinds count. Set two_mode to false if they are one kind.",
)


class NetworkDetails(Details):
    """Out-degrees follow rows.labels, and in-degrees columns.labels.

    Rows have the senders' effects, and columns the receivers'."""

    estimates = ("fitted",)
    listings = {"rows": ("out_degrees",), "columns": ("in_degrees",)}

    family: Literal["network"] = "network"
    out_degrees: list[float]
    in_degrees: list[float]
    fitted: list[list[float | None]] | None
    """With fitted_edges: each pair's probability of an edge, or its expected count."""


class Network(Distribution, Family):
    """An adjacency matrix or an edge list. Nodes that are tied lie close together."""

    title = "Network"
    has_edges = takes_cell_covariates = True

    family: Literal["network"] = "network"
    geometry: Geometry = Geometry.SQUARED_DISTANCE
    """How two nodes' points interact. Plain distance draws many of them onto each other."""
    dimensions: Dimensions | None = None
    """Dimensions of the map. By default 2, or fewer if the data allow no more."""
    edges: Literal["count", "binary"] = "count"
    """Poisson counts, or ties that are present or absent."""
    directed: StrictBool = True
    """If not, each pair is one observation."""
    node_effects: StrictBool = True
    """Fit sender and receiver effects, which are one when the network is undirected."""
    fitted_edges: StrictBool = False
    """Report every pair's probability or rate."""
    two_mode: StrictBool | None = None
    """Rows and columns are different kinds of node. By default, if they plainly are."""

    def _translate(self, table: Table) -> Translation:
        if self.edges == "binary" and self.distribution != "poisson":
            raise InvalidModelError(
                "Binary edges cannot be negative binomial. Leave distribution out.",
                ("model", "distribution"),
            )
        if self.fitted_edges and max(table.shape) > limits.MAX_SQUARE_REPORT:
            raise InvalidModelError(
                f"fitted_edges is limited to {limits.MAX_SQUARE_REPORT:,} nodes. Ask for the pairs "
                "that you need with predict.",
                ("model", "fitted_edges"),
            )
        if table.form == "records" and len(set(table.column_blocks or ())) == 2:
            table = as_pairs(table)
        if kinds := self._two_kinds(table):
            return self._two_mode(*kinds)
        square = self.square(table)
        loops = square.row_index == square.column_index
        notes = _naming(
            "loops_ignored",
            "Edges from a node to itself are ignored",
            square,
            square.row_index[loops & (square.values > 0)],
        )
        edges = square.only(~loops & (square.values != square.background))
        notes += self._check_values(edges)
        if self.directed and _agree(edges.values, _mirrored(edges)).all():
            message = (
                "Every edge runs both ways, so each pair counts twice. Set directed to false if "
                "it is one tie."
            )
            notes.append(Note(code="looks_undirected", message=message))
        if not self.directed:
            edges, more = self._undirected(edges)
            edges, notes = replace(edges, cell_covariates=_both_ways(edges)), notes + more
        counts, n = np.nan_to_num(edges.values), len(edges.rows)
        sent, received = sums(edges.row_index, counts, n), sums(edges.column_index, counts, n)
        if not self.node_effects and self.dimensions != 0:
            text = (
                "Nothing places a node that has no edge, and it is only pushed away from the rest"
            )
            notes += _naming("isolated", text, edges, np.flatnonzero(sent + received == 0))

        def interpret(fit: Fit) -> Interpretation:
            fitted = None
            if self.fitted_edges:
                logs = fit.log_rates()
                np.fill_diagonal(logs, np.nan)
                fitted = listed(fit.design.problem.likelihood.means(logs))
            return NetworkDetails(
                out_degrees=sent.tolist(), in_degrees=received.tolist(), fitted=fitted
            ), notes

        model = Specification(
            geometry=self.geometry,
            dimensions=self.dimensions,
            row_effects=self.node_effects,
            column_effects=self.node_effects,
            tied_coordinates=True,
            tied_effects=self.node_effects and not self.directed,
            diagonal="exclude",
        )
        nouns = ("sender", "receiver") if self.directed else ("node", "node")
        task = Task(
            edges,
            model,
            nouns,
            ("poisson",),
            likelihood=self._likelihood,
            symmetric=not self.directed,
        )
        return Translation(self.model_copy(update={"two_mode": False}), task, interpret)

    def as_fitted(self) -> "Network":
        return self.model_copy(update={"two_mode": bool(self.two_mode)})

    @property
    def _likelihood(self) -> Likelihood:
        return Bernoulli() if self.edges == "binary" else of_counts(self)

    def _two_kinds(self, table: Table) -> tuple[Table, list[Note]] | None:
        """The table of one kind by the other, if the nodes are of two kinds."""
        if self.two_mode is False or table.form not in ("matrix", "cells"):
            return None
        if table.form == "matrix" or table.rows != table.columns:
            apart = set(table.rows).isdisjoint(table.columns)
            if table.form == "matrix" and table.shape[0] != table.shape[1]:
                return table, []
            if self.two_mode or (apart and table.form == "cells"):
                return table, [_TWO_MODE] * (not self.two_mode)
            if table.form == "matrix" and set(table.rows) != set(table.columns):
                differing = quoted(sorted({*table.rows} ^ {*table.columns}))
                raise InvalidModelError(
                    f"The rows' and the columns' labels differ in {differing}. Make them agree, "
                    "or set two_mode to true if they are different kinds of node.",
                    ("model", "two_mode"),
                )
            return None
        sides = np.unique(table.row_index), np.unique(table.column_index)
        shared, lone = np.intersect1d(*sides), len(table.rows) - len(np.union1d(*sides))
        if not self.two_mode and (len(shared) or lone):
            return None
        rows, columns = (tuple(table.rows[k] for k in side.tolist()) for side in sides)
        i, j = sides[0].searchsorted(table.row_index), sides[1].searchsorted(table.column_index)
        own = replace(table, rows=rows, columns=columns, row_index=i, column_index=j)
        if table.row_covariates or table.column_covariates:
            message = "Covariates of two kinds of node need the network as a matrix or as cells."
            raise InvalidModelError(message, ("table",))
        return own, [_TWO_MODE] * (not self.two_mode)

    def _two_mode(self, table: Table, notes: list[Note]) -> Translation:
        """Each kind has its own points, and only the pairs across the kinds count."""
        notes, counts = notes + self._check_values(table), np.nan_to_num(table.values)
        degrees = (
            sums(table.row_index, counts, table.shape[0]).tolist(),
            sums(table.column_index, counts, table.shape[1]).tolist(),
        )

        def interpret(fit: Fit) -> Interpretation:
            means = fit.design.problem.likelihood.means
            fitted = listed(means(fit.log_rates())) if self.fitted_edges else None
            return NetworkDetails(
                out_degrees=degrees[0], in_degrees=degrees[1], fitted=fitted
            ), notes

        effects = {"row_effects": self.node_effects, "column_effects": self.node_effects}
        model = Specification(geometry=self.geometry, dimensions=self.dimensions, **effects)
        task = Task(table, model, ("row", "column"), ("poisson",), likelihood=self._likelihood)
        return Translation(self.model_copy(update={"two_mode": True}), task, interpret)

    def _check_values(self, edges: Table) -> list[Note]:
        weighted, notes = (edges.values > 0) & (edges.values != 1), []
        if self.edges == "binary" and weighted.any():
            k = int(weighted.argmax())
            raise InvalidTableError(
                f"A binary edge is 0 or 1, but {edges.cell_name(k)} comes to {edges.values[k]:g}. "
                "List each edge once, or set edges to 'count'.",
                ("table",),
            )
        if self.edges == "count" and not weighted.any():
            message = (
                "Every edge is 0 or 1, and was fitted as a count. edges: 'binary' may suit it "
                "better."
            )
            notes.append(Note(code="looks_binary", message=message))
        return notes

    def _undirected(self, edges: Table) -> tuple[Table, list[Note]]:
        """With each pair's value on both sides of the diagonal."""
        i, j, values, mirror = edges.row_index, edges.column_index, edges.values, _mirrored(edges)
        if _agree(values, mirror).all():
            return edges, []
        counted, notes = values > 0, []
        if edges.form == "matrix" and len(np.unique((i < j)[counted])) == 1:
            # One triangle holds the data, and the other only fills the matrix.
            edges = edges.only((i < j) == (i < j)[counted][0])
            notes.append(
                Note(
                    code="triangle_mirrored",
                    message="Only one triangle holds edges, and it was mirrored.",
                )
            )
        elif edges.form == "matrix" and (clash := np.abs(values - mirror) > 0).any():
            k = int(clash.argmax())
            raise InvalidTableError(
                f"An undirected network's matrix must be symmetric, but {edges.cell_name(k)} holds "
                f"{values[k]:g} and its mirror image {mirror[k]:g}. Correct it, or set directed "
                "to true.",
                ("table",),
            )
        else:
            twice = counted & (mirror > 0)
            if edges.form == "matrix" or self.edges == "binary":
                merged = np.fmax(values, mirror)
            else:
                merged = np.where(twice, values + mirror, np.fmax(values, mirror))
                notes = _naming(
                    "edges_added",
                    "Edges listed in both directions were added up, at",
                    edges,
                    i[twice],
                )
            keys = np.minimum(i, j) * np.int64(len(edges.rows)) + np.maximum(i, j)
            first = np.zeros(len(keys), dtype=bool)
            first[np.unique(keys, return_index=True)[1]] = True
            # A list's null says that the pair is unobserved; a matrix's other half may know it.
            merged[np.isnan(values) & (merged == 0) & (edges.form != "matrix")] = np.nan
            edges = replace(edges, values=merged).only(first)
        i, j = edges.row_index, edges.column_index
        return replace(
            edges,
            row_index=np.append(i, j),
            column_index=np.append(j, i),
            values=np.tile(edges.values, 2),
        ), notes


def _both_ways(edges: Table) -> CellData | None:
    """An undirected pair's covariates may be given for either of its cells, or alike for both."""
    if (given := edges.cell_covariates) is None:
        return None
    i, j = given.among(edges.rows, edges.rows)
    inside = (i >= 0) & (j >= 0) & (i != j)
    i, j, values = i[inside], j[inside], given.values[inside]
    keys = np.minimum(i, j) * np.int64(len(edges.rows)) + np.maximum(i, j)
    _, first, pairs = np.unique(keys, return_index=True, return_inverse=True)
    if (clash := (values != values[first[pairs]]).any(axis=1)).any():
        raise InvalidTableError(
            f"The pair of {edges.rows[i[clash][0]]!r} and {edges.rows[j[clash][0]]!r} has other "
            "covariates in one direction than in the other. Make them agree, or set directed.",
            ("table", "cell_covariates"),
        )
    places = np.append(i[first], j[first]), np.append(j[first], i[first])
    return CellData(given.names, edges.rows, edges.rows, *places, np.tile(values[first], (2, 1)))


def _mirrored(edges: Table) -> Floats:
    """For each stored cell (i, j), the value of (j, i)."""
    return edges.at(edges.column_index, edges.row_index)


def _agree(one: Floats, other: Floats) -> Mask:
    return np.isclose(one, other, rtol=0, atol=0, equal_nan=True)


def _naming(code: str, text: str, table: Table, nodes: np.ndarray) -> list[Note]:
    names = [table.rows[k] for k in np.unique(nodes)]
    return [Note(code=code, message=f"{text}: {quoted(names, 20)}.")] if names else []
