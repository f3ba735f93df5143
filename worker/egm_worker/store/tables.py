"""Uploaded tables."""

from datetime import UTC, datetime
from functools import partial

import numpy as np

from egm_core import InvalidTableError
from egm_core.arrays import listed
from egm_core.data.packing import pack
from egm_core.data.reading.lines.kept import pack_lines
from egm_core.data.reading.lines.uploads import Upload
from egm_worker.store.admitting import Admission, Draft, accept
from egm_worker.store.connection import Connection
from egm_worker.store.listing import Filter, Listing
from egm_worker.store.records import Blob, TableInfo, metadata_in, moment

_LABELS_SHOWN = 1_000
_PREVIEW = 10


class TableStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, admission: Admission, upload: Upload, filename: str | None) -> str:
        """It holds its table and then any lines. One in parts holds only its lines."""
        table, reading, lines, parts = upload
        corner = table.only((table.row_index < _PREVIEW) & (table.column_index < _PREVIEW))
        preview = np.full(np.minimum(table.shape, _PREVIEW), table.background)
        preview[corner.row_index, corner.column_index] = corner.values
        info = TableInfo(
            id=admission.id,
            filename=filename,
            created_at=datetime.now(UTC),
            shape=table.shape,
            rows=list(table.rows[:_LABELS_SHOWN]),
            columns=list(table.columns[:_LABELS_SHOWN]),
            preview=listed(preview),
            total=np.nansum(table.values),
            reading=reading,
            parts=len(parts) if parts else None,
        )
        fields = {"info": info.model_dump_json(exclude={"metadata"}).encode()}
        blobs = [] if parts else [Blob.of(pack(table))]
        if lines:
            blobs.append(Blob.of(pack_lines(lines)))
            fields["lines"] = blobs[-1].digest.encode()
        return accept(self._connection, admission, Draft("table", fields, blobs))

    def info(self, tenant: str, table_id: str) -> TableInfo:
        stored = self._connection.fields(
            "table", tenant, table_id, "info", "metadata", "created_at"
        )
        info = TableInfo.model_validate_json(self._connection.whole(stored["info"]))
        info.metadata = metadata_in(stored["metadata"])
        if stored["format"] != b"1":  # The moment that filters go by.
            info.created_at = moment(stored["created_at"])
        return info

    def blob(self, tenant: str, table_id: str) -> Blob:
        """Its counts, which a table in parts has only part by part."""
        stored = self._connection.fields("table", tenant, table_id, "holds", "lines")
        if stored["holds"] == stored["lines"]:
            raise InvalidTableError(
                f"The table {table_id!r} was split by `by`. Fit its parts by giving it as the "
                "`table` of POST /v1/batches, or upload it without `by` to fit it whole.",
                ("table", "id"),
            )
        return Blob(stored["holds"].decode().split()[0])

    def lines(self, tenant: str, table_id: str) -> Blob | None:
        """A matrix has none, and nor has an upload from before format 3."""
        digest = self._connection.fields("table", tenant, table_id, "lines")["lines"]
        return Blob(digest.decode()) if digest else None

    def page(
        self, tenant: str, wanted: Filter, cursor: str | None, limit: int
    ) -> tuple[list[TableInfo], str | None]:
        return Listing(self._connection, "table", tenant, wanted).page(
            cursor, limit, partial(self.info, tenant), lambda info: len(info.model_dump_json())
        )

    def delete(self, tenant: str, table_id: str) -> None:
        """Jobs that were given this table keep their hold on its counts."""
        self._connection.delete("table", tenant, table_id)
