"""Tables of counts, and the other forms of data that become one."""

from egm_core.data.cell_data import CellData
from egm_core.data.forms import from_choices, from_contests, from_edges, from_tables
from egm_core.data.frames import as_table
from egm_core.data.records import from_records
from egm_core.data.table import Covariates, Table

__all__ = [
    "CellData",
    "Covariates",
    "Table",
    "as_table",
    "from_choices",
    "from_contests",
    "from_edges",
    "from_records",
    "from_tables",
]
