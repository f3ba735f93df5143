"""From data as it is given to what is kept of it: its table, its lines and any parts."""

from typing import Any, NamedTuple

from egm_core.data.reading.formats.unpacking import MOST_BYTES
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.lines.appending import appended
from egm_core.data.reading.lines.kept import MAGIC, Lines, unpack_lines
from egm_core.data.reading.lines.parts import Parts, with_changes
from egm_core.data.reading.lines.settling import settle
from egm_core.data.reading.reader import open_data, read_opened
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError


class Upload(NamedTuple):
    table: Table  # With `by`, of all the parts together.
    reading: Reading
    lines: Lines | None = None  # A matrix has none.
    parts: Parts | None = None


def _opened(data: Any, options: ReadOptions, most_bytes: int) -> tuple[Any, ReadOptions]:
    """Packed lines bring options of their own, which those that are given override."""
    if isinstance(data, bytes) and data.startswith(MAGIC):
        frame, packed, _ = unpack_lines(data, most_bytes)
        return frame, with_changes(packed, **options.model_dump(exclude_defaults=True))
    return open_data(data, options, most_bytes), options


def _as_lines(opened: Any, option: str) -> Frame:
    if not isinstance(opened, Frame):
        raise UnreadableFileError(
            f"`{option}` takes a file or a frame with columns, such as CSV, Parquet or one sheet "
            "of a workbook, and this is none. Save it as a long table."
        )
    return opened


def open_lines(
    data: Any, options: ReadOptions, option: str, most_bytes: int = MOST_BYTES
) -> tuple[Frame, ReadOptions]:
    """`option` is the one that needs them."""
    opened, options = _opened(data, options, most_bytes)
    return _as_lines(opened, option), options


def read_upload(
    data: Any, options: ReadOptions, most_bytes: int = MOST_BYTES, most_parts: int | None = None
) -> Upload:
    """What `read_table` takes, or packed lines."""
    opened, options = _opened(data, options, most_bytes)
    if options.by or isinstance(opened, Frame):
        return Upload(*settle(_as_lines(opened, "by"), options, most_parts))
    return Upload(*read_opened(opened, options))


def read_appended(
    earlier: Lines,
    reading: Reading,
    data: Any,
    given: ReadOptions,
    most_bytes: int = MOST_BYTES,
    most_parts: int | None = None,
) -> Upload:
    """The earlier lines and those of `data` as one. `reading` is the earlier upload's."""

    def open_new(options: ReadOptions) -> Frame:
        return open_lines(data, options, "append_to", most_bytes)[0]

    both = settle(*appended(earlier, reading, open_new, given), most_parts)
    # These need the columns that are not read, which were not kept.
    skipped = [note for note in reading.notes if note.code in ("columns_skipped", "dates_not_used")]
    notes = skipped + [note for note in both.reading.notes if note not in skipped]
    account = both.reading.model_copy(update={"preview": reading.preview, "notes": notes})
    return Upload(*both._replace(reading=account))
