"""Run one job in a pool process: a fit, a prediction, or a chunk of a batch's members."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from pydantic import BaseModel
from pydantic_core import from_json
from redis import RedisError

from egm_core import EgmError, Host, Options, Progress, Restored, Result
from egm_core.analysis.fitting import fit_in_stages, fit_once, resampling_of, with_replicates
from egm_core.analysis.guiding import Guide, fit_guided_in_stages, guide_of
from egm_core.inference.resampling import Resampling
from egm_core.runtime.lookahead import Lookahead
from egm_core.runtime.machine import all_cores
from egm_core.runtime.monitor import Stages, finished
from egm_core.schema.validation import validated
from egm_worker.committing import commit, failed, refused_by_redis
from egm_worker.logs import key_name
from egm_worker.predicting import answer_for
from egm_worker.requests import FitRequest
from egm_worker.server import cause_of, will_pass
from egm_worker.store import Failure, FitSpec, Lease, Leases, Outcome, StoreError
from egm_worker.store.packing import pack_vector, unpack_vector
from egm_worker.store.parts import HeldParts, part_in

_REPORT_EVERY_SECONDS = 0.2
_CHUNK_SECONDS = 1.0
_GUIDES_AT_HAND = 8  # Batches take turns, and each guide costs a fit of all a batch's parts.

log = logging.getLogger("egm.worker")
_guides: dict[object, Guide] = {}  # The latest to be used is last.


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

    @contextlib.contextmanager
    def interrupting(self) -> Iterator[None]:
        """For work that has no monitor of its own."""

        def look(*_: object) -> None:
            self._monitor(None)
            signal.setitimer(signal.ITIMER_REAL, _REPORT_EVERY_SECONDS)

        signal.signal(signal.SIGALRM, look)
        signal.setitimer(signal.ITIMER_REAL, _REPORT_EVERY_SECONDS)
        try:
            yield
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _monitor(self, progress: Progress | None) -> None:
        if (now := time.monotonic()) < self._next_report:
            return
        self._next_report = now + _REPORT_EVERY_SECONDS
        try:
            if progress:
                self.before_report(progress)
            if not (busy := self._lease.report(progress)):
                raise _LeaseLostError
            self._busy = busy
        except RedisError:
            self._next_report += 10  # The fit goes on while Redis is away, without waiting on it.

    def _save(self, page: bytes) -> None:
        try:
            self._lease.save(page)
        except (RedisError, StoreError):
            log.warning("checkpoint_lost", extra={"job": self._lease.id})


def take_turn(leases: Leases, owner: str) -> None:
    job_id = None
    key_name.set(None)
    try:
        if lease := leases.claim(owner):
            job_id = lease.id
            key_name.set(lease.tenant)
            if lease.members:
                _run_chunk(lease)
            else:
                (_run_prediction if lease.field("fit") else _run_fit)(lease)
    except (_LeaseLostError, StoreError):  # What it needs goes only when it is deleted.
        log.info("job_stopped", extra={"job": job_id})
    except RedisError as error:  # Its lease runs out, and a sweep queues it again.
        log.warning("redis_unavailable", extra={"job": job_id, "error": cause_of(error)})


def _run_fit(lease: Lease) -> None:
    """A fit that resamples comes here twice: to be fitted, and to be finished from replicates."""
    watch = _Watch(lease)
    replicates = 0

    def work() -> bytes:
        nonlocal replicates
        table = lease.table()
        spec = FitSpec.model_validate_json(lease.field("spec"))
        host = watch.host(lease.saved())
        if interim := lease.field("interim"):
            vectors = [unpack_vector(data) for data in lease.replicates()]
            result = Result.model_validate_json(interim)
            finishing = resampling_of(Restored.unchecked(table, result, host), result)
            return _json(with_replicates(result, finishing, vectors))
        options = _capped(spec.options, lease)
        result, due = fit_once(table, spec.model, options, host, start_from=lease.start())
        replicates = due.count if due else 0
        return _json(result)

    outcome = _attempt(lease.id, work)
    if replicates and outcome.status == "succeeded":
        store = partial(lease.fan_out, outcome, replicates)
        commit(lease.id, store, lambda failure: lease.finish(failed(failure, outcome.seconds)))
        log.info("job_fanned_out", extra={"job": lease.id, "replicates": replicates})
    else:
        _finish(lease, outcome)


def _run_prediction(lease: Lease) -> None:
    def work() -> bytes:
        with _Watch(lease).interrupting():
            return _json(answer_for(lease))

    _finish(lease, _attempt(lease.id, work))


def _finish(lease: Lease, outcome: Outcome) -> None:
    def fail(failure: Failure) -> bool:
        nonlocal outcome
        return lease.finish(outcome := failed(failure, outcome.seconds))

    committed = commit(lease.id, partial(lease.finish, outcome), fail)
    log.info(
        "job_ended", extra={"job": lease.id, "outcome": outcome.status, "committed": committed}
    )


def _run_chunk(lease: Lease) -> None:
    """Work through a batch's members until the chunk's time is up, and commit those done."""
    watch = _Watch(lease)
    began = time.monotonic()
    done: dict[int, Outcome] = {}
    members = lease.requests()
    alone = len(lease.members) == 1

    def narrow(progress: Progress) -> None:
        """A slow member gets the chunk to itself, and holds up none of the others."""
        nonlocal alone
        if not alone and progress.seconds > _CHUNK_SECONDS:
            _advance(lease, done, index, going_on=True)
            done.clear()
            alone = True

    watch.before_report = narrow
    following = lease.members.stop
    fits = {index: partial(_member, lease, stored) for index, stored in members.items() if stored}
    ahead = Lookahead(fits)
    for index in members:
        member_id = f"{lease.batch}-{index}"
        if index not in fits:
            done[index] = _attempt(member_id, partial(_replicate, lease, watch, index))
        elif made := ahead.take(index):
            done[index] = Outcome("succeeded", *made)
        else:
            stages = fits[index](watch.host(lease.saved()))
            done[index] = _attempt(member_id, partial(finished, stages))
        if alone or (time.monotonic() - began > _CHUNK_SECONDS and not ahead.done):
            following = index + 1
            break
    committed = _advance(lease, done, following, going_on=False)
    log.info("chunk_ended", extra={"job": lease.id, "members": len(done), "committed": committed})


def _advance(lease: Lease, done: dict[int, Outcome], following: int, *, going_on: bool) -> bool:
    def fail(failure: Failure) -> bool:
        if lease.field("parent"):  # Errors from only some of the replicates would mislead.
            return lease.finish(failed(failure, 0))
        instead = {
            index: outcome if outcome.status == "failed" else failed(failure, outcome.seconds)
            for index, outcome in done.items()
        }
        return lease.advance(instead, following, going_on=going_on)

    return commit(lease.id, partial(lease.advance, done, following, going_on=going_on), fail)


def _member(lease: Lease, stored: bytes, host: Host) -> Stages[bytes]:
    if (part := part_in(stored)) is not None:
        return (yield from _part(lease, part, host))
    request: FitRequest = validated(FitRequest, from_json(lease.leases.connection.whole(stored)))
    table = request.table.build(lease.held.table)
    earlier = lease.held.result(request.start_from) if request.start_from else None
    options = _capped(request.options, lease)
    yield
    return _json((yield from fit_in_stages(table, request.model, options, host, earlier)))


def _part(lease: Lease, part: int, host: Host) -> Stages[bytes]:
    held = HeldParts(lease.leases.connection, lease.field("references"))
    request = held.request
    table = held.table(part)
    earlier = lease.held.result(request.start_from) if request.start_from else None
    options = _capped(request.options, lease)
    guide = _guide(held, options, host) if request.align else None
    yield
    return _json(
        (yield from fit_guided_in_stages(table, request.model, options, guide, host, earlier))
    )


def _guide(held: HeldParts, options: Options, host: Host) -> Guide:
    """Each process fits the whole for itself, and gets the same digits as the others."""
    key = held.key, options.time_limit
    unsaved = host._replace(save=None, saved=())  # The journal is the member's own.
    guide = _guides.pop(key, None)
    guide = guide or guide_of(held.parts, held.request.model, options, unsaved, held.completed)
    _guides[key] = guide
    if len(_guides) > _GUIDES_AT_HAND:
        del _guides[next(iter(_guides))]
    return guide


def _replicate(lease: Lease, watch: _Watch, number: int) -> bytes:
    host = watch.host([])._replace(save=None)
    return pack_vector(
        _resampling(lease.leases, lease.field("parent").decode()).replicate(number, host)
    )


@lru_cache(maxsize=1)
def _resampling(leases: Leases, job_id: str) -> Resampling:
    table, result = leases.interim(job_id)
    return resampling_of(Restored.unchecked(table, result), result)


def _capped(options: Options, lease: Lease) -> Options:
    """With the operator's cap as its time limit, unless its own is less."""
    most = lease.most_seconds
    asked = options.time_limit
    if most is None or (asked and asked <= most):
        return options
    return options.model_copy(update={"time_limit": most})


def _json(report: BaseModel) -> bytes:
    return report.__pydantic_serializer__.to_json(report)


def _attempt(job_id: str, work: Callable[[], bytes]) -> Outcome:
    """An error becomes a failed outcome, unless the lease is lost or Redis will recover."""
    began = time.perf_counter()
    try:
        return Outcome("succeeded", work(), time.perf_counter() - began)
    except _LeaseLostError:
        raise
    except RedisError as error:
        if will_pass(error):
            raise
        failure = refused_by_redis(error)
    except EgmError as error:
        failure = Failure.of(error)
    except StoreError as error:
        failure = Failure(code=error.code, message=str(error))
    except MemoryError:  # If it left the task, Celery would end the whole worker.
        message = "The fit ran out of memory. Use a smaller table or fewer dimensions."
        failure = Failure(code="out_of_memory", message=message)
    except Exception:
        log.exception("job_error", extra={"job": job_id})
        message = "The fit met an unexpected error. The worker's log has it under this job's id."
        failure = Failure(code="internal_error", message=message)
    return failed(failure, time.perf_counter() - began)
