"""Start the parts in order, keep them alive, and stop them in the reverse order."""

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

_POLL_SECONDS = 0.05
# A fit that is still running after this is taken up again at the next start.
_DRAIN_SECONDS = 10.0
_FLUSH_SECONDS = 60.0


class Supervisor:
    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._stopping = False

    def run(
        self, listener: socket.socket, data_dir: Path, workers: int, on_ready: Callable[[], None]
    ) -> None:
        """Serve until Ctrl-C, SIGTERM or the terminal's closing."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)
        with contextlib.ExitStack() as stack:
            url = os.environ.get("EGM_REDIS_URL") or self._start_redis(stack, data_dir)
            environment = os.environ | {"EGM_REDIS_URL": url}
            # -P keeps the working directory's modules out of the parts.
            egm, fd = [sys.executable, "-P", "-m", "egm_service"], listener.fileno()
            users = [
                Part("worker", [*egm, "worker", "--workers", str(workers)], environment),
                # The socket outlives the API, so clients wait through its restart.
                Part("api", [*egm, "api", "--fd", str(fd)], environment, [fd]),
            ]
            self._parts += users
            stack.callback(_stop, users, _DRAIN_SECONDS)
            with httpx.Client(base_url=url_of(listener), trust_env=False, timeout=1) as client:
                self._wait_until(lambda: client.get("/readyz").is_success)
            if not self._stopping:
                on_ready()
            while not self._stopping:
                for part in self._parts:
                    part.keep_alive()
                time.sleep(_POLL_SECONDS)

    def _start_redis(self, stack: contextlib.ExitStack, data_dir: Path) -> str:
        server = stack.enter_context(private_redis(data_dir))
        self._parts.append(part := Part("redis", server.command, inherited=[server.lock]))
        stack.callback(_stop, [part], _FLUSH_SECONDS)
        with redis.Redis.from_url(server.url, retry=None) as client:
            self._wait_until(lambda: bool(client.ping()))
        return server.url

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        while not self._stopping:
            for part in self._parts:
                if not part.alive:
                    log = "in the data folder's redis.log" if part.name == "redis" else "above"
                    raise StartError(f"The {part.name} could not start. Its message is {log}.")
            with contextlib.suppress(httpx.TransportError, redis.RedisError):
                if ready():
                    return
            time.sleep(_POLL_SECONDS)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stopping = True


def _stop(parts: list[Part], patience: float) -> None:
    deadline = time.monotonic() + patience
    for part in parts:
        part.ask_to_stop()
    for part in parts:
        part.stop(max(deadline - time.monotonic(), 0))
