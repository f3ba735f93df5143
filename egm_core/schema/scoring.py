"""What a prediction needs to know of the table that was fitted, beside the estimates.

A position counts a side's lines from 0: its labels in each layer in turn, or for rows that move
the entries of the history.
"""

from pydantic import JsonValue

from egm_core.schema.base import Report
from egm_core.schema.specification import Geometry


class Coding(Report):
    """How covariates became numbers."""

    names: list[str]
    variables: list[str]
    """For each name, the variable that it stands for. Empty if none was text."""
    baselines: dict[str, str]
    """For each text variable, the level that has no indicator."""


class PenaltyFrame(Report):
    """The penalty falls on the squared length of (point - its block's origin) . matrix."""

    origins: list[list[float]]
    matrix: list[list[float]]


class SideScoring(Report):
    """Of the rows or the columns."""

    has_effects: bool
    set_aside: list[int] = []
    """The positions of the lines that were not fitted."""
    parts: list[int] | None = None
    """If the table falls apart: a number for each line, shared by those that compare."""
    offsets: list[float] | None = None
    coding: Coding | None = None
    frames: list[PenaltyFrame] | None = None
    """Under a penalty, one for each map."""


class ByCell(Report):
    """A number for each of some cells, which are given by position."""

    rows: list[int]
    columns: list[int]
    values: list[float | None]


class CellScoring(Report):
    """What belongs to single cells, and so grows with the table."""

    offsets: ByCell | None = None
    covariates: ByCell | None = None
    """What a cell's covariates add to its log rate."""
    exact: ByCell | None = None
    """The fitted values of the cells that have a parameter of their own."""
    history_effects: list[list[float | None]] | None = None
    """For each entry of a history that has no `effects`, its effect in each block."""


class MapScoring(Report):
    """The model as it was fitted, whatever the family calls it."""

    geometry: Geometry | None
    """Null if each pair has a parameter of its own, and there is no map."""
    tied_coordinates: bool
    tied_effects: bool
    has_diagonal: bool
    """Whether the map was fitted to the cells whose row and column share a label."""
    is_symmetric: bool
    is_binary: bool
    unlisted: float | None = None
    """Without a map: the value of a cell that is not among the exact ones."""
    layers: list[str] = []
    layer_association: str | None = None
    covariate_means: list[float] | None = None
    """Of a latent regression."""
    rows: SideScoring
    columns: SideScoring
    further_terms: list[str] = []
    """Those beside the map, the effects, the offsets and the covariates."""
    has_cell_offsets: bool = False
    cells: CellScoring | None
    """Null if they are too many to report. They are then taken from the table when asked for."""


class Scoring(Report):
    """What `predict` needs beside the estimates. Its fields may change from release to release."""

    map: MapScoring | None
    """Null for contests."""
    family: dict[str, JsonValue]
    """How the family reads new data."""
