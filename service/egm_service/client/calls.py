"""Uploads, jobs, and the calls that make them."""

import contextlib
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

from pydantic_core import to_json

from egm_core import (
    Choices,
    Comparison,
    EgmError,
    FittedModel,
    Options,
    Progress,
    Result,
    Summary,
    Table,
)
from egm_core.data import split_settings
from egm_core.data.joined_covariates import JOINED, with_joined
from egm_core.data.reading.frame import key_of
from egm_core.data.reading.schema import listed
from egm_core.notebook.calls import comparison_settings, fit_settings
from egm_core.notebook.each import Fits, counted, no_whole, sample_of, source_of_part
from egm_core.notebook.frames import Library, library_of
from egm_core.notebook.pool import Outcome
from egm_core.notebook.progress import progress_bar
from egm_core.notebook.source import Source
from egm_core.notebook.splitting import GivenParts, given_parts, joined_in
from egm_core.runtime.collection import collector_paused
from egm_service.client.connection import Connection, ServiceError, parsed
from egm_service.client.names import Names
from egm_service.client.predicting import Predicting
from egm_service.client.queries import as_query
from egm_service.client.records import Records
from egm_service.client.uploads import Upload, Uploads
from egm_worker.metadata import Metadata

_T = TypeVar("_T")

_MOST_INLINE = 10_000  # A plain matrix of so many cells is quicker to send than to upload.
_LONGEST_WAIT = 30
_MEMBERS_ON_A_PAGE = 5_000


