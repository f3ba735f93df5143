"""A result's estimates as arrays, laid out so that a prediction touches only what it needs.

A side's lines are its labels in each layer in turn, or for rows that move the history's entries.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import Covariates
from egm_core.data.checks import Labels
from egm_core.data.periods import label_at
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.facing import Facing, facing_of
from egm_core.fitted.prediction.labels import LabelIndex
from egm_core.fitted.prediction.posterior import RowPosteriors
from egm_core.model.likelihoods import Bernoulli, Likelihood, Poisson
from egm_core.model.likelihoods.negative_binomial import NegativeBinomial
from egm_core.model.line_fields import line_name
from egm_core.model.points import COLUMNS, ROWS
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.history import History
from egm_core.schema.scoring import ByCell, CellScoring, Coding, MapScoring, SideScoring

SIDE_NAMES = ("rows", "columns")

_CANDIDATES = 40  # So many of the fitted points are tried as a newcomer's start.


class CellsLeftOutError(InvalidModelError):
    """The answer needs what the table has for single cells, and the result leaves that out."""

    def __init__(self) -> None:
        super().__init__(
            "This needs what the table has for each of its cells, which are too many for a result "
            "to hold. Predict from `Restored(table, result)`."
        )


class Frame(NamedTuple):
    """A penalty falls on the squared length of (point - origins[its block]) @ matrix."""

    origins: Floats  # (blocks, dimensions)
    matrix: Floats


class FittedSide:
    """The rows or the columns. NaN marks what has no estimate."""

    def __init__(self, placement: Placement, scoring: SideScoring, n_layers: int) -> None:
        n_lines = len(placement.labels)
        is_fitted = np.ones(n_lines, dtype=bool)
        is_fitted[scoring.set_aside] = False
        self.labels = LabelIndex(placement.labels)
        self.coordinates = np.where(is_fitted[:, None], placement.coordinates, np.nan)
        self.effects = placement.effects  # (lines, the other side's blocks)
        self.blocks = placement.blocks.astype(np.int32)
        self.block_names = placement.block_names
        self.weights = placement.weights
        self.has_effects = scoring.has_effects
        self.parts = None if scoring.parts is None else np.array(scoring.parts)
        self.offsets = None if scoring.offsets is None else np.array(scoring.offsets)
        self.coding = covariates_from(scoring.coding)
        self.frames = [Frame(np.array(f.origins), np.array(f.matrix)) for f in scoring.frames or ()]
        by_layer = np.split(np.arange(n_lines, dtype=np.int32), n_layers)
        self.fitted = [lines[is_fitted[lines]] for lines in by_layer]
        # Each line's position among its layer's fitted ones, or -1. The last is for line -1.
        self.slots = np.full(n_lines + 1, -1, dtype=np.int32)
        for lines in self.fitted:
            self.slots[lines] = np.arange(len(lines))
        self.candidates = [self._candidates(lines, placement.labels) for lines in self.fitted]

    def _candidates(self, lines: Indices, labels: Labels) -> Floats:
        """Some of these lines' points, whatever the order of the table."""
        placed = lines[~np.isnan(self.coordinates[lines]).any(axis=1)]
        by_label = np.array(sorted(placed.tolist(), key=labels.__getitem__), dtype=int)
        by_block = by_label[np.argsort(self.blocks[by_label], kind="stable")]
        return np.asarray(self.coordinates[by_block[:: 1 + len(by_block) // _CANDIDATES]])

    def lines_of(self, labels: Sequence[str]) -> Indices:
        """Each one's line, or -1 if it was not fitted."""
        lines = self.labels.find(labels)
        return np.where(self.slots[lines] >= 0, lines, -1)

    def frame_of(self, layer: int) -> Frame | None:
        """None if a penalty, if there is one, pulls towards the origin."""
        return self.frames[min(layer, len(self.frames) - 1)] if self.frames else None


def covariates_from(coding: Coding | None) -> Covariates | None:
    """With no values."""
    if not coding:
        return None
    values = np.zeros((0, len(coding.names)))
    baselines = tuple(coding.baselines.items())
    return Covariates(tuple(coding.names), values, tuple(coding.variables), baselines)


class CellLookup:
    """Numbers for some cells."""

    def __init__(self, cells: ByCell | None) -> None:
        cells = cells or ByCell(rows=[], columns=[], values=[])
        keys = self._keys_of(np.array(cells.rows, dtype=int), np.array(cells.columns, dtype=int))
        # They are sorted. A last one is past every cell.
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        self._values = np.array([*cells.values, None], dtype=float)

    @staticmethod
    def _keys_of(i: Indices, j: Indices) -> Indices:
        return i.astype(np.int64) * 2**32 + j

    def at(self, i: Indices, j: Indices, otherwise: Floats | float = np.nan) -> Floats:
        keys = self._keys_of(i, j)
        nearest = self._keys.searchsorted(keys)
        return np.where(self._keys[nearest] == keys, self._values[nearest], otherwise)


class FurtherTerm(Protocol):
    """A share of the log rates that only the fitted lines have."""

    @property
    def name(self) -> str: ...

    def at(self, i: Indices, j: Indices) -> Floats:
        """Of the cells (i[k], j[k])."""


class FittedMap:
    """All that a result says of its rows and its columns."""

    def __init__(
        self, result: Reported, estimates: Estimates, further: Sequence[FurtherTerm] = ()
    ) -> None:
        """`estimates` are the result's, with a line for each label in each layer."""
        assert result.scoring
        assert result.scoring.map
        scoring = result.scoring.map
        cells = scoring.cells or CellScoring()
        self.layers = tuple(scoring.layers)
        self.has_one_map = scoring.layer_association != "separate"
        self.geometry = scoring.geometry
        self.is_tied = scoring.tied_coordinates
        self.has_tied_effects = scoring.tied_effects
        self.has_diagonal = scoring.has_diagonal
        self.is_symmetric = scoring.is_symmetric
        self.unlisted = np.nan if scoring.unlisted is None else scoring.unlisted
        self.main_effect = estimates.main_effect
        self.penalty = result.penalty
        self.seed = result.options.seed
        self.likelihood = _likelihood(result, scoring)
        self.further = list(further)
        if result.skew:
            self.further.append(SkewTerm.of(result))
        scored = {term.name for term in self.further}
        self.further += [_Unscored(name) for name in scoring.further_terms if name not in scored]
        rows = estimates.rows
        self.latest: Latest | None = None
        if result.history:
            rows = _entries(result.history, rows, cells)
            self.latest = Latest.of(result.history)
        n_layers = max(len(self.layers), 1)
        self.sides = (
            FittedSide(rows, scoring.rows, n_layers),
            FittedSide(estimates.columns, scoring.columns, n_layers),
        )
        self.dimensions: int = self.sides[COLUMNS].coordinates.shape[1]
        self.axis_weights = _axis_weights(result, scoring)  # (layers, dimensions), if scaled.
        self.coefficients = None
        if given := result.coefficients:
            values = (value or 0.0 for value in given.values)
            self.coefficients = dict(zip(given.names, values, strict=True))
        self.has_cell_offsets = scoring.has_cell_offsets
        self.has_its_cells = scoring.cells is not None
        self.cell_offsets = CellLookup(cells.offsets)
        self.covariate_shares = CellLookup(cells.covariates)
        self.exact = CellLookup(cells.exact)
        self.posteriors = None
        if result.law:
            coding = self.sides[ROWS].coding
            self.posteriors = RowPosteriors(result.law, coding, scoring.covariate_means)

    def name(self, label: str, layer: int) -> str:
        """What its line in this layer is called."""
        return line_name(label, self.layers[layer]) if self.layers else label

    def names(self, labels: Labels, layer: int) -> Labels:
        return tuple(self.name(label, layer) for label in labels) if self.layers else labels

    def facing(self, side: int, points: Floats, layers: Indices) -> Facing:
        """How a new line of this side meets these points of the other, each in its layer."""
        assert self.geometry
        weights = None if self.axis_weights is None else self.axis_weights[layers]
        return facing_of(self.geometry, points, weights, has_effects=self.sides[side].has_effects)

    @cached_property
    def node_chances(self) -> Floats:
        """(nodes, fitted columns): each column's log chance in its block, at the law's nodes."""
        assert self.posteriors
        columns = self.sides[COLUMNS]
        (lines,) = columns.fitted
        facing = self.facing(ROWS, columns.coordinates[lines], np.zeros(len(lines), dtype=int))
        offsets = 0 if columns.offsets is None else columns.offsets[lines]
        rest = np.nan_to_num(columns.effects[lines, 0]) + offsets
        return self.posteriors.log_chances(facing, rest, columns.blocks[lines])

    def are_linked(self, i: Indices, j: Indices) -> Mask | bool:
        """Whether observed cells link row i[k] to column j[k]."""
        rows, columns = (side.parts for side in self.sides)
        return True if rows is None or columns is None else rows[i] == columns[j]


class SkewTerm(NamedTuple):
    points: Floats  # (lines, 2)
    name: str = "skew"

    @classmethod
    def of(cls, result: Reported) -> Self:
        assert result.skew
        return cls(np.array([point or [0, 0] for point in result.skew.coordinates], dtype=float))

    def at(self, i: Indices, j: Indices) -> Floats:
        u, v = self.points.T
        return np.asarray(v[i] * u[j] - u[i] * v[j])


class _Unscored(NamedTuple):
    """A term that its family's scorer does not supply. To leave it out would mislead."""

    name: str

    def at(self, i: Indices, j: Indices) -> Floats:
        message = f"A fit with the term {self.name!r} predicts no cells. List its fitted cells."
        raise InvalidModelError(message, ("cells",))


class Latest(NamedTuple):
    """The labels of rows that move, and each one's last entry."""

    labels: LabelIndex
    entries: Indices  # With -1 at the end, for a label that is not found.

    @classmethod
    def of(cls, history: History) -> Self:
        lasts = {label: entry for entry, label in enumerate(history.labels)}
        return cls(LabelIndex(list(lasts)), np.array([*lasts.values(), -1]))


def _entries(history: History, rows: Placement, cells: CellScoring) -> Placement:
    """The rows at each of their times."""
    n_entries = len(history.labels)
    effects: Floats = np.zeros((0, rows.effects.shape[1]))  # If they were left out.
    if given := history.effects or cells.history_effects:
        effects = np.array(given, dtype=float).reshape(n_entries, -1)
    labels = tuple(map(label_at, history.labels, history.times))
    return Placement(labels, np.array(history.coordinates), effects, np.zeros(n_entries, dtype=int))


def _likelihood(result: Reported, scoring: MapScoring) -> Likelihood:
    if scoring.is_binary:
        return Bernoulli()
    return NegativeBinomial(result.dispersion) if result.dispersion else Poisson()


def _axis_weights(result: Reported, scoring: MapScoring) -> Floats | None:
    if scoring.layer_association != "scaled":
        return None
    assert result.layers
    weights: Floats = np.nan_to_num(np.array(result.layers.association, dtype=float))
    return weights
