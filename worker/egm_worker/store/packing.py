"""Tables and replicates as bytes."""

import numpy as np

from egm_core import Table
from egm_core.arrays import Floats
from egm_core.data import packing
from egm_worker.store.records import check_format


def unpack(data: bytes) -> Table:
    return packing.unpack(data, check_format)


def pack_vector(vector: Floats | None) -> bytes:
    return b"" if vector is None else vector.astype("<f8").tobytes()


def unpack_vector(data: bytes) -> Floats | None:
    return np.frombuffer(data, dtype="<f8") if data else None
