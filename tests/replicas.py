"""A primary and its replica on loopback, behind one address or behind Sentinels."""

import contextlib
import socket
import sys
import threading

import redis

from tests.harness import REDIS, Cluster, eventually

LOOPBACK = "127.0.0.1"


def held_port(cluster):
    """A free one. Linux lets a server take it while it is held, and gives it to nobody else."""
    holder = cluster.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    number = holder.getsockname()[1]
    if sys.platform != "linux":
        holder.close()
    return number


class Server:
    """One Redis, with a folder and a port of its own."""

    def __init__(self, cluster, *options):
        self.port = held_port(cluster)
        self.folder = cluster.folder / str(self.port)
        self.folder.mkdir()
        self.client = cluster.enter_context(redis.Redis(LOOPBACK, self.port))
        self._cluster = cluster
        self._options = options

    def start(self, *more):
        options = f"--bind {LOOPBACK} --port {self.port} --dir {self.folder} --appendonly yes "
        options += "--appendfsync always --repl-diskless-sync-delay 0"
        self.process = self._cluster.start(REDIS, *options.split(), *self._options, *more)
        self.process.wait_for(r"(?i)ready to accept")
        return self

    def follow(self, primary):
        self.client.replicaof(LOOPBACK, primary.port)
        primary.wait_for_replica()

    def wait_for_replica(self):
        eventually(lambda: self.client.info().get("slave0", {}).get("state") == "online")

    @property
    def log_file(self):
        """The one that it is appending to."""
        files = self.folder.glob("appendonlydir/appendonly.aof.*.incr.aof")
        numbered = sorted(files, key=lambda path: int(path.name.split(".")[2]))
        return numbered[-1] if numbered else self.folder / "appendonly.aof"


class Relay(contextlib.ExitStack):
    """An address that can be moved, as a managed Redis's name is. Open connections stay."""

    def __init__(self, target):
        super().__init__()
        self.target = target
        self.answering = threading.Event()  # While it is clear, no answer gets through.
        self.answering.set()
        self._ends = set()
        self._listener = self.enter_context(socket.create_server((LOOPBACK, 0)))
        self.port = self._listener.getsockname()[1]
        self.callback(self.hang_up)
        self.callback(_shut, self._listener)
        threading.Thread(target=self._accept, daemon=True).start()

    def hang_up(self):
        """Close every connection, with any answers that were held back."""
        for end in self._ends.copy():
            _shut(end)
        self.answering.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        with (
            near,
            contextlib.suppress(OSError),
            socket.create_connection((LOOPBACK, self.target)) as far,
        ):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ends |= {near, far}
            asking = threading.Thread(target=_pass_on, args=(near, far, lambda: None), daemon=True)
            asking.start()
            _pass_on(far, near, self.answering.wait)
            asking.join()
            self._ends -= {near, far}


def _pass_on(source, sink, wait):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            wait()
            sink.sendall(data)
    _shut(source)
    _shut(sink)


def _shut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Replicated(Cluster):
    """Its parts reach the primary through a relay."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.primary = Server(self).start()
        self.replica = Server(self).start()
        self.replica.follow(self.primary)
        self.relay = self.enter_context(Relay(self.primary.port))
        self.settings["EGM_REDIS_URL"] = f"redis://{LOOPBACK}:{self.relay.port}"
        self.store = self.primary.client

    def fail_over(self):
        """As for maintenance: nothing is lost, and the old primary stays up as a replica."""
        self.primary.wait_for_replica()
        # A replica that has just been given all the data has yet to write its own log.
        unwritten = "aof_rewrite_in_progress", "aof_rewrite_scheduled", "master_sync_in_progress"
        eventually(lambda: not any(map(self.replica.client.info().get, unwritten)))
        self.primary.client.execute_command("FAILOVER", "TO", LOOPBACK, self.replica.port)
        eventually(lambda: self.replica.client.info()["role"] == "master")
        eventually(lambda: self.primary.client.info()["master_failover_state"] == "no-failover")
        self.exchange()

    def exchange(self):
        self.primary, self.replica = self.replica, self.primary
        self.relay.target = self.primary.port
        self.store = self.primary.client

    def start_sentinel(self, password):
        """One that watches the primary as `jobs`, and a client of it."""
        port = held_port(self)
        lines = [
            f"bind {LOOPBACK}",
            f"port {port}",
            f"dir {self.folder}",
            f"requirepass {password}",
            f"sentinel monitor jobs {LOOPBACK} {self.primary.port} 1",
            "sentinel down-after-milliseconds jobs 2000",
            "sentinel failover-timeout jobs 5000",
        ]
        (file := self.folder / f"sentinel-{port}.conf").write_text("\n".join(lines) + "\n")
        self.start(REDIS, file, "--sentinel").wait_for(r"\+slave ")
        return port, self.enter_context(redis.Redis(LOOPBACK, port, password=password))
