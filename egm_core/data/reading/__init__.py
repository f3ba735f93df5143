"""Read a table from the bytes of a file."""

from egm_core.data.reading.reader import read_table
from egm_core.data.reading.schema import Reading, ReadOptions

__all__ = ["ReadOptions", "Reading", "read_table"]
