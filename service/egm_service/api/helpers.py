"""The API's helper processes. One can be stopped at any moment, and its crash costs one request.

The ready-made pools do not fit. One death fails all the work in a ProcessPoolExecutor, and
anyio.to_process hides a process's log and exit status, and cannot retire one that has grown.
"""

import contextlib
import logging
import math
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import anyio.from_thread
import psutil

from egm_service.api import helper_process
from egm_service.api.desk import APIS_OWN_BYTES, OutgrownError, Work
from egm_service.api.fork_server import ForkServer
from egm_service.api.helper_process import Errand, Reply
from egm_service.api.problems import RefusedError
from egm_service.api.settings import ApiSettings
from egm_service.api.spools import Spool
from egm_worker.logs import key_name, request_id
from egm_worker.ready import ReadyFits
from egm_worker.store.connection import Lane

_MOST_IDLE = 3
# Python keeps much of the memory that it has used, so an idle helper may have only the larger of
# these bytes and this share of the helpers' room. That holds the fits that it keeps.
_IDLE_BYTES = 400_000_000
_IDLE_SHARE = 0.5
_LOOK_EVERY_SECONDS = 0.02

log = logging.getLogger("egm.api")


class Allowance(NamedTuple):
    """Past any of these, work has outgrown its place."""

    read_bytes: float = math.inf
    grown_bytes: float = math.inf
    processor_seconds: float = math.inf


class _Helper:
    def __init__(self, fork_server: ForkServer) -> None:
        self._fork_server = fork_server
        self.pid, self.pipe = fork_server.fork()
        self.bytes = 0
        self.seconds = 0.0
        log.info("helper_started", extra={"pid": self.pid})

    def measure(self) -> None:
        """With the child that some formats are parsed in."""
        with contextlib.suppress(psutil.Error):  # Its pipe tells of its death.
            family = list(map(psutil.Process, [self.pid, *self._children()]))
            self.bytes = sum(process.memory_info().rss for process in family)
            self.seconds = sum(sum(process.cpu_times()[:4]) for process in family)

    def _children(self) -> list[int]:
        """As Linux lists them. psutil would look at every process of the machine."""
        with contextlib.suppress(OSError):
            listed = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
            return list(map(int, listed.split()))
        return []

    def retire(self) -> None:
        self._fork_server.end(self.pid)
        self.pipe.close()

    def bury(self) -> int | None:
        """Its exit status, once it has died."""
        status = self._fork_server.end(self.pid)
        log.warning("helper_died", extra={"pid": self.pid, "status": status})
        return status


class Helpers:
    """Together they keep within the API's memory."""

    def __init__(self, settings: ApiSettings, wake: Callable[[Lane], None]) -> None:
        self._settings = settings
        self._wake = wake
        self._room = settings.api_memory_bytes - APIS_OWN_BYTES
        self._lock = threading.Lock()
        self._idle: list[_Helper] = []
        self._busy: set[_Helper] = set()

    def start(self) -> None:
        """Before the API has any threads."""
        self._fork_server = ForkServer(self._settings)

    def run(
        self,
        work: Work,
        tenant: str,
        body: Spool,
        allowance: Allowance,
        ready: ReadyFits,
        *,
        is_fit_wanted: bool,
    ) -> Spool:
        """In one of anyio's threads. If its task is canceled, the work is stopped.

        `ready` are the API's own fits. They share its memory with the helpers.
        """
        helper = self._take()
        reusable = False
        log_fields = request_id.get(), key_name.get()
        errand = Errand(work, tenant, allowance.read_bytes, log_fields, is_fit_wanted)
        answer = Spool()
        try:
            helper.pipe.send(errand)
            helper_process.send_pieces(helper.pipe, body.pieces())
            self._watch(helper, allowance, ready)
            reply: Reply = helper.pipe.recv()
            answer.write_all(helper_process.pieces_from(helper.pipe))
            reusable = True
        except (EOFError, ConnectionError):
            with self._lock:
                status = helper.bury()
            raise _death(status, self._settings, bool(body.size)) from None
        finally:
            self._give_back(helper, reusable)
        for lane in reply.to_wake:
            self._wake(lane)
        if reply.packed_fit:
            ready.take_over(reply.packed_fit)
        if reply.outgrown:
            raise OutgrownError
        if reply.problem:
            raise RefusedError.of(reply.problem)
        return answer

    def _watch(self, helper: _Helper, allowance: Allowance, ready: ReadyFits) -> None:
        """Until it replies. A limit on its address space would count what it never touches."""
        helper.measure()
        most_bytes = helper.bytes + allowance.grown_bytes
        most_seconds = helper.seconds + allowance.processor_seconds
        while not helper.pipe.poll(_LOOK_EVERY_SECONDS):
            anyio.from_thread.check_cancelled()
            helper.measure()
            if helper.bytes > most_bytes or helper.seconds > most_seconds:
                raise OutgrownError
            self._make_room(helper, ready)

    def _make_room(self, helper: _Helper, ready: ReadyFits) -> None:
        """Past their memory, the idle ones go, then the API's ready fits, and then the largest."""
        room = self._room
        with self._lock:
            while (used := self._bytes()) + ready.shelf.bytes > room:
                if self._idle:
                    self._idle.pop(0).retire()
                elif ready.shelf.bytes:
                    ready.shelf.shrink(to=room - used)
                elif helper.bytes > room:
                    raise too_much_memory(self._settings)
                elif helper.bytes == max(other.bytes for other in self._busy):
                    raise OutgrownError
                else:
                    return

    def _bytes(self) -> int:
        return sum(helper.bytes for helper in (*self._idle, *self._busy))

    def _take(self) -> _Helper:
        with self._lock:
            for dead in [helper for helper in self._idle if helper.pipe.poll()]:
                dead.bury()
                dead.pipe.close()
                self._idle.remove(dead)
            # The latest, which may still have the fit that is being asked about.
            helper = self._idle.pop() if self._idle else _Helper(self._fork_server)
            self._busy.add(helper)
            return helper

    def _give_back(self, helper: _Helper, reusable: bool) -> None:
        helper.measure()
        with self._lock:
            self._busy.remove(helper)
            if reusable and helper.bytes <= max(_IDLE_BYTES, _IDLE_SHARE * self._room):
                self._idle.append(helper)
            else:
                helper.retire()
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0).retire()


def too_much_memory(settings: ApiSettings) -> RefusedError:
    return RefusedError(
        "body_too_large",
        f"This needs more memory than the API's limit of {settings.api_memory_bytes:,} bytes "
        "leaves. Use a smaller table, or have the operator raise EGM_API_MEMORY_BYTES.",
    )


def _death(status: int | None, settings: ApiSettings, had_body: bool) -> RefusedError:
    """What to tell a client whose helper ended with this exit status."""
    if status == -signal.SIGPROF:
        return RefusedError(
            "body_too_large",
            f"This passed the limit of {settings.max_parse_seconds:,} s of processor time. "
            "Use a smaller table, or save a file as Matrix Market.",
        )
    if status == -signal.SIGKILL:
        fate = "was killed, by an operator or by the system"
        remedy = "the table may be too large for this machine"
    else:
        cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        fate = f"crashed ({cause})"
        remedy = "save the table anew or in another format" if had_body else "tell the operator"
    return RefusedError(
        "parser_crashed" if had_body else "internal_error",
        f"The process that had this request {fate}. Send it again. If that fails too, {remedy}.",
    )
