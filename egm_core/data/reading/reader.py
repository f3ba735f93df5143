"""The one reader: from any file's bytes to a table, and an account of how it was read."""

from egm_core.data import Table
from egm_core.data.reading import layouts, unpacking
from egm_core.data.reading.grid import read_text
from egm_core.data.reading.matrix_header import is_matrix_market
from egm_core.data.reading.matrix_market import read_matrix_market
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.reading.workbook import read_workbook
from egm_core.schema.errors import InvalidTableError, UnreadableFileError, quoted


def read_table(
    data: bytes, options: ReadOptions | None = None, *, most_bytes: int = unpacking.MOST_BYTES
) -> tuple[Table, Reading]:
    """Delimited text, an xlsx workbook or Matrix Market; plain, gzipped or in a zip archive."""
    try:
        return _read(unpacking.gunzipped(data, most_bytes), options or ReadOptions(), most_bytes)
    except InvalidTableError as error:
        error.faults = []  # Its path is into a JSON request, and there is none.
        raise


def _read(data: bytes, options: ReadOptions, most_bytes: int) -> tuple[Table, Reading]:
    others: dict[str, bytes] = {}
    if unpacking.is_zip(data):
        files = unpacking.members(data, most_bytes)
        if "xl/workbook.xml" in files:
            return layouts.read_grid(read_workbook(data, files, options.sheet), options)
        for name, packed in files.items():
            others[name] = unpacking.gunzipped(packed, most_bytes - sum(map(len, others.values())))
        tables = [name for name in others if is_matrix_market(others[name])] or list(others)
        if len(tables) != 1:
            raise UnreadableFileError(
                "An archive must hold one table, or one Matrix Market file and its labels, but "
                "this "
                f"has {quoted(tables) or 'nothing'}. If it is a spreadsheet, save it as xlsx or "
                "CSV."
            )
        data = others.pop(tables[0])
    if is_matrix_market(data):
        return read_matrix_market(data, others, options)
    return layouts.read_grid(read_text(data), options)
