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

from egm_core.runtime.machine import all_memory
from egm_service.api.settings import LEAST_API_BYTES
from egm_service.local import StartError
from egm_service.local.listener import url_of
from egm_service.local.parts import POLL_SECONDS, Part
from egm_service.local.private_redis import private_redis

# -P keeps the working directory's modules out of the parts.
_EGM = [sys.executable, "-P", "-m", "egm_service"]
_HAND_BACK_SECONDS = 3.0
_FULL = ("store_full", "disk_full")
_LOOK_EVERY_SECONDS = 0.05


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
            self._add(stack, [], _nodes(processes, dict(os.environ)))
            self._keep_alive()

    def run_everything(
        self, listener: socket.socket, data_dir: Path, processes: int, on_ready: Callable[[], None]
    ) -> None:
        with contextlib.ExitStack() as stack:
            defaults = {"EGM_API_MEMORY_BYTES": str(max(LEAST_API_BYTES, all_memory() // 2))}
            if not os.environ.get("EGM_REDIS_URL"):
                server = stack.enter_context(private_redis(data_dir, lambda: bool(self._signals)))
                self._parts.append(server.part)
                # Redis keeps everything in memory, and may double that while it compacts its log.
                defaults["EGM_MAX_STORE_BYTES"] = str(all_memory() // 3)
                defaults["EGM_REDIS_URL"] = server.url
            unset = {name: value for name, value in defaults.items() if not os.environ.get(name)}
            # The API watches the data folder's disk, if that is in use.
            watched = str(data_dir) if "EGM_REDIS_URL" in unset else ""
            environment = os.environ | unset | {"EGM_DATA_DIR": watched}
            fd = listener.fileno()
            # The socket outlives the API, so clients wait through its restart.
            api = Part("api", [*_EGM, "api", "--fd", str(fd)], environment, [fd])
            self._add(stack, [api], _nodes(processes, environment))
            self._wait_until_ready(url_of(listener))
            if not self._signals:
                on_ready()
            self._keep_alive()

    def _add(self, stack: contextlib.ExitStack, others: list[Part], nodes: list[Part]) -> None:
        self._parts += others + nodes
        stack.callback(self._stop, others, nodes)

    def _wait_until_ready(self, url: str) -> None:
        with httpx.Client(base_url=url, trust_env=False, timeout=3) as client:
            while not self._signals:
                for part in self._parts:
                    if not part.alive:
                        raise _did_not_start(part)
                with contextlib.suppress(httpx.TransportError):
                    answer = client.get("/readyz")
                    # A full store has to be served, so that something can be deleted.
                    if answer.is_success or answer.json().get("code") in _FULL:
                        return
                time.sleep(_LOOK_EVERY_SECONDS)

    def _keep_alive(self) -> None:
        while not self._signals:
            for part in self._parts:
                if part.refused_to_start:
                    raise _did_not_start(part)
                part.keep_alive()
            time.sleep(_LOOK_EVERY_SECONDS)

    def _stop(self, others: list[Part], nodes: list[Part]) -> None:
        """A fit that is still running when the drain ends goes back into the queue."""
        parts = others + nodes
        signals = max(self._signals, 1)
        for part in parts:
            part.ask_to_stop()
        _wait_for(parts, self._drain_seconds, lambda: self._signals <= signals)
        for node in nodes:
            node.ask_to_stop(signal.SIGUSR2)
        _wait_for(nodes, _HAND_BACK_SECONDS, lambda: True)
        for part in parts:
            part.kill()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals += 1


def _wait_for(parts: list[Part], seconds: float, patient: Callable[[], bool]) -> None:
    deadline = time.monotonic() + seconds
    while any(part.alive for part in parts) and time.monotonic() < deadline and patient():
        time.sleep(POLL_SECONDS)


def _did_not_start(part: Part) -> StartError:
    log = "in the data folder's redis.log" if part.name == "redis" else "above"
    return StartError(f"The {part.name} could not start. Its message is {log}.")


def _nodes(processes: int, environment: dict[str, str]) -> list[Part]:
    # A fit has threads of its own, and BLAS's idle ones would each hold a large buffer.
    environment = environment | {"OPENBLAS_NUM_THREADS": "1"}
    return [
        Part("worker", [*_EGM, "node", "--processes", str(processes)], environment),
        Part("reserve", [*_EGM, "node", "--processes", "1", "--reserved"], environment),
    ]
