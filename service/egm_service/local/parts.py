"""One supervised process."""

import contextlib
import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from egm_service.local import REFUSED_TO_START

POLL_SECONDS = 0.02

_PR_SET_PDEATHSIG = 1
_STABLE_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 10.0

log = logging.getLogger("egm.serve")


class Part:
    """It leads a process group of its own, so that Ctrl-C reaches only the supervisor."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
        recover: Callable[[], object] = lambda: None,
    ) -> None:
        """`recover` is called after each death, before the next start."""
        self.name = name
        self._command = command
        self._environment = environment
        self._inherited = inherited
        self._recover = recover
        self._pause = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,
            pass_fds=self._inherited,
            start_new_session=True,
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        )
        self._started_at = time.monotonic()
        self._restart_at = None
        log.info("part_started", extra={"part": self.name, "pid": self._process.pid})

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def refused_to_start(self) -> bool:
        return self._process.poll() == REFUSED_TO_START

    def keep_alive(self) -> None:
        """Start it again if it has died, after a pause that grows while it keeps dying."""
        now = time.monotonic()
        if self._restart_at is None and not self.alive:
            log.warning("part_died", extra={"part": self.name, "status": self._process.returncode})
            self._kill_group()
            stable = now - self._started_at > _STABLE_SECONDS
            self._pause = 0.0 if stable else min(2 * self._pause + 0.1, _LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
        if self._restart_at is not None and now >= self._restart_at:
            self._recover()
            self._start()

    def ask_to_stop(self, number: int = signal.SIGTERM) -> None:
        """Only the leader is told: a signal to a worker's group would kill its running fits."""
        self._process.send_signal(number)

    def stop(self, patience: float) -> None:
        self.ask_to_stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self.kill()

    def kill(self) -> None:
        if self._restart_at is None:
            self._kill_group()
        self._process.wait()

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
