"""Latent space models of a network: one point for each node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import StrictBool, model_validator

from egm_core.arrays import Floats, Indices, Mask, listed, sums
from egm_core.data import CellData, Table
from egm_core.data.records import as_pairs
from egm_core.families.base import Family
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.design import prepare
from egm_core.model.likelihoods import Bernoulli, Likelihood, of_counts
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.options import Options
from egm_core.schema.specification import Dimensions, Distribution, Geometry, Specification

_TWO_MODE = Note(
    code="two_mode",
    message="No node is at both ends of the edges, so the two ends were taken as two kinds of "
    "node, and only pairs across the kinds count. Set two_mode to false if they are one kind.",
)
_TAKEN_AS_BINARY = Note(
    code="taken_as_binary",
    message="Every edge is 0 or 1, so ties were fitted as present or absent. Set edges to 'count' "
    "if they are counts.",
)
_TAKEN_AS_UNDIRECTED = Note(
    code="taken_as_undirected",
    message="No pair differs between its two directions, so each was fitted as one undirected "
    "tie. Set directed to true if the two are separate observations.",
)
_LOOKS_BINARY = Note(
    code="looks_binary",
    message="Every edge is 0 or 1, and was fitted as a count, because the model says so or "
    "because binary ties would leave nothing to estimate.",
)
_LOOKS_UNDIRECTED = Note(
    code="looks_undirected",
    message="Every edge runs both ways, and each pair counts twice, because the model or the cell "
    "covariates have a direction. If a pair is one tie, the errors are too small: set directed to "
    "false.",
)
_ONE_WAY = Note(
    code="one_way_edges",
    message="No edge runs both ways. So it is in a hierarchy, but also where undirected ties are "
    "listed once. They were fitted with their direction: set directed to false if they have none.",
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
    distribution: Literal["poisson", "negative_binomial"] | None = None  # type: ignore[assignment]
    """Of a count, and so it says that the edges are counts. By default Poisson."""
    edges: Literal["count", "binary"] | None = None
    """Counts, or ties that are present or absent. By default binary if every edge is 0 or 1."""
    directed: StrictBool | None = None
    """If not, each pair is one observation. By default not if no pair's two directions differ."""
    node_effects: StrictBool = True
    """Fit sender and receiver effects, which are one when the network is undirected."""
    fitted_edges: StrictBool = False
    """Report every pair's probability or rate."""
    two_mode: StrictBool | None = None
    """Rows and columns are different kinds of node. By default, if they plainly are."""

    @model_validator(mode="after")
    def _dispersion_applies(self) -> Self:
        if self.dispersion and self.distribution != "negative_binomial":
            raise ValueError("dispersion needs distribution to be 'negative_binomial'")
        return self

    def under(self, options: Options) -> Self:
        """Only a directed network has senders, receivers or ordered pairs to cluster by."""
        if self.directed is None and set(options.clusters) - {"unordered_pair"}:
            return self.model_copy(update={"directed": True})
        return self

    def beside(self, others: Sequence[Family]) -> Family:
        """Models compare only on the same observations, so what all who speak say holds for all."""
        networks = [model for model in others if isinstance(model, Network)]
        kinds = {model._stated_edges for model in networks} - {None}
        directions = {model.directed for model in networks} - {None}
        changes: dict[str, object] = {}
        if self._stated_edges is None and len(kinds) == 1:
            changes["edges"] = kinds.pop()
        if self.directed is None and len(directions) == 1:
            changes["directed"] = directions.pop()
        return self.model_copy(update=changes)

    def as_fitted(self) -> "Network":
        return self.model_copy(update={"two_mode": bool(self.two_mode)})

    @property
    def _stated_edges(self) -> str | None:
        return self.edges or ("count" if self.distribution else None)

    def _translate(self, table: Table) -> Translation:
        if self.edges == "binary" and self.distribution == "negative_binomial":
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
        translation = self._by_modes(table)
        if self._stated_edges is None and _degrees_fix_every_tie(translation.task):
            return self.model_copy(update={"edges": "count"})._by_modes(table)
        return translation

    def _by_modes(self, table: Table) -> Translation:
        if kinds := self._two_kinds(table):
            table, notes = kinds
            settled, kind_notes = self._with_kind_of_edges(table)
            return settled._two_mode(table, notes + kind_notes)
        square = self.square(table)
        loops = square.row_index == square.column_index
        notes = _naming(
            "loops_ignored",
            "Edges from a node to itself are ignored",
            square,
            square.row_index[loops & (square.values > 0)],
        )
        edges = square.only(~loops & (square.values != square.background))
        directed, direction_notes = self._direction(square.only(~loops), edges)
        settled, kind_notes = self._with_kind_of_edges(edges)
        settled = settled.model_copy(update={"directed": directed, "two_mode": False})
        return settled._one_mode(edges, notes + kind_notes + direction_notes)

    def _direction(self, listed_pairs: Table, edges: Table) -> tuple[bool, list[Note]]:
        """Whether it is directed. `listed_pairs` has the zeros that were listed, as well."""
        if self.directed is False:
            return False, []
        mirror = _mirrored(edges)
        symmetric = bool(_agree(edges.values, mirror).all())
        may_choose = self.directed is None
        one_value_a_pair = symmetric or _has_each_pair_once(listed_pairs)
        if may_choose and one_value_a_pair and _covariates_are_symmetric(edges):
            return False, [_TAKEN_AS_UNDIRECTED]
        if symmetric:
            return True, [_LOOKS_UNDIRECTED]
        if may_choose and not ((edges.values > 0) & (mirror > 0)).any():
            return True, [_ONE_WAY]
        return True, []

    def _with_kind_of_edges(self, edges: Table) -> tuple[Self, list[Note]]:
        """With `edges` and `distribution` filled in."""
        weighted = (edges.values > 0) & (edges.values != 1)
        if self.edges == "binary" and weighted.any():
            k = int(weighted.argmax())
            raise InvalidTableError(
                f"A binary edge is 0 or 1, but {edges.cell_name(k)} comes to {edges.values[k]:g}. "
                "List each edge once, or set edges to 'count'.",
                ("table",),
            )
        kind = self._stated_edges or "count"
        notes = []
        if kind == "count" and not weighted.any():
            if self._stated_edges:
                notes.append(_LOOKS_BINARY)
            else:
                kind = "binary"
                notes.append(_TAKEN_AS_BINARY)
        filled = {"edges": kind, "distribution": self.distribution or "poisson"}
        return self.model_copy(update=filled), notes

    def _one_mode(self, edges: Table, notes: list[Note]) -> Translation:
        """Each node has one point. Nothing is left open in the model."""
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
        return Translation(self, task, interpret)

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
        by_kind = replace(table, rows=rows, columns=columns, row_index=i, column_index=j)
        if table.row_covariates or table.column_covariates:
            message = "Covariates of two kinds of node need the network as a matrix or as cells."
            raise InvalidModelError(message, ("table",))
        return by_kind, [_TWO_MODE] * (not self.two_mode)

    def _two_mode(self, table: Table, notes: list[Note]) -> Translation:
        """Each kind has its own points, and only the pairs across the kinds count."""
        counts = np.nan_to_num(table.values)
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
        filled = {"two_mode": True, "directed": self.directed is not False}
        return Translation(self.model_copy(update=filled), task, interpret)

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
            keys = _pair_keys(i, j, len(edges.rows))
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


