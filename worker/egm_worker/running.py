"""Run one job in a pool process: claim it, fit it, and commit the outcome."""

import logging
import time

from redis import RedisError

from egm_core import EgmError, Progress, Result, fit_model
from egm_worker.store import Failure, FitSpec, Leases
from egm_worker.store.leases import Claim
from egm_worker.store.packing import unpack

_REPORT_EVERY_SECONDS = 0.2
_RETRY_SECONDS = 0.5

log = logging.getLogger("egm.worker")


class _LeaseLostError(Exception):
    """The job was canceled, deleted or given to another worker."""


def run_job(leases: Leases, job_id: str, owner: str) -> None:
    claim = leases.claim(job_id, owner)
    if claim is None:
        return
    try:
        outcome = _fit(leases, job_id, owner, claim)
    except _LeaseLostError:
        log.info("job_stopped job=%s", job_id)
        return
    while True:
        try:
            committed = leases.finish(job_id, owner, outcome)
        except RedisError:
            time.sleep(_RETRY_SECONDS)  # The outcome is worth keeping until Redis is back.
        else:
            ending = outcome.code if isinstance(outcome, Failure) else "succeeded"
            log.info("job_ended job=%s outcome=%s committed=%s", job_id, ending, committed)
            return


def _fit(leases: Leases, job_id: str, owner: str, claim: Claim) -> Result | Failure:
    # A quick fit ends before its first report, and so costs no extra write.
    next_report = _REPORT_EVERY_SECONDS

    def monitor(progress: Progress) -> None:
        nonlocal next_report
        if progress.seconds < next_report:
            return
        next_report = progress.seconds + _REPORT_EVERY_SECONDS
        try:
            if not leases.report(job_id, owner, progress):
                raise _LeaseLostError
        except RedisError:
            next_report += 30  # The fit goes on while Redis is away, without waiting on it.

    try:
        spec = FitSpec.model_validate_json(claim.spec)
        return fit_model(unpack(claim.table), spec.model, spec.options, monitor)
    except _LeaseLostError:
        raise
    except EgmError as error:
        return Failure(code=error.code, message=str(error))
    except MemoryError:  # If it left the task, Celery would end the whole worker.
        return Failure(
            code="out_of_memory",
            message="The fit ran out of memory. Use a smaller table or fewer dimensions.",
        )
    except Exception:
        log.exception("job_error job=%s", job_id)
        return Failure(
            code="internal_error",
            message="The fit met an unexpected error. The worker's log has it under this job's id.",
        )
