"""Run one job in a pool process: a fit, or a chunk of a batch's members."""

import logging
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

from pydantic_core import from_json
from redis import RedisError

from egm_core import EgmError, Host, Progress, Restored, Result, fit_model
from egm_core.analysis.fitting import fit_once, resampling_of, with_replicates
from egm_core.inference.resampling import Resampling
from egm_core.runtime.monitor import all_cores
from egm_core.schema.validation import validated
from egm_worker.requests import FitRequest
from egm_worker.store import Failure, FitSpec, Lease, Leases, Outcome
from egm_worker.store.packing import pack_vector, unpack_vector

_T = TypeVar("_T")

_REPORT_EVERY_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_CHUNK_SECONDS = 1.0

log = logging.getLogger("egm.worker")


class _LeaseLostError(Exception):
    """The job was canceled, deleted or given to another worker."""


class _Watch:
    """A fit's line to Redis: progress goes out, and a cancel and the machine's load come back."""

    def __init__(self, lease: Lease) -> None:
        self.before_report: Callable[[Progress], None] = lambda _: None
        self._lease = lease
        self._busy = lease.busy
        # A quick fit ends before its first report, and so costs no extra write.
        self._next_report = time.monotonic() + _REPORT_EVERY_SECONDS

    def host(self, saved: list[bytes]) -> Host:
        return Host(self._monitor, lambda: all_cores() // self._busy, self._save, saved)

    def _monitor(self, progress: Progress) -> None:
        if (now := time.monotonic()) < self._next_report:
            return
        self._next_report = now + _REPORT_EVERY_SECONDS
        try:
            self.before_report(progress)
            if not (busy := self._lease.report(progress)):
                raise _LeaseLostError
            self._busy = busy
        except RedisError:
            self._next_report += 10  # The fit goes on while Redis is away, without waiting on it.

    def _save(self, page: bytes) -> None:
        try:
            self._lease.save(page)
        except RedisError:
            log.warning("checkpoint_lost", extra={"job": self._lease.id})


def run_job(leases: Leases, job_id: str, owner: str) -> None:
    try:
        if lease := leases.claim(job_id, owner):
            (_run_chunk if lease.members else _run_fit)(lease)
    except _LeaseLostError:
        log.info("job_stopped", extra={"job": job_id})
    except RedisError as error:  # Its lease runs out, and a sweep queues it again.
        log.warning("redis_unavailable", extra={"job": job_id, "error": type(error).__name__})


def _run_fit(lease: Lease) -> None:
    host, replicates = _Watch(lease).host(lease.saved), 0

    def work() -> str:
        nonlocal replicates
        table, spec = lease.table(), FitSpec.model_validate_json(lease.field("spec"))
        if interim := lease.field("interim"):
            vectors = [unpack_vector(data) for data in lease.replicates()]
            result = Result.model_validate_json(interim)
            finishing = resampling_of(Restored.unchecked(table, result, host), result)
            return with_replicates(result, finishing, vectors).model_dump_json()
        result, due = fit_once(table, spec.model, spec.options, host, start_from=lease.start())
        replicates = due.count if due else 0
        return result.model_dump_json()

    outcome = _attempt(lease.id, work)
    if replicates and outcome.status == "succeeded":
        _insist(partial(lease.fan_out, outcome, replicates))
        log.info("job_fanned_out", extra={"job": lease.id, "replicates": replicates})
        return
    committed = _insist(partial(lease.finish, outcome))
    log.info(
        "job_ended", extra={"job": lease.id, "outcome": outcome.status, "committed": committed}
    )


def _run_chunk(lease: Lease) -> None:
    watch, began = _Watch(lease), time.monotonic()
    done: dict[int, Outcome] = {}
    members, alone = lease.requests(), len(lease.members) == 1

    def narrow(progress: Progress) -> None:
        """A slow member gets the chunk to itself, and holds up none of the others."""
        nonlocal alone
        if not alone and progress.seconds > _CHUNK_SECONDS:
            lease.advance(done, index, going_on=True)
            done.clear()
            alone = True

    watch.before_report, following = narrow, lease.members.stop
    for index, request in members.items():
        work = (
            partial(_member, lease, watch, request)
            if request
            else partial(_replicate, lease, watch, index)
        )
        done[index] = _attempt(f"{lease.batch}-{index}", work)
        if alone or time.monotonic() - began > _CHUNK_SECONDS:
            following = index + 1
            break
    committed = _insist(partial(lease.advance, done, following, going_on=False))
    log.info("chunk_ended", extra={"job": lease.id, "members": len(done), "committed": committed})


def _member(lease: Lease, watch: _Watch, text: bytes) -> str:
    request: FitRequest = validated(FitRequest, from_json(text))
    table = request.table.build(lease.held.table)
    earlier = lease.held.result(request.start_from) if request.start_from else None
    host = watch.host(lease.saved)
    return fit_model(
        table, request.model, request.options, host, start_from=earlier
    ).model_dump_json()


def _replicate(lease: Lease, watch: _Watch, number: int) -> bytes:
    host = watch.host([])._replace(save=None)
    return pack_vector(
        _resampling(lease.leases, lease.field("parent").decode()).replicate(number, host)
    )


@lru_cache(maxsize=1)
def _resampling(leases: Leases, job_id: str) -> Resampling:
    table, result = leases.interim(job_id)
    return resampling_of(Restored.unchecked(table, result), result)


def _attempt(job_id: str, work: Callable[[], str | bytes]) -> Outcome:
    began = time.monotonic()
    try:
        return Outcome("succeeded", work(), time.monotonic() - began)
    except (_LeaseLostError, RedisError):
        raise
    except EgmError as error:
        failure = Failure.of(error)
    except MemoryError:  # If it left the task, Celery would end the whole worker.
        message = "The fit ran out of memory. Use a smaller table or fewer dimensions."
        failure = Failure(code="out_of_memory", message=message)
    except Exception:
        log.exception("job_error", extra={"job": job_id})
        message = "The fit met an unexpected error. The worker's log has it under this job's id."
        failure = Failure(code="internal_error", message=message)
    return Outcome("failed", failure.model_dump_json(), time.monotonic() - began)


def _insist(commit: Callable[[], _T]) -> _T:
    """An outcome is worth keeping until Redis is back, or has room."""
    while True:
        try:
            return commit()
        except RedisError:
            time.sleep(_RETRY_SECONDS)
