"""The process that helpers are forked from. The API has threads, and so must not fork.

Unlike multiprocessing's fork server, it begins with the API's imports, which take seconds.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection as Pipe
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

from egm_service.api import helper_process
from egm_service.api.settings import ApiSettings

_FORK = 0  # Any other request is the id of a helper to end.
_MOST_FILES = 1_024  # Those that were open before the API began to serve are below this.


class ForkServer:
    """For one thread at a time."""

    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        self._start()

    def _start(self) -> None:
        os.environ["PYTHONSAFEPATH"] = "1"  # Keeps the working directory's modules out of it.
        safe = sys.platform == "linux" and threading.active_count() == 1
        context: Any = multiprocessing.get_context("fork" if safe else "spawn")
        self._pipe, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(
                target=_serve, args=(theirs, self._settings, safe), daemon=True
            )
            self._process.start()

    def fork(self) -> tuple[int, Pipe]:
        """A new helper's id, and the line to it."""
        if self._pipe.poll():  # It speaks only when asked, so it has died.
            self._start()
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            self._pipe.send(_FORK)
            send_handle(self._pipe, theirs.fileno(), self._process.pid)
        return self._pipe.recv(), ours

    def end(self, pid: int) -> int | None:
        """Kill a helper if it is alive, and give its exit status."""
        with contextlib.suppress(EOFError, OSError):
            self._pipe.send(pid)
            status: int | None = self._pipe.recv()
            return status
        return None  # It has been orphaned, and ends when it finds its line closed.


def _serve(requests: Pipe, settings: ApiSettings, forked: bool) -> None:
    """Until the API ends, however it does. The helpers then end too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the API first ends its requests.
    if forked:  # It has the API's end of this line, and its listening socket.
        os.closerange(3, requests.fileno())
        os.closerange(requests.fileno() + 1, _MOST_FILES)
    gc.freeze()  # So that the helpers go on sharing its memory.
    helpers: set[int] = set()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            if (pid := requests.recv()) == _FORK:
                helpers.add(pid := _fork(requests, settings))
                requests.send(pid)
            else:
                requests.send(_end(pid) if pid in helpers else None)
                helpers.discard(pid)
    for pid in helpers:
        _end(pid)


def _fork(requests: Pipe, settings: ApiSettings) -> int:
    with Pipe(recv_handle(requests)) as line:
        if pid := os.fork():
            return pid
        try:
            requests.close()
            helper_process.serve(line, settings)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)


def _end(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
