"""Uploaded tables."""

from datetime import UTC, datetime

from egm_core import Reading, Table
from egm_worker.store.connection import PREFIX, Connection
from egm_worker.store.packing import digest, pack, unpack
from egm_worker.store.records import FORMAT_VERSION, NotFoundError, TableInfo, check_format, new_id


class TableStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, table: Table, filename: str | None, reading: Reading) -> TableInfo:
        info = TableInfo(
            id=new_id(),
            filename=filename,
            created_at=datetime.now(UTC),
            shape=table.shape,
            rows=list(table.rows),
            columns=list(table.columns),
            reading=reading,
        )
        data = pack(table)
        self._connection.run(
            "add_table", info.id, FORMAT_VERSION, info.model_dump_json(), digest(data), data
        )
        return info

    def info(self, table_id: str) -> TableInfo:
        return TableInfo.model_validate_json(self._field(table_id, "info"))

    def load(self, table_id: str) -> Table:
        key = f"{PREFIX}data:{self._field(table_id, 'data').decode()}"
        if (data := self._connection.client.hget(key, "bytes")) is None:
            raise NotFoundError("table", table_id)
        return unpack(data)

    def page(self, cursor: str | None, limit: int) -> tuple[list[TableInfo], str | None]:
        ids, following = self._connection.page("tables", cursor, limit)
        tables = []
        for table_id in ids:
            try:
                tables.append(self.info(table_id))
            except NotFoundError:
                continue  # Deleted since the index was read.
        return tables, following

    def delete(self, table_id: str) -> None:
        """Jobs that were given this table keep their hold on its counts."""
        self._connection.run("delete_table", table_id)

    def _field(self, table_id: str, name: str) -> bytes:
        version, value = self._connection.client.hmget(f"{PREFIX}table:{table_id}", "format", name)
        if version is None:
            raise NotFoundError("table", table_id)
        check_format(version)
        return bytes(value)
