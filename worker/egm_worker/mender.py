"""The thread in each API and worker that checks the store when a script may have stopped halfway.

That is after the process starts, after Redis restarts or fails over, and after a script fails.
One process does the check, and the others find that it is no longer due.
"""

import logging
import threading
import time
from collections import Counter

from redis import RedisError

from egm_worker.server import cause_of, weaknesses_of, will_pass
from egm_worker.store import Connection, StoreError
from egm_worker.store.checking import Report, ask_for_check, check_store, is_due

_LOOK_EVERY_SECONDS = 1.0
_REST = 4  # Times as long as a check took, so that a script that keeps failing cannot flood Redis.
_AFTER_A_FAILURE_SECONDS = 30.0
_PLACES_LOGGED = 20

log = logging.getLogger("egm.store")


class Mender(threading.Thread):
    def __init__(self, connection: Connection) -> None:
        super().__init__(name="mender", daemon=True)
        self._connection = connection
        self._server: bytes | None = None
        self._rested_at = 0.0
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        while True:
            try:
                self._look()
            except (RedisError, StoreError) as error:
                if not (isinstance(error, RedisError) and will_pass(error)):
                    log.warning("check_failed", extra={"error": cause_of(error)})
                    self._rest(_AFTER_A_FAILURE_SECONDS)
            except Exception:  # The next restart of Redis still needs its check.
                log.exception("check_error")
                self._rest(_AFTER_A_FAILURE_SECONDS)
            if self._stopped.wait(_LOOK_EVERY_SECONDS):
                return

    def _rest(self, seconds: float) -> None:
        self._rested_at = time.monotonic() + seconds

    def _look(self) -> None:
        if self._server is None:
            ask_for_check(self._connection)
        server, due = is_due(self._connection)
        if server != self._server:
            self._server = server
            self._rest(0)
            for weakness in weaknesses_of(self._connection.client):
                log.warning("store_not_durable", extra={"detail": weakness})
        began = time.monotonic()
        if due and began >= self._rested_at:
            report = check_store(self._connection, only_if_due=True)
            seconds = time.monotonic() - began
            _log(report, seconds)
            self._rest(_REST * seconds if report.has_settled else _AFTER_A_FAILURE_SECONDS)


def _log(report: Report, seconds: float) -> None:
    fields = {"records": report.records, "seconds": round(seconds, 3)}
    if not report.findings:
        return log.info("store_checked", extra=fields)
    found = {
        "found": dict(Counter(finding.kind for finding in report.findings)),
        "places": [finding.place for finding in report.findings[:_PLACES_LOGGED]],
    }
    return log.warning("store_mended" if report.is_sound else "store_damaged", extra=fields | found)
