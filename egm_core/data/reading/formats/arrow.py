"""Parquet files, and frames that can hand their data to Arrow, such as polars's."""

import io
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from egm_core.arrays import Indices
from egm_core.data.reading.formats.nested import holds_the_table, left_out
from egm_core.data.reading.formats.unpacking import check_bytes
from egm_core.data.reading.frame import Column, Frame, check_fields
from egm_core.schema import limits
from egm_core.schema.errors import EgmError, UnreadableFileError

_EXACT = 2**53  # Past it, whole numbers that differ may be one float.
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")


@contextmanager
def _refusing(noun: str) -> Iterator[None]:
    import pyarrow as pa  # It is slow to import.

    faults = pa.ArrowException, OSError, ValueError, OverflowError, AttributeError, LookupError
    try:
        yield
    except (EgmError, MemoryError):
        raise
    except (*faults, TypeError) as error:
        raise UnreadableFileError(f"The {noun} cannot be read: {str(error)[:200]}") from None


def read_parquet(data: bytes, most_bytes: int) -> Frame:
    from pyarrow import parquet

    with _refusing("Parquet file"):
        file = parquet.ParquetFile(io.BytesIO(data))
        schema = file.schema_arrow
        groups = [file.metadata.row_group(k) for k in range(file.num_row_groups)]
        chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
        names = _worth_reading(schema, chunks)
        wanted = set(names)
        chunks = [chunk for chunk in chunks if _field_of(chunk, schema) in wanted]
        check_fields(sum(chunk.num_values for chunk in chunks))
        check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), most_bytes)
        check_bytes(_fixed_bytes(file, chunks), most_bytes)
        # As a dictionary, a long text that many lines share is unpacked only once.
        deltas = [
            chunk for chunk in chunks if any("_BYTE_ARRAY" in name for name in chunk.encodings)
        ]
        coded = {chunk.path_in_schema for chunk in chunks}
        coded -= {chunk.path_in_schema for chunk in deltas}
        file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=list(coded))
        if deltas:
            _check_texts(file, deltas, most_bytes)
        table = file.read(names, use_threads=False)
        table.validate(full=True)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        unread = [name for name in schema.names if name not in wanted]
        frame = frame_of(table, [name for name in index if name in names], unread)
    frame.columns = [column.tidied() for column in frame.columns]
    frame.source = {"format": "parquet"}
    return frame


def _field_of(chunk: Any, schema: Any) -> str:
    """The name of the column that a chunk belongs to. Its path goes on into a nested one."""
    path: str = chunk.path_in_schema
    return path if schema.get_all_field_indices(path) else path.partition(".")[0]


def _worth_reading(schema: Any, chunks: Sequence[Any]) -> list[str]:
    """The columns' names, but for those that are nested or hold whole files, such as images."""
    opened = _opened_field(schema)
    large = {
        chunk.path_in_schema
        for chunk in chunks
        if chunk.total_uncompressed_size > limits.MAX_LABEL_LENGTH * (chunk.num_values + 1)
    }
    return [
        field.name
        for field in schema
        if field.name == opened
        or (_is_plain(field.type) and not (field.name in large and _is_bytes(field.type)))
    ]


def _fixed_bytes(file: Any, chunks: Sequence[Any]) -> int:
    """Values of a fixed length are unpacked for every line, however few differ."""
    columns = (file.schema.column(k) for k in range(len(file.schema)))
    lengths = {column.path: max(0, column.length) for column in columns}
    return sum(chunk.num_values * lengths[chunk.path_in_schema] for chunk in chunks)


