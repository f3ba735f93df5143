"""Exponential Geometric Models: maps of count tables, with a likelihood behind them."""

from egm_core.analysis.alignment import align
from egm_core.analysis.catalogue import Catalogue, catalogue
from egm_core.analysis.comparison import Choices
from egm_core.analysis.fitting import check, fit_model
from egm_core.analysis.predicting import predict
from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored, scorer_of
from egm_core.analysis.result import Result
from egm_core.data import (
    Table,
    from_choices,
    from_contests,
    from_edges,
    from_layers,
    from_periods,
    from_rankings,
    from_records,
    from_tables,
)
from egm_core.data.reading import Reading, ReadOptions, read_table
from egm_core.families import FAMILIES, AnyModel, Family, model_from
from egm_core.families.egm import Model
from egm_core.fitted.residuals import contributions, fitted_cells
from egm_core.notebook.calls import compare, fit, load
from egm_core.notebook.each import Fits, fit_each
from egm_core.notebook.results import Comparison, FittedModel
from egm_core.runtime.monitor import Host
from egm_core.schema.base import Note
from egm_core.schema.errors import (
    EgmError,
    InvalidModelError,
    InvalidTableError,
    TableTooLargeError,
    UnreadableFileError,
)
from egm_core.schema.options import Options
from egm_core.schema.progress import Progress, Status
from egm_core.schema.specification import Geometry

__all__ = [
    "FAMILIES",
    "AnyModel",
    "Catalogue",
    "Choices",
    "Comparison",
    "EgmError",
    "Family",
    "Fits",
    "FittedModel",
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
    "fit_each",
    "fit_model",
    "fitted_cells",
    "from_choices",
    "from_contests",
    "from_edges",
    "from_layers",
    "from_periods",
    "from_rankings",
    "from_records",
    "from_tables",
    "load",
    "model_from",
    "predict",
    "read_table",
    "scorer_of",
]
