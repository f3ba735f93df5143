"""Exponential Geometric Models: maps of count tables, with a likelihood behind them."""

from egm_core.catalogue import Catalogue, catalogue
from egm_core.comparison import Choices, Summary, compare
from egm_core.errors import (
    EgmError,
    InvalidModelError,
    InvalidTableError,
    TableTooLargeError,
    UnreadableFileError,
)
from egm_core.families import FAMILIES, AnyModel, Family, model_from
from egm_core.families.egm import Model
from egm_core.fitting import check, fit, fit_model
from egm_core.options import Options
from egm_core.progress import Progress, Status
from egm_core.reading import Reading, ReadOptions, read_table
from egm_core.restoring import Restored
from egm_core.result import Result
from egm_core.schema import Note
from egm_core.solver.budget import Host
from egm_core.specification import Geometry
from egm_core.tables import (
    Table,
    from_choices,
    from_contests,
    from_edges,
    from_records,
    from_tables,
)
from egm_core.using.alignment import align
from egm_core.using.prediction import predict
from egm_core.using.residuals import contributions, fitted_cells

__all__ = [
    "FAMILIES",
    "AnyModel",
    "Catalogue",
    "Choices",
    "EgmError",
    "Family",
    "Geometry",
    "Host",
    "InvalidModelError",
    "InvalidTableError",
    "Model",
    "Note",
    "Options",
    "Progress",
    "ReadOptions",
    "Reading",
    "Restored",
    "Result",
    "Status",
    "Summary",
    "Table",
    "TableTooLargeError",
    "UnreadableFileError",
    "align",
    "catalogue",
    "check",
    "compare",
    "contributions",
    "fit",
    "fit_model",
    "fitted_cells",
    "from_choices",
    "from_contests",
    "from_edges",
    "from_records",
    "from_tables",
    "model_from",
    "predict",
    "read_table",
]
