"""The API's parser processes. A crash of one costs only the body that it was reading.

The ready-made pools do not fit. One death fails all the work in a ProcessPoolExecutor, and
anyio.to_process hides a process's log and exit status, and cannot retire one that has grown.
"""

import logging
import multiprocessing
import os
import signal
import threading

import anyio

from egm_service.api import parser_process
from egm_service.api.intake import Submission
from egm_service.api.problems import Problem, RefusedError, problem
from egm_service.api.settings import ApiSettings
from egm_worker.logs import request_id

_AT_ONCE = 2  # Of large bodies, and again of small ones, which must not wait behind them.
# Python keeps much of the memory that it has used, so a large body has a process of its own. A
# small file that takes this much processor time has unpacked into a large one.
_HEAVY_SECONDS = 2.0

log = logging.getLogger("egm.api")


class _Parser:
    def __init__(self, settings: ApiSettings) -> None:
        context = multiprocessing.get_context("spawn")  # A process with threads must not fork.
        self.pipe, theirs = context.Pipe()
        with theirs:
            self.process = context.Process(
                target=parser_process.serve, args=(theirs, settings), daemon=True
            )
            self.process.start()
        log.info("parser_started", extra={"pid": self.process.pid})

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def log_death(self) -> None:
        log.warning("parser_died", extra={"pid": self.process.pid, "status": self.process.exitcode})


class Parsers:
    """One is kept waiting, because starting one takes about a second."""

    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        self._small, self._large = anyio.CapacityLimiter(_AT_ONCE), anyio.CapacityLimiter(_AT_ONCE)
        self._lock = threading.Lock()  # Also for exit statuses: starting a process reaps others.
        self._idle: list[_Parser] = []
        self._busy: set[_Parser] = set()
        self._closed = False

    def start(self) -> None:
        os.environ["PYTHONSAFEPATH"] = "1"  # Keeps the working directory's modules out of them.
        with self._lock:
            self._keep_one_waiting()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for parser in (*self._idle, *self._busy):
                parser.kill()

    async def accept(self, submission: Submission, body: bytes, *, large: bool) -> str:
        """As Intake.accept."""
        answer = await anyio.to_thread.run_sync(
            self._ask, submission, body, large, limiter=self._large if large else self._small
        )
        if isinstance(answer, Problem):
            raise RefusedError.of(answer)
        return answer

    def _ask(self, submission: Submission, body: bytes, large: bool) -> str | Problem:
        parser, reusable = self._take(large), False
        try:
            parser.pipe.send((submission, request_id.get()))
            parser.pipe.send_bytes(body)
            reply: parser_process.Reply = parser.pipe.recv()
            reusable = not large and reply.processor_seconds < _HEAVY_SECONDS
            return reply.answer
        except (EOFError, OSError):
            with self._lock:
                parser.process.join(5)  # Its pipe closes a moment before its status is known.
                parser.log_death()
                return _death(parser.process.exitcode, self._settings)
        finally:
            self._give_back(parser, reusable)

    def _take(self, large: bool) -> _Parser:
        with self._lock:
            for dead in [parser for parser in self._idle if not parser.process.is_alive()]:
                dead.log_death()
                dead.pipe.close()
                self._idle.remove(dead)
            parser = self._idle.pop() if self._idle and not large else _Parser(self._settings)
            self._busy.add(parser)
            return parser

    def _give_back(self, parser: _Parser, reusable: bool) -> None:
        with self._lock:
            self._busy.remove(parser)
            if reusable:
                self._idle.append(parser)
                return
            parser.kill()
            parser.pipe.close()
            self._keep_one_waiting()

    def _keep_one_waiting(self) -> None:
        if self._idle or self._closed:
            return
        try:
            self._idle.append(_Parser(self._settings))
        except OSError:  # The request in hand does not need it, and the next one tries again.
            log.exception("parser_not_started")


def _death(status: int | None, settings: ApiSettings) -> Problem:
    if status == -signal.SIGPROF:
        return problem(
            "body_too_large",
            f"Reading this body passed the limit of {settings.max_parse_seconds:,} s of processor "
            "time. Send a smaller table, or save it as Matrix Market.",
        )
    if status == -signal.SIGKILL:
        return problem(
            "parser_crashed",
            "The process that was reading this body was killed, by an operator or by the system. "
            "Send it again. If that fails too, the table may be too large for this machine.",
        )
    cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
    return problem(
        "parser_crashed",
        f"The process that was reading this body crashed ({cause}). Send it again. If that fails "
        "too, save the table anew or in another format.",
    )
