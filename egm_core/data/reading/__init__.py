"""Read a table from a file or a frame."""

from egm_core.data.reading.reader import read_table
from egm_core.data.reading.schema import Reading, ReadOptions

__all__ = ["ReadOptions", "Reading", "read_table"]
