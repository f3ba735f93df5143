"""Parquet files, and frames that can hand their data to Arrow, such as those of polars."""

import io
from typing import Any

import numpy as np

from egm_core.data.reading.formats.unpacking import check_bytes
from egm_core.data.reading.frame import Column, Frame, check_fields
from egm_core.schema.errors import EgmError, UnreadableFileError


def read_parquet(data: bytes, most_bytes: int) -> Frame:
    import pyarrow as pa  # It is slow to import.
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        names = [field.name for field in file.schema_arrow if _is_plain(field.type)]
        groups = [file.metadata.row_group(k) for k in range(file.num_row_groups)]
        chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
        wanted = set(names)
        chunks = [chunk for chunk in chunks if chunk.path_in_schema in wanted]
        check_fields(sum(chunk.num_values for chunk in chunks))
        check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), most_bytes)
        # As a dictionary, a long text that many lines share is unpacked only once.
        deltas = [
            chunk for chunk in chunks if any("_BYTE_ARRAY" in name for name in chunk.encodings)
        ]
        coded = wanted - {chunk.path_in_schema for chunk in deltas}
        file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=list(coded))
        if deltas:
            _check_texts(file, deltas, most_bytes)
        table = file.read(names, use_threads=False)
        table.validate(full=True)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        frame = frame_of(table, [name for name in index if name in names])
    except (EgmError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, AttributeError) as error:
        raise UnreadableFileError(f"The Parquet file cannot be read: {str(error)[:200]}") from None
    frame.columns = [column.tidied() for column in frame.columns]
    frame.source = {"format": "parquet"}
    return frame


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

    return frame_of(pa.table(data), [])


def frame_of(table: Any, index: list[str]) -> Frame:
    """`index` names the columns in which pandas has stored its row labels."""
    columns = [
        _column(name, values)
        for name, values in zip(table.column_names, table.columns, strict=True)
        if _is_plain(values.type)
    ]
    labels = [column for name in index for column in columns if column.name == name]
    others = [column for column in columns if column not in labels]
    for column in labels:
        if column.name.startswith("__index_level_"):
            column.name = ""
    return Frame.indexed(labels, others, table.num_rows)


def _is_plain(kind: Any) -> bool:
    """Lists, structures and images can be neither labels nor counts."""
    from pyarrow import types

    return not (types.is_nested(kind) or "binary" in str(kind) or "extension" in str(kind))


def _column(name: str, values: Any) -> Column:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_integer(kind) and not values.null_count:
        return Column(name, values.to_numpy())
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
    if any(test(kind) for test in numeric):
        return Column(name, values.cast(pa.float64(), safe=False).to_numpy())
    coded = values.dictionary_encode().combine_chunks()
    codes = np.asarray(coded.indices.cast(pa.int32()).fill_null(-1))
    column = Column.of(name, coded.dictionary.to_pylist(), codes)
    column.typed_as_text |= pa.types.is_dictionary(kind)
    return column