def _degrees_fix_every_tie(task: Task) -> bool:
    """As in a star or a clique, where binary ties leave nothing to estimate."""
    edges = task.table
    if not isinstance(task.likelihood, Bernoulli):
        return False
    if edges.absent == "zero" and not np.isnan(edges.values).any():
        # It takes a node that is tied to all who have ties, and that is quick to rule out.
        ties = edges.only(edges.values > 0)
        sent = np.bincount(ties.row_index, minlength=1)
        received = np.bincount(ties.column_index, minlength=1)
        has_full_row = sent.max() + 1 >= np.count_nonzero(received)
        has_full_column = received.max() + 1 >= np.count_nonzero(sent)
        if not (has_full_row or has_full_column):
            return False
    try:
        prepare(task, Options())
    except InvalidTableError:
        return True
    return False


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
    return len(np.unique(_pair_keys(cells.row_index, cells.column_index, n_nodes))) == n_pairs


def _pair_keys(i: Indices, j: Indices, n_nodes: int) -> Indices:
    """A number for each pair, the same in either order."""
    return np.asarray(np.minimum(i, j) * np.int64(n_nodes) + np.maximum(i, j))


def _covariates_are_symmetric(edges: Table) -> bool:
    try:
        _both_ways(edges)
    except InvalidTableError:
        return False
    return True


def _both_ways(edges: Table) -> CellData | None:
    """An undirected pair's covariates may be given for either of its cells, or alike for both."""
    if (given := edges.cell_covariates) is None:
        return None
    i, j = given.among(edges.rows, edges.rows)
    inside = (i >= 0) & (j >= 0) & (i != j)
    i, j, values = i[inside], j[inside], given.values[inside]
    keys = _pair_keys(i, j, len(edges.rows))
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
