"""A result, made ready to predict. It holds no table, and it can be sent to another process."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import Covariates, Table
from egm_core.data.checks import Labels
from egm_core.data.fixtures import Fixtures
from egm_core.data.new_covariates import with_indicators_of
from egm_core.fitted.prediction.cells import cell_values
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.new_lines import NewLines, Placed
from egm_core.fitted.prediction.portions import Circumstances
from egm_core.model.points import COLUMNS, ROWS
from egm_core.schema.specification import Geometry

# What placing a line costs for each of its cells, where it does for an inner product 1.
_SEVERAL_BASINS = 30
_FREE_CURVATURES = 16  # So many of a Hessian's entries cost as much as the rest of a cell.


class PlacedLines(NamedTuple):
    rows: Placed | None = None
    columns: Placed | None = None
    details: dict[str, Any] | None = None  # Of the rows, in the family's terms.


class Scorer(ABC):
    family: str  # It is set by whoever makes one.

    @abstractmethod
    def place(
        self, rows: Table | None, columns: Table | None, circumstances: Circumstances
    ) -> PlacedLines:
        """There must be one of the two."""

    def work(self, n_rows: int, n_columns: int) -> int:
        """What it costs to place so many, in cells."""
        return 0

    def get_ready(self) -> None:  # noqa: B027
        """Work out now what the first prediction would, so that its size is all that it will be."""


class ContestScorer(Scorer):
    """Of a family whose cells are contests."""

    covariates: Covariates | None  # Those of the contests, with no values.
    has_time: bool

    @abstractmethod
    def chances(self, fixtures: Fixtures, findings: Findings) -> Floats:
        """(3, fixtures): that the first player wins, ties and loses. NaN if unknown."""


class MapScorer(Scorer):
    """Of any other. A subclass reads new rows, and speaks of them, as its family does."""

    column_names: Labels | None = None  # If users know them by others than the result's labels.

    def __init__(self, fit: FittedMap) -> None:
        self.fit = fit

    def new_rows(self, table: Table, findings: Findings) -> Table:
        """With the columns that the fit has."""
        return table

    def details(self, points: Floats) -> dict[str, Any] | None:
        """Of new rows, from their coordinates."""
        return None

    def variables(self) -> Labels:
        """What the columns of a file of answers are called, if the fit has blocks."""
        return self.fit.sides[COLUMNS].block_names or ()

    def counted(self) -> list[str]:
        """What the columns of a file of counts are called. With layers it is a list."""
        labels = self.fit.sides[COLUMNS].labels
        return [] if self.fit.layers else labels.at(range(len(labels)))

    def place(
        self, rows: Table | None, columns: Table | None, circumstances: Circumstances
    ) -> PlacedLines:
        rows = rows and self.new_rows(rows, circumstances.findings)
        placed_rows, placed_columns = self.in_map(rows, columns, circumstances)
        details = self.details(points_of(placed_rows, self.fit.dimensions)) if placed_rows else None
        return PlacedLines(placed_rows, placed_columns, details)

    def in_map(
        self, rows: Table | None, columns: Table | None, circumstances: Circumstances
    ) -> list[Placed | None]:
        """Where the result's own map has them. `rows` are as `new_rows` gives them."""
        sides = self.fit.sides
        rows = rows and with_indicators_of(sides[ROWS].coding, rows)
        if columns and columns.column_covariates:
            matched = with_indicators_of(sides[COLUMNS].coding, columns.transposed())
            columns = replace(columns, column_covariates=matched.row_covariates)
        return NewLines(self.fit, circumstances, self.column_names).place(rows, columns)

    def cells(self, cells: Sequence[Sequence[str]], findings: Findings) -> Floats:
        return cell_values(self.fit, cells, findings)

    def work(self, n_rows: int, n_columns: int) -> int:
        fit = self.fit
        rows, columns = fit.sides
        cells = n_rows * len(columns.labels) + n_columns * len(rows.labels)
        has_effects = rows.has_effects and columns.has_effects
        is_convex = fit.geometry is Geometry.INNER_PRODUCT or (
            fit.geometry is Geometry.SQUARED_DISTANCE and has_effects
        )
        for_each_cell = 1 + fit.dimensions**2 // _FREE_CURVATURES
        return cells * for_each_cell * (1 if is_convex or fit.posteriors else _SEVERAL_BASINS)

    def get_ready(self) -> None:
        if self.fit.posteriors:
            with np.errstate(all="ignore"):
                self.fit.node_chances  # noqa: B018


def points_of(placed: Placed, dimensions: int) -> Floats:
    """(lines, dimensions), with NaN for a line that has none."""
    blank = [np.nan] * dimensions
    return np.array([point or blank for point in placed.coordinates])
