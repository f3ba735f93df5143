"""Tables of counts, and the other forms of data that become one."""

from egm_core.data.cell_data import CellData
from egm_core.data.forms import from_rankings
from egm_core.data.inputs import (
    as_table,
    from_choices,
    from_contests,
    from_edges,
    from_layers,
    from_periods,
    from_records,
    from_tables,
    read_input,
    split_settings,
)
from egm_core.data.table import Covariates, Table

__all__ = [
    "CellData",
    "Covariates",
    "Table",
    "as_table",
    "from_choices",
    "from_contests",
    "from_edges",
    "from_layers",
    "from_periods",
    "from_rankings",
    "from_records",
    "from_tables",
    "read_input",
    "split_settings",
]
