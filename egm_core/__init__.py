"""Exponential Geometric Models: maps of count tables, with a likelihood behind them."""

from egm_core.catalogue import Catalogue, catalogue
from egm_core.errors import (
    EgmError,
    InvalidModelError,
    InvalidTableError,
    TableTooLargeError,
    UnreadableFileError,
)
from egm_core.fitting import check, fit, fit_model
from egm_core.model import Geometry, Model, Offsets, Options
from egm_core.reading import Reading, ReadOptions, read_table
from egm_core.result import Note, Progress, Result, Status
from egm_core.table import Table

__all__ = [
    "Catalogue",
    "EgmError",
    "Geometry",
    "InvalidModelError",
    "InvalidTableError",
    "Model",
    "Note",
    "Offsets",
    "Options",
    "Progress",
    "ReadOptions",
    "Reading",
    "Result",
    "Status",
    "Table",
    "TableTooLargeError",
    "UnreadableFileError",
    "catalogue",
    "check",
    "fit",
    "fit_model",
    "read_table",
]
