"""What the soak does to the service."""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter

import psutil

from egm_service.local.torn_log import cut_torn_write
from tests.harness import children, eventually
from tests.torn_scripts import transactions

# By how often each is chosen.
TEARS = {"torn log": 2, "half script": 3, "torn log left to Redis": 3}
FAULTS = {"pool": 20, "worker": 8, "graceful stop": 2, "freeze": 2, "API": 1, "Redis": 2}
FAULTS |= {"failover": 4} | TEARS
LEASE_SECONDS = 3


def packed_command(words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


class Faults(threading.Thread):
    def __init__(self, cluster, takeovers):
        super().__init__()
        self.takeovers = takeovers
        self.cluster, self.random, self.done = cluster, random.Random(0), threading.Event()
        self.counts, self.interrupted = Counter(), set()  # A job, and its attempt.
        self.miscounted = 0  # The fits in torn writes, which the counters may miss or repeat.
        self.error = None
        self.apis = [(cluster.start_api(), cluster.api) for _ in range(2)]
        self.nodes = [self.new_node() for _ in range(2)]

    def new_node(self):
        """And its name in the store."""
        before = set(self.cluster.store.zrange("egm:workers", 0, -1))
        node = self.cluster.start_node(4)
        (entry,) = set(self.cluster.store.zrange("egm:workers", 0, -1)) - before
        return node, entry.split()[0]

    @property
    def wants_takeovers(self):
        return len(self.interrupted) < 1.05 * self.takeovers

    def run(self):
        # Each kind comes once at the start, so that a short run has them all.
        first = [*FAULTS]
        try:
            while not self.done.wait(
                self.random.uniform(1, 2) * (1 if self.wants_takeovers else 5)
            ):
                (what,) = first[-1:] or self.random.choices([*FAULTS], [*FAULTS.values()])
                self.counts[what] += self.cause(what, self.random.randrange(2))
                del first[-1:]
        except Exception as error:
            self.error = error

    def restart_redis(self, between=lambda: None):
        self.cluster.primary.process.kill()
        between()
        self.cluster.relay.hang_up()
        self.cluster.primary.start()

    def tear_log(self, what):
        """A power cut, inside a write that nobody has had an answer to."""
        primary = self.cluster.primary
        self.cluster.relay.answering.clear()
        primary.process.signal_group(signal.SIGSTOP)  # So that no write is under way.
        eventually(lambda: psutil.Process(primary.process.popen.pid).status() == "stopped")
        path = primary.log_file
        answered = path.stat().st_size
        primary.process.signal_group(signal.SIGCONT)
        time.sleep(0.5)
        torn = []
        self.restart_redis(
            lambda: path == primary.log_file and torn.extend(self.cut(what, answered))
        )
        if what == "torn log left to Redis":  # Its next start is the one that replays half.
            time.sleep(1)
            self.restart_redis()
        self.miscounted += sum(
            int(words[3]) for words in torn if words[1][:10] + words[-2] == b"egm:usage:succeeded"
        )
        return bool(torn)

    def cut(self, what, answered):
        """The commands of the write that it cuts."""
        path = self.cluster.primary.log_file
        with path.open("r+b") as log:
            log.seek(answered)
            writes = []
            start = answered
            with contextlib.suppress(ValueError):  # The kill may have torn the last.
                for commands, end in transactions(log.read()):
                    writes += [(commands, start)] * (len(commands) > 2) * len(commands)
                    start = answered + end
            commands, start = self.random.choice(writes or [([], start)])
            packed = [b"*1\r\n$5\r\nMULTI\r\n", *map(packed_command, commands)] * bool(commands)
            whole = self.random.randrange(2, len(packed)) if commands else 0
            ending = packed_command([b"EXEC"]) if what == "half script" else b"*3\r\n$4"
            log.seek(start)
            log.write(b"".join(packed[:whole]) + ending * bool(commands))
            log.truncate()
        if what == "torn log":  # As `egm serve` does.
            cut_torn_write(self.cluster.primary.folder)
        return commands

    def cause(self, what, k):
        cluster = self.cluster
        if what == "API":
            self.apis[k][1].kill()
            self.apis[k] = cluster.start_api(), cluster.api
            return True
        if what == "Redis":
            self.restart_redis()
            return True
        if what == "failover":
            cluster.fail_over()
            return True
        if what in TEARS:
            return self.tear_log(what)
        node, name = self.nodes[k]
        assert node.popen.poll() is None, "A worker has ended by itself."
        node.signal_group(signal.SIGSTOP)  # So that what it holds can be read.
        held = {
            job_id.decode(): job
            for job_id in cluster.store.zrange("egm:leases", 0, -1)
            if (job := cluster.store.hgetall(b"egm:job:" + job_id)).get(b"worker") == name
        }
        # A job is meant to fail at its third crash and at its tenth lost worker.
        counter, most = (b"crashes", 2) if what == "pool" else (b"attempts", 8)
        if not held or any(int(job.get(counter, 0)) >= most for job in held.values()):
            node.signal_group(signal.SIGCONT)
            return False
        if what != "graceful stop":
            self.interrupted |= {
                (job_id, int(job[b"attempts"]))
                for job_id, job in held.items()
                if b"progress" in job and b"batch" not in job
            }
        self.disturb(what, node)
        if what in ("worker", "graceful stop"):
            self.nodes[k] = self.new_node()
        return True

    def disturb(self, what, node):
        if what == "worker":
            return node.kill()
        if what == "pool":
            for pid in children(node.popen.pid):
                os.kill(pid, signal.SIGKILL)
        time.sleep(2 * LEASE_SECONDS * (what == "freeze"))
        node.signal_group(signal.SIGCONT)
        if what == "graceful stop":  # As the supervisor ends a drain.
            node.popen.terminate()
            node.popen.send_signal(signal.SIGUSR2)
            node.popen.wait()
            with contextlib.suppress(ProcessLookupError):
                node.signal_group(signal.SIGKILL)
        return None