class Job(Generic[_T]):
    """A fit, a comparison or a batch that has been accepted."""

    def __init__(
        self, connection: Connection, kind: str, state: Any, outcome: Callable[[Any], _T]
    ) -> None:
        self._connection = connection
        self._kind = kind
        self._state = state
        self._outcome = outcome
        self.id: str = state["id"]
        self._path = f"{'fits' if kind == 'fits' else 'batches'}/{self.id}"

    def __repr__(self) -> str:
        return f"Job({self._kind}/{self.id}, {self._state['status']})"

    @property
    def _is_open(self) -> bool:
        return self._state["status"] in ("queued", "running")

    def _refresh(self, seconds: int) -> None:
        headers = {"Prefer": f"wait={seconds}"} if seconds else {}
        path = f"{self._kind}/{self.id}"
        self._state = parsed(self._connection.send("GET", path, headers=headers).content)

    @property
    def status(self) -> str:
        if self._is_open:
            self._refresh(0)
        return str(self._state["status"])

    @property
    def metadata(self) -> Metadata:
        return dict(self._state["metadata"])

    def members(self, status: str | Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """A batch's, as they stand and as the API gives them. They are fetched page by page."""
        return _members(self._connection, self.id, status)

    def wait(self, timeout: float | None = None, *, progress: bool = False) -> _T:
        """After `timeout` seconds it raises TimeoutError, and the job goes on."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        with progress_bar(progress) as show:
            while self._is_open:
                left = max(end - time.monotonic(), 0)
                self._refresh(math.ceil(min(left, 1 if show else _LONGEST_WAIT)))
                if self._is_open and time.monotonic() >= end:
                    raise TimeoutError(f"{self!r} has not ended. Wait again, or cancel it.")
                if show and (now := _progress(self._state)):
                    show(now)
        if self._state["status"] != "succeeded" and self._kind != "batches":
            raise _failure(self._state)
        with collector_paused():
            return self._outcome(self._state)

    def finish(self, *, progress: bool = False) -> _T:
        """Wait, and cancel it if the user interrupts."""
        try:
            return self.wait(progress=progress)
        except KeyboardInterrupt:
            with contextlib.suppress(ServiceError):
                self._connection.send("POST", f"{self._path}/cancel", once=True)
            raise

    def cancel(self) -> None:
        self._connection.send("POST", f"{self._path}/cancel")

    def delete(self) -> None:
        self._connection.send("DELETE", self._path)


class Client(Names, Predicting, Records, Uploads):
    """`url` and `api_key` are EGM_URL and EGM_API_KEY unless they are given."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 6
    ) -> None:
        url = url or os.environ.get("EGM_URL", "http://127.0.0.1:8000")
        self._connection = Connection(url, api_key or os.environ.get("EGM_API_KEY"), retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    @contextlib.contextmanager
    def _held(self, data: Any, labels: dict[str, Any], roles: dict[str, Any]) -> Iterator[Upload]:
        """For as long as it takes to submit. What is uploaded for that alone is then removed."""
        if isinstance(data, Upload):
            if others := sorted((roles | labels).keys() - {"family", *JOINED}):
                raise EgmError(f"An upload has been read already. Give {others} to `upload`.")
            yield data.beside(joined) if (joined := joined_in(roles)) else data
            return
        if isinstance(data, bytes | str | os.PathLike) or roles.get("by"):
            upload = self.upload(data, **labels, **roles)
        else:
            source = Source.of(data, labels.get("rows"), labels.get("columns"), roles)
            if form := _inline(source.table):
                yield Upload(form, source)
                return
            upload = self._packed(source, {})
        try:
            yield upload
        finally:
            with contextlib.suppress(ServiceError):
                self._connection.send("DELETE", f"tables/{upload.id}", once=True)

    @contextlib.contextmanager
    def _request(self, data: Any, settings: dict[str, Any]) -> Iterator[tuple[Any, Upload]]:
        labels = _labels(settings)
        earlier = settings.pop("start_from", None)
        if not isinstance(earlier, Job | str | None):
            raise EgmError("On a service, `start_from` is a Job, its id or a fit's `@name`.")
        named = {"name": name} if (name := settings.pop("name", None)) is not None else {}
        about = _about(settings.pop("metadata", None))
        roles, model, options = fit_settings(data, settings)
        request = {
            "model": model,
            "options": options,
            "start_from": getattr(earlier, "id", earlier),
        }
        with self._held(data, labels, roles) as upload:
            yield request | about | named | {"table": upload.form}, upload

    def submit(self, table: Any, **settings: Any) -> Job[FittedModel]:
        """Start a fit, with the arguments of `egm_core.fit` or an Upload."""
        _refuse_parts(table, settings)
        with self._request(table, settings) as (request, upload):
            state = self._connection.submit("fits", request)
        return Job(self._connection, "fits", state, partial(_fitted, source=upload.source))

    def fit(self, table: Any, *, progress: bool = False, **settings: Any) -> FittedModel:
        return self.submit(table, **settings).finish(progress=progress)

    def compare(
        self,
        table: Any,
        choices: Choices | None = None,
        options: Options | None = None,
        *,
        progress: bool = False,
        metadata: Metadata | None = None,
        **settings: Any,
    ) -> Comparison:
        _refuse_parts(table, settings)
        labels = _labels(settings)
        roles, choices, options = comparison_settings(table, choices, options, settings)
        with self._held(table, labels, roles) as upload:
            request = {"table": upload.form, **dict(choices), "options": options}
            state = self._connection.submit("comparisons", request | _about(metadata))

        def outcome(ended: Any) -> Comparison:
            members = _members(self._connection, ended["id"])
            results = [
                member["result"] and Result.model_validate(member["result"]) for member in members
            ]
            return Comparison.of(Summary.model_validate(ended["summary"]), results, upload.source)

        return Job(self._connection, "comparisons", state, outcome).finish(progress=progress)

    def submit_batch(
        self, tables: Iterable[Any], *, metadata: Metadata | None = None, **settings: Any
    ) -> Job[list[FittedModel | EgmError]]:
        """Start many fits. A member may be a dict, of `table` and of settings of its own.

        One that cannot be read or fitted has its error in place of its fit.
        """
        sources: list[Source | EgmError] = []
        with contextlib.ExitStack() as held:
            requests = []
            for member in tables:
                asked = settings | (member if isinstance(member, dict) else {"table": member})
                try:
                    request, upload = held.enter_context(self._request(asked.pop("table"), asked))
                    requests.append(request)
                    sources.append(upload.source)
                except (OSError, KeyError) as error:
                    sources.append(EgmError(f"This member has no table that can be read: {error}"))
                except EgmError as error:
                    if error.code in ("unreachable", "unauthorized"):
                        raise
                    sources.append(error)
            if not requests and sources and isinstance(sources[0], EgmError):
                raise sources[0]
            state = self._connection.submit("batches", {"fits": requests} | _about(metadata))

        def outcome(ended: Any) -> list[FittedModel | EgmError]:
            members = _members(self._connection, ended["id"])
            return [
                sent if isinstance(sent, EgmError) else _fitted_or_error(next(members), sent)
                for sent in sources
            ]

        return Job(self._connection, "batches", state, outcome)

    def batch(
        self, tables: Iterable[Any], *, progress: bool = False, **settings: Any
    ) -> list[FittedModel | EgmError]:
        return self.submit_batch(tables, **settings).finish(progress=progress)

    def submit_each(self, table: Any, *, align: bool = False, **settings: Any) -> Job[Fits]:
        """Start a fit of each part, with the arguments of `egm_core.fit_each` or an Upload."""
        if isinstance(table, Upload):
            # It may be named again, as the library's call needs it.
            if by := settings.pop("by", None):
                _check_by(table, by)
        else:
            roles = split_settings(sample_of(table), settings)[0]
            if given := given_parts(table, roles):
                if align:
                    raise no_whole()
                return self._submit_given(given, settings, library_of(sample_of(table)))
        with self._request(table, settings) as (request, upload):
            state = self._connection.submit("batches", request | {"align": align})
        return Job(self._connection, "batches", state, partial(self._fits, upload))

    def fit_each(self, table: Any, *, progress: bool = True, **settings: Any) -> Fits:
        return self.submit_each(table, **settings).finish(progress=progress)

    def _fits(self, upload: Upload, ended: Any) -> Fits:
        values: dict[str, list[Any]] = defaultdict(list)
        done = []
        for member in _members(self._connection, ended["id"]):
            done.append(_outcome(member))
            for name, value in member["metadata"].items():
                values[name].append(value)
        library = upload.source.library
        source_of = partial(_source_of_part, upload)
        return Fits(upload.values or dict(values), done, source_of, upload.reading, library)

    def _submit_given(
        self, given: GivenParts, settings: dict[str, Any], library: Library | None
    ) -> Job[Fits]:
        """Tables that the service cannot split are read here, and go as an ordinary batch."""
        completed = partial(with_joined, roles=joined_in(settings))
        tables: list[Table | EgmError] = []
        for part in range(len(given)):
            try:
                tables.append(completed(given.read(part)[0]))
            except (EgmError, OSError) as error:
                tables.append(error if isinstance(error, EgmError) else EgmError(str(error)))
        readable = [table for table in tables if isinstance(table, Table)]
        if not readable and isinstance(tables[0], EgmError):
            raise tables[0]
        roles = {"by", *JOINED, *given.roles} - {"family"}
        others = {name: value for name, value in settings.items() if name not in roles}
        job = self.submit_batch(readable, **others)

        def outcome(ended: Any) -> Fits:
            members = _members(self._connection, ended["id"])
            done = [one if isinstance(one, EgmError) else _outcome(next(members)) for one in tables]
            source_of = partial(source_of_part, given, completed, given.roles, library)
            return Fits(given.values, done, source_of, None, library)

        return Job(self._connection, "batches", job._state, outcome)


def _refuse_parts(table: Any, settings: dict[str, Any]) -> None:
    if settings.get("by") or (isinstance(table, Upload) and table.parts):
        raise EgmError("`by` makes a table for each part, and this takes one. Use `fit_each`.")


def _check_by(upload: Upload, by: Any) -> None:
    split_by = listed(upload.reading and upload.reading.by)
    if [key_of(str(name)) for name in listed(by)] != list(map(key_of, split_by)):
        raise EgmError("An upload has been read already. Give this `by` to `upload`.")


def _source_of_part(upload: Upload, part: int) -> Source:
    """Its table is read only if that is asked for."""
    roles = {name: role for name, role in upload.source.roles.items() if name != "by"}
    table = partial(upload.table_of, part)
    return replace(upload.source, given=table, roles=roles)


def _outcome(member: Any) -> Outcome:
    return to_json(member["result"]) if member["status"] == "succeeded" else _failure(member)


def _members(
    connection: Connection, batch_id: str, status: str | Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    query = as_query({"status": status}) | {"limit": _MEMBERS_ON_A_PAGE}
    while True:
        page = connection.send("GET", f"batches/{batch_id}/results", params=query)
        yield from map(parsed, page.content.splitlines())
        if not (cursor := page.headers.get("next-cursor")):
            return
        query["cursor"] = cursor


def _about(metadata: Metadata | None) -> dict[str, Any]:
    return {"metadata": metadata} if metadata else {}


def _labels(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in ("rows", "columns") if name in settings}


def _inline(table: Table) -> dict[str, Any] | None:
    extras = table.row_covariates, table.column_covariates, table.cell_covariates, table.layers
    plain = table.form == "matrix" and not (any(extras) or table.column_blocks or table.meetings)
    has_row_data = table.case_weights is not None or table.groups is not None or table.times
    if not plain or has_row_data or math.prod(table.shape) > _MOST_INLINE:
        return None
    return {"counts": table.dense().tolist(), "rows": table.rows, "columns": table.columns}


def _fitted(job: Any, source: Source) -> FittedModel:
    return FittedModel.of(Result.model_validate(job["result"]), source)


def _fitted_or_error(job: Any, source: Source) -> FittedModel | EgmError:
    return _fitted(job, source) if job["status"] == "succeeded" else _failure(job)


def _failure(job: Any) -> ServiceError:
    return ServiceError(job.get("error") or {"code": "canceled", "detail": "It was canceled."})


def _progress(state: Any) -> Progress | None:
    """A batch's members count as its starts."""
    if not (counts := state.get("counts")):
        return Progress.model_validate(state["progress"]) if state.get("progress") else None
    total = sum(counts.values())
    done = total - counts["queued"] - counts["running"]
    return counted(done, total)
