"""Whatever a Python user has in hand, as a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from egm_core.data.records import from_records
from egm_core.data.table import Table


def as_table(
    data: Any, rows: Iterable[object] | None = None, columns: Iterable[object] | None = None
) -> Table:
    if isinstance(data, Table):
        if rows is not None or columns is not None:
            raise TypeError("A Table has its own labels; give rows and columns only with a matrix.")
        return data
    if not (hasattr(data, "columns") and hasattr(data, "index") and hasattr(data, "dtypes")):
        return Table.from_counts(data, rows, columns)
    # A pandas frame, known by its shape, so that pandas need not be installed.
    rows, columns = (
        _labels(own) if given is None else given
        for own, given in ((data.index, rows), (data.columns, columns))
    )
    if all(type(kind).__name__ == "SparseDtype" and kind.fill_value == 0 for kind in data.dtypes):
        return Table.from_counts(data.sparse.to_coo(), rows, columns)
    if all(kind.kind in "biuf" for kind in data.infer_objects().dtypes):
        return Table.from_counts(data.to_numpy(dtype=float, na_value=np.nan), rows, columns)
    return from_records(
        data.astype(object).where(data.notna(), None).to_numpy().tolist(), rows, columns
    )


def _labels(index: Iterable[Any]) -> list[str]:
    return [
        ":".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in index
    ]
