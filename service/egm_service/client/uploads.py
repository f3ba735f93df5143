"""Tables that the service holds: whole, in parts, or with later lines appended."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from egm_core import EgmError, Reading, ReadOptions, Table
from egm_core.data.checks import check_unicode
from egm_core.data.inputs import is_to_be_read
from egm_core.data.joined_covariates import with_joined, without_joined
from egm_core.data.packing import pack
from egm_core.data.reading.formats.unpacking import bytes_at
from egm_core.data.reading.lines import uploads
from egm_core.data.reading.lines.kept import Lines, pack_lines
from egm_core.notebook.frames import library_of
from egm_core.notebook.source import Labels, Source
from egm_core.notebook.splitting import Values, joined_in, values_of
from egm_core.notebook.whole_numbers import numbered_sides
from egm_core.schema.validation import validated
from egm_service.client.connection import Connection
from egm_service.client.queries import as_query
from egm_worker.metadata import Metadata

_MOST_BYTES = 2_000_000_000
# A larger frame's lines could pass the service's limit on a body, where its table would not.
_MOST_FIELDS_AS_LINES = 20_000_000

_Reader = Callable[[], uploads.Upload]


@dataclass(frozen=True)
class Upload:
    """A table that the service holds, for any number of fits."""

    form: dict[str, Any]  # As a request names it.
    source: Source = field(repr=False)
    parts: int | None = None  # How many, if it was split by `by`.
    read: _Reader | None = field(default=None, repr=False)  # Its lines, only when they are needed.
    values: Values | None = field(default=None, repr=False)  # The parts', as a frame had them.

    @property
    def id(self) -> str:
        return str(self.form["id"])

    @property
    def reading(self) -> Reading | None:
        return self.source.reading

    def beside(self, covariates: dict[str, Any]) -> "Upload":
        """With those that are given apart from the table, as a request has them."""
        given = self.source.given
        if not self.parts:
            given = partial(_with_covariates, self.source, covariates)
        return replace(self, form=self.form | covariates, source=replace(self.source, given=given))

    def table_of(self, part: int) -> Table:
        parts = self.read and self.read().parts
        assert parts
        return with_joined(parts.table(part), self.form)


class Uploads:
    _connection: Connection

    def upload(
        self,
        data: Any,
        *,
        rows: Labels = None,
        columns: Labels = None,
        filename: str | None = None,
        metadata: Metadata | None = None,
        append_to: Upload | str | None = None,
        **roles: Any,
    ) -> Upload:
        """What `egm_core.fit` or `fit_each` takes. The service reads a file.

        With `append_to`, an Upload, its id or a fit's `@name`, the new table has that one's lines
        and then these.
        """
        if isinstance(data, str | os.PathLike):
            filename = filename or (None if append_to else Path(data).name)
            data = bytes_at(Path(data), _MOST_BYTES)
        if joined := joined_in(roles):  # They go with each request, since an upload is one file.
            about: dict[str, Any] = {
                "filename": filename,
                "metadata": metadata,
                "append_to": append_to,
            }
            own = without_joined(roles)
            return self.upload(data, rows=rows, columns=columns, **about, **own).beside(joined)
        roles = without_joined(roles)
        about = as_query({"filename": filename, "metadata": metadata})
        needs_lines = append_to is not None or bool(roles.get("by"))
        if not is_to_be_read(data) or rows is not None or columns is not None:
            if needs_lines:
                raise EgmError("`by` and `append_to` take a frame or a file, with its own labels.")
            return self._packed(Source.of(data, rows, columns, roles), about)
        options: ReadOptions = validated(ReadOptions, roles)
        if append_to is not None:
            return self._appended(data, options, about | {"append_to": _id_of(append_to)})
        read = cache(partial(uploads.read_upload, data, options, _MOST_BYTES))
        if isinstance(data, bytes):
            info = self._sent(data, options.model_dump(exclude_defaults=True) | about)
            return _described(info, read, roles)
        table, reading, lines, parts = read()
        source = Source(table, reading, roles, library_of(data), numbered_sides(data, reading))
        if not lines or (_is_large(lines) and not parts):
            return self._packed(source, about)
        info = self._sent(pack_lines(lines), about)
        values = values_of(parts, data) if parts else None
        return Upload({"id": info["id"]}, source, info["parts"], read, values)

    def table(self, table_id: str) -> Upload:
        """An earlier upload. Its lines are fetched only if a fit of it needs them."""
        return self._stored(self._connection.send("GET", _path(table_id)).json())

    def delete(self, upload: Upload | str) -> None:
        """The fits that were given it, and the tables that were appended to it, stay whole."""
        self._connection.send("DELETE", _path(_id_of(upload)))

    def _sent(self, data: bytes, query: dict[str, Any]) -> Any:
        values = (own if isinstance(own, list) else [own] for own in query.values())
        check_unicode(map(str, chain.from_iterable(values)))
        return self._connection.create("tables", params=query, content=data)

    def _packed(self, source: Source, query: dict[str, Any]) -> Upload:
        return Upload({"id": self._sent(pack(source.table), query)["id"]}, source)

    def _appended(self, data: Any, options: ReadOptions, query: dict[str, Any]) -> Upload:
        body = data
        if not isinstance(data, bytes):
            frame, _ = uploads.open_lines(data, options, "append_to", _MOST_BYTES)
            body = pack_lines(Lines(frame, ReadOptions(), {}))
        upload = self._stored(self._sent(body, options.model_dump(exclude_defaults=True) | query))
        upload.source.library = library_of(data)
        return upload

    def _stored(self, info: Any) -> Upload:
        return _described(info, cache(partial(self._fetched, info["id"])), {})

    def _fetched(self, table_id: str) -> uploads.Upload:
        packed = self._connection.download(f"{_path(table_id)}/lines")
        return uploads.read_upload(packed, ReadOptions(), _MOST_BYTES)


def _described(info: Any, read: _Reader, roles: dict[str, Any]) -> Upload:
    source = Source(partial(_table_in, read), Reading.model_validate(info["reading"]), roles)
    return Upload({"id": info["id"]}, source, info.get("parts"), read)


def _with_covariates(source: Source, covariates: dict[str, Any]) -> Table:
    return with_joined(source.table, covariates)


def _table_in(read: _Reader) -> Table:
    return read().table


def _is_large(lines: Lines) -> bool:
    return len(lines.frame.lines) * len(lines.frame.columns) > _MOST_FIELDS_AS_LINES


def _id_of(upload: Upload | str) -> str:
    return upload.id if isinstance(upload, Upload) else upload


def _path(table_id: str) -> str:
    return f"tables/{quote(table_id, safe='')}"
