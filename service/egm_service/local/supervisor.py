"""Start parts in order, keep them alive, and stop them in the reverse order."""

import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType

import httpx
import redis

from egm_service.local import StartError
from egm_service.local.listener import url_of
from egm_service.local.parts import Part
from egm_service.local.private_redis import private_redis

# -P keeps the working directory's modules out of the parts.
_EGM = [sys.executable, "-P", "-m", "egm_service"]
_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 60.0


class Supervisor:
    """It runs until Ctrl-C, SIGTERM or the terminal's closing. A second signal ends a drain."""

    def __init__(self, drain_seconds: float) -> None:
        self._drain_seconds = drain_seconds
        self._parts: list[Part] = []
        self._signals = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)

    def run_worker(self, processes: int) -> None:
        with contextlib.ExitStack() as stack:
            self._add(stack, _nodes(processes, dict(os.environ)), self._drain_seconds)
            self._keep_alive()

    def run_everything(
        self, listener: socket.socket, data_dir: Path, processes: int, on_ready: Callable[[], None]
    ) -> None:
        with contextlib.ExitStack() as stack:
            environment = dict(os.environ)
            if not environment.get("EGM_REDIS_URL"):
                environment["EGM_REDIS_URL"] = self._start_redis(stack, data_dir)
                # Redis keeps everything in memory, and may double that while it compacts its log.
                memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
                environment.setdefault("EGM_MAX_STORE_BYTES", str(memory // 3))
            fd = listener.fileno()
            # The socket outlives the API, so clients wait through its restart.
            api = Part("api", [*_EGM, "api", "--fd", str(fd)], environment, [fd])
            self._add(stack, [api, *_nodes(processes, environment)], self._drain_seconds)
            with httpx.Client(base_url=url_of(listener), trust_env=False, timeout=1) as client:
                self._wait_until(lambda: client.get("/readyz").is_success)
            if not self._signals:
                on_ready()
            self._keep_alive()

    def _start_redis(self, stack: contextlib.ExitStack, data_dir: Path) -> str:
        server = stack.enter_context(private_redis(data_dir))
        self._add(stack, [Part("redis", server.command, inherited=[server.lock])], _FLUSH_SECONDS)
        with redis.Redis.from_url(server.url, retry=None) as client:
            self._wait_until(lambda: bool(client.ping()))
        return server.url

    def _add(self, stack: contextlib.ExitStack, parts: list[Part], patience: float) -> None:
        self._parts += parts
        stack.callback(self._stop, parts, patience)

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        while not self._signals:
            for part in self._parts:
                if not part.alive:
                    log = "in the data folder's redis.log" if part.name == "redis" else "above"
                    raise StartError(f"The {part.name} could not start. Its message is {log}.")
            with contextlib.suppress(httpx.TransportError, redis.RedisError):
                if ready():
                    return
            time.sleep(_POLL_SECONDS)

    def _keep_alive(self) -> None:
        while not self._signals:
            for part in self._parts:
                part.keep_alive()
            time.sleep(_POLL_SECONDS)

    def _stop(self, parts: list[Part], patience: float) -> None:
        """A fit that is still running when the patience ends is taken up again later."""
        deadline, signals = time.monotonic() + patience, max(self._signals, 1)
        for part in parts:
            part.ask_to_stop()
        while (
            any(part.alive for part in parts)
            and time.monotonic() < deadline
            and self._signals <= signals
        ):
            time.sleep(_POLL_SECONDS)
        for part in parts:
            part.kill()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals += 1


def _nodes(processes: int, environment: dict[str, str]) -> list[Part]:
    return [
        Part("worker", [*_EGM, "node", "--processes", str(processes)], environment),
        Part("reserve", [*_EGM, "node", "--processes", "1", "--reserved"], environment),
    ]
