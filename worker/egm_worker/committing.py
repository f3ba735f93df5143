"""Get outcomes into the store, or else the reason why they could not be stored."""

import logging
import time
from collections.abc import Callable

from redis import RedisError

from egm_worker.server import cause_of, is_full, will_pass
from egm_worker.store import Failure, Outcome, StoreError
from egm_worker.store.records import CrowdedError

_RETRY_SECONDS = 0.5
_LOG_EVERY_SECONDS = 10.0
_WAIT_FOR_ROOM_SECONDS = 10.0

log = logging.getLogger("egm.worker")


def commit(job_id: str, store: Callable[[], bool], fail: Callable[[Failure], bool]) -> bool:
    """Whether the job was still this process's to end."""
    try:
        return _insist(job_id, store)
    except (StoreError, RedisError) as error:
        if isinstance(error, StoreError) or is_full(error):
            failure = Failure(
                code="store_full", message=f"The result could not be stored. {_said(error)}"
            )
        else:
            failure = refused_by_redis(error)
        log.warning("result_not_stored", extra={"job": job_id, "error": cause_of(error)})
        return _insist(job_id, lambda: fail(failure))


def failed(failure: Failure, seconds: float) -> Outcome:
    return Outcome("failed", failure.model_dump_json().encode(), seconds)


def refused_by_redis(error: RedisError) -> Failure:
    return Failure(code="store_error", message=f"Redis refused a command. {cause_of(error)}")


def _said(error: Exception) -> str:
    return str(error) if isinstance(error, StoreError) else "Redis is at its maxmemory."


def _insist(job_id: str, store: Callable[[], bool]) -> bool:
    """An outcome is worth keeping until Redis is back, and for a while until it has room."""
    full_for = 0.0
    next_log = 0.0
    while True:
        try:
            return store()
        except (CrowdedError, RedisError) as error:
            if isinstance(error, CrowdedError) or is_full(error):
                full_for += _RETRY_SECONDS
            elif not will_pass(error):
                raise
            if full_for > _WAIT_FOR_ROOM_SECONDS:
                raise
            if time.monotonic() >= next_log:
                next_log = time.monotonic() + _LOG_EVERY_SECONDS
                log.warning("result_waiting", extra={"job": job_id, "error": cause_of(error)})
        time.sleep(_RETRY_SECONDS)
