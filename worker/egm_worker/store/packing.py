"""A table as bytes: a NumPy .npz archive with no pickle in it."""

import hashlib
import io
import json

import numpy as np

from egm_core import Table
from egm_worker.store.records import FORMAT_VERSION, check_format


def pack(table: Table) -> bytes:
    header = {
        "format": FORMAT_VERSION,
        "rows": table.rows,
        "columns": table.columns,
        "absent": table.absent,
        "labels_inferred": table.labels_inferred,
    }
    buffer = io.BytesIO()
    np.savez(
        buffer,
        header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        row_index=table.row_index.astype(np.min_scalar_type(len(table.rows))),
        column_index=table.column_index.astype(np.min_scalar_type(len(table.columns))),
        values=table.values,
    )
    return buffer.getvalue()


def unpack(data: bytes) -> Table:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        check_format(header["format"])
        return Table(
            tuple(header["rows"]),
            tuple(header["columns"]),
            arrays["row_index"].astype(np.intp),
            arrays["column_index"].astype(np.intp),
            arrays["values"],
            header["absent"],
            header["labels_inferred"],
        )


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
