"""The network model: its options, its task, and how a fit is read.

What the options leave open is settled from the data, in `modes.py`, `direction.py` and
`edge_kinds.py`.
"""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import StrictBool, model_validator

from egm_core.arrays import Floats, listed, sums
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family, two_variables_as_pairs
from egm_core.families.network.direction import as_undirected, choose_direction
from egm_core.families.network.edge_kinds import EdgeKind, choose_edge_kind, degrees_fix_every_tie
from egm_core.families.network.modes import as_two_mode
from egm_core.families.network.notes import naming_nodes
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.likelihoods import Bernoulli, Likelihood, of_counts
from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Options
from egm_core.schema.specification import Dimensions, Distribution, Geometry, Specification
from egm_core.schema.wording import counted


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
    has_edges = True
    takes_cell_covariates = True
    hints = Hints(expected="edges", is_default=True, shared_options=("two_mode",))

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
            raise ValueError("`dispersion` needs `distribution` to be 'negative_binomial'")
        return self

    def data_in_words(self, n_rows: int, n_columns: int) -> str:
        nodes = counted(n_rows, "node")
        if self.two_mode:
            return f"a two-mode network, with {nodes} of one kind and {n_columns:,} of another"
        return nodes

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
    def _stated_edges(self) -> EdgeKind | None:
        """The kind of edge, if the model says. To name a distribution is to say counts."""
        return self.edges or ("count" if self.distribution else None)

    @property
    def _likelihood(self) -> Likelihood:
        return Bernoulli() if self.edges == "binary" else of_counts(self)

    def _translate(self, table: Table) -> Translation:
        if self.edges == "binary" and self.distribution == "negative_binomial":
            raise InvalidModelError(
                "Binary edges cannot be negative binomial. Leave `distribution` out.",
                ("model", "distribution"),
            )
        if self.fitted_edges and max(table.shape) > limits.MAX_SQUARE_REPORT:
            raise InvalidModelError(
                f"`fitted_edges` is limited to {limits.MAX_SQUARE_REPORT:,} nodes. Ask for the "
                "pairs that you need with predict.",
                ("model", "fitted_edges"),
            )
        table = two_variables_as_pairs(table)
        translation = self._settle_and_translate(table)
        if self._stated_edges is None and degrees_fix_every_tie(translation.task):
            return self.model_copy(update={"edges": "count"})._settle_and_translate(table)
        return translation

    def _settle_and_translate(self, table: Table) -> Translation:
        if two_mode := as_two_mode(table, self.two_mode):
            edges, notes = two_mode
            return self._two_mode(edges, notes)
        return self._one_mode(table)

    def _settled(self, edges: EdgeKind, *, directed: bool, two_mode: bool) -> Self:
        """With nothing left open, as the result reports it."""
        choices = {
            "edges": edges,
            "distribution": self.distribution or "poisson",
            "directed": directed,
            "two_mode": two_mode,
        }
        return self.model_copy(update=choices)

    def _one_mode(self, table: Table) -> Translation:
        """Each node has one point, as a sender and as a receiver."""
        square = self.square(table)
        is_loop = square.row_index == square.column_index
        looped = square.row_index[is_loop & (square.values > 0)]
        notes = naming_nodes(
            "loops_ignored", "Edges from a node to itself are ignored", square, looped
        )
        edges = square.only(~is_loop & (square.values != square.background))
        directed, direction_notes = choose_direction(square.only(~is_loop), edges, self.directed)
        kind, kind_notes = choose_edge_kind(edges, self._stated_edges)
        notes += kind_notes + direction_notes
        if not directed:
            edges, merging_notes = as_undirected(edges, binary=kind == "binary")
            notes += merging_notes
        if not self.node_effects and self.dimensions != 0:
            notes += _isolated_notes(edges)

        settled = self._settled(kind, directed=directed, two_mode=False)
        model = Specification(
            geometry=self.geometry,
            dimensions=self.dimensions,
            row_effects=self.node_effects,
            column_effects=self.node_effects,
            tied_coordinates=True,
            tied_effects=self.node_effects and not directed,
            diagonal="exclude",
        )
        task = Task(
            edges,
            model,
            nouns=("sender", "receiver") if directed else ("node", "node"),
            samplings=("poisson",),
            likelihood=settled._likelihood,
            symmetric=not directed,
        )
        return settled._translation(task, notes)

    def _two_mode(self, edges: Table, notes: list[Note]) -> Translation:
        """Each kind of node has its own points, and only the pairs across the kinds count."""
        kind, kind_notes = choose_edge_kind(edges, self._stated_edges)
        settled = self._settled(kind, directed=self.directed is not False, two_mode=True)
        model = Specification(
            geometry=self.geometry,
            dimensions=self.dimensions,
            row_effects=self.node_effects,
            column_effects=self.node_effects,
        )
        task = Task(edges, model, samplings=("poisson",), likelihood=settled._likelihood)
        return settled._translation(task, notes + kind_notes)

    def _translation(self, task: Task, notes: list[Note]) -> Translation:
        """Of a settled model."""
        out_degrees, in_degrees = _degrees(task.table)

        def interpret(fit: Fit) -> Interpretation:
            details = NetworkDetails(
                out_degrees=out_degrees.tolist(),
                in_degrees=in_degrees.tolist(),
                fitted=listed(self._expected_edges(fit)) if self.fitted_edges else None,
            )
            return details, notes

        return Translation(self, task, interpret)

    def _expected_edges(self, fit: Fit) -> Floats:
        """Each pair's probability or rate, (n_rows, n_columns). NaN from a node to itself."""
        log_rates = fit.log_rates()
        if not self.two_mode:
            np.fill_diagonal(log_rates, np.nan)
        return fit.design.problem.likelihood.means(log_rates)


def _degrees(edges: Table) -> tuple[Floats, Floats]:
    """What each row sends, (n_rows,), and what each column receives, (n_columns,)."""
    counts = np.nan_to_num(edges.values)
    n_rows, n_columns = edges.shape
    return sums(edges.row_index, counts, n_rows), sums(edges.column_index, counts, n_columns)


def _isolated_notes(edges: Table) -> list[Note]:
    out_degrees, in_degrees = _degrees(edges)
    text = "Nothing places a node that has no edge, and it is only pushed away from the rest"
    return naming_nodes("isolated", text, edges, np.flatnonzero(out_degrees + in_degrees == 0))