def _check_texts(file: Any, chunks: list[Any], most_bytes: int) -> None:
    """Texts that are stored by how they differ show their size only when they are unpacked."""
    longest_line = 1 + sum(chunk.total_uncompressed_size for chunk in chunks)
    size = 0
    step = max(1, min(5 * most_bytes // longest_line, 65_536))
    names = list({chunk.path_in_schema for chunk in chunks})
    for batch in file.iter_batches(step, columns=names, use_threads=False):
        check_bytes(size := size + batch.nbytes, most_bytes)


def read_arrow(data: Any) -> Frame:
    import pyarrow as pa

    with _refusing("frame"):
        return frame_of(pa.table(data), [])


def frame_of(table: Any, index: Sequence[str], unread: Sequence[str] = ()) -> Frame:
    """`index` names the columns in which pandas has stored its row labels.

    Every column is read, or named in a note with those that are `unread`.
    """
    opened = _opened_field(table.schema)
    columns = []
    skipped = list(unread)
    for name, values in zip(table.column_names, table.columns, strict=True):
        parts = [(name, values)]
        if name == opened:
            parts = list(zip([key.name for key in values.type], values.flatten(), strict=True))
        columns += [_column(key, part) for key, part in parts if _is_plain(part.type)]
        skipped += [key for key, part in parts if not _is_plain(part.type)]
    labels = [column for name in index for column in columns if column.name == name]
    others = [column for column in columns if column not in labels]
    for column in labels:
        if column.name.startswith("__index_level_"):
            column.name = ""
    frame = Frame.indexed(labels, others, table.num_rows)
    frame.notes += left_out(skipped)
    return frame


def _stored(kind: Any) -> Any:
    """The type of the values themselves, under any extension or encoding."""
    from pyarrow import types

    if hasattr(kind, "storage_type"):
        return _stored(kind.storage_type)
    is_encoded = types.is_dictionary(kind) or types.is_run_end_encoded(kind)
    return _stored(kind.value_type) if is_encoded else kind


def _is_plain(kind: Any) -> bool:
    from pyarrow import types

    return _is_of_pandas(kind) or not types.is_nested(_stored(kind))


def _is_of_pandas(kind: Any) -> bool:
    """A period or an interval, which is stored as its number or its ends."""
    return getattr(kind, "extension_name", "") in ("pandas.period", "pandas.interval")


def _is_bytes(kind: Any) -> bool:
    return "binary" in str(_stored(kind))


def _opened_field(schema: Any) -> str | None:
    """The column of structures whose fields are the table, if there is one."""
    from pyarrow import types

    n_plain = sum(_is_plain(field.type) for field in schema)
    objects = [field for field in schema if types.is_struct(field.type)]
    for field in objects:
        is_flat = all(_is_plain(key.type) and not _is_bytes(key.type) for key in field.type)
        if is_flat and holds_the_table(field.name, n_plain, len(objects)):
            return str(field.name)
    return None


def _column(name: str, values: Any) -> Column:
    """From a chunked array of any type that is not nested."""
    import pyarrow as pa
    from pyarrow import compute

    kind = values.type
    extension = getattr(kind, "extension_name", "")
    if _is_of_pandas(kind):
        return Column.of(name, _pandas_texts(values))
    if extension == "arrow.uuid":
        return _uuid_column(name, values)
    if extension:
        values = pa.chunked_array([chunk.storage for chunk in values.chunks], kind.storage_type)
        return _column(name, values.cast(pa.bool_()) if extension == "arrow.bool8" else values)
    if pa.types.is_run_end_encoded(kind):
        return _column(name, compute.run_end_decode(values))
    if pa.types.is_integer(kind) and not values.null_count:
        return Column(name, values.to_numpy())
    if pa.types.is_floating(kind) or pa.types.is_null(kind):
        return Column(name, values.cast(pa.float64(), safe=False).to_numpy())
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        numbers = values.cast(pa.float64(), safe=False).to_numpy()
        if not (np.abs(numbers) >= _EXACT).any():
            return Column(name, numbers)
        column = _coded_column(name, values.cast(pa.string()))  # Long ids keep their digits.
        column.typed_as_text = False
        return column
    column = _coded_column(name, values)
    column.typed_as_text |= pa.types.is_dictionary(kind)
    return column


def _coded_column(name: str, values: Any) -> Column:
    distinct, codes = _encoded(values)
    if getattr(distinct.type, "unit", "") == "ns":  # Python's own times end at microseconds.
        distinct = distinct.cast(_in_microseconds(distinct.type), safe=False)
    try:
        labels = distinct.to_pylist()
    except OverflowError:  # A database's infinite date is past Python's last.
        labels = distinct.cast("string").to_pylist()
    return Column.of(name, _texts_of(labels) if _is_bytes(distinct.type) else labels, codes)


def _uuid_column(name: str, values: Any) -> Column:
    import pyarrow as pa

    distinct, codes = _encoded(values.cast(pa.binary(16)))
    return Column.of(name, [str(uuid.UUID(bytes=value)) for value in distinct.to_pylist()], codes)


def _encoded(values: Any) -> tuple[Any, Indices]:
    """The distinct values, and each line's position among them, which is -1 for a null."""
    import pyarrow as pa

    coded = values.dictionary_encode().combine_chunks()
    return coded.dictionary, np.asarray(coded.indices.cast(pa.int32()).fill_null(-1))


def _in_microseconds(kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")


def _texts_of(values: Sequence[Any]) -> list[str | None]:
    """Bytes as the text that they all are, or else as UUIDs, or else in hexadecimal."""
    given = {value for value in values if isinstance(value, bytes)}
    texts = {value: value.decode(errors="replace") for value in given}
    if any("\ufffd" in text or _CONTROL.search(text) for text in texts.values()):
        are_uuids = set(map(len, given)) == {16}
        texts = {
            value: str(uuid.UUID(bytes=value)) if are_uuids else value.hex() for value in given
        }
    return [texts.get(value, value) for value in values]


def _pandas_texts(values: Any) -> list[str | None]:
    """pandas has registered their type, so it is installed, and knows how to write them."""
    series = values.to_pandas()
    return [None if gap else str(x) for x, gap in zip(series, series.isna(), strict=True)]
